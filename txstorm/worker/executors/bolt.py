"""The executor of every kind of bolt. It is composed of three parts:

- The input gate chooses which channel is read next.
- The operator (`operators.py`) takes tuples from that channel, and turns them into calls.
- The invoker (`invoker.py`) makes each call: at once, or as a coroutine on the reactor.

The executor itself sends ticks, and ends the bolt's input. When the spouts stop and the channels
are empty, it calls `flush_batches`. When the reactor then finds that nothing upstream can send
more, it calls `end_of_input`. The reactor learns from `is_idle` that each of those is done.
"""

from collections.abc import Mapping
from math import inf

from txstorm.topology.components import Bolt
from txstorm.topology.system import SYSTEM, SYSTEM_TASK, TICK
from txstorm.topology.tuples import Tuple, new_tuple
from txstorm.worker.channels.channel import Channel, ReceiveQueue
from txstorm.worker.channels.cycles import Cycle
from txstorm.worker.executors.background import is_working_on_a_tuple
from txstorm.worker.executors.executor import TURN_TUPLES, Executor
from txstorm.worker.executors.operators import OPERATORS, TupleOperator
from txstorm.worker.executors.outliving import OutlivingWork
from txstorm.worker.runtime import Runtime
from txstorm.worker.tasks.bolt import BoltTask

FLUSH_DELAY = 0.05  # Lets tuples that are still on their way join the last batch.


class InputGate:
    """Offers an operator each channel that has tuples and may be read."""

    def __init__(self, executor: Executor, cycle: Cycle | None) -> None:
        self.has_ended = False
        """Set once `end_of_input` has been called. Tuples from outside a cycle are then late."""
        self._executor = executor
        self._cycle = cycle
        self._first = 0
        self._counted_late: dict[Channel, int] = {}

    def feed(self, operator: TupleOperator) -> bool:
        """Give each channel one turn, and say whether the operator took any tuples."""
        channels, first, worked = self._executor.queue.channels, self._first, False
        for offset in range(len(channels)):
            index = (first + offset) % len(channels)
            channel = channels[index]
            if not channel.waiting() or self._executor.suspended:
                continue
            if self.has_ended and not channel.in_cycle:
                self._count_late(channel)
            limit = TURN_TUPLES
            if self._cycle is not None and not channel.in_cycle:
                limit = 1 if self._cycle.admits() else 0  # Any one tuple may congest the cycle.
            if limit and operator.take(channel, limit):
                worked = True
                # Async calls have few places. Rotate, so the first channel cannot starve the rest.
                if self._executor.is_async:
                    self._first = index + 1
        if worked and self._cycle is not None:
            self._executor.runtime.reactor_waker.wake()  # The reactor judges a cycle's congestion.
        return worked

    def _count_late(self, channel: Channel) -> None:
        """Late tuples are processed, but count as dropped: `end_of_input`'s result lacks them."""
        late = channel.added - max(channel.taken, self._counted_late.get(channel, 0))
        self._counted_late[channel] = channel.added
        if late:
            cause, name = "it came after its bolt's end_of_input", self._executor.component.name
            self._executor.runtime.drops.record(late, cause, f"to {name!r}")


