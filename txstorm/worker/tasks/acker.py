"""Storm's acker: one XOR for each spout tuple's tree, which comes to 0 when the tree is done."""

from math import inf

from txstorm.topology.system import ACK, ACK_INIT, FAIL, RESET_TIMEOUT
from txstorm.topology.tuples import Tuple
from txstorm.worker.channels.registry import ACK_BACKLOG, ChannelRegistry
from txstorm.worker.runtime import Runtime
from txstorm.worker.tasks.task import Task


class _Tree:
    __slots__ = ("failed", "failed_edges", "spout_task", "started", "tick", "value")

    failed: bool
    failed_edges: int  # What the failed tuples would have acked. Storm's messages do not say.
    spout_task: int  # 0, unless a spout is known to wait for the verdict.
    started: float
    tick: int  # The acker's count of ticks when the tree's timeout last began.
    value: int


class Acker(Task):
    def __init__(self, runtime: Runtime, task_id: int, queues: ChannelRegistry) -> None:
        super().__init__(runtime, task_id, queues)
        self.time = runtime.now()  # The executor sets this at each step.
        self._verdict_routes = {
            name: self._make_ack_route(name)
            for name in (ACK, FAIL, RESET_TIMEOUT)
            if name in self.component.streams
        }
        self._trees: dict[int, _Tree] = {}
        self._ticks = 0
        self.lost_at = -inf
        """When tuples were last lost. Spouts may have failed any tree that is older, unseen."""
        self._untimed_tasks = {
            task
            for task, part in runtime.layout.component_of.items()
            if part.is_spout and part.settings.tuple_timeout == inf
        }

    def tick(self) -> None:
        """A tree is forgotten at its third tick; by then its spout has timed it out.

        A spout with no timeout would wait for ever, so its trees stay. The acker cannot tell
        whether a spout awaits a tree from before a loss, or one with no known spout (its start is
        delayed, or its acks came late). Of those two kinds it keeps the newest, up to a bound.
        """
        self._ticks += 1
        room = ACK_BACKLOG if self._untimed_tasks else 0
        for root in reversed(list(self._trees)):
            tree = self._trees[root]
            untimed = tree.spout_task in self._untimed_tasks
            if self._ticks - tree.tick < 3 or (untimed and tree.started > self.lost_at):
                continue
            if room and (untimed or not tree.spout_task):
                room -= 1
            else:
                del self._trees[root]

    def execute(self, tup: Tuple) -> None:
        stream = tup.origin.name
        root = tup.root
        tree = self._find(root)
        if stream == ACK:
            tree.value ^= tup.edge
        elif stream == ACK_INIT:
            tree.value ^= tup.edge
            tree.spout_task = tup.task
        else:
            tree.failed = tree.failed or stream == FAIL
            tree.failed_edges ^= tup.edge
            tree.tick = self._ticks
        spout_task = tree.spout_task
        if not spout_task:
            if tree.failed_edges and tree.value == tree.failed_edges:
                del self._trees[root]
            return
        if tree.value == 0 or tree.failed:
            stream = ACK if tree.value == 0 else FAIL
            if tree.failed_edges and tree.value != tree.failed_edges:
                tree.spout_task = 0  # Keep the tree, or its late acks would start a new one.
            else:
                del self._trees[root]
        elif stream != RESET_TIMEOUT:
            return
        route = self._verdict_routes[stream]
        route.to_spout(spout_task, root, int((self.time - tree.started) * 1000 + 0.5))

    def _find(self, root: int) -> _Tree:
        tree = self._trees.get(root)
        if tree is None:
            tree = self._trees[root] = _Tree.__new__(_Tree)
            tree.failed = False
            tree.failed_edges = 0
            tree.spout_task = 0
            tree.started = self.time
            tree.tick = self._ticks
            tree.value = 0
        return tree
