"""A bolt's task: calls `process`, and anchors, routes and acks for it."""

from collections import deque
from collections.abc import Iterable
from contextlib import AbstractContextManager
from math import inf
from typing import Any

from txstorm.errors import EmitError
from txstorm.topology.system import ACK, FAIL, RESET_TIMEOUT
from txstorm.topology.tuples import Tuple
from txstorm.worker.acking._xor import XorLog, random_id, thread_id
from txstorm.worker.channels.registry import ChannelRegistry
from txstorm.worker.monitoring.errors import refuse_awaitable
from txstorm.worker.monitoring.stats import ComponentStats, LogThrottle, describe, log
from txstorm.worker.monitoring.stream_stats import StreamStats
from txstorm.worker.routing.route import Route
from txstorm.worker.runtime import Runtime
from txstorm.worker.tasks.attempt import Attempt, HeldEmit, find_attempt
from txstorm.worker.tasks.task import Task


class BoltTask(Task):
    def __init__(self, runtime: Runtime, task_id: int, queues: ChannelRegistry) -> None:
        super().__init__(runtime, task_id, queues)
        self._acks = XorLog()
        self._acks_interleave = False
        self._ack_route = self._make_ack_route(ACK)
        self.executed = 0
        self.held_untracked = 0  # No spout waits for these, so the end of input must.
        self._executed_at_tick = 0
        self._fail_route = self._make_ack_route(FAIL)
        self.auto_anchor = False
        self._input: Tuple | None = None  # During `process`.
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
        # Storm's deadline applies: then they time out, as they do in Storm.
        self._let_go: deque[Tuple] | None = None
        if all(part.settings.tuple_timeout == inf for part in runtime.layout.spouts):
            self._let_go = deque()
        self._throttle = LogThrottle(runtime.now)
        self.may_retry = bool(self.component.retries or self.component.has_dead_letters)
        self.retried = self.dead_lettered = self.replayed = 0
        self.unheld_emits = 0  # Emits by other threads, which belong to no known attempt.

    def use_instance(self, instance: Any) -> None:
        super().use_instance(instance)
        is_awaited = self.component.is_async and not self.component.is_batching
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
        self.end(tup)

    def calling_with(self, tups: list[Tuple]) -> AbstractContextManager[None]:
        """The scope of a call that `execute` does not make: here, a retry."""
        return Attempt(self, tups)

    def process(self, tup: Tuple) -> object:
        self._input = tup
        try:
            return self._process(tup)
        finally:
            self._input = None

    def begin(self, tup: Tuple) -> None:
        """`process` is about to be called."""
        if self._debug:
            self._trace("processing", tup)
        self.executed += 1
        counts = self._stats_of(tup)
        counts.executed += 1
        if not tup.root:
            self.held_untracked += 1
        if self._sample_due():
            tup.sampled_at = self._now()
        if self.may_retry:
            tup.original = self._runtime.value_rules.detach(list(tup.values))

    def restore(self, tup: Tuple) -> None:
        """Undo whatever a failed attempt did to the tuple's lists and dicts."""
        values = self._runtime.value_rules.detach(tup.original)
        if values:
            tup.values = tup.origin.values_type(*values)

    def end(self, tup: Tuple) -> None:
        """`process` has returned."""
        if tup.sampled_at:
            self._stats_of(tup).time_execute(self._now() - tup.sampled_at)
        if self.auto_ack:
            self.ack(tup)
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
        if thread_id() == self._thread:
            parent = self._input if anchors is None and self.auto_anchor else None
            tasks = self._emit(tup, stream, parent, anchors, direct_task)
        else:  # Anchors belong to the call: another thread has nothing to do with the input.
            try:
                tasks = self._emit(tup, stream, None, anchors, direct_task)
            except EmitError as error:
                self._note_refusal(error)
                raise
        return list(tasks) if need_task_ids else None

    def _emit(
        self,
        tup: Any,
        stream: str | None,
        parent: Tuple | None,
        anchors: Iterable[Tuple] | None,
        direct_task: int | None,
    ) -> list[int]:
        route = self._find_route(stream)
        values = route.as_list(tup)
        parents = None if anchors is None else list(anchors)
        trees = 0 if parent is None else self._count_trees(parent)
        if parents is not None:
            for each in parents:
                trees += self._count_trees(_checked(each))
        nbytes = route.check(values, trees)
        tasks = route.choose(values, direct_task)
        if self.may_retry:
            if (attempt := find_attempt(self, parents)) is not None:
                values = list(self._runtime.value_rules.detach(values))
                children = [self._make_child(route, values, nbytes, parent, parents) for _ in tasks]
                anchors = (parents or []) if parent is None else [parent]
                attempt.hold(HeldEmit(route, values, tasks, children, anchors), nbytes)
                return tasks
            if thread_id() != self._thread:
                self.unheld_emits += 1
        self._note_emit(route, values, tasks)
        for task in tasks:
            route.deliver(task, self._make_child(route, values, nbytes, parent, parents))
        return tasks

    def _note_emit(self, route: Route, values: list[Any], tasks: list[int]) -> None:
        if self._debug:
            name = route.stream.name
            self._trace("emitting", values, name, f" on {name!r} to {tasks}")
        route.emitted += 1

    def _make_child(
        self,
        route: Route,
        values: list[Any],
        nbytes: int,
        parent: Tuple | None,
        parents: list[Tuple] | None,
    ) -> Tuple:
        child = route.make_tuple(values, nbytes)
        if parent is not None:
            self._anchor(child, parent)
        elif parents is not None:
            for each in parents:
                self._anchor(child, each)
        return child

    def send_held(self, emit: HeldEmit) -> None:
        route, values, tasks, children, _ = emit
        self._note_emit(route, values, tasks)
        for task, child in zip(tasks, children, strict=True):
            route.deliver(task, child)

    def discard_held(self, emit: HeldEmit) -> None:
        for child in emit.children:
            self._log_ack(child)

    def _count_trees(self, parent: Tuple) -> int:
        """Check an anchor, and return the most trees that it can put its child in."""
        if parent.settled and parent.root:
            raise EmitError(
                f"{self.component.name!r} anchored a tuple to {describe(parent)}, which is "
                "already acked or failed: emit first, set auto_ack = False, or pass anchors=[]"
            )
        return 1 if parent.more_edges is None else 1 + len(parent.more_edges)

    def _anchor(self, child: Tuple, parent: Tuple) -> None:
        if parent.root:
            edge = random_id()
            parent.children ^= edge
            child.join_tree(parent.root, edge)
            if parent.more_edges is not None:
                for root in parent.more_edges:
                    child.join_tree(root, edge)

    def ack(self, tup: Tuple) -> None:
        if not _checked(tup).settled:
            tup.settled = True
            self.acked += 1
            counts = self._stats_of(tup)
            counts.acked += 1
            if tup.sampled_at:
                counts.time_ack(self._now() - tup.sampled_at)
            if not tup.root:
                self.held_untracked -= 1
            if self._debug:
                self._trace("acking", tup)
            self._log_ack(tup)

    def _log_ack(self, tup: Tuple) -> None:
        if tup.root:
            self._acks.add(tup.root, tup.edge ^ tup.children)
            if tup.more_edges is not None:
                self._acks_interleave = True
                for root, edge in tup.more_edges.items():
                    self._acks.add(root, edge ^ tup.children)
            self._reactor_waker.wake()

    def send_acks(self) -> None:
        """Send the logged acks. Consecutive acks of one root go as one message.

        The reactor calls this, so that an ack leaves even if the bolt then blocks.
        """
        while self._let_go:
            self._fail_let_go(self._let_go.popleft())
        acks = self._acks.drain()
        for root, value in _merge(acks) if self._acks_interleave else acks:
            self._ack_route.to_acker(root, value)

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
            self._fail_route.to_acker(tup.root, tup.edge ^ tup.children)
            for root, edge in (tup.more_edges or {}).items():
                self._fail_route.to_acker(root, edge ^ tup.children)
            self._reactor_waker.wake()
        else:
            self.held_untracked -= 1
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
                for root in tup.root, *(tup.more_edges or ()):
                    self._reset_route.to_acker(root, 0)
                self._reactor_waker.wake()

    def stats(self) -> ComponentStats:
        stats = super().stats()
        stats.executed = self.executed
        stats.retried, stats.dead_lettered = self.retried, self.dead_lettered
        stats.replayed = self.replayed
        return stats


def _merge(acks: Iterable[tuple[int, int]]) -> Iterable[tuple[int, int]]:
    """Each of a batch's children is in all of its trees, so a root's acks are not neighbours."""
    merged: dict[int, int] = {}
    for root, value in acks:
        merged[root] = merged.get(root, 0) ^ value
    return merged.items()


def _checked(tup: Any) -> Tuple:
    # Compiled code would otherwise take None for a Tuple, and read memory that is not there.
    if not isinstance(tup, Tuple):
        raise TypeError(f"expected a tuple that `process` was given, not {tup!r}")
    return tup
