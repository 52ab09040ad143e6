"""`twistd storm-worker`: a worker's service, with the tuning that a process of its own allows."""

import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from twisted.internet.defer import Deferred
from twisted.logger import ILogObserver
from twisted.python import usage
from twisted.python.components import Componentized

from txstorm.cluster.deployment import Deployment
from txstorm.cluster.files import load_layout, read_conf
from txstorm.cluster.local.file_deployment import FileDeployment
from txstorm.cluster.local.report_pipe import Reporter
from txstorm.errors import TxStormError
from txstorm.service.log_setup import WorkerLog
from txstorm.service.options import ConfOptions, whole_number
from txstorm.service.process.owner import ProcessOwner
from txstorm.service.worker_service import DeploymentService


class Options(ConfOptions):
    synopsis = "--topology FILE.py --assignment FILE.yaml --port PORT [options]"
    longdesc = "Runs the executors that the assignment places at PORT."
    optParameters: Any = [
        ["topology", "t", None, "The topology: FILE.py, or FILE.py:Class."],
        ["assignment", "a", None, "The YAML file that says which worker runs which tasks."],
        ["port", "p", None, "This worker's port in the assignment.", whole_number],
        ["host", None, None, "Its host there, if several workers have that port."],
        ["log-format", None, "text", "How the log is written: text, or json for a line each."],
        ["report-fd", None, None, "For `txstorm run`: the pipe to report on.", whole_number],
        ["overrides", None, None, "For `txstorm run`: a YAML file of what -o has set."],
        ["watch-socket", None, None, "For `txstorm run`: where `txstorm top` will ask."],
        ["slot", None, None, "For a Storm Supervisor, in place of all the above: its slot."],
    ]

    def postOptions(self) -> None:
        for name in "topology", "assignment", "port":
            if self[name] is None and not self["slot"]:
                raise usage.UsageError(f"--{name} is required")
        if self["log-format"] not in ("text", "json"):
            raise usage.UsageError(f"--log-format takes text or json, not {self['log-format']!r}")


def makeService(options: Options) -> "ProcessService":
    from twisted.internet import reactor

    twistd: dict[str, Any] = options.parent or {}
    try:
        log = WorkerLog(twistd, options["log-format"])
        process = ProcessOwner(reactor, twistd.get("nodaemon", True), log)
        return ProcessService(partial(_make_deployment, reactor, options), process, log)
    except TxStormError as error:
        sys.exit(f"storm-worker: {error}")


def _make_deployment(reactor: Any, options: Options) -> Deployment:
    if options["slot"]:  # Only this needs the `cluster` extra.
        from txstorm.cluster.storm.supervised.slot_deployment import open_deployment

        return open_deployment(reactor, Path(options["slot"]))
    reporter = Reporter(options["report-fd"]) if options["report-fd"] else None
    launchers = read_conf(Path(options["overrides"])) if options["overrides"] else {}
    layout = load_layout(options["topology"], launchers | options.overrides, options.read_files())
    assignment = Path(options["assignment"])
    host, port, watch_socket = options["host"], options["port"], options["watch-socket"]
    return FileDeployment(reactor, layout, assignment, host, port, reporter, watch_socket)


class ProcessService(DeploymentService):
    """Tells `process` when the worker starts, is stopped and ends."""

    def __init__(
        self, deploy: Callable[[], Deployment], process: ProcessOwner, log: WorkerLog
    ) -> None:
        super().__init__(deploy)
        self._process = process
        self._log = log

    def setServiceParent(self, parent: Any) -> None:
        """twistd asks its application for an observer, and a plugin sees that only here."""
        super().setServiceParent(parent)  # type: ignore[no-untyped-call]
        observer = self._log.make_observer(self._deployment.worker)
        if observer and isinstance(parent, Componentized):
            parent.setComponent(ILogObserver, observer)

    def startService(self) -> None:
        self._process.start(self._deployment)
        super().startService()
        self.when_finished().addCallback(lambda outcome: self._process.end(outcome.status))
        if (failure := self._deployment.worker.failure) and not self._process.in_foreground:
            # It cannot listen, and only an exception reaches the twistd that is waiting to exit.
            raise TxStormError(failure)

    def stopService(self) -> Deferred[None]:
        stopped = super().stopService()
        self._process.note_stopping()
        return stopped
