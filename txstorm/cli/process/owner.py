"""Puts the parts of this package together, for a worker that is the whole of its process."""

import faulthandler
import threading
from contextlib import suppress
from typing import Any

from twisted.internet.error import ReactorNotRunning
from twisted.internet.task import LoopingCall
from twisted.logger import Logger

from txstorm.cli.debugger import Debugger
from txstorm.cli.logs import bridge_standard_logging
from txstorm.cli.process import prints, tuning
from txstorm.cli.process.event_loops import make_loops_on_demand
from txstorm.cli.process.exit import Exit
from txstorm.cli.process.signals import StopSignals
from txstorm.cluster.clock import use_monotonic_clock
from txstorm.cluster.outcome import SUCCESS
from txstorm.cluster.station import FileStation, Station
from txstorm.wire.native.control import Phase
from txstorm.worker.monitoring.errors import format_user_error

MIN_EXIT_PATIENCE = 1.0

_log = Logger("txstorm.worker")


class ProcessOwner:
    """Make it before the topology is imported, and `start` it once twistd has daemonised."""

    _station: Station

    def __init__(self, reactor: Any, in_foreground: bool) -> None:
        self.in_foreground = in_foreground
        self._reactor = reactor
        use_monotonic_clock()
        tuning.freeze_our_imports()
        self._signals = StopSignals(reactor)
        self._exit = Exit(self._signals.received, self._fail_late)

    def start(self, station: Station) -> None:
        self._station = station
        settings = station.worker.layout.settings
        bridge_standard_logging(settings.debug)
        if self.in_foreground:  # Otherwise twistd logs what is printed.
            prints.keep_lines_whole()
        self._signals.install()
        make_loops_on_demand()
        has_terminal = self.in_foreground and isinstance(station, FileStation)
        Debugger(station.worker, has_terminal, self._signals.received).install()
        threading.excepthook = self._on_thread_exception
        LoopingCall(self._watch_reactor).start(settings.hang_timeout / 4)
        tuning.use_batch_scheduling()

    def end(self, status: int) -> None:
        """The worker has ended and has reported how."""
        self._exit.status = status
        worker = self._station.worker
        if status == SUCCESS and worker.phase is Phase.FINISHED:
            self._exit.has_lost_work = lambda: worker.stats().dropped > 0
        patience = 0 if worker.failure else worker.layout.settings.drain_timeout
        patience = max(MIN_EXIT_PATIENCE, min(patience, self._station.time_left()))
        self._exit.watch(patience)
        self._reactor.callLater(0, self._stop_reactor)
        prints.flush()
        self._signals.call_held_handlers()

    def _stop_reactor(self) -> None:
        with suppress(ReactorNotRunning):
            self._reactor.stop()

    def _fail_late(self, cause: str) -> None:
        if hasattr(self, "_station"):  # Otherwise the start has failed, and has said why.
            self._station.worker.fail(cause)
            self._station.report_late_failure()

    def _watch_reactor(self) -> None:
        """A call that never releases the GIL stops the reactor too, so only C can say where."""
        worker = self._station.worker
        if worker.phase is not Phase.STARTING:
            faulthandler.dump_traceback_later(1.25 * worker.layout.settings.hang_timeout, file=2)

    def _on_thread_exception(self, hook: threading.ExceptHookArgs) -> None:
        if hook.exc_value is not None and not isinstance(hook.exc_value, SystemExit):
            cause = f"thread {hook.thread and hook.thread.name!r} raised {hook.exc_type.__name__}"
            _log.error("{cause}\n{error}", cause=cause, error=format_user_error(hook.exc_value))
            self._station.worker.fail(cause)
