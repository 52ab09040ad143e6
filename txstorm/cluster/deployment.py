"""The seam behind which a worker's assignments come, and its reports go."""

import sys
from abc import ABC, abstractmethod
from math import inf
from typing import Any

from twisted.logger import Logger, LogLevel

from txstorm.cluster.outcome import Outcome
from txstorm.worker import Worker

_log = Logger("txstorm.worker")


class Deployment(ABC):
    """Makes the process's one worker, and stands between it and whoever started it."""

    worker: Worker
    is_launched = False
    """Whether `txstorm run` started it."""
    is_supervised = False
    """Whether a Storm Supervisor did."""
    _reactor: Any
    _deadline = inf

    @abstractmethod
    def start(self) -> None:
        """Begin to pass assignments to the worker."""

    def stop(self) -> None:
        """The process has been told to end."""
        timeout = self.worker.layout.settings.drain_timeout
        self._deadline = min(self._deadline, self._reactor.seconds() + timeout)
        self.worker.stop()

    def time_left(self) -> float:
        """Seconds until the process must have ended, if it has been told to."""
        return float(self._deadline - self._reactor.seconds())

    @abstractmethod
    async def conclude(self) -> None:
        """The worker has ended. Report how, and the process will exit."""

    def report_late_failure(self) -> None:
        """The worker failed after `conclude`, when the reactor and the log may be gone."""
        print(f"storm-worker: {self.worker.failure}", file=sys.stderr, flush=True)

    def _log_outcome(self, outcome: Outcome) -> None:
        components = self.worker.stats().components
        _log.emit(
            LogLevel.error if outcome.status else LogLevel.info,
            "Worker {address} {outcome}{counts}",
            address=self.worker.address,
            outcome=outcome.text,
            counts="".join(f"\n{name!r}: {part}" for name, part in components.items()),
        )
