"""A client that makes one link after another."""

from abc import abstractmethod
from typing import Any

from twisted.internet.defer import CancelledError, Deferred
from twisted.internet.task import deferLater
from twisted.python.failure import Failure
from zope.interface import implementer

from txstorm.config import KEYS, Settings
from txstorm.errors import TransportError
from txstorm.interfaces import IRetryingClient
from txstorm.transport.client import BaseClient
from txstorm.transport.retry import backoff, log_of
from txstorm.transport.waiters import Waiters


@implementer(IRetryingClient)
class ReconnectingClient(BaseClient):
    """Calls `attempt` until it is closed, starting in `__init__`, and backs off between calls.

    A subclass provides `attempt`, `flush` and `abort`. Once the client is `closed`, `flush` must
    end the link when nothing is `pending`, and `abort` must end it at once.
    """

    def __init__(self, settings: Settings, reactor: Any, host: str, port: int) -> None:
        super().__init__(settings, reactor, host, port)
        self.is_backing_off = False
        self._peer_log = log_of(reactor, host, port)
        self._peer_log.client_made()
        self._awaiting_fault: Waiters[str] = Waiters()
        self._linked = False
        self._linked_at: float | None = None
        self._stopped: Deferred[None] = Deferred()
        self._trying = Deferred.fromCoroutine(self._keep_trying())
        self._trying.addErrback(Failure.trap, CancelledError).addCallback(self._stop)

    @abstractmethod
    async def attempt(self) -> str:
        """Connect, call `link_up`, and once the link has ended call `link_down` and return why.

        It may raise in place of returning: a `TransportError` is warned of at once, as a fault
        that waiting will not cure. Closing cancels it, unless the link is up.
        """

    def when_faulted(self) -> Deferred[str]:
        """Fire with the cause of the next retry or other fault, as the log gives it."""
        return self._awaiting_fault.wait()

    def link_up(self) -> None:
        self._linked, self._linked_at = True, self.reactor.seconds()
        self._peer_log.linked()
        super().link_up()

    def link_down(self, unwritten: int = 0) -> None:
        self._linked = False
        super().link_down(unwritten)

    def disconnect(self) -> Deferred[None]:
        if self._linked:
            self.flush()
        else:
            self._trying.cancel()
        return self._stopped

    async def _keep_trying(self) -> str | None:
        """Return why it gave up, unless it was closed."""
        settings, failures = self.settings, 0
        while not self.closed:
            self.is_backing_off, self._linked_at, began = False, None, self.reactor.seconds()
            try:
                cause, urgent = await self.attempt(), False
            except Exception as error:
                cause, urgent = str(error), isinstance(error, TransportError)
            if self.closed:
                break
            self.note_failure(cause)
            # A server that accepts and then closes is backed off from, like one that refuses.
            healthy = self._linked_at is not None and self._has_lasted(self._linked_at)
            failures = 0 if healthy else failures + 1
            if settings.max_retries is not None and failures > settings.max_retries:
                return f"{cause} ({KEYS['max_retries']} is {settings.max_retries})"
            self._peer_log.failed(
                cause, urgent=urgent, was_linked=self._linked_at is not None, was_healthy=healthy
            )
            self._awaiting_fault.fire_all(cause)
            if failures and not self.closed:
                self.is_backing_off = True
                step = 1 if self._has_lasted(began) else failures  # One that hung has waited.
                await deferLater(self.reactor, backoff(settings, step))
        return None

    def _has_lasted(self, since: float) -> bool:
        return self.reactor.seconds() - since >= self.settings.max_wait_ms / 1000

    def _giving_up_is_news(self) -> bool:
        return self._peer_log.may_report_giving_up()

    def _stop(self, cause: object) -> None:
        self._stopped.callback(None)
        if not self.closed:
            self.give_up(str(cause))
