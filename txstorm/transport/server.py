"""The receiving end of any transport."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import Any, NoReturn

from twisted.internet.defer import Deferred, fail, succeed
from zope.interface import implementer

from txstorm.config import KEYS, Settings
from txstorm.errors import WrongDirection
from txstorm.interfaces import ConnectionStatus, IConnection, ITaskMessage
from txstorm.transport.connection import BaseConnection
from txstorm.transport.retry import Throttle
from txstorm.transport.waiters import Waiters
from txstorm.wire.frames import MessageBatch, MessageBuffer, TaskMessage


@implementer(IConnection)
class BaseServer(BaseConnection):
    """A bounded inbox, split among receivers, that keeps a server's side of the contract.

    A subclass passes what it reads to `deliver`, stops reading if that leaves the inbox `full`,
    and provides `resume` and `stop`.
    """

    def __init__(self, settings: Settings, port: int, reactor: Any = None) -> None:
        super().__init__(port, ConnectionStatus.READY)
        if reactor is None:
            from twisted.internet import reactor
        self.reactor: Any = reactor
        self.settings = settings
        self.full = False
        self._throttle = Throttle(reactor)
        self._inboxes = [MessageBuffer(settings.batch_bytes) for _ in range(settings.receivers)]
        self._receivers: list[Waiters[Sequence[Any]]] = [Waiters() for _ in self._inboxes]

    def __str__(self) -> str:
        return f"the server on port {self.port}"

    @abstractmethod
    def resume(self) -> None:
        """Start reading again, on a later turn of the reactor: the inbox is no longer full."""

    @abstractmethod
    def stop(self) -> Deferred[Any]:
        """Stop listening, end every link, and fire when that is done."""

    def deliver(self, batch: MessageBatch) -> None:
        """Take messages that have arrived. Receivers that are waiting run before this returns."""
        if len(self._inboxes) == 1 and self._receivers[0] and batch and not self._inboxes[0]:
            self._receivers[0].fire_next(batch)  # The usual case, which needs no inbox.
            return
        for inbox, share in zip(self._inboxes, self._split(batch), strict=True):
            inbox.add(share)
        for inbox, receivers in zip(self._inboxes, self._receivers, strict=True):
            while inbox and receivers:
                receivers.fire_next(self._take(inbox))
        if self._size() >= self.settings.high_watermark:
            self.full = True

    def note_fault(self, what: str, kind: object = None) -> None:
        """Warn of a client's fault, unless one of its `kind` is recent. There must be few kinds."""
        if self._throttle.allows(kind):
            repeats = self._throttle.repeats(kind)
            self._log.warn("Port {port} {what}{more}", port=self.port, what=what, more=repeats)

    def recv(self, flags: int = 0, client_id: int = 0) -> Deferred[Sequence[ITaskMessage]]:
        if flags not in (0, 1):
            raise ValueError(f"flags is {flags!r}: use 0 to wait, or 1 not to")
        if client_id not in range(len(self._inboxes)):
            raise ValueError(
                f"there is no receiver {client_id!r}: they count from 0, and "
                f"{KEYS['receivers']} is {len(self._inboxes)}"
            )
        if self.closed:
            return fail(self._closed_error())
        inbox = self._inboxes[client_id]
        if inbox or flags:
            return succeed(self._take(inbox))
        return self._receivers[client_id].wait()

    def _refuse_to_send(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise WrongDirection(f"{self} only receives: send on a client from connect()")

    send = send_batch = when_writable = _refuse_to_send

    def _split(self, batch: MessageBatch) -> list[MessageBatch]:
        if len(self._inboxes) == 1:
            return [batch]
        shares: list[list[TaskMessage]] = [[] for _ in self._inboxes]
        for message in batch:
            shares[message.task % len(shares)].append(message)
        return [MessageBatch.pack(share) for share in shares]

    def _size(self) -> int:
        return sum(inbox.size for inbox in self._inboxes)

    def _take(self, inbox: MessageBuffer) -> Sequence[Any]:
        batch = inbox.pop()
        if self.full and self._size() <= self.settings.low_watermark:
            self.full = False
            self.resume()
        return batch

    async def _shut_down(self) -> None:
        for receivers in self._receivers:
            receivers.fail_all(self._closed_error())
        await self.stop()
        if count := self._throttle.suppressed.total():
            self._log.info(
                "Port {port} left {count} more faults unlogged", port=self.port, count=count
            )

    def _discard(self) -> int:
        return sum(inbox.clear() for inbox in self._inboxes)
