"""Storm's acker: one XOR for each spout tuple's tree, which comes to 0 when the tree is done."""

from txstorm.topology.system import ACK, ACK_INIT, FAIL, RESET_TIMEOUT
from txstorm.topology.tuples import Tuple
from txstorm.worker.queues import Queues
from txstorm.worker.runtime import Runtime
from txstorm.worker.task import Task


class _Tree:
    __slots__ = ("failed", "spout_task", "started", "tick", "value")

    failed: bool
    spout_task: int | None
    started: float
    tick: int  # How many there had been when its timeout last began.
    value: int


class Acker(Task):
    def __init__(self, runtime: Runtime, task_id: int, queues: Queues) -> None:
        super().__init__(runtime, task_id, queues)
        self.time = runtime.now()  # Its executor sets this for each batch.
        self._verdict_routes = {
            name: self._make_ack_route(name)
            for name in (ACK, FAIL, RESET_TIMEOUT)
            if name in self.component.streams
        }
        self._trees: dict[int, _Tree] = {}
        self._ticks = 0

    def tick(self) -> None:
        """A tree is forgotten at its third tick; by then its spout has timed it out."""
        self._ticks += 1
        trees = self._trees.items()
        self._trees = {root: tree for root, tree in trees if self._ticks - tree.tick < 3}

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
            tree.tick = self._ticks
        if tree.spout_task is None:
            return
        if tree.value == 0 or tree.failed:
            del self._trees[root]
            stream = ACK if tree.value == 0 else FAIL
        elif stream != RESET_TIMEOUT:
            return
        route = self._verdict_routes[stream]
        route.to_spout(tree.spout_task, root, int((self.time - tree.started) * 1000 + 0.5))

    def _find(self, root: int) -> _Tree:
        tree = self._trees.get(root)
        if tree is None:
            tree = self._trees[root] = _Tree.__new__(_Tree)
            tree.failed = False
            tree.spout_task = None
            tree.started = self.time
            tree.tick = self._ticks
            tree.value = 0
        return tree
