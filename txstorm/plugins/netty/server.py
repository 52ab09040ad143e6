"""Listens, authenticates clients, reads their messages and sends them reports."""

from collections.abc import Collection, Mapping
from socket import SO_RCVBUF
from typing import TYPE_CHECKING, Any

from twisted.internet.defer import Deferred, gatherResults, maybeDeferred
from twisted.internet.error import CannotListenError
from twisted.internet.interfaces import IPushProducer
from twisted.internet.protocol import connectionDone
from twisted.logger import Logger, LogLevel
from twisted.python.failure import Failure
from zope.interface import implementer

from txstorm.config import KEYS, Settings
from txstorm.errors import BindError, TransportError
from txstorm.interfaces import IReportingServer
from txstorm.plugins.netty import diagnosis
from txstorm.plugins.netty.diagnosis import TlsError
from txstorm.plugins.netty.link import Link, quiet_factory
from txstorm.plugins.netty.reports import ReportWriter
from txstorm.plugins.netty.throttle import Throttle
from txstorm.transport import BaseServer
from txstorm.transport.waiters import Waiters
from txstorm.wire.frames import Control, Frame, FrameError, MessageBatch, SaslToken
from txstorm.wire.sasl import AuthenticationError, SaslServer

if TYPE_CHECKING:
    from txstorm.plugins.netty.tls import TlsSide

_log = Logger()

# How long a link that is closing may wait for its client to take the last reports.
LINGER_SECONDS = 1.0


@implementer(IReportingServer)
class Server(BaseServer):
    def __init__(self, settings: Settings, reactor: Any, port: int, tls: "TlsSide | None") -> None:
        self.tls = tls
        self.latest_status = b""
        self._reports = ReportWriter(settings)
        self._awaiting_fault: Waiters[str] = Waiters()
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

    def report_backpressure(self, full: Collection[int], free: Collection[int]) -> None:
        self.latest_status = self._reports.backpressure(full, free)
        for link in self.links:
            link.tell(status=self.latest_status)

    def report_load(self, loads: Mapping[int, float]) -> None:
        report = self._reports.load(loads)
        for link in self.links:
            link.tell(load=report)

    def when_faulted(self) -> Deferred[str]:
        """Fire with what the log next says of a client that fails."""
        return self._awaiting_fault.wait()

    def resume(self) -> None:
        for link in self.links:
            link.transport.resumeProducing()

    def stop(self) -> Deferred[Any]:
        ending = [maybeDeferred(self._listener.stopListening)]
        for link in list(self.links):
            ending.append(link.ended)
            link.finish()
        return gatherResults(ending)

    def complain(self, peer: str, action: str, fault: TransportError) -> None:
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
        self._awaiting_fault.fire_all(f"port {self.port} {action} {peer}: {fault}")


@implementer(IPushProducer)
class ServerLink(Link):
    socket_buffer = SO_RCVBUF

    def __init__(self, server: Server, reactor: Any) -> None:
        settings = server.settings
        self._sasl = SaslServer(settings.secret) if settings.authentication else None
        super().__init__(settings, reactor, self._sasl, server.tls)
        self._server = server
        self._decoded_any = False
        self._finishing = False
        self._writable = False
        self._status = self._load = b""

    def connectionMade(self) -> None:
        address = self.transport.getPeer()
        self._peer = f"{address.host}:{address.port}"
        self._server.links.add(self)
        super().connectionMade()

    def established(self) -> None:
        self._writable = True
        self.transport.registerProducer(self, True)
        self.tell(status=self._server.latest_status)
        if self.decoder.skipped:
            _log.warn(
                "Skipped {skipped} messages that {peer} sent before it had authenticated",
                skipped=self.decoder.skipped,
                peer=self._peer,
            )

    def tell(self, status: bytes = b"", load: bytes = b"") -> None:
        """Send reports, or while the client is not reading, keep only the latest of each kind."""
        if not self.is_established:
            return
        self._status, self._load = status or self._status, load or self._load
        if self._writable and (self._status or self._load):
            # In this order, because a JVM drops a load report that a status follows in one read.
            reports, self._status, self._load = self._status + self._load, b"", b""
            self.write(reports)

    def finish(self) -> None:
        if not (self._finishing or self.fault):
            self._finishing = True
            self._writable = False
            self._set_deadline(self.transport.abortConnection, LINGER_SECONDS)
            self.transport.unregisterProducer()
            self.finish_tls()
            self.transport.loseConnection()

    def decode(self, data: bytes) -> None:
        is_first, self._decoded_any = not self._decoded_any, True
        if is_first and data == diagnosis.PROBE:
            self._answer_probe()
            return
        before = self.decoder.skipped
        try:
            super().decode(data)
        finally:
            self._server.skipped += self.decoder.skipped - before
        if self._sasl and not self._sasl.challenged and not before and self.decoder.skipped:
            fault = AuthenticationError(diagnosis.SASL_HERE_ONLY)
            self._server.complain(self._peer, "is skipping the messages of", fault)

    def frame_received(self, frame: Frame) -> None:
        if isinstance(frame, MessageBatch):
            self._server.deliver(frame)
            if self._server.full:
                self.transport.pauseProducing()
        elif frame is Control.SASL_START and self._sasl is None:
            raise AuthenticationError(diagnosis.SASL_THERE_ONLY)
        elif frame is Control.SASL_START or isinstance(frame, SaslToken):
            raise AuthenticationError("a SASL frame came outside the exchange")

    def peer_finished(self) -> None:
        self.finish()

    def handshake_timed_out(self) -> None:
        limit = KEYS["handshake_timeout"]
        if self.securing:
            self.refuse(TlsError(f"no TLS handshake in {limit}: {diagnosis.TLS_UNANSWERED}"))
        else:
            self.refuse(AuthenticationError(f"it did not authenticate in {limit}"))

    def refuse(self, fault: TransportError) -> None:
        self._writable = False
        super().refuse(fault)
        self._server.complain(self._peer, "closed the link from", fault)

    def pauseProducing(self) -> None:
        self._writable = False

    def resumeProducing(self) -> None:
        self._writable = True
        self.tell()

    def stopProducing(self) -> None:
        self._writable = False

    def connectionLost(self, reason: Failure = connectionDone) -> None:
        self._server.links.remove(self)
        super().connectionLost(reason)

    def _answer_probe(self) -> None:
        if self._sasl:
            self.write(self._sasl.receive(Control.SASL_START))
            fault = AuthenticationError(diagnosis.SASL_HERE_ONLY)
            self._server.complain(self._peer, "closed the link from", fault)
        else:
            self.write(Control.OK.serialize())
        self.finish()
