"""`twistd storm-worker`."""

import sys
from pathlib import Path
from typing import Any

from twisted.application.service import Service
from twisted.internet.defer import Deferred
from twisted.logger import Logger
from twisted.python import usage

from txstorm.cluster.deployment import Deployment
from txstorm.cluster.files import load_layout, read_conf, unused_settings
from txstorm.cluster.local.file_deployment import FileDeployment
from txstorm.cluster.local.report_pipe import Reporter
from txstorm.cluster.outcome import judge
from txstorm.errors import TxStormError
from txstorm.service.options import ConfOptions, whole_number
from txstorm.service.process.owner import ProcessOwner
from txstorm.watch.exposure import expose
from txstorm.wire.frames import COMPILED

_log = Logger("txstorm.worker")


class Options(ConfOptions):
    synopsis = "--topology FILE.py --assignment FILE.yaml --port PORT [options]"
    longdesc = "Runs the executors that the assignment places at PORT."
    optParameters: Any = [
        ["topology", "t", None, "The topology: FILE.py, or FILE.py:Class."],
        ["assignment", "a", None, "The YAML file that says which worker runs which tasks."],
        ["port", "p", None, "This worker's port in the assignment.", whole_number],
        ["host", None, None, "Its host there, if several workers have that port."],
        ["report-fd", None, None, "For `txstorm run`: the pipe to report on.", whole_number],
        ["overrides", None, None, "For `txstorm run`: a YAML file of what -o has set."],
        ["watch-socket", None, None, "For `txstorm run`: where `txstorm top` will ask."],
        ["slot", None, None, "For a Storm Supervisor, in place of all the above: its slot."],
    ]

    def postOptions(self) -> None:
        for name in "topology", "assignment", "port":
            if self[name] is None and not self["slot"]:
                raise usage.UsageError(f"--{name} is required")


def makeService(options: Options) -> Service:
    from twisted.internet import reactor

    in_foreground = options.parent is None or options.parent.get("nodaemon", True)
    process = ProcessOwner(reactor, in_foreground)
    try:
        deployment = _make_deployment(reactor, options)
    except TxStormError as error:
        sys.exit(f"storm-worker: {error}")
    return WorkerService(reactor, deployment, process, options["watch-socket"])


def _make_deployment(reactor: Any, options: Options) -> Deployment:
    if options["slot"]:  # Only this needs the `cluster` extra.
        from txstorm.cluster.storm.supervised.slot_deployment import open_deployment

        return open_deployment(reactor, Path(options["slot"]))
    reporter = Reporter(options["report-fd"]) if options["report-fd"] else None
    launchers = read_conf(Path(options["overrides"])) if options["overrides"] else {}
    layout = load_layout(options["topology"], launchers | options.overrides, options.read_files())
    assignment = Path(options["assignment"])
    return FileDeployment(reactor, layout, assignment, options["host"], options["port"], reporter)


class WorkerService(Service):
    """Runs one worker. Whatever concerns the whole process is left to `process`."""

    def __init__(
        self, reactor: Any, deployment: Deployment, process: ProcessOwner, watch_socket: str | None
    ) -> None:
        self._reactor = reactor
        self._deployment = deployment
        self._worker = deployment.worker
        self._process = process
        self._watch_socket = watch_socket
        self._done: Deferred[None] = Deferred()

    def startService(self) -> None:
        Service.startService(self)
        self._process.start(self._deployment)
        _log.info(
            "Worker {address} starting, on the {build} build",
            address=self._worker.address,
            build="compiled" if COMPILED else "plain Python",
        )
        if not self._deployment.is_launched:  # A launcher warns once for all its workers.
            for warning in unused_settings(self._worker.layout.conf, self._worker.address.host):
                _log.warn("{warning}", warning=warning)
        self._deployment.start()
        self._done = Deferred.fromCoroutine(self._run())
        if self._worker.failure and not self._process.in_foreground:
            # It cannot listen, and only an exception reaches the twistd that is waiting to exit.
            raise TxStormError(self._worker.failure)

    def stopService(self) -> Deferred[None]:
        Service.stopService(self)
        self._deployment.stop()
        return self._done

    async def _run(self) -> None:
        try:
            expose(self._reactor, self._worker, self._watch_socket)
            await self._worker.run()
        except Exception as error:
            if not isinstance(error, TxStormError):
                _log.failure("The worker cannot go on")
            self._worker.fail(str(error))
        status = judge(self._worker).status
        await self._deployment.conclude()
        self._process.end(status)
