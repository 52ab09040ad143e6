"""What clients and servers have in common: a status, and closing once."""

from abc import ABC, abstractmethod

from twisted.internet.defer import Deferred, fail, succeed
from twisted.logger import Logger

from txstorm.errors import ConnectionClosed
from txstorm.interfaces import ConnectionStatus
from txstorm.transport.waiters import Waiters


class BaseConnection(ABC):
    _log = Logger()

    def __init__(self, port: int, status: ConnectionStatus) -> None:
        self.port = port
        self.status = status
        self._reason = ""
        self._unsent = 0
        self._discarded: int | None = None
        self._awaiting_ready: Waiters[None] = Waiters()
        self._awaiting_end: Waiters[int] = Waiters()

    @property
    def closed(self) -> bool:
        return self.status is ConnectionStatus.CLOSED

    def when_ready(self) -> Deferred[None]:
        if self.closed:
            return fail(self._closed_error())
        if self.status is ConnectionStatus.READY:
            return succeed(None)
        return self._awaiting_ready.wait()

    def when_closed(self) -> Deferred[int]:
        """Fire as `close` does, without asking for it."""
        if self._discarded is None:
            return self._awaiting_end.wait()
        return succeed(self._discarded)

    def close(self) -> Deferred[int]:
        self._close(f"{self} is closed")
        return self.when_closed()

    def _close(self, reason: str) -> None:
        if not self.closed:
            self.status = ConnectionStatus.CLOSED
            self._reason = reason
            Deferred.fromCoroutine(self._finish())

    async def _finish(self) -> None:
        with self._log.failuresHandled("Closing {connection} failed", connection=str(self)):
            await self._shut_down()
        self._discarded = self._discard()
        if self._discarded:
            self._log.info(
                "Closing {connection} discarded {count} messages",
                connection=str(self),
                count=self._discarded,
            )
        self._awaiting_end.fire_all(self._discarded)

    def _closed_error(self) -> ConnectionClosed:
        return ConnectionClosed(self._reason, self._unsent)

    @abstractmethod
    async def _shut_down(self) -> None:
        """Fail those who wait, and release every socket and timer."""

    @abstractmethod
    def _discard(self) -> int:
        """Drop the messages that are left, and count them."""
