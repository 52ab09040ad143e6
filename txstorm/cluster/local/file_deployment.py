"""A worker's life under `twistd`, `txstorm run` or a `WorkerService`."""

from pathlib import Path
from typing import Any

from txstorm.cluster.deployment import Deployment
from txstorm.cluster.local.assignment_file import AssignmentFile
from txstorm.cluster.local.report_pipe import Reporter
from txstorm.cluster.outcome import judge
from txstorm.errors import AssignmentError
from txstorm.topology.layout import Layout
from txstorm.worker import Address, Assignment, Worker


class FileDeployment(Deployment):
    """Follows an assignment file, and reports to the log or down a launcher's pipe."""

    def __init__(
        self,
        reactor: Any,
        layout: Layout,
        assignment: Path,
        host: str | None,
        port: int,
        reporter: Reporter | None = None,
        watch_socket: str | None = None,
    ) -> None:
        self._reactor = reactor
        self._reporter = reporter
        self.is_launched = reporter is not None
        self.watch_socket = watch_socket
        self._file = AssignmentFile(assignment.absolute(), layout, reactor)
        address = _find_address(self._file.current, host, port)
        self.worker = Worker(reactor, layout, address, self._file.current)
        if self._reporter:
            self._reporter.worker = self.worker

    def start(self) -> None:
        self._file.follow(self.worker.assign)

    async def conclude(self) -> None:
        self._file.stop()
        if self._reporter:
            self._reporter.send_final()
        else:
            self._log_outcome(judge(self.worker))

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
