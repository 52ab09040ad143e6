"""One TCP connection, as either end sees it: TLS and SASL handshakes if any, then frames."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import suppress
from socket import SO_SNDBUF, SOL_SOCKET
from typing import TYPE_CHECKING, Any, ClassVar

from twisted.internet.defer import Deferred
from twisted.internet.interfaces import IReactorTime
from twisted.internet.protocol import Protocol, connectionDone
from twisted.python.failure import Failure

from txstorm.config import KIB, Settings
from txstorm.errors import TransportError
from txstorm.plugins.netty import diagnosis
from txstorm.plugins.netty.diagnosis import TlsError
from txstorm.plugins.netty.kernel import watch_for_vanishing
from txstorm.plugins.netty.twisted_internals import set_read_size
from txstorm.transport.deadline import Deadline
from txstorm.wire.frames import Frame, FrameError, MessageDecoder
from txstorm.wire.sasl import AuthenticationError, Handshake

if TYPE_CHECKING:
    from txstorm.plugins.netty.tls import TlsSession, TlsSide

# How long a TLS 1.3 client waits to hear that its certificate was refused, from a silent server.
VERDICT_SECONDS = 1.0
_SMALL_READ, _LARGE_READ = 64 * KIB, 512 * KIB


class NettyProtocol(Protocol, ABC):
    transport: Any
    is_server: ClassVar[bool] = False

    def __init__(
        self,
        settings: Settings,
        reactor: IReactorTime,
        handshake: Handshake | None,
        tls: "TlsSide | None",
    ) -> None:
        self.ended: Deferred[None] = Deferred()
        self.fault: TransportError | None = None
        self.decoder = MessageDecoder(settings.max_frame_bytes, authenticated=handshake is None)
        self.heard = False
        self.is_established = False
        self._settings = settings
        self._reactor = reactor
        self._handshake = handshake
        self._tls = tls.start() if tls else None
        self._writable = False
        self._bytes_written = 0
        self._deadline: Deadline | None = None

    @abstractmethod
    def established(self) -> None:
        """The handshakes are over, or there are none."""

    @abstractmethod
    def frame_received(self, frame: Frame) -> None:
        """A frame came after the handshakes."""

    @abstractmethod
    def handshake_timed_out(self) -> None:
        """The peer took too long, and should be refused."""

    @abstractmethod
    def peer_finished(self) -> None:
        """The peer said through TLS that it will send no more."""

    @property
    def securing(self) -> bool:
        """Whether a TLS handshake has yet to end."""
        return self._tls is not None and not self._tls.secured

    def write(self, data: bytes) -> None:
        if self._tls is not None:
            self._tls.encrypt(data)
            data = self._tls.outgoing()
        self._bytes_written += len(data)
        self.transport.write(data)

    def finish_tls(self) -> None:
        if self._tls is not None:
            self._tls.finish()
            self.transport.write(self._tls.outgoing())

    def refuse(self, fault: TransportError) -> None:
        self.fault = fault
        self._writable = False
        self._set_deadline(None)
        if self._tls is not None and isinstance(fault, TlsError) and not self.is_established:
            # The alert is all that tells the peer why, and an abort would discard it.
            self.transport.write(self._tls.outgoing() or diagnosis.TLS_ALERT)
            self.transport.loseConnection()
        else:
            self.transport.abortConnection()

    def connectionMade(self) -> None:
        # A socket that the peer has already reset may refuse these, and is about to be lost.
        with suppress(OSError):
            self.transport.setTcpNoDelay(True)
            self.transport.setTcpKeepAlive(True)
            handle = self.transport.getHandle()
            if not self.is_server:  # A server's link inherits its buffer from the listener.
                handle.setsockopt(SOL_SOCKET, SO_SNDBUF, self._settings.socket_buffer_bytes)
            # A server may rightly leave a client's messages unread for any length of time.
            watch_for_vanishing(handle, self._settings.stall_timeout, while_writing=self.is_server)
        if self._tls or self._handshake:
            self._set_deadline(self.handshake_timed_out, self._settings.handshake_timeout)
        if self._tls:
            self.transport.write(self._tls.outgoing())
        else:
            self._authenticate()

    def dataReceived(self, data: bytes) -> None:
        # Large reads are cheaper for each message in bulk, but slow a lone small one.
        set_read_size(self.transport, _LARGE_READ if len(data) >= _SMALL_READ else _SMALL_READ)
        try:
            if not self.heard:
                self.heard = True
                self._check_opening(data)
            if self._tls is None:
                self.decode(data)
            else:
                self._decrypt(self._tls, data)
        except (FrameError, AuthenticationError, TlsError) as fault:
            self.refuse(fault)

    def decode(self, data: bytes) -> None:
        for frame in self.decoder.feed(data):
            if self._handshake is None or self._handshake.complete:
                self.frame_received(frame)
                continue
            self.write(self._handshake.receive(frame))
            if self._handshake.complete:
                self.decoder.authenticated = True
                self._establish()

    def stopProducing(self) -> None:
        self._writable = False

    def connectionLost(self, reason: Failure = connectionDone) -> None:
        self._set_deadline(None)
        self.ended.callback(None)

    def _check_opening(self, data: bytes) -> None:
        if self._tls is None and diagnosis.opens_tls(data):
            raise TlsError(diagnosis.TLS_THERE_ONLY)
        if self._tls is not None and not diagnosis.may_be_tls(data):
            raise TlsError(diagnosis.TLS_HERE_ONLY)

    def _decrypt(self, tls: "TlsSession", data: bytes) -> None:
        was_secured = tls.secured
        data = tls.decrypt(data)
        self.transport.write(tls.outgoing())
        if tls.secured and not was_secured:
            if tls.verdict_follows and self._handshake is None and not data:
                self._set_deadline(self._establish, VERDICT_SECONDS)
            else:
                self._authenticate()
        elif was_secured and not (self.is_established or self._handshake or tls.peer_finished):
            self._establish()  # Anything but an alert means that our certificate passed.
        if data:
            self.decode(data)
        if tls.peer_finished:
            self.peer_finished()

    def _authenticate(self) -> None:
        if self._handshake is None:
            self._establish()
        else:
            self.write(self._handshake.start())

    def _establish(self) -> None:
        self._set_deadline(None)
        self.is_established = True
        self.established()

    def _set_deadline(
        self,
        action: Callable[[], object] | None,
        seconds: float = 0,
        excused: Callable[[], bool] | None = None,
    ) -> None:
        if self._deadline is not None:
            self._deadline.cancel()
        self._deadline = Deadline(self._reactor, seconds, action, excused) if action else None
