"""Listens, authenticates clients and reads their messages."""

from socket import SO_RCVBUF
from typing import Any

from twisted.internet.defer import Deferred, gatherResults, maybeDeferred
from twisted.internet.error import CannotListenError
from twisted.internet.protocol import connectionDone
from twisted.logger import Logger, LogLevel
from twisted.python.failure import Failure

from txstorm.config import KEYS, KIB, Settings
from txstorm.errors import BindError, TransportError
from txstorm.plugins.netty.link import Link, quiet_factory
from txstorm.plugins.netty.throttle import Throttle
from txstorm.transport import BaseServer
from txstorm.wire.frames import Control, Frame, FrameError, MessageBatch, SaslToken
from txstorm.wire.sasl import AuthenticationError, SaslServer

_log = Logger()

_SMALL_READ, _LARGE_READ = 64 * KIB, 256 * KIB


class Server(BaseServer):
    def __init__(self, settings: Settings, reactor: Any, port: int) -> None:
        self.links: set[ServerLink] = set()
        self.skipped = 0
        """The task messages that came before their sender had authenticated."""
        self._throttle = Throttle(reactor)
        factory = quiet_factory(lambda: ServerLink(self, reactor))
        try:
            self._listener = reactor.listenTCP(port, factory, settings.backlog, settings.bind_host)
        except CannotListenError as error:
            raise BindError(
                f"cannot listen on {settings.bind_host}:{port}: {error.socketError}"
            ) from error
        super().__init__(settings, self._listener.getHost().port)

    def resume(self) -> None:
        for link in self.links:
            link.transport.resumeProducing()

    def stop(self) -> Deferred[Any]:
        ending = [maybeDeferred(self._listener.stopListening)]
        for link in list(self.links):
            ending.append(link.ended)
            link.transport.loseConnection()
        return gatherResults(ending)

    def report(self, peer: str, action: str, fault: TransportError) -> None:
        # A client that cannot authenticate keeps trying, so its repeats are played down.
        fresh = isinstance(fault, FrameError) or self._throttle.allows(str(fault))
        _log.emit(
            LogLevel.warn if fresh else LogLevel.debug,
            "Port {port} {action} {peer}: {fault}",
            port=self.port,
            action=action,
            peer=peer,
            fault=fault,
        )


class ServerLink(Link):
    socket_buffer = SO_RCVBUF

    def __init__(self, server: Server, reactor: Any) -> None:
        settings = server.settings
        self._sasl = SaslServer(settings.secret) if settings.authentication else None
        super().__init__(settings, reactor, self._sasl)
        self._server = server

    def connectionMade(self) -> None:
        address = self.transport.getPeer()
        self._peer = f"{address.host}:{address.port}"
        self._server.links.add(self)
        super().connectionMade()

    def established(self) -> None:
        if self.decoder.skipped:
            _log.warn(
                "Skipped {skipped} messages that {peer} sent before it had authenticated",
                skipped=self.decoder.skipped,
                peer=self._peer,
            )

    def dataReceived(self, data: bytes) -> None:
        # Large reads are cheaper for each message in bulk, but slow a lone small one.
        self.transport.bufferSize = _LARGE_READ if len(data) >= _SMALL_READ else _SMALL_READ
        before = self.decoder.skipped
        super().dataReceived(data)
        self._server.skipped += self.decoder.skipped - before
        if self._sasl and not self._sasl.challenged and not before and self.decoder.skipped:
            fault = AuthenticationError(f"{KEYS['authentication']} is on here but off there")
            self._server.report(self._peer, "is skipping the messages of", fault)

    def frame_received(self, frame: Frame) -> None:
        if isinstance(frame, MessageBatch):
            self._server.deliver(frame)
            if self._server.full:
                self.transport.pauseProducing()
        elif frame is Control.SASL_START and self._sasl is None:
            raise AuthenticationError(f"{KEYS['authentication']} is off here but on there")
        elif frame is Control.SASL_START or isinstance(frame, SaslToken):
            raise AuthenticationError("a SASL frame came outside the exchange")

    def handshake_timed_out(self) -> None:
        self.refuse(AuthenticationError(f"it did not authenticate in {KEYS['handshake_timeout']}"))

    def refuse(self, fault: TransportError) -> None:
        self._server.report(self._peer, "closed the link from", fault)
        super().refuse(fault)

    def connectionLost(self, reason: Failure = connectionDone) -> None:
        self._server.links.remove(self)
        super().connectionLost(reason)
