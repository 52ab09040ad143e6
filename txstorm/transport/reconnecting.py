"""A client that makes one link after another."""

from abc import abstractmethod
from random import uniform
from typing import Any

from twisted.internet.defer import CancelledError, Deferred
from twisted.internet.task import deferLater
from twisted.logger import Logger
from twisted.python.failure import Failure

from txstorm.config import KEYS, Settings
from txstorm.transport.client import BaseClient

# Peers start and stop a few seconds apart when all is well.
GRACE_SECONDS = 5.0
REPEAT_SECONDS = 30.0

_log = Logger()


class ReconnectingClient(BaseClient):
    """Calls `attempt` until it is closed, starting in `__init__`, and backs off between calls.

    A subclass provides `attempt`, `flush` and `abort`. Once the client is `closed`, `flush` must
    end the link when nothing is `pending`, and `abort` must end it at once.
    """

    def __init__(self, settings: Settings, reactor: Any, host: str, port: int) -> None:
        super().__init__(settings, reactor, host, port)
        self._linked = False
        self._linked_at: float | None = None
        self._stopped: Deferred[None] = Deferred()
        self._trying = Deferred.fromCoroutine(self._keep_trying())
        self._trying.addErrback(Failure.trap, CancelledError).addCallback(self._stop)

    @abstractmethod
    async def attempt(self) -> str:
        """Connect, call `link_up`, and once the link has ended call `link_down` and return why.

        It may raise if it cannot connect. Closing cancels it, unless the link is up.
        """

    def link_up(self) -> None:
        self._linked, self._linked_at = True, self.reactor.seconds()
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

    async def _keep_trying(self) -> str:
        settings = self.settings
        failures, wait_ms = 0, settings.min_wait_ms
        warn_at = self.reactor.seconds() + GRACE_SECONDS
        while True:
            self._linked_at = None
            try:
                cause = await self.attempt()
            except Exception as error:
                cause = str(error)
            if self.closed:
                return cause
            self.note_failure(cause)
            now = self.reactor.seconds()
            # A server that accepts and then closes is backed off from, like one that refuses.
            if self._linked_at is not None and now - self._linked_at >= settings.max_wait_ms / 1000:
                failures, wait_ms, warn_at = 0, settings.min_wait_ms, now + GRACE_SECONDS
                continue
            failures += 1
            if settings.max_retries is not None and failures > settings.max_retries:
                return f"{cause} ({KEYS['max_retries']} is {settings.max_retries})"
            if now >= warn_at:
                warn_at = now + REPEAT_SECONDS
                peer = f"{self.host}:{self.port}"
                _log.warn("No link to {peer}: {cause}", peer=peer, cause=cause)
            await deferLater(self.reactor, uniform(0.9, 1) * wait_ms / 1000)
            wait_ms = min(2 * wait_ms, settings.max_wait_ms)

    def _stop(self, cause: object) -> None:
        self._stopped.callback(None)
        if not self.closed:
            self.give_up(str(cause))