class BoltExecutor(Executor):
    def __init__(
        self,
        runtime: Runtime,
        queue: ReceiveQueue,
        tasks: Mapping[int, BoltTask],
        cycle: Cycle | None,
    ) -> None:
        super().__init__(runtime, queue, tasks)
        if self.is_async:
            from txstorm.worker.executors.on_reactor.invoker import ReactorInvoker

            self.invoker = ReactorInvoker(self)
        self._gate = InputGate(self, cycle)
        operators: Mapping[str, type[TupleOperator]] = OPERATORS
        if self.component.role == "stateful":
            from txstorm.worker.executors.keyed import KEYED_OPERATORS

            operators = KEYED_OPERATORS
        self._operator = operators[self.component.main_method](self)
        self.flushing = False
        """Set while no spout is running."""
        self.draining = False
        """Set as well if that is because a worker is stopping."""
        self.input_ended = False
        """Set to order `end_of_input`."""
        self._unflushed = False
        self._flush_at = inf
        flush = getattr(self.component.component_class, "flush_batches", None)
        self._flush_delay = 0 if flush is Bolt.flush_batches else FLUSH_DELAY
        self._settled, self._settled_at = -1, 0.0
        self._next_tick = inf
        self.outliving = OutlivingWork(runtime, self.component, tasks.values())

    def step(self) -> float:
        if not self.initialized:
            return self.initialize()
        if self.suspended:
            return self.invoker.resume()
        self._operator.start_waiting()
        if self.mailbox:
            self.read_mail()
            if self.mailbox and self.invoker.running:
                return inf  # New calls would keep the mail waiting. The end of a call wakes us.
        delay = self._take_input()
        if not self.suspended:
            delay = min(delay, self._operator.run_timers())
        return 0 if self.suspended else delay

    def _take_input(self) -> float:
        """Take tuples and ticks, or if there are none, flush and end the input as ordered."""
        worked = self._gate.feed(self._operator)
        self._unflushed |= worked
        if self.suspended:
            return 0
        if self.runtime.now() >= self._next_tick and not self.stopping:
            self._tick_each()
        if worked or self.suspended:
            self._flush_at = inf
            return 0
        if self.flushing and self._unflushed and not self.is_in_a_call():
            self._flush_at = min(self._flush_at, self.runtime.now() + self._flush_delay)
            if self.runtime.now() < self._flush_at:
                return max(0, min(self._flush_at, self._next_tick) - self.runtime.now())
            self._call_each("flush_batches")
            self._unflushed = False
        if self.input_ended and not self._gate.has_ended and not self.is_in_a_call():
            self._next_tick = inf
            self._call_each("end_of_input")
            self._gate.has_ended = True
        return max(0, self._next_tick - self.runtime.now())

    def note_initialized(self) -> None:
        self._schedule_tick()
        super().note_initialized()

    def on_execute_error(self, task: BoltTask, tup: Tuple, error: Exception) -> None:
        self._operator.on_execute_error(task, tup, error)

    def is_in_a_call(self) -> bool:
        return super().is_in_a_call() or self._operator.has_waiting()

    def is_flushed(self) -> bool:
        return self.initialized and not self._unflushed

    def is_idle(self) -> bool:
        return (
            self.is_flushed()
            and super().is_idle()
            and not self._awaits_held_tuples()
            and self._gate.has_ended == self.input_ended
            and not ((self._gate.has_ended or self.draining) and self.outliving.is_awaited())
        )

    def patience(self) -> float:
        """For how long nothing may move before the bolt's held tuples count as stuck."""
        longest = max([task.longest_hold for task in self.tasks.values() if task.held()], default=0)
        return float(max(self.component.settings.stall_secs, 3 * longest))

    def _awaits_held_tuples(self) -> bool:
        """No spout waits for an untracked tuple, so the end of input does, as a spout would."""
        if not any(task.held_untracked for task in self.tasks.values()):
            return False
        settled = sum(t.acked + t.failed + t.signs_of_life for t in self.tasks.values())
        if settled != self._settled:
            self._settled, self._settled_at = settled, self.runtime.now()
        settings, waited = self.component.settings, self.runtime.now() - self._settled_at
        if settings.fails_on_stall:
            return waited < self.patience() or is_working_on_a_tuple(self.runtime.reactor)
        return waited < settings.tuple_timeout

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
                continue  # A bolt that emits on each tick would keep the topology from going quiet.
            if not self.invoker.count(task, "process_tick"):  # Slow async ticks would pile up.
                tick = new_tuple(stream, SYSTEM_TASK, values, 0)
                task.note_tick(tick)
                self.call(task, "process_tick", tick)
