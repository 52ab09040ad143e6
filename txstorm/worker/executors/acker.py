"""The executor of an acker. It runs no user code and never waits, so the reactor drives it."""

from collections.abc import Mapping

from txstorm.config import STORM_TIMEOUT
from txstorm.worker.channels.channel import ReceiveQueue
from txstorm.worker.executors.executor import Executor
from txstorm.worker.runtime import Runtime
from txstorm.worker.tasks.acker import Acker


class AckerExecutor(Executor):
    def __init__(self, runtime: Runtime, queue: ReceiveQueue, tasks: Mapping[int, Acker]) -> None:
        super().__init__(runtime, queue, tasks)
        spouts = runtime.layout.spouts
        self._interval = max(spout.settings.message_timeout or STORM_TIMEOUT for spout in spouts)
        self._next_tick = runtime.now() + self._interval

    def step(self) -> float:
        now = self.runtime.now()
        for acker in self.tasks.values():
            acker.time = now
        for channel in self.queue.channels:
            while self.drain(channel):
                pass
        if now >= self._next_tick:
            self._next_tick = now + self._interval
            for acker in self.tasks.values():
                acker.tick()
        return self._next_tick - now
