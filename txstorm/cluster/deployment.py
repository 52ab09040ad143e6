"""How a worker is deployed: where its assignments come from, and where its reports go.

The service runs every worker alike. `local.file_deployment` and `storm.supervised.slot_deployment`
hold what differs between a worker that follows a file and one under a Storm Supervisor.
"""

import sys
from abc import ABC, abstractmethod
from math import inf
from typing import TYPE_CHECKING, Any

from twisted.logger import Logger, LogLevel

from txstorm.cluster.outcome import Outcome
from txstorm.topology.layout import Layout
from txstorm.worker import Assignment

if TYPE_CHECKING:  # A launcher needs this module, but no worker.
    from txstorm.worker import Worker

_log = Logger("txstorm.worker")


class Deployment(ABC):
    """Makes one worker, gives it assignments, and reports how it ended."""

    worker: "Worker"
    is_launched = False
    """Whether `txstorm run` started the process."""
    is_supervised = False
    """Whether a Storm Supervisor started the process."""
    watch_socket: str | None = None
    """Where `txstorm top` will ask for the worker's status."""
    _reactor: Any
    _deadline = inf

    @abstractmethod
    def start(self) -> None:
        """Begin to pass assignments to the worker."""

    def stop(self) -> None:
        """The service has been told to stop."""
        timeout = self.worker.layout.settings.drain_timeout
        self._deadline = min(self._deadline, self._reactor.seconds() + timeout)
        self.worker.stop()

    def time_left(self) -> float:
        """Seconds until the process must have ended, if it has been told to."""
        return float(self._deadline - self._reactor.seconds())

    @abstractmethod
    async def conclude(self) -> None:
        """The worker has ended. Report how, and stop following the assignments."""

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


class AssignmentSource:
    """Holds the last good assignment, and says once why a later one cannot be used."""

    def __init__(self, first: Assignment, layout: Layout) -> None:
        self.current = first
        self._layout = layout
        self._complaint = ""

    def _complain(self, complaint: str) -> None:
        if complaint != self._complaint:
            self._complaint = complaint
            text = "Keeping version {version} of the assignment: {complaint}"
            _log.warn(text, version=self.current.version, complaint=complaint)
