"""The seam behind which a worker's assignments come, and its reports go."""

import sys
from abc import ABC, abstractmethod
from math import inf
from pathlib import Path
from typing import Any

from twisted.logger import LogLevel

from txstorm.cluster.assignment_file import AssignmentFile
from txstorm.cluster.outcome import Outcome, judge
from txstorm.cluster.reports import Reporter
from txstorm.errors import AssignmentError
from txstorm.topology.layout import Layout
from txstorm.worker.assignment import Address, Assignment
from txstorm.worker.monitoring.stats import log
from txstorm.worker.worker import Worker


class Station(ABC):
    """Makes the process's one worker, and stands between it and whoever started it."""

    worker: Worker
    is_launched = False
    """Whether `txstorm run` started it."""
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
    async def conclude(self, summary: str) -> None:
        """The worker has ended. Report how, and the process will exit."""

    def report_late_failure(self) -> None:
        """The worker failed after `conclude`, when the reactor and the log may be gone."""
        print(f"storm-worker: {self.worker.failure}", file=sys.stderr, flush=True)

    def _log_outcome(self, outcome: Outcome, summary: str) -> None:
        log.emit(
            LogLevel.error if outcome.status else LogLevel.info,
            "Worker {address} {outcome}\n{summary}",
            address=self.worker.address,
            outcome=outcome.text,
            summary=summary,
        )


class FileStation(Station):
    """Follows an assignment file, and reports to the log or down a launcher's pipe."""

    def __init__(
        self,
        reactor: Any,
        layout: Layout,
        assignment: Path,
        host: str | None,
        port: int,
        reporter: Reporter | None,
    ) -> None:
        self._reactor = reactor
        self._reporter = reporter
        self.is_launched = reporter is not None
        self._file = AssignmentFile(assignment.absolute(), layout, reactor)
        address = _find_address(self._file.current, host, port)
        self.worker = Worker(reactor, layout, address, self._file.current)
        if self._reporter:
            self._reporter.worker = self.worker

    def start(self) -> None:
        self._file.follow(self.worker.assign)

    async def conclude(self, summary: str) -> None:
        self._file.stop()
        if self._reporter:
            self._reporter.send_final()
        else:
            self._log_outcome(judge(self.worker), summary)

    def report_late_failure(self) -> None:
        if self._reporter:
            self._reporter.send_final()
        else:
            super().report_late_failure()


def _find_address(assignment: Assignment, host: str | None, port: int) -> Address:
    found = [at for at in assignment.executors if at.port == port and host in (None, at.host)]
    if len(found) != 1:
        raise AssignmentError(
            f"choose one of the assignment's workers with --port{' and --host' if found else ''}: "
            + ", ".join(map(str, assignment.executors))
        )
    return found[0]
