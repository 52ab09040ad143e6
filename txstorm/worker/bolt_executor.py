"""The executor of a bolt: input, ticks, and the end of input."""

from collections.abc import Iterable, Mapping
from math import inf

from txstorm.topology.system import SYSTEM, SYSTEM_TASK, TICK
from txstorm.topology.tuples import Tuple, new_tuple
from txstorm.worker.bolt_task import BoltTask
from txstorm.worker.cycles import Cycle
from txstorm.worker.executor import Executor
from txstorm.worker.lanes import Lane, ReceiveQueue
from txstorm.worker.runtime import Runtime


class BoltExecutor(Executor):
    def __init__(
        self,
        runtime: Runtime,
        queue: ReceiveQueue,
        tasks: Mapping[int, BoltTask],
        cycle: Cycle | None,
    ) -> None:
        super().__init__(runtime, queue, tasks)
        self.flushing = False
        """Set while no spout is running."""
        self.input_ended = False
        """Set to order `end_of_input`."""
        self._cycle = cycle
        self._unflushed = False
        self._ended = False
        self._settled, self._settled_at = -1, 0.0
        self._next_tick = inf

    def step(self) -> float:
        if not self.initialized:
            self.initialize()
            return 0
        worked = self._receive()
        if self.runtime.now() >= self._next_tick and not self.stopping:
            self._tick_each()
        if worked:
            return 0
        if self.flushing and self._unflushed and not self.is_in_a_call():
            self._call_each("flush_batches")
            self._unflushed = False
        if self.input_ended and not self._ended and not self.is_in_a_call():
            self._next_tick = inf
            self._call_each("end_of_input")
            self._ended = True
        return max(0, self._next_tick - self.runtime.now())

    def note_initialized(self) -> None:
        self._schedule_tick()
        super().note_initialized()

    def is_in_a_call(self) -> bool:
        """Whether a call that an earlier step made has yet to end."""
        return False

    def lanes_in_turn(self) -> Iterable[Lane]:
        return self.queue.lanes

    def tick(self, task: BoltTask, tup: Tuple) -> None:
        task.note_tick(tup)
        self.call(task, "process_tick", tup)

    def is_idle(self) -> bool:
        return (
            self.initialized
            and super().is_idle()
            and not self._unflushed
            and not self._awaits_held_tuples()
            and self._ended == self.input_ended
        )

    def _awaits_held_tuples(self) -> bool:
        """Untracked tuples that are not yet acked are in flight, until none is for a timeout."""
        if not any(task.held_untracked for task in self.tasks.values()):
            return False
        settled = sum(task.acked + task.failed for task in self.tasks.values())
        if settled != self._settled:
            self._settled, self._settled_at = settled, self.runtime.now()
        return self.runtime.now() < self._settled_at + self.component.settings.tuple_timeout

    def on_execute_error(self, task: BoltTask, tup: Tuple, error: Exception) -> None:
        self.report(task, "process", error, tup=tup)
        if task.instance.auto_fail and not self.stopping:
            task.fail(tup)

    def _receive(self) -> bool:
        worked = False
        for lane in self.lanes_in_turn():
            if not lane.waiting():
                continue
            if self._cycle is None or lane.in_cycle:
                self._unflushed = True
                worked |= self.drain(lane)
            elif self._cycle.admits():
                self._unflushed = True
                worked |= self.drain(lane, 1)  # Any one tuple may congest the cycle.
        if worked and self._cycle is not None:
            self.runtime.reactor_bell.ring()  # The reactor judges whether the cycle is congested.
        return worked

    def _call_each(self, method: str) -> None:
        for task in self.tasks.values():
            if not self.stopping:
                self.call(task, method, vital=True)

    def _schedule_tick(self) -> None:
        self._next_tick = self.runtime.now() + (self.component.settings.tick_interval or inf)

    def _tick_each(self) -> None:
        self._schedule_tick()
        stream = self.runtime.layout.components[SYSTEM].streams[TICK]
        values = stream.values_type(self.component.settings.tick_interval)
        for task in self.tasks.values():
            if self.flushing and not task.needs_tick():
                continue  # What it emitted on each tick could keep the topology from going quiet.
            self.tick(task, new_tuple(stream, SYSTEM_TASK, values, 0))
