"""Finds how executors spend their time by looking now and then, so that no tuple pays for it."""

import random
import time
from collections.abc import Sequence
from threading import Lock, Thread

from msgspec.structs import replace

from txstorm.worker.executors.activity import activities
from txstorm.worker.executors.driver import Driver
from txstorm.worker.monitoring.stats import log
from txstorm.worker.monitoring.status import Times

INTERVAL = 0.04
_LONGEST_CREDIT = 1.0  # The most seconds that one sample may stand for.


class Sampler:
    """Samples from its own thread: a timer on the reactor would never find the reactor busy."""

    def __init__(self, drivers: Sequence[Driver]) -> None:
        self.drivers = drivers
        """Those of a later attempt may take their places, and the times then go on."""
        self._times = [Times() for _ in drivers]
        self._until = 0.0
        self._running = Lock()

    def sample_for(self, seconds: float) -> None:
        self._until = max(self._until, time.monotonic() + seconds)
        if self._running.acquire(blocking=False):
            Thread(target=self._run, name="sampler", daemon=True).start()

    def stop(self) -> None:
        self._until = 0.0

    def times(self, index: int) -> Times:
        """Those of the driver with that index."""
        times = self._times[index]
        return replace(times, blocked=dict(times.blocked), busy_by_task=dict(times.busy_by_task))

    def _run(self) -> None:
        jitter = random.Random()  # A fixed interval could keep in step with a component.
        with log.failuresHandled("Sampling failed"):  # A thread's exception would end the worker.
            while (before := time.monotonic()) < self._until:
                time.sleep(INTERVAL * jitter.uniform(0.5, 1.5))
                self._sample(min(time.monotonic() - before, _LONGEST_CREDIT))
        self._running.release()

    def _sample(self, seconds: float) -> None:
        drivers = self.drivers
        for driver, times, activity in zip(drivers, self._times, activities(drivers), strict=True):
            busy, blocked_by, at_limit = activity
            times.sampled += seconds
            times.busy += seconds * max(busy.values(), default=0)
            for task, share in busy.items():
                times.busy_by_task[task] = times.busy_by_task.get(task, 0) + seconds * share
            if at_limit:
                times.at_limit += seconds
            if any(channel.waiting() for channel in driver.executor.queue.channels):
                times.backlogged += seconds
            if blocked_by is not None:
                times.blocked[blocked_by] = times.blocked.get(blocked_by, 0) + seconds
