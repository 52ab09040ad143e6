"""The executor of a bolt: input, ticks, retries, and the end of input."""

from collections.abc import Coroutine, Iterable, Mapping
from functools import partial
from math import inf

from txstorm.topology.components import Bolt
from txstorm.topology.system import SYSTEM, SYSTEM_TASK, TICK
from txstorm.topology.tuples import Tuple, new_tuple
from txstorm.worker.channels.channel import Channel, ReceiveQueue
from txstorm.worker.channels.cycles import Cycle
from txstorm.worker.executors.background import is_working_on_a_tuple
from txstorm.worker.executors.executor import Executor
from txstorm.worker.executors.outliving import OutlivingWork
from txstorm.worker.executors.retries import Retry, may_retry, suspend
from txstorm.worker.runtime import Runtime
from txstorm.worker.tasks.bolt import BoltTask

FLUSH_DELAY = 0.05  # For tuples that are just behind, which would otherwise miss their batch.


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
        self.draining = False
        """Set as well if that is because a worker is stopping."""
        self.input_ended = False
        """Set to order `end_of_input`."""
        self._cycle = cycle
        self._unflushed = False
        self._flush_at = inf
        flush = getattr(self.component.component_class, "flush_batches", None)
        self._flush_delay = 0 if flush is Bolt.flush_batches else FLUSH_DELAY
        self._ended = False
        self._settled, self._settled_at = -1, 0.0
        self._next_tick = inf
        self._retries: list[Coroutine[float, None, None]] = []
        self._resume_at = 0.0
        self._counted_late: dict[Channel, int] = {}
        self.outliving = OutlivingWork(runtime, self.component, tasks.values())

    def step(self) -> float:
        if not self.initialized:
            self.initialize()
            return 0
        if self.suspended:
            return self._resume()
        worked = self._receive()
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
        if self.input_ended and not self._ended and not self.is_in_a_call():
            self._next_tick = inf
            self._call_each("end_of_input")
            self._ended = True
        return 0 if self.suspended else max(0, self._next_tick - self.runtime.now())

    def note_initialized(self) -> None:
        self._schedule_tick()
        super().note_initialized()

    def channels_in_turn(self) -> Iterable[Channel]:
        return self.queue.channels

    def tick(self, task: BoltTask, tup: Tuple) -> None:
        task.note_tick(tup)
        self.call(task, "process_tick", tup)

    def is_idle(self) -> bool:
        return (
            self.initialized
            and super().is_idle()
            and not self._unflushed
            and not self.is_in_a_call()
            and not self._awaits_held_tuples()
            and self._ended == self.input_ended
            and not ((self._ended or self.draining) and self.outliving.is_awaited())
        )

    def patience(self) -> float:
        """For how long nothing may move before the tuples that it holds count as stuck."""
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

    def on_execute_error(self, task: BoltTask, tup: Tuple, error: Exception) -> None:
        if may_retry(task, error):
            retry = Retry(self, task, "process", partial(_process_again, task), suspend)
            self.start_retry(retry.run([tup], error))
        else:
            self.give_up(task, "process", [tup], error)

    def give_up(self, task: BoltTask, method: str, tups: list[Tuple], error: Exception) -> None:
        """Report what the last attempt at `tups` raised, and fail them."""
        culprit = next((tup for tup in tups if not tup.settled), tups[0])
        self.report(task, method, error, tup=culprit)
        for tup in tups:
            if not task.instance.auto_fail:
                task.keep(tup)
            elif not self.stopping:
                task.fail(tup)

    def start_retry(self, retry: Coroutine[float, None, None]) -> None:
        """Take no more input until `retry` is over. It yields the seconds that it must wait."""
        self._retries.append(retry)
        self.suspended = True

    def _resume(self) -> float:
        if self.runtime.now() >= self._resume_at:
            try:
                self._resume_at = self._retries[0].send(None) + self.runtime.now()
            except StopIteration:
                del self._retries[0]
                self.suspended = bool(self._retries)
        return max(0, self._resume_at - self.runtime.now())

    def clean_up(self) -> None:
        for retry in self._retries:
            retry.close()
        super().clean_up()

    def _receive(self) -> bool:
        worked = False
        for channel in self.channels_in_turn():
            if not channel.waiting() or self.suspended:
                continue
            if self._ended and not channel.in_cycle:
                self._count_latecomers(channel)
            if self._cycle is None or channel.in_cycle:
                worked |= self.drain(channel)
            elif self._cycle.admits():
                worked |= self.drain(channel, 1)  # Any one tuple may congest the cycle.
        self._unflushed |= worked
        if worked and self._cycle is not None:
            self.runtime.reactor_waker.wake()  # The reactor judges whether the cycle is congested.
        return worked

    def _count_latecomers(self, channel: Channel) -> None:
        """They are processed, but whatever `end_of_input` gave as the result is without them."""
        late = channel.added - max(channel.taken, self._counted_late.get(channel, 0))
        self._counted_late[channel] = channel.added
        if late:
            cause = "it came after its bolt's end_of_input"
            self.runtime.drops.record(late, cause, f"to {self.component.name!r}")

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


async def _process_again(task: BoltTask, tup: Tuple) -> None:
    task.process(tup)
    task.end(tup)
