"""Puts the parts of this package together, for a worker that is the whole of its process."""

import asyncio
import faulthandler
import gc
import os
import pdb
import sys
import threading
from contextlib import suppress
from typing import Any

from twisted.internet.error import ReactorNotRunning
from twisted.internet.task import LoopingCall
from twisted.logger import Logger

from txstorm.cluster.deployment import Deployment
from txstorm.cluster.monotonic import use_monotonic_clock
from txstorm.cluster.outcome import SUCCESS
from txstorm.service.debugger import Debugger
from txstorm.service.log_setup import WorkerLog
from txstorm.service.process import prints, standard_logging
from txstorm.service.process.exit import Exit
from txstorm.service.process.signals import StopSignals, on_sigusr1
from txstorm.tracebacks import describe_thread_error, format_user_error
from txstorm.worker import ComponentThread, Phase

MIN_EXIT_PATIENCE = 1.0

_log = Logger("txstorm.worker")


class ProcessOwner:
    """Create this before the topology is imported, and call `start` once twistd has daemonised."""

    _deployment: Deployment

    def __init__(self, reactor: Any, in_foreground: bool, log: WorkerLog) -> None:
        self.in_foreground = in_foreground
        self._reactor = reactor
        self._takes_prints = log.takes_prints
        self._hand_back_sigusr1 = on_sigusr1(log.reopen)
        self._notifier = None
        if os.environ.get("NOTIFY_SOCKET"):
            from txstorm.service.process.systemd import Notifier

            self._notifier = Notifier(reactor)
        standard_logging.install()
        use_monotonic_clock()
        gc.collect()  # The imports leave half a megabyte of garbage, which must not be frozen.
        gc.freeze()  # Full scans then pass over our own imports, but not over the topology's.
        gc.enable()  # Whoever started twistd may have held it off for the imports.
        self._signals = StopSignals(reactor)
        self._exit = Exit(self._signals.received, self._fail_late)

    def start(self, deployment: Deployment) -> None:
        self._deployment = deployment
        settings = deployment.worker.layout.settings
        if settings.debug:
            standard_logging.show_debug()
        prints.keep_lines_whole(self._takes_prints)
        standard_logging.follow_streams()
        is_asyncio = type(self._reactor).__name__ == "AsyncioSelectorReactor"
        loop = asyncio.get_event_loop() if is_asyncio else None
        self._signals.install(loop)
        os.register_at_fork(after_in_child=self._hand_back_sigusr1)  # Not for the daemon's forks.
        if loop and loop.get_exception_handler() is None:
            loop.set_exception_handler(deployment.worker.on_loop_error)
        _make_loops_on_demand()
        has_terminal = self.in_foreground and not deployment.is_supervised
        pdb.set_trace = Debugger(deployment.worker, has_terminal, self._signals.received).set_trace
        threading.excepthook = self._on_thread_exception
        LoopingCall(self._watch_reactor).start(settings.hang_timeout / 4)
        _use_batch_scheduling()
        # Under a launcher or a Supervisor, the service manager is waiting to hear from that.
        if deployment.is_launched or deployment.is_supervised:
            self._notifier = None
        if self._notifier:
            self._notifier.follow(deployment)

    def note_stopping(self) -> None:
        if self._notifier:
            self._notifier.stopping()

    def end(self, status: int) -> None:
        """The worker has ended and has reported how."""
        self._exit.status = status
        worker = self._deployment.worker
        if status == SUCCESS and worker.phase is Phase.FINISHED:
            self._exit.has_lost_work = lambda: worker.stats().dropped > 0
        patience = 0 if worker.failure else worker.layout.settings.drain_timeout
        patience = max(MIN_EXIT_PATIENCE, min(patience, self._deployment.time_left()))
        self._exit.watch(patience)
        self._reactor.callLater(0, self._stop_reactor)
        prints.flush()
        self._signals.call_held_handlers()

    def _stop_reactor(self) -> None:
        with suppress(ReactorNotRunning):
            self._reactor.stop()

    def _fail_late(self, cause: str) -> None:
        if hasattr(self, "_deployment"):  # Otherwise the start has failed, and has said why.
            self._deployment.worker.fail(cause)
            self._deployment.report_late_failure()

    def _watch_reactor(self) -> None:
        """A call that never releases the GIL stops the reactor too, so only C can say where."""
        worker = self._deployment.worker
        if worker.phase is not Phase.STARTING:
            faulthandler.dump_traceback_later(1.25 * worker.layout.settings.hang_timeout, file=2)

    def _on_thread_exception(self, hook: threading.ExceptHookArgs) -> None:
        if hook.exc_value is not None and (cause := describe_thread_error(hook)):
            _log.error("{cause}\n{error}", cause=cause, error=format_user_error(hook.exc_value))
            self._deployment.worker.fail(cause)


def _make_loops_on_demand() -> None:
    """Give a threaded component the asyncio loop that a program's main thread gets on demand."""
    if sys.version_info >= (3, 14):  # From then on, not even a main thread is given one.
        return
    policy: Any = asyncio.get_event_loop_policy()

    def get_event_loop() -> Any:
        try:
            return type(policy).get_event_loop(policy)
        except RuntimeError:
            if not isinstance(threading.current_thread(), ComponentThread):
                raise
        policy.set_event_loop(loop := policy.new_event_loop())
        return loop

    policy.get_event_loop = get_event_loop


def _use_batch_scheduling() -> None:
    """A woken thread needs the GIL, so it gains nothing by preempting the one that holds it."""
    if sys.platform == "linux" and os.sched_getscheduler(0) == os.SCHED_OTHER:
        with suppress(OSError):
            os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))
