"""`twistd storm-worker`."""

import atexit
import faulthandler
import gc
import os
import signal
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

from twisted.application.service import Service
from twisted.internet.defer import Deferred
from twisted.internet.error import ReactorNotRunning
from twisted.internet.task import LoopingCall
from twisted.logger import Logger
from twisted.python import usage

from txstorm.cli.debugger import Debugger
from txstorm.cli.logs import bridge_standard_logging
from txstorm.cli.options import ConfOptions, whole_number
from txstorm.cli.prints import LineWriter
from txstorm.cli.summary import summarise
from txstorm.cluster.outcome import FAILURE, SUCCESS, judge
from txstorm.cluster.station import FileStation, Station
from txstorm.errors import TxStormError
from txstorm.transport.deadline import STEPS
from txstorm.watch.exposure import expose
from txstorm.wire.control import Phase
from txstorm.wire.frames import COMPILED
from txstorm.worker.faults import format_user_error

GC_THRESHOLD = 100_000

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
        ["watch-socket", None, None, "For `txstorm run`: where `txstorm top` will ask."],
        ["slot", None, None, "For a Storm Supervisor, in place of all the above: its slot."],
    ]

    def postOptions(self) -> None:
        for name in "topology", "assignment", "port":
            if self[name] is None and not self["slot"]:
                raise usage.UsageError(f"--{name} is required")


def makeService(options: Options) -> Service:
    from twisted.internet import reactor

    gc.freeze()  # Looking for the imports' little garbage would take a tenth of the start.
    # Tuples live in queues just long enough to be scanned by each default collection.
    gc.set_threshold(GC_THRESHOLD)
    gc.enable()  # Whoever started twistd may have held it off for the imports.
    exit_status = _ExitStatus()
    try:
        station = _make_station(reactor, options)
    except TxStormError as error:
        sys.exit(f"storm-worker: {error}")
    in_foreground = options.parent is None or options.parent.get("nodaemon", True)
    return WorkerService(reactor, station, exit_status, in_foreground, options["watch-socket"])


def _make_station(reactor: Any, options: Options) -> Station:
    if options["slot"]:
        from txstorm.cluster.storm.station import open_station  # It needs the `cluster` extra.

        return open_station(reactor, Path(options["slot"]))
    return FileStation(
        reactor,
        options["topology"],
        options.read_conf(),
        Path(options["assignment"]),
        options["host"],
        options["port"],
        options["report-fd"],
    )


def _heed_only_the_first_sigterm() -> None:
    """A signal to the process group comes again from the launcher, and Twisted logs a traceback."""
    stop = signal.getsignal(signal.SIGTERM)
    if callable(stop):

        def stop_once(number: int, frame: Any) -> None:
            signal.signal(signal.SIGTERM, lambda *_: None)  # Children would inherit SIG_IGN.
            stop(number, frame)

        signal.signal(signal.SIGTERM, stop_once)


class _ExitStatus:
    """twistd exits with 0 whatever happened, so any other status needs `os._exit`."""

    def __init__(self) -> None:
        self.status = SUCCESS
        atexit.register(self._exit)  # Before the topology's handlers, so that it runs after them.

    def _exit(self) -> None:
        if self.status != SUCCESS:
            os._exit(self.status)


class WorkerService(Service):
    """Runs one worker as the whole of a process."""

    def __init__(
        self,
        reactor: Any,
        station: Station,
        exit_status: _ExitStatus,
        in_foreground: bool,
        watch_socket: str | None,
    ) -> None:
        self._reactor = reactor
        self._station = station
        self._worker = station.worker
        self._exit_status = exit_status
        self._in_foreground = in_foreground
        self._watch_socket = watch_socket
        self._prints: list[LineWriter] = []
        self._done: Deferred[None] = Deferred()

    def startService(self) -> None:
        Service.startService(self)
        self._set_up_process()
        _log.info(
            "Worker {address} starting, on the {build} build",
            address=self._worker.address,
            build="compiled" if COMPILED else "plain Python",
        )
        self._station.start()
        self._done = Deferred.fromCoroutine(self._run())
        if self._exit_status.status and not self._in_foreground:
            # It cannot listen, and only an exception reaches the twistd that is waiting to exit.
            raise TxStormError(self._worker.failure)

    def stopService(self) -> Deferred[None]:
        Service.stopService(self)
        self._station.stop()
        return self._done

    def _set_up_process(self) -> None:
        bridge_standard_logging(self._worker.layout.settings.debug)
        if self._in_foreground and sys.__stdout__ and sys.__stderr__:  # twistd logs prints.
            sys.stdout, sys.stderr = self._prints = [
                LineWriter(sys.__stdout__),
                LineWriter(sys.__stderr__),
            ]
        self._reactor.callWhenRunning(_heed_only_the_first_sigterm)
        has_terminal = self._in_foreground and isinstance(self._station, FileStation)
        Debugger(self._worker, has_terminal).install(self._reactor)
        threading.excepthook = self._on_thread_exception
        LoopingCall(self._watch_reactor).start(self._worker.layout.settings.hang_timeout / 4)
        gc.collect()  # Or what the topology's own imports left would be kept for ever.
        gc.freeze()
        if sys.platform == "linux" and os.sched_getscheduler(0) == os.SCHED_OTHER:
            # A woken thread needs the GIL, so it gains nothing by preempting the one that holds it.
            with suppress(OSError):
                os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))

    def _watch_reactor(self) -> None:
        """A call that never releases the GIL stops the reactor too, so only C can say where."""
        if self._worker.phase is not Phase.STARTING:
            timeout = self._worker.layout.settings.hang_timeout
            faulthandler.dump_traceback_later(1.25 * timeout, file=2)

    def _on_thread_exception(self, hook: threading.ExceptHookArgs) -> None:
        if hook.exc_value is not None and not isinstance(hook.exc_value, SystemExit):
            cause = f"thread {hook.thread and hook.thread.name!r} raised {hook.exc_type.__name__}"
            _log.error("{cause}\n{error}", cause=cause, error=format_user_error(hook.exc_value))
            self._worker.fail(cause)

    async def _run(self) -> None:
        try:
            expose(self._reactor, self._worker, self._watch_socket)
            await self._worker.run()
        except Exception as error:
            if not isinstance(error, TxStormError):
                _log.failure("The worker cannot go on")
            self._worker.fail(str(error))
        for writer in self._prints:
            writer.flush_all_threads()
        self._exit_status.status = judge(self._worker).status
        await self._station.conclude(summarise(self._worker.stats()))
        self._reactor.callLater(0, self._stop_reactor)
        patience = 1.0 if self._worker.failure else self._worker.layout.settings.drain_timeout
        threading.Thread(target=self._abandon_threads, args=[patience], daemon=True).start()

    def _abandon_threads(self, patience: float) -> None:
        """Python waits at exit for a component's own threads, and one may never end."""
        for _ in range(STEPS):  # A pause of the whole process uses up only one.
            time.sleep(patience / STEPS)
        self._worker.fail("a component's thread did not end: stop it in cleanup")
        self._station.report_late_failure()
        os._exit(FAILURE)

    def _stop_reactor(self) -> None:
        with suppress(ReactorNotRunning):
            self._reactor.stop()
