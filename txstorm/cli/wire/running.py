"""Runs a command that needs the reactor."""

from collections.abc import Awaitable, Callable, Coroutine, Iterable
from typing import Any

from twisted.internet.defer import Deferred, DeferredList, gatherResults
from twisted.internet.task import deferLater
from twisted.python.failure import Failure

from txstorm.cli.wire.options import Interrupted
from txstorm.cluster.stop_signals import heeded_stop_signals, on_stop_signal

Work = Coroutine[Deferred[Any], Any, None]

_PARTING_SECONDS = 1.0


class Session:
    """One run of the reactor. It ends when its main work does, or at the first failure."""

    def __init__(self) -> None:
        from twisted.internet import reactor

        self.reactor: Any = reactor
        self._outcomes: list[Failure | None] = []

    def run(self, main: Callable[[], Work]) -> None:
        """Raise what ended it, if anything did. A signal raises `Interrupted`."""
        heeded = heeded_stop_signals()

        def interrupt(number: int, _: object) -> None:
            self.reactor.callFromThread(self.fail, Interrupted(number))

        def start() -> None:
            on_stop_signal(heeded, interrupt)
            Deferred.fromCoroutine(main()).addBoth(self._end)

        self.reactor.callWhenRunning(start)
        self.reactor.run()
        if self._outcomes[0] is not None:
            self._outcomes[0].raiseException()

    @property
    def is_over(self) -> bool:
        return bool(self._outcomes)

    def spawn(self, work: Work) -> None:
        Deferred.fromCoroutine(work).addErrback(self._end)

    def fail(self, error: Exception) -> None:
        self._end(Failure(error))

    def within(self, seconds: float | None, event: Deferred[Any]) -> Awaitable[Any]:
        """Wait for `event`, but no longer than `seconds`."""
        limit = Deferred[None]() if seconds is None else deferLater(self.reactor, seconds)
        return DeferredList([event, limit], fireOnOneCallback=True)

    def part(self, ends: Iterable[Deferred[Any]]) -> Awaitable[Any]:
        """Give senders a moment to close. Our closing first would look to them like a failure."""
        return self.within(_PARTING_SECONDS, gatherResults(list(ends)))

    def _end(self, outcome: Failure | None) -> None:
        self._outcomes.append(outcome)
        if len(self._outcomes) == 1:
            self.reactor.stop()
