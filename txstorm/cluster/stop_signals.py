"""The signals that stop a run, and how a worker inherits its launcher's view of them."""

import signal
from collections.abc import Callable, Container, Iterator
from contextlib import contextmanager
from typing import Any

STOP_SIGNALS = signal.SIGTERM, signal.SIGINT, signal.SIGHUP


def heeded_stop_signals() -> list[signal.Signals]:
    """The stop signals that our parent did not ignore, as `nohup` ignores SIGHUP."""
    return [number for number in STOP_SIGNALS if signal.getsignal(number) != signal.SIG_IGN]


def on_stop_signal(heeded: Container[int], handler: Callable[[int, Any], object]) -> None:
    """Call it once the reactor runs, which takes SIGTERM even if that was ignored."""
    for number in STOP_SIGNALS:
        signal.signal(number, handler if number in heeded else signal.SIG_IGN)


def drain_signal() -> signal.Signals:
    """What a launcher sends to stop its workers."""
    return next(iter(heeded_stop_signals()), signal.SIGTERM)


@contextmanager
def stop_signals_blocked() -> Iterator[None]:
    """A child that is started meanwhile gets no stop signal until it unblocks them itself."""
    before = signal.pthread_sigmask(signal.SIG_BLOCK, STOP_SIGNALS)
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


def worker_preamble() -> str:
    """The first statements of a worker that is started with `stop_signals_blocked`.

    Twisted resets every ignored signal in the processes that it spawns, so they are ignored again
    here. Ctrl-C during the imports ends the worker as SIGTERM does, with no traceback.
    """
    others = signal.valid_signals() - {drain_signal()}
    ignored = [int(number) for number in others if signal.getsignal(number) == signal.SIG_IGN]
    return (
        "import signal; signal.signal(signal.SIGINT, signal.SIG_DFL); "
        f"[signal.signal(number, signal.SIG_IGN) for number in {ignored}]; "
        f"signal.pthread_sigmask(signal.SIG_UNBLOCK, {list(map(int, STOP_SIGNALS))}); "
    )
