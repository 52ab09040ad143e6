"""Ends the wait for tuples that bolts hold and will never ack, where there is no deadline.

A held tuple may wait any time for its partner or its tick, so time alone proves nothing. But if
every spout is finished or at its limit, no call runs and no tuple is on its way, then nothing more
can come. Each worker says in its status when that has held there for long enough. Once all of
them say so, the spouts fail whatever is pending.
"""

from txstorm.config import KEYS
from txstorm.wire.native.control import Phase
from txstorm.worker.assignment import Address
from txstorm.worker.channels.channel import AckChannel
from txstorm.worker.executors.background import is_working_on_a_tuple
from txstorm.worker.executors.group import ExecutorGroup
from txstorm.worker.monitoring.stats import log
from txstorm.worker.runtime import Runtime
from txstorm.worker.transfer.native.native_peer import Peers

_WORKING = Phase.RUNNING, Phase.EXHAUSTED


class StallDetector:
    def __init__(self, runtime: Runtime, group: ExecutorGroup, peers: Peers) -> None:
        self.stalled_on: tuple[int, ...] | None = None
        """While this worker is stalled, its tasks that hold tuples."""
        self.count = 0
        """How often this worker has found every worker stalled. A rise tells the peers so."""
        self._runtime, self._group, self._peers = runtime, group, peers
        self._moves = -1
        self._moved_at = runtime.now()
        self._counts_seen: set[tuple[Address, int]] = set()

    def update(self, phase: Phase) -> None:
        peers = self._peers
        counts = {(peer.address, peer.status.stalls) for peer in peers if peer.status.stalls}
        if counts - self._counts_seen and self.stalled_on is not None:
            self._fail_pending()
        self._counts_seen = counts
        all_working = all(peer.is_answering and peer.status.phase in _WORKING for peer in peers)
        self.stalled_on = self._find_stall(all_working and phase in _WORKING)
        reports = [self.stalled_on, *(peer.status.stalled_on for peer in peers)]
        if None not in reports and (pending := self._pending()):
            self._explain(pending, [task for tasks in reports for task in tasks or ()])
            self.count += 1
            self._fail_pending()

    def _find_stall(self, all_working: bool) -> tuple[int, ...] | None:
        """The tasks that hold tuples, or None unless this worker is stalled."""
        group, now = self._group, self._runtime.now()
        if not (all_working and all(spout.is_stalled() for spout in group.spouts)):
            self._moved_at = now
            return None
        # Only tracked tuples count as moving: a tick may go on emitting others for ever.
        tasks = [task for bolt in group.bolts for task in bolt.tasks.values()]
        moves = sum(
            channel.added for channel in group.queues.channels() if isinstance(channel, AckChannel)
        )
        moves += sum(task.signs_of_life for task in tasks)
        if moves != self._moves:
            self._moves, self._moved_at = moves, now
        holders = tuple(task.task_id for task in tasks if task.held() > task.held_untracked)
        waits = [
            bolt.patience() for bolt in group.bolts if not bolt.tasks.keys().isdisjoint(holders)
        ]
        patience = max([self._runtime.layout.settings.stall_secs, *waits])
        if now < self._moved_at + patience or not group.is_settled():
            return None
        is_retrying = any(bolt.is_in_a_call() for bolt in group.bolts)
        if is_retrying or (holders and is_working_on_a_tuple(self._runtime.reactor)):
            self._moved_at = now
            return None
        return holders

    def _pending(self) -> int:
        return sum(task.pending for spout in self._group.spouts for task in spout.tasks.values())

    def _fail_pending(self) -> None:
        self._moved_at = self._runtime.now()
        self._group.note_stall()

    def _explain(self, pending: int, holders: list[int]) -> None:
        component_of = self._runtime.layout.component_of
        names = sorted({repr(component_of[task].name) for task in holders if task in component_of})
        advice = f"ack or fail every tuple, or call reset_timeout or raise {KEYS['stall_secs']}"
        if any(spout.is_at_limit() for spout in self._group.spouts):
            advice += (
                f". If it needs more input first, raise {KEYS['max_spout_pending']} "
                f"or {KEYS['max_pending_bytes']}"
            )
        log.error(
            "Failing {pending:,} pending tuples: the topology has stalled on those that {names} "
            "holds unacked. In that bolt, {advice}",
            pending=pending,
            names=" or ".join(names) or "some bolt",
            advice=advice,
        )
