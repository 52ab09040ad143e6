"""Makes SIGTERM, SIGINT and SIGHUP drain the worker, whatever its libraries do.

A process has one handler for each signal, and many libraries install their own in order to close
gracefully. That would cancel the drain. So the worker keeps its handlers, holds those that others
install, and calls them once the drain is over. A forked child gets the held handlers instead of
the worker's, as if the worker had never been there.
"""

import asyncio
import os
import signal
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from importlib import import_module
from typing import Any

from twisted.internet.error import ReactorNotRunning
from twisted.internet.task import LoopingCall
from twisted.logger import Logger

from txstorm.cluster.stop_signals import STOP_SIGNALS, heeded_stop_signals

RECLAIM_INTERVAL = 1.0

# `signal.signal` looks this function up at each call. Replacing it therefore also reaches code that
# has kept its own reference to `signal.signal`. It writes SIG_DFL and SIG_IGN as plain numbers.
_c_module: Any = import_module("_signal")
_install_handler = _c_module.signal

_log = Logger("txstorm.worker")


def on_sigusr1(action: Callable[[], object]) -> Callable[[], None]:
    """logrotate's scripts send it, and by default it kills. A topology may take it for itself.

    Returns what gives a forked child the default again.
    """

    def handler(number: int, frame: object) -> None:
        action()

    def hand_back() -> None:
        if signal.getsignal(signal.SIGUSR1) is handler:
            signal.signal(signal.SIGUSR1, signal.SIG_DFL)

    if signal.getsignal(signal.SIGUSR1) == signal.SIG_DFL:
        signal.signal(signal.SIGUSR1, handler)
    return hand_back


class StopSignals:
    """Create this before the topology is imported, to see which signals were ignored at first."""

    def __init__(self, reactor: Any) -> None:
        self.received: list[int] = []  # Each signal once, in order.
        self._reactor = reactor
        self._heeded = heeded_stop_signals()
        self._held: dict[int, Any] = {}
        self._held_from_asyncio: dict[int, Callable[[], object]] = {}
        self._forking = threading.local()

    def install(self, loop: asyncio.AbstractEventLoop | None) -> None:
        self._reclaim()
        _c_module.signal = self._hold
        os.register_at_fork(
            before=self._block, after_in_parent=self._unblock, after_in_child=self._hand_back
        )
        if loop:
            self._hold_from(loop)
        LoopingCall(self._reclaim).start(RECLAIM_INTERVAL, now=False)

    def call_held_handlers(self) -> None:
        for number in self.received:
            handlers = [self._held_from_asyncio.get(number)]
            if callable(handler := self._held.get(number)):
                handlers.append(partial(handler, number, None))
            for call in filter(None, handlers):
                # The process is about to exit anyway.
                exiting = suppress(SystemExit, KeyboardInterrupt)
                with _log.failuresHandled("A signal handler raised"), exiting:
                    call()

    def _on_signal(self, number: int, frame: object) -> None:
        """A signal to the process group comes again from the launcher, so repeats do nothing."""
        if number not in self.received:
            self.received.append(number)
            self._reactor.callFromThread(self._stop, signal.Signals(number).name)

    def _stop(self, name: str) -> None:
        with suppress(ReactorNotRunning):
            self._reactor.stop()  # It waits for the service to drain.
            _log.info("Received {name}, shutting down.", name=name)

    def _reclaim(self) -> None:
        """Also undoes what `_hold` cannot see, such as a call of `sigaction` from C."""
        for number in self._heeded:
            displaced = _install_handler(number, self._on_signal)
            if displaced != self._on_signal:
                self._held[number] = displaced

    def _hold(self, number: int, handler: Any) -> Any:
        """Takes the place of `signal.signal`."""
        if number in STOP_SIGNALS and getattr(handler, "__self__", None) is self._reactor:
            return None  # With its own handlers, twistd kills the process before Python can exit.
        if number not in self._held:
            return _install_handler(number, handler)
        before, self._held[number] = self._held[number], handler
        return before

    def _hold_from(self, loop: Any) -> None:
        """An event loop hears of signals on a pipe, so it would run its callbacks in mid-drain."""
        add, remove = loop.add_signal_handler, loop.remove_signal_handler

        def add_signal_handler(sig: int, callback: Callable[..., object], *args: object) -> None:
            if sig in self._held:
                self._held_from_asyncio[sig] = partial(callback, *args)
            else:
                add(sig, callback, *args)

        def remove_signal_handler(sig: int) -> bool:
            return bool(self._held_from_asyncio.pop(sig, None) or remove(sig))

        loop.add_signal_handler = add_signal_handler
        loop.remove_signal_handler = remove_signal_handler

    def _block(self) -> None:
        """Otherwise a child that is terminated at once would lose the signal to our handler."""
        self._forking.mask = signal.pthread_sigmask(signal.SIG_BLOCK, STOP_SIGNALS)

    def _unblock(self) -> None:
        signal.pthread_sigmask(signal.SIG_SETMASK, self._forking.mask)

    def _hand_back(self) -> None:
        """In a forked child. An executed program needs no help: `exec` resets every handler."""
        held, self._held = self._held, {}
        if held:  # Otherwise the parent was itself a child, and its handlers are its own.
            signal.set_wakeup_fd(-1)  # The parent's reactor reads that pipe.
            signal.signal(signal.SIGCHLD, signal.SIG_DFL)
        for number, handler in held.items():
            if handler in (None, signal.SIG_DFL, self._on_signal):
                is_ctrl_c = number == signal.SIGINT
                handler = signal.default_int_handler if is_ctrl_c else signal.SIG_DFL
            signal.signal(number, handler)
        self._unblock()
