"""The executor of a spout: acks in, timeouts, and `next_tuple` while there is room."""

from collections.abc import Mapping
from math import inf

from txstorm.topology.system import ACK
from txstorm.topology.tuples import Tuple
from txstorm.worker.executor import Executor
from txstorm.worker.lanes import ReceiveQueue
from txstorm.worker.runtime import Runtime
from txstorm.worker.spout_task import SpoutTask

# How long a spout with nothing to emit is left alone, doubling from one to the other.
MIN_PAUSE = 0.001
MAX_PAUSE = 0.01


class SpoutExecutor(Executor):
    def __init__(
        self, runtime: Runtime, queue: ReceiveQueue, tasks: Mapping[int, SpoutTask]
    ) -> None:
        super().__init__(runtime, queue, tasks)
        self.wanted = False
        """Set while the spouts should run. They are initialized when it is first set."""
        self.exhausted = False
        """Every task has called `finish`, and has returned from the call in which it did."""
        self._active = False
        self._pause = MIN_PAUSE
        self._next_expiry = inf

    def step(self) -> float:
        if not self.initialized:
            if not self.wanted:
                return inf
            self.initialize()
            self._schedule_expiry()
            return 0
        for lane in self.queue.lanes:
            self.drain(lane)
        if self.queue.backlog():
            return 0  # An ack that is here beats a timeout, however long the spout was blocked.
        if self.runtime.now() >= self._next_expiry:
            self._expire()
        if self.wanted != self._active:
            self._switch(self.wanted)
        delay = min(map(self._run, self.tasks.values()))
        if not self.exhausted and all(task.finished for task in self.tasks.values()):
            self.exhausted = True
            self.runtime.reactor_bell.ring()
        return max(0, min(delay, self._next_expiry - self.runtime.now()))

    def is_idle(self) -> bool:
        paused = not self.wanted and not self._active
        pending = any(task.pending for task in self.tasks.values())
        return (self.exhausted or paused) and not pending and super().is_idle()

    def on_execute_error(self, task: SpoutTask, tup: Tuple, error: Exception) -> None:
        self.report(task, "ack" if tup.stream == ACK else "fail", error)

    def _switch(self, active: bool) -> None:
        self._active = True  # Either callback may emit.
        for task in self.tasks.values():
            self.call(task, "activate" if active else "deactivate")
        self._active = active

    def _run(self, task: SpoutTask) -> float:
        max_pending = self.component.settings.max_spout_pending or 1000
        if not self._active or task.finished or task.pending >= max_pending or self.stopping:
            return inf
        emits = task.emits
        dry = self.pump(task, max_pending)
        self._pause = MIN_PAUSE if task.emits != emits else min(2 * self._pause, MAX_PAUSE)
        return self._pause if dry else 0

    def _schedule_expiry(self) -> None:
        self._next_expiry = self.runtime.now() + self.component.settings.tuple_timeout

    def _expire(self) -> None:
        for task in self.tasks.values():
            for entry in task.expire():
                if self.stopping:
                    return
                try:
                    task.time_out(entry)
                except Exception as error:
                    self.report(task, "fail", error)
        self._schedule_expiry()
