"""One TCP connection, as either end sees it: a handshake, then frames."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import suppress
from socket import SOL_SOCKET
from typing import Any, ClassVar

from twisted.internet.defer import Deferred
from twisted.internet.interfaces import IDelayedCall, IReactorTime
from twisted.internet.protocol import Factory, Protocol, connectionDone
from twisted.python.failure import Failure

from txstorm.config import Settings
from txstorm.errors import TransportError
from txstorm.wire.frames import Frame, FrameError, MessageDecoder
from txstorm.wire.sasl import AuthenticationError, Handshake


class Link(Protocol, ABC):
    transport: Any
    socket_buffer: ClassVar[int]
    """The socket option that sizes the buffer in the direction of the messages."""

    def __init__(
        self, settings: Settings, reactor: IReactorTime, handshake: Handshake | None
    ) -> None:
        self.ended: Deferred[None] = Deferred()
        self.fault: TransportError | None = None
        self.decoder = MessageDecoder(settings.max_frame_bytes, authenticated=handshake is None)
        self._settings = settings
        self._reactor = reactor
        self._handshake = handshake
        self._deadline: IDelayedCall | None = None

    @abstractmethod
    def established(self) -> None:
        """The handshake is over, or there is none."""

    @abstractmethod
    def frame_received(self, frame: Frame) -> None:
        """A frame came after the handshake."""

    @abstractmethod
    def handshake_timed_out(self) -> None:
        """The peer took too long, and should be refused."""

    def refuse(self, fault: TransportError) -> None:
        self.fault = fault
        self._cancel_deadline()
        self.transport.abortConnection()

    def connectionMade(self) -> None:
        # A socket that the peer has already reset may refuse these, and is about to be lost.
        with suppress(OSError):
            self.transport.setTcpNoDelay(True)
            self.transport.setTcpKeepAlive(True)
            size = self._settings.socket_buffer_bytes
            self.transport.getHandle().setsockopt(SOL_SOCKET, self.socket_buffer, size)
        if self._handshake is None:
            self.established()
        else:
            timeout = self._settings.handshake_timeout
            self._deadline = self._reactor.callLater(timeout, self.handshake_timed_out)
            self.transport.write(self._handshake.start())

    def dataReceived(self, data: bytes) -> None:
        try:
            for frame in self.decoder.feed(data):
                if self._handshake is None or self._handshake.complete:
                    self.frame_received(frame)
                    continue
                self.transport.write(self._handshake.receive(frame))
                if self._handshake.complete:
                    self.decoder.authenticated = True
                    self._cancel_deadline()
                    self.established()
        except (FrameError, AuthenticationError) as fault:
            self.refuse(fault)

    def connectionLost(self, reason: Failure = connectionDone) -> None:
        self._cancel_deadline()
        self.ended.callback(None)

    def _cancel_deadline(self) -> None:
        if self._deadline is not None and self._deadline.active():
            self._deadline.cancel()


def quiet_factory(make_link: Callable[[], Link]) -> Factory[Any]:
    factory: Factory[Any] = Factory.forProtocol(make_link)
    factory.noisy = False
    return factory
