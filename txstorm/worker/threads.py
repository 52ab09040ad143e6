"""Drives an executor on a thread of its own, so that its components may block."""

import select
import time
from collections.abc import Callable
from threading import Event, Thread

from txstorm.config import WAIT_STRATEGIES, Settings
from txstorm.worker.executor import Executor
from txstorm.worker.lanes import Doorbell, WorkerStopped

# What each polling strategy does between looks. All release the GIL; os.sched_yield would not.
_PAUSES: dict[str, Callable[[], object]] = {
    "sleep": lambda: time.sleep(0.001),
    "yield": lambda: time.sleep(0),
    "spin": lambda: select.select([], [], [], 0),
}


class Waiter:
    """Waits for a doorbell, in the way that `topology.disruptor.wait.strategy` says."""

    def __init__(self, settings: Settings) -> None:
        self._rung = Event()
        self._pause = _PAUSES.get(WAIT_STRATEGIES[settings.wait_strategy])
        self._timeout = settings.wait_timeout_ms / 1000
        self.bell = Doorbell(self._rung.set)

    def arm(self) -> None:
        self._rung.clear()
        self.bell.arm()

    def wait(self, seconds: float) -> None:
        """Return once the bell has rung since `arm`, or after `seconds` or the wait timeout."""
        seconds = min(seconds, self._timeout)
        if self._pause is None:
            self._rung.wait(seconds)
            return
        deadline = time.monotonic() + seconds
        while not self._rung.is_set() and time.monotonic() < deadline:
            self._pause()


class ExecutorThread(Thread):
    def __init__(self, executor: Executor, waiter: Waiter) -> None:
        # A daemon, so that a component that never returns cannot keep the process alive.
        super().__init__(
            name=f"{executor.component.name!r} (task {min(executor.tasks)})", daemon=True
        )
        self.steps = 0
        self.resting = False
        self._executor = executor
        self._waiter = waiter

    def run(self) -> None:
        self._guard(self._work)
        self._guard(self._executor.clean_up)

    def _work(self) -> None:
        while True:
            self._waiter.arm()
            if self._executor.stopping:
                return
            delay = self._executor.step()
            self.steps += 1
            if delay > 0:
                self.resting = True
                self._waiter.wait(delay)
                self.resting = False

    def _guard(self, work: Callable[[], None]) -> None:
        try:
            work()
        except WorkerStopped:
            pass
        except BaseException as error:  # Such as SystemExit, which would end the thread silently.
            executor = self._executor
            executor.runtime.faults.report(
                executor.component.name, min(executor.tasks), "its thread", error, None, True
            )
