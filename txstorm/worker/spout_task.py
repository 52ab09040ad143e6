"""A spout's task: routes its tuples, and tracks each until it is acked, fails or times out."""

from collections import deque
from collections.abc import Callable
from typing import Any

from txstorm.errors import EmitError
from txstorm.topology.components import ReliableSpout, Spout
from txstorm.topology.system import ACK, ACK_INIT, ACKER, FAIL
from txstorm.topology.tuples import Tuple
from txstorm.worker._acking import random_id, thread_id
from txstorm.worker.ack_route import AckRoute
from txstorm.worker.failures import Failures
from txstorm.worker.queues import Queues
from txstorm.worker.routing import Route
from txstorm.worker.runtime import Runtime
from txstorm.worker.stats import ComponentStats, describe, log
from txstorm.worker.task import Task

MAX_UNREPLAYED = 100_000  # Past this many, the oldest failed tuple counts as lost.
LIGHT_LOAD = 1024  # Pending tuples.


class _Pending:
    __slots__ = ("cohort", "direct_task", "replays", "route", "sampled_at", "tup_id", "values")

    cohort: int
    direct_task: int | None
    replays: int
    route: Route
    sampled_at: float | None
    tup_id: object
    values: Any  # Kept only for a ReliableSpout.


class SpoutTask(Task):
    def __init__(self, runtime: Runtime, task_id: int, queues: Queues) -> None:
        super().__init__(runtime, task_id, queues)
        self.finished = False
        self.emits = 0
        self.pending = 0  # Falls only after the spout's callback, which may replay.
        # What has become of the tuples that were pending at the last `begin_cohort`.
        self.cohort_pending = self.cohort_acked = 0
        self._cohort = 0
        self._init_route = self._make_ack_route(ACK_INIT)
        self._self_ack_route: AckRoute | None = None
        acker = runtime.layout.components[ACKER]
        self._local_ackers = {task for task in acker.tasks if task in queues.executor_of}
        if not acker.tasks:
            own_lane = {task_id: queues.lane_to(acker, task_id)}
            self._self_ack_route = AckRoute(acker.streams[ACK], task_id, own_lane)
        self._executor_bell = queues.queue_of(task_id).bell
        self._reliable = False
        self._rules = runtime.value_rules
        self._young: dict[int, _Pending] = {}
        self._old: dict[int, _Pending] = {}
        self.expired: deque[_Pending] = deque()  # Timed out, but the spout has yet to be told.
        self._unreplayed = Failures()
        self._timed_out = 0
        self._lost = 0

    def use_instance(self, instance: Any) -> None:
        super().use_instance(instance)
        self.on_ack: Callable[[object], object] = instance.ack
        self.on_fail: Callable[[object], object] = instance.fail

    def discard_instance(self) -> None:
        super().discard_instance()
        self.on_ack = self.on_fail = None  # type: ignore[assignment]

    def _attach(self, instance: Any) -> None:
        instance._output = self
        self._reliable = isinstance(instance, ReliableSpout)
        if type(instance).emit is Spout.emit:
            instance.emit = self.emit  # Saves a Python call for each tuple.

    def emit(
        self,
        tup: Any,
        tup_id: object = None,
        stream: str | None = None,
        direct_task: int | None = None,
        need_task_ids: bool = False,
    ) -> list[int] | None:
        try:
            tasks = self._emit(tup, tup_id, stream, direct_task)
        except EmitError as error:
            if thread_id() != self._thread:
                self._note_refusal(error)
            raise
        return list(tasks) if need_task_ids else None

    def _emit(
        self, tup: Any, tup_id: object, stream: str | None, direct_task: int | None
    ) -> list[int]:
        route = self._find_route(stream)
        values = route.as_list(tup)
        weight = route.check(values, 1)
        if tup_id is None and self._reliable:
            raise EmitError(f"{self.component.name!r} is a ReliableSpout: give emit a tup_id")
        tasks = route.choose(values, direct_task)
        if self._debug:
            detail = f" {tup_id!r} on {route.stream.name!r} to {tasks}"
            self._trace("emitting", tup, route.stream.name, detail)
        route.emitted += 1
        self.emits += 1
        root = self._draw_root() if tup_id is not None and self._self_ack_route is None else 0
        edges = 0
        for task in tasks:
            child = route.make_tuple(values, weight)
            if root:
                edge = random_id()
                child.join_tree(root, edge)
                edges ^= edge
            route.deliver(task, child)
        if tup_id is not None:
            self._track(root, edges, self._remember(tup_id, route, values, direct_task))
        return tasks

    def _draw_root(self) -> int:
        """The root decides the acker. One in this worker spares the tree two trips between workers,
        but a heavy load is spread over them all.
        """
        root = random_id()
        if self._local_ackers and self.pending < LIGHT_LOAD:
            while self._init_route.lane_for(root).task not in self._local_ackers:
                root = random_id()
        return root

    def _remember(
        self, tup_id: object, route: Route, values: Any, direct_task: int | None
    ) -> _Pending:
        earlier = self._unreplayed.pop(tup_id) if self._unreplayed.count else None
        entry = _Pending.__new__(_Pending)
        entry.tup_id = tup_id
        entry.cohort = self._cohort
        entry.route = route
        entry.values = tuple(self._rules.detach(values)) if self._reliable else None
        entry.direct_task = direct_task
        entry.replays = 0 if earlier is None else earlier.replays + 1
        entry.sampled_at = self._now() if self._sample_due() else None
        return entry

    def _track(self, root: int, edges: int, entry: _Pending) -> None:
        self.pending += 1
        if self._self_ack_route is None:
            self._young[root] = entry
            self._init_route.to_acker(root, edges)
            self._reactor_bell.ring()
        else:
            root = random_id()
            self._young[root] = entry
            self._self_ack_route.to_spout(self.task_id, root, 0)

    def begin_cohort(self) -> None:
        self.cohort_pending = len(self._young) + len(self._old)
        self.cohort_acked = 0
        self._cohort += 1

    def finish(self) -> None:
        self.finished = True
        self._executor_bell.ring()

    def execute(self, tup: Tuple) -> None:
        """Take what an acker says of one root."""
        root = tup.root
        entry = self._young.pop(root, None) or self._old.pop(root, None)
        if entry is None:
            return  # It timed out first.
        if tup.origin.name == ACK:
            self._ack(entry)
        elif tup.origin.name == FAIL:
            self.cohort_pending -= entry.cohort != self._cohort
            self._fail(entry)
        else:
            self._young[root] = entry  # Its timeout starts again.

    def expire(self) -> None:
        """Age the pending tuples by one timeout."""
        for entry in self._old.values():
            self.cohort_pending -= entry.cohort != self._cohort
            self.expired.append(entry)
        self._old, self._young = self._young, {}

    def time_out(self) -> None:
        """Fail the oldest of the expired tuples."""
        self._timed_out += 1
        self._fail(self.expired.popleft())

    def _ack(self, entry: _Pending) -> None:
        self.acked += 1
        if entry.cohort != self._cohort:
            self.cohort_pending -= 1
            self.cohort_acked += 1
        tally = self._tallies[entry.route.stream]
        tally.acked += 1
        if entry.sampled_at is not None:
            tally.time_ack(self._now() - entry.sampled_at)
        if self._debug:
            self._trace("acked", entry.tup_id)
        try:
            self.on_ack(entry.tup_id)
        finally:
            self.pending -= 1

    def _fail(self, entry: _Pending) -> None:
        self.failed += 1
        self._tallies[entry.route.stream].failed += 1
        if self._debug:
            self._trace("failed", entry.tup_id)
        self._unreplayed.add(entry.tup_id, entry)
        if self._unreplayed.count > MAX_UNREPLAYED:
            self._give_up(self._unreplayed.oldest_id())
        try:
            self.on_fail(entry.tup_id)
        finally:
            self.pending -= 1

    def replay(self, tup_id: object, max_fails: int) -> None:
        """Emit a failed tuple again, or give it up if it has been replayed `max_fails` times."""
        entry = self._unreplayed.get(tup_id)
        if entry is None:
            return  # The spout has emitted it again itself.
        if entry.values is not None and entry.replays < max_fails:
            self.emit(entry.values, tup_id, entry.route.stream.name, entry.direct_task, False)
        else:
            self._give_up(tup_id)

    def _give_up(self, tup_id: object) -> None:
        entry = self._unreplayed.pop(tup_id)
        log.error(
            "Tuple {tup_id} of {component!r} failed for good, after {replays} replays{values}",
            tup_id=describe(entry.tup_id),
            component=self.component.name,
            replays=entry.replays,
            values="" if entry.values is None else f": {describe(list(entry.values))}",
        )
        self._lost += 1

    def stats(self) -> ComponentStats:
        stats = super().stats()
        stats.timed_out = self._timed_out
        stats.lost = self._lost
        stats.unreplayed = self._unreplayed.count
        return stats
