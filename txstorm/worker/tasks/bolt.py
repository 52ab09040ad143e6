"""A bolt's task: calls `process`, and anchors, routes and acks for it."""

from collections import deque
from collections.abc import Iterable, Sequence
from math import inf
from typing import Any

from txstorm.errors import EmitError
from txstorm.topology.system import ACK, FAIL, RESET_TIMEOUT
from txstorm.topology.tuples import Tuple, new_tuple, read_as_slots
from txstorm.worker._ids import thread_id
from txstorm.worker.acking.ack_log import AckLog, count_trees, roots_of
from txstorm.worker.channels.registry import ChannelRegistry
from txstorm.worker.monitoring.errors import refuse_awaitable
from txstorm.worker.monitoring.stats import ComponentStats, LogThrottle, describe, log
from txstorm.worker.monitoring.stream_stats import StreamStats
from txstorm.worker.routing.route import Route
from txstorm.worker.runtime import Runtime
from txstorm.worker.tasks.attempt import Attempt, HeldEmit, find_attempt, open_attempt
from txstorm.worker.tasks.task import Task


class BoltTask(Task):
    def __init__(self, runtime: Runtime, task_id: int, queues: ChannelRegistry) -> None:
        super().__init__(runtime, task_id, queues)
        self._ack_stream = self.component.streams[ACK]
        self._acks = AckLog(self._make_ack_route(ACK))
        self.executed = 0
        self.held_untracked = 0  # No spout waits for these, so the end of input must.
        self._executed_at_tick = 0
        self._fail_route = self._make_ack_route(FAIL)
        self.auto_anchor = False
        self._input: Tuple | None = None  # During `process`.
        self.calls_process = self.component.main_method == "process"
        self._anchors_by_context = self.component.is_async or not self.calls_process
        self._has_jvms = runtime.layout.has_jvms
        for stream in self.component.inputs:
            read_as_slots(stream.values_type)
        inputs = [self._stream_stats[stream] for stream in self.component.inputs]
        self._sole_stats = inputs[0] if len(inputs) == 1 else None  # Saves looking it up.
        self._reset_route = None  # Storm 0.x has no such stream.
        if RESET_TIMEOUT in self.component.streams:
            self._reset_route = self._make_ack_route(RESET_TIMEOUT)
        self.signs_of_life = 0
        """Rises as the bolt keeps a tracked tuple past its call, or resets any tuple's timeout."""
        self.longest_hold = self.component.settings.tick_interval or 0
        """For how many seconds the bolt may be expected to hold a tuple."""
        # Tuples that the bolt let go of, with no ack or fail. They are failed at once, unless
        # Storm's deadline applies: then they time out, as they do in Storm. But a checkpoint would
        # wait for them for ever.
        self._let_go: deque[Tuple] | None = None
        has_deadline = any(part.settings.tuple_timeout < inf for part in runtime.layout.spouts)
        if runtime.layout.is_checkpointed or not has_deadline:
            self._let_go = deque()
        self._throttle = LogThrottle(runtime.now)
        self.may_retry = bool(self.component.retries or self.component.has_dead_letters)
        self.retried = self.dead_lettered = self.replayed = 0
        self.unheld_emits = 0  # Emits by other threads, which belong to no known attempt.
        if self.may_retry or self._debug:
            for route in self._routes.values():
                route.intercept = self._intercept

    def use_instance(self, instance: Any) -> None:
        super().use_instance(instance)
        is_awaited = self.component.is_async and self.calls_process
        self._process: Any = instance.process if is_awaited else self._process_first
        self.auto_ack = bool(instance.auto_ack)
        self.auto_anchor = bool(instance.auto_anchor)

    def _process_first(self, tup: Tuple) -> None:
        """Only the first result is checked, to keep that off the path of the other tuples."""
        refuse_awaitable(self.instance.process(tup), "process")
        self._process = self.instance.process

    def discard_instance(self) -> None:
        super().discard_instance()
        self._process = None

    def execute(self, tup: Tuple) -> None:
        self.begin(tup)
        if self.may_retry:
            with Attempt(self, [tup]):
                self.process(tup)
        else:
            self.process(tup)
        self.end(tup, 1)

    def process(self, tup: Tuple) -> object:
        self._input = tup
        try:
            return self._process(tup)
        finally:
            self._input = None

    def begin(self, tup: Tuple) -> None:
        """`process` is about to be called."""
        self._count_in(tup)
        if self._sample_due():
            tup.sampled_at = self._now()

    def begin_all(self, tups: list[Tuple]) -> None:
        now = self._now()
        for tup in tups:
            self._count_in(tup)
            if self._sample_due():
                tup.sampled_at = now

    def _count_in(self, tup: Tuple) -> None:
        if self._debug:
            self._trace("processing", tup)
        self.executed += 1
        counts = self._stats_of(tup)
        counts.executed += 1
        if not tup.root:
            self.held_untracked += 1
        elif type(tup.more_roots) is dict:
            self._acks.equalize(tup, tup.more_roots)
        if self.may_retry:
            tup.original = self._runtime.value_rules.detach(list(tup.values))

    def restore(self, tup: Tuple) -> None:
        """Undo whatever a failed attempt did to the tuple's lists and dicts."""
        values = self._runtime.value_rules.detach(tup.original)
        if values:
            tup.values = tup.origin.values_type(*values)

    def end(self, tup: Tuple, among: int) -> None:
        """The call for `tup` has returned. It was one `among` so many, which share the time."""
        self._end(tup, among, self._now() if tup.sampled_at else 0)

    def end_all(self, tups: list[Tuple]) -> None:
        now = self._now()
        for tup in tups:
            self._end(tup, len(tups), now)

    def _end(self, tup: Tuple, among: int, now: float) -> None:
        if tup.sampled_at:
            self._stats_of(tup).time_execute((now - tup.sampled_at) / among)
        if self.auto_ack:
            self._ack(tup, now)
        elif not tup.settled:
            self.keep(tup)

    def keep(self, tup: Tuple) -> None:
        """The call for `tup` is over, and the bolt has yet to ack or fail the tuple."""
        if tup.root:
            self.signs_of_life += 1
        if self._let_go is not None:
            tup.watch(self._let_go)
            if self._let_go:
                self._reactor_waker.wake()

    def held(self) -> int:
        """How many tuples the bolt has been given, and has not acked or failed."""
        return self.executed - self.acked - self.failed

    def _stats_of(self, tup: Tuple) -> StreamStats:
        return self._sole_stats if self._sole_stats is not None else self._stream_stats[tup.origin]

    def needs_tick(self) -> bool:
        """Whether the bolt holds tuples, or has had any since its last tick."""
        return self.executed > min(self.acked + self.failed, self._executed_at_tick)

    def note_tick(self, tup: Tuple) -> None:
        self._executed_at_tick = self.executed
        tup.settled = True  # Nobody waits for a tick, so acking or failing one does nothing.

    def emit(
        self,
        tup: Any,
        stream: str | None = None,
        anchors: Iterable[Tuple] | None = None,
        direct_task: int | None = None,
        need_task_ids: bool = False,
    ) -> list[int] | None:
        try:
            if anchors is None:
                route, parent = self._find_route(stream), self._default_parent()
                tasks = route.emit(tup, parent, self._count_trees(parent), direct_task, None)
            else:
                tasks = self._emit_anchored([tup], stream, list(anchors), direct_task)
        except EmitError as error:
            self._note_refusal(error)
            raise
        return list(tasks) if need_task_ids else None

    def emit_many(
        self,
        rows: Iterable[Any],
        stream: str | None,
        anchors: Iterable[Tuple] | None,
        direct_task: int | None,
    ) -> None:
        try:
            if anchors is None:
                self._emit_each(rows, stream, self._default_parent(), direct_task)
            else:
                self._emit_anchored(rows, stream, list(anchors), direct_task)
        except EmitError as error:
            self._note_refusal(error)
            raise

    def _default_parent(self) -> Tuple | None:
        """Anchors belong to a call: another thread has nothing to do with its input."""
        if not self.auto_anchor:
            return None
        if self._anchors_by_context and (attempt := open_attempt(self)) is not None:
            return attempt.parent()
        return self._input if thread_id() == self._thread else None

    def _emit_anchored(
        self, rows: Iterable[Any], stream: str | None, anchors: list[Tuple], direct_task: int | None
    ) -> list[int]:
        if len(anchors) <= 1:
            parent = _checked(anchors[0]) if anchors else None
            return self._emit_each(rows, stream, parent, direct_task)
        joint = self.join(anchors)
        try:
            return self._emit_each(rows, stream, joint, direct_task)
        finally:
            self.log_ack(joint)

    def _emit_each(
        self, rows: Iterable[Any], stream: str | None, parent: Tuple | None, direct_task: int | None
    ) -> list[int]:
        route = self._find_route(stream)
        tasks: list[int] = []
        for row in rows:
            if self.closed:
                self._find_route(stream)  # This says that it is too late.
            tasks = route.emit(row, parent, self._count_trees(parent), direct_task, None)
            del row  # `zip` and `dict.items` fill the same tuple in again if nobody holds it.
        return tasks

    def _count_trees(self, parent: Tuple | None) -> int:
        """How many trees a child of `parent` is in. Raise `EmitError` if it can have none now."""
        if parent is None or not parent.root:
            return 0
        self._check_anchor(parent)
        return count_trees(parent.more_roots)

    def _intercept(
        self,
        route: Route,
        values: Sequence[Any],
        packed: Any,
        nbytes: int,
        tasks: list[int],
        parent: Tuple | None,
    ) -> bool:
        if self.may_retry and self._hold(route, packed, nbytes, tasks, parent):
            return True
        self._trace_emit(route, values, tasks)
        return False

    def _hold(
        self, route: Route, packed: Any, nbytes: int, tasks: list[int], parent: Tuple | None
    ) -> bool:
        """Give an emit to its attempt, and say whether it has one."""
        anchors: list[Tuple] = []
        if parent is not None:
            anchors = parent.values if parent.origin is self._ack_stream else [parent]
        attempt = find_attempt(self, anchors)
        if attempt is None:
            if thread_id() != self._thread:
                self.unheld_emits += 1
            return False
        packed = list(packed)  # The bolt may go on to change its row.
        children = [route.make_child(task, packed, nbytes, parent) for task in tasks]
        values = self._runtime.value_rules.copy(packed) if self._debug else []
        attempt.hold(HeldEmit(route, values, tasks, children, anchors), nbytes)
        return True

    def _trace_emit(self, route: Route, values: Sequence[Any], tasks: list[int]) -> None:
        if self._debug:
            name = route.stream.name
            self._trace("emitting", list(values), name, f" on {name!r} to {tasks}")

    def send_held(self, emit: HeldEmit) -> None:
        route, values, tasks, children, _ = emit
        self._trace_emit(route, values, tasks)
        route.send_children(tasks, children)

    def join(self, parents: list[Tuple]) -> Tuple:
        """A tuple that stands for `parents`, which are its `values`. Pass it to `log_ack` last."""
        for parent in parents:
            self._check_anchor(_checked(parent))
        joint = new_tuple(self._ack_stream, self.task_id, parents, 0)
        self._acks.join(joint, parents)
        return joint

    def _check_anchor(self, parent: Tuple) -> None:
        if parent.settled and parent.root:
            raise self._refuse_anchor(parent)

    def _refuse_anchor(self, parent: Tuple) -> EmitError:
        return EmitError(
            f"{self.component.name!r} anchored a tuple to {describe(parent)}, which is "
            "already acked or failed: emit first, set auto_ack = False, or pass anchors=[]"
        )

    def ack(self, tup: Tuple) -> None:
        self._ack(tup, self._now() if _checked(tup).sampled_at else 0)

    def _ack(self, tup: Tuple, now: float) -> None:
        if not tup.settled:
            tup.settled = True
            self.acked += 1
            counts = self._stats_of(tup)
            counts.acked += 1
            if tup.sampled_at:
                counts.time_ack(now - tup.sampled_at)
            if self._debug:
                self._trace("acking", tup)
            if tup.root:
                self._acks.ack(tup)
                self._reactor_waker.wake()
            else:
                self.held_untracked -= 1

    def log_ack(self, tup: Tuple) -> None:
        """Ack a tuple that no bolt was given: a joint, or an emit that is discarded."""
        if tup.root:
            tup.settled = True  # A thread may still be emitting for a joint's call.
            self._acks.ack(tup)
            self._reactor_waker.wake()

    def send_acks(self) -> None:
        """The reactor calls this, so that an ack leaves even if the bolt then blocks."""
        while self._let_go:
            self._fail_let_go(self._let_go.popleft())
        self._acks.flush()

    def fail(self, tup: Tuple) -> None:
        if _checked(tup).settled:
            return
        tup.settled = True
        self.failed += 1
        counts = self._stats_of(tup)
        counts.failed += 1
        if self._debug:
            self._trace("failing", tup)
        if tup.root:
            for root in roots_of(tup):
                self._fail_route.to_acker(root, tup.edge ^ tup.children)
            self._reactor_waker.wake()
        else:
            self.held_untracked -= 1
            self._runtime.errors.blame(self.component.name, tup.values)
            self._runtime.drops.record(
                1, "it failed untracked, so no spout can replay it", describe(tup)
            )

    def _fail_let_go(self, tup: Tuple) -> None:
        if self.closed:
            return  # The tuple was let go only because the bolt was discarded.
        if self._throttle.allows():
            log.warn(
                "{component!r} let {tup} go with no ack or fail, so it has failed: "
                "ack or fail every tuple, or leave auto_ack on",
                component=self.component.name,
                tup=describe(tup),
            )
        self.fail(tup)

    def reset_timeout(self, tup: Tuple) -> None:
        if not _checked(tup).settled:
            self.signs_of_life += 1
            if tup.root and self._reset_route is not None:
                for root in roots_of(tup):
                    self._reset_route.to_acker(root, 0)
                self._reactor_waker.wake()

    def stats(self) -> ComponentStats:
        stats = super().stats()
        stats.executed = self.executed
        stats.retried, stats.dead_lettered = self.retried, self.dead_lettered
        stats.replayed = self.replayed
        return stats


def _checked(tup: Any) -> Tuple:
    # Compiled code would otherwise take None for a Tuple, and read memory that is not there.
    if not isinstance(tup, Tuple):
        raise TypeError(f"expected a tuple that `process` was given, not {tup!r}")
    return tup
