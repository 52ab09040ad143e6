"""Runs a command that needs the reactor, and ends it at the first fault of a link."""

from collections.abc import Callable, Coroutine, Mapping
from typing import Any

from twisted.internet.defer import CancelledError, Deferred
from twisted.python.failure import Failure

from txstorm.cluster.stop_signals import heeded_stop_signals, on_stop_signal
from txstorm.errors import TransportError
from txstorm.plugins.netty import Context

Work = Coroutine[Deferred[Any], Any, None]


def run(main: Callable[[Context], Work], conf: Mapping[str, Any]) -> int:
    """Return the exit status, or raise what `main` does. The context is always netty's."""
    context = Context()
    context.prepare(conf)
    reactor = context.reactor
    outcomes: list[int | Failure] = []
    heeded = heeded_stop_signals()

    def end(outcome: int | Failure) -> None:
        outcomes.append(outcome)
        if len(outcomes) == 1:
            reactor.stop()

    def start() -> None:
        on_stop_signal(heeded, lambda got, _: reactor.callFromThread(end, 128 + got))
        Deferred.fromCoroutine(main(context)).addCallbacks(lambda _: end(0), end)

    reactor.callWhenRunning(start)
    reactor.run()
    if isinstance(outcomes[0], Failure):
        outcomes[0].raiseException()
    return outcomes[0]


async def unless_faulted(work: Work, fault: Deferred[str]) -> None:
    """Do `work`, but raise the cause that `fault` gives, if that comes first."""
    causes: list[str] = []
    working = Deferred.fromCoroutine(work)

    def interrupt(cause: str) -> None:
        causes.append(cause)
        working.cancel()

    fault.addCallback(interrupt)
    try:
        await working
    except CancelledError:
        raise TransportError(causes[0]) from None
