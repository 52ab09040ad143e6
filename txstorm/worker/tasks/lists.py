"""The task of a bolt with `process_many`, which decides where each list ends.

A list's emits are anchored to all of it, so the trees of its tuples then end together and fail
together. A list therefore takes whatever is waiting only as far as joining those trees is cheap and
does no harm. Untracked tuples are in no tree, and a bolt with no outputs joins none.
"""

from typing import Any

from txstorm.topology.tuples import Tuple
from txstorm.worker.acking.ack_log import count_trees
from txstorm.worker.channels.channel import Channel
from txstorm.worker.channels.registry import ChannelRegistry
from txstorm.worker.runtime import Runtime
from txstorm.worker.tasks.bolt import BoltTask

MIN_TREES, MAX_TREES = 64, 1024  # With no limit, their number would grow at each bolt.
MAX_SPENT_BYTES = 256  # A larger tuple is freed at once, and not kept to be used again.


class ListTask(BoltTask):
    def __init__(self, runtime: Runtime, task_id: int, queues: ChannelRegistry) -> None:
        super().__init__(runtime, task_id, queues)
        self._in_cycle = bool(self.component.cycle)
        self._spent: list[Tuple] = []  # Of earlier lists, for the channel to use again.

    def take_list(self, channel: Channel, limit: int) -> tuple[list[Tuple], int]:
        """Take what is waiting, for `process_many`. Return the tuples and their size."""
        tups: list[Tuple] = []
        nbytes = trees = last_root = 0
        first: Any = None  # Of those that are tracked.
        may_emit = bool(self._routes)
        # Each list that a later bolt makes of these tuples' emits is acked to all their trees.
        fan_out = self.emitted() // (self.executed + 1)
        max_trees = max(MIN_TREES, MAX_TREES // max(1, fan_out))
        limit = min(limit, channel.waiting())
        while len(tups) < limit:
            is_new_root = may_emit and channel.next_root() != last_root
            if (
                is_new_root
                and trees
                and (trees >= max_trees or not self._may_join(channel, first, trees))
            ):
                break
            start = len(tups)
            nbytes += channel.take_many(tups, self._spent, limit - start, may_emit)
            if is_new_root:
                tup = tups[start]
                if not trees:
                    first = tup
                last_root = tup.root
                trees += count_trees(tup.more_roots)
        self.begin_all(tups)
        return tups, nbytes

    def _may_join(self, channel: Channel, first: Tuple, trees: int) -> bool:
        """Whether the next tuple may bring more trees to a list, to end or fail with its own."""
        # A tuple that keeps failing would take the same others along each time, so its spout
        # gives it a negative root. A JVM's roots have either sign.
        if (first.root < 0 or channel.next_root() < 0) and not self._has_jvms:
            return False
        if not self._in_cycle:
            return True
        # Trees that took in a newer one on every round would never end. So a join must make
        # each side half as large again, which can happen only a few times below the limit.
        more = count_trees(channel.next_more_roots())
        return more <= 2 * trees and 3 * count_trees(first.more_roots) <= 2 * (trees + more)

    def end_list(self, tups: list[Tuple]) -> None:
        """`process_many` has returned."""
        self.end_all(tups)
        for tup in tups:
            if tup.settled and tup.nbytes <= MAX_SPENT_BYTES and len(self._spent) < len(tups):
                self._spent.append(tup)
