"""The sending end of any transport."""

from abc import abstractmethod
from collections.abc import Iterable, Sequence

from twisted.internet.defer import Deferred, fail, succeed
from twisted.internet.interfaces import IDelayedCall, IReactorTime
from zope.interface import implementer

from txstorm.config import Settings
from txstorm.errors import BufferFull, WrongDirection
from txstorm.interfaces import (
    ConnectionStatus,
    IConnection,
    IExplainingClient,
    ITaskMessage,
    LinkFailure,
)
from txstorm.transport.connection import BaseConnection
from txstorm.transport.waiters import Waiters
from txstorm.wire.frames import MessageBatch, MessageBuffer, TaskMessage


@implementer(IConnection, IExplainingClient)
class BaseClient(BaseConnection):
    """A bounded buffer that keeps a client's side of the contract.

    A subclass provides `flush`, `disconnect` and `abort`, and reports on its link with `link_up`,
    `link_down`, `note_failure` and `give_up`.
    """

    def __init__(self, settings: Settings, reactor: IReactorTime, host: str, port: int) -> None:
        super().__init__(port, ConnectionStatus.CONNECTING)
        self.settings = settings
        self.reactor = reactor
        self.host = host
        self.last_failure: LinkFailure | None = None
        self._has_linked = False
        self._buffer = MessageBuffer(settings.batch_bytes)
        self._full = False
        self._awaiting_room: Waiters[None] = Waiters()
        self._next_turn: IDelayedCall | None = None
        self._bytes_this_turn = 0

    def __str__(self) -> str:
        return f"the client of {self.host}:{self.port}"

    @abstractmethod
    def flush(self) -> None:
        """`take` and write as many batches as the link has room for, if there is a link."""

    @abstractmethod
    def disconnect(self) -> Deferred[None]:
        """Stop connecting, write what is `pending` to any link, and fire once that has ended."""

    @abstractmethod
    def abort(self) -> None:
        """End a `disconnect` whose time is up."""

    @property
    def pending(self) -> int:
        """The number of messages that wait to be taken."""
        return len(self._buffer)

    def peek(self, most: int) -> list[MessageBatch]:
        """The next batches to be taken, for a link that can write several at once."""
        return self._buffer.peek(most)

    def take(self) -> MessageBatch:
        """Remove the oldest batch from the buffer, to write it."""
        batch = self._buffer.pop()
        if self._full and self._buffer.size <= self.settings.low_watermark:
            self._full = False
            self._wake_senders_soon()
        return batch

    def link_up(self) -> None:
        if not self._has_linked:  # Until now the server may only have been starting.
            self._has_linked, self.last_failure = True, None
        if not self.closed:
            self.status = ConnectionStatus.READY
            self.flush()
        while self._awaiting_ready and self.status is ConnectionStatus.READY:
            self._awaiting_ready.fire_next(None)

    def link_down(self, unwritten: int = 0) -> None:
        """Note the end of the link, which had taken `unwritten` messages that it never wrote."""
        if self.closed:
            self._unsent += unwritten
        else:
            self.status = ConnectionStatus.CONNECTING

    def note_failure(self, cause: str) -> None:
        """Keep why a link ended, or could not be made."""
        self.last_failure = LinkFailure(self.reactor.seconds(), cause)

    def give_up(self, cause: str) -> None:
        """Close for good, because no link can be had."""
        self.note_failure(cause)
        self._unsent = self._buffer.clear()
        reason = f"{self} gave up with {self._unsent} messages unsent: {cause}"
        if self._giving_up_is_news() or self._unsent:
            self._log.error("{reason}", reason=reason, unsent=self._unsent)
        self._close(reason)

    def _giving_up_is_news(self) -> bool:
        return True

    def send(self, task: int, message: bytes) -> None:
        self.send_batch((TaskMessage(task, message),))

    def send_batch(self, messages: Iterable[ITaskMessage | TaskMessage]) -> None:
        if self.closed:
            raise self._closed_error()
        if self._full:
            raise BufferFull(f"{self} holds {self._buffer.size} bytes: wait for when_writable()")
        held = self._buffer.size
        self._buffer.pack(messages, self.settings.max_frame_bytes)
        self._bytes_this_turn += self._buffer.size - held
        self.flush()
        self._full = self._buffer.size >= self.settings.high_watermark

    def when_writable(self) -> Deferred[None]:
        if self.closed:
            return fail(self._closed_error())
        if self._may_send():
            return succeed(None)
        self._wake_senders_soon()
        return self._awaiting_room.wait()

    def recv(self, flags: int = 0, client_id: int = 0) -> Deferred[Sequence[ITaskMessage]]:
        raise WrongDirection(f"{self} only sends: receive from the server that bind() gives")

    def _may_send(self) -> bool:
        # A sending loop yields after each batch's worth, so that the reactor can write it.
        return not self._full and self._bytes_this_turn < self.settings.batch_bytes

    def _wake_senders_soon(self) -> None:
        if self._next_turn is None and not self._full and not self.closed:
            self._next_turn = self.reactor.callLater(0, self._wake_senders)

    def _wake_senders(self) -> None:
        self._next_turn = None
        self._bytes_this_turn = 0
        while self._awaiting_room and self._may_send():
            self._awaiting_room.fire_next(None)
        if self._awaiting_room:
            self._wake_senders_soon()

    async def _shut_down(self) -> None:
        if self._next_turn is not None:
            self._next_turn.cancel()
        self._awaiting_ready.fail_all(self._closed_error())
        self._awaiting_room.fail_all(self._closed_error())
        deadline = self.reactor.callLater(self.settings.flush_timeout_ms / 1000, self.abort)
        try:
            await self.disconnect()
        finally:
            if deadline.active():
                deadline.cancel()

    def _discard(self) -> int:
        self._unsent += self._buffer.clear()
        return self._unsent
