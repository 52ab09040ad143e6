"""Keeps a link to one server, and writes batches as fast as it takes them."""

from collections.abc import Mapping, Set
from socket import SO_SNDBUF
from typing import TYPE_CHECKING, Any, cast

from twisted.internet.abstract import isIPAddress
from twisted.internet.defer import CancelledError, Deferred, fail
from twisted.internet.endpoints import HostnameEndpoint, TCP4ClientEndpoint
from twisted.internet.interfaces import IHalfCloseableProtocol, IPushProducer
from twisted.internet.protocol import connectionDone
from twisted.internet.task import deferLater
from twisted.python.failure import Failure
from zope.interface import implementer

from txstorm.config import KEYS, MIB, Settings
from txstorm.errors import TransportError
from txstorm.interfaces import ConnectionStatus, IReportedClient
from txstorm.plugins.netty import diagnosis
from txstorm.plugins.netty.diagnosis import TlsError
from txstorm.plugins.netty.kernel import TcpState, tcp_state
from txstorm.plugins.netty.link import Link, quiet_factory
from txstorm.plugins.netty.reports import LOAD_TASK, UnreadableReport, flags_after, read_loads
from txstorm.plugins.netty.retry import PeerLog, backoff
from txstorm.transport import BaseClient
from txstorm.transport.waiters import Waiters
from txstorm.wire.frames import Backpressure, Frame, MessageBatch
from txstorm.wire.sasl import AuthenticationError, SaslClient

if TYPE_CHECKING:
    from txstorm.plugins.netty.tls import TlsSide

# Twisted would spread a full batch over several turns of the reactor.
_SEND_LIMIT = MIB
# A JVM server with TLS closes a plain link at its first bytes, and says nothing.
_AT_ONCE = 1.0


@implementer(IReportedClient)
class Client(BaseClient):
    def __init__(
        self,
        settings: Settings,
        reactor: Any,
        host: str,
        port: int,
        tls: "TlsSide | None",
        log: PeerLog,
    ) -> None:
        super().__init__(settings, reactor, host, port)
        self.tls = tls
        self.peer_log = log
        log.client_made()
        self.backpressured: Set[int] = frozenset()
        self.loads: Mapping[int, float] = {}
        self._awaiting_report: Waiters[None] = Waiters()
        self._awaiting_fault: Waiters[str] = Waiters()
        self.link: ClientLink | None = None
        # A name is looked up at each attempt, on a thread that a plain address can do without.
        endpoint = TCP4ClientEndpoint if isIPAddress(host) else HostnameEndpoint
        self.endpoint = endpoint(reactor, host, port, settings.handshake_timeout)
        self._waiting: Deferred[Any] | None = None
        self._stopped: Deferred[None] = Deferred()
        Deferred.fromCoroutine(self._stay_connected()).chainDeferred(self._stopped)

    def when_reported(self) -> Deferred[None]:
        return fail(self._closed_error()) if self.closed else self._awaiting_report.wait()

    def when_faulted(self) -> Deferred[str]:
        """Fire with the cause of the next retry or unreadable report, as the log gives it."""
        return self._awaiting_fault.wait()

    def hear(self, frame: Frame) -> None:
        """Take a frame from the server, in which only reports mean anything."""
        storm = self.settings.storm_version
        try:
            if isinstance(frame, Backpressure):
                self.backpressured = flags_after(self.backpressured, frame.payload, storm)
            elif isinstance(frame, MessageBatch) and frame[-1].task == LOAD_TASK:
                self.loads = read_loads(frame[-1].message, storm)
            else:
                return
        except UnreadableReport as fault:
            self.peer_log.report_unreadable(fault)
            self._awaiting_fault.fire_all(str(fault))
        else:
            self._awaiting_report.fire_all(None)

    def link_down(self, unwritten: int = 0) -> None:
        was_linked = self.status is ConnectionStatus.READY
        super().link_down(unwritten)
        self.backpressured, self.loads = frozenset(), {}
        if was_linked:
            self._awaiting_report.fire_all(None)

    def flush(self) -> None:
        if self.link is not None:
            self.link.flush()

    def disconnect(self) -> Deferred[None]:
        self._awaiting_report.fail_all(self._closed_error())
        if self.link is not None:
            self.link.finish()
        elif self._waiting is not None:
            self._waiting.cancel()
        return self._stopped

    def abort(self) -> None:
        if self.link is not None:
            self.link.cause = f"the server did not take everything in {KEYS['flush_timeout_ms']}"
            self.link.abort()

    async def _stay_connected(self) -> None:
        failures = 0
        while not self.closed:
            cause, urgent, uptime = await self._attempt()
            if self.closed:
                return
            self.note_failure(cause)
            # A server that accepts and then closes is backed off from, like one that refuses.
            healthy = uptime is not None and uptime * 1000 >= self.settings.max_wait_ms
            failures = 0 if healthy else failures + 1
            if self.settings.max_retries is not None and failures > self.settings.max_retries:
                self.give_up(f"{cause} ({KEYS['max_retries']} is {self.settings.max_retries})")
                return
            self.peer_log.failed(
                cause, urgent=urgent, was_linked=uptime is not None, was_healthy=healthy
            )
            self._awaiting_fault.fire_all(cause)
            if failures and not self.closed:
                self._waiting = deferLater(self.reactor, backoff(self.settings, failures))
                await self._waiting.addErrback(Failure.trap, CancelledError)

    async def _attempt(self) -> tuple[str, bool, float | None]:
        """Connect, and wait for the end. Return why, if that is urgent, and the time linked."""
        try:
            self._waiting = self.endpoint.connect(quiet_factory(lambda: ClientLink(self)))
            link = cast(ClientLink, await self._waiting)
        except Exception as error:
            return diagnosis.explain_connect_error(error), False, None
        await link.ended
        return link.cause, link.fault is not None, link.uptime


@implementer(IPushProducer, IHalfCloseableProtocol)
class ClientLink(Link):
    socket_buffer = SO_SNDBUF

    def __init__(self, client: Client) -> None:
        settings = client.settings
        self._sasl = None
        if settings.authentication:
            self._sasl = SaslClient(settings.topology_name, settings.secret)
        super().__init__(settings, client.reactor, self._sasl, client.tls)
        self.cause = ""
        self.closed_in_order = False
        """Whether the server closed its half only after we had written everything, if anything."""
        self.uptime: float | None = None
        self._client = client
        self._established_at: float | None = None
        self._writable = False
        self._stuck = 0
        self._messages_written = 0
        self._last_state = TcpState()
        self._all_written = False

    def connectionMade(self) -> None:
        self._client.link = self
        # Retrying a local port where nobody listens can end in a socket connected to itself.
        if self.transport.getHost() == self.transport.getPeer():
            self.cause = diagnosis.REFUSED
            self.transport.abortConnection()
        else:
            super().connectionMade()

    def established(self) -> None:
        self._client.peer_log.linked()
        self._set_deadline(self._stalled, self._settings.stall_timeout, self._is_moving)
        self._established_at = self._reactor.seconds()
        self._writable = True
        self.transport.SEND_LIMIT = _SEND_LIMIT
        self.transport.registerProducer(self, True)
        self._client.link_up()

    def frame_received(self, frame: Frame) -> None:
        self._client.hear(frame)

    def peer_finished(self) -> None:
        self.readConnectionLost()

    def flush(self) -> None:
        while self._writable and self._client.pending:
            batch = self._client.take()
            self.write(batch.serialize())
            self._messages_written += len(batch)
            self._stuck = 0 if self._writable else len(batch)
        if self._writable and self._client.closed:
            # Closing with the server's reports unread would reset the link and lose what is in
            # flight. So only our half closes, and the server closes once it has read it all.
            self._writable = False
            self.transport.unregisterProducer()
            self.finish_tls()
            self.transport.loseWriteConnection()

    def finish(self) -> None:
        if self._established_at is None:
            self.transport.abortConnection()
        elif self._messages_written or self._client.pending:
            self.flush()
        else:  # With nothing to lose, there is no need to wait for the server.
            self.closed_in_order = True
            self.transport.unregisterProducer()
            self.finish_tls()
            self.transport.loseConnection()

    def abort(self) -> None:
        if self._all_written:
            self.transport.loseConnection()  # The kernel goes on delivering.
        else:
            self.transport.abortConnection()

    def handshake_timed_out(self) -> None:
        error = TlsError if self.securing else AuthenticationError
        self.refuse(error(f"no answer in {KEYS['handshake_timeout']}: {self._suspect()}"))

    def refuse(self, fault: TransportError) -> None:
        self._writable = False
        super().refuse(fault)

    def pauseProducing(self) -> None:
        self._writable = False

    def resumeProducing(self) -> None:
        self._writable = True
        self._stuck = 0
        self.flush()

    def stopProducing(self) -> None:
        self._writable = False

    def writeConnectionLost(self) -> None:
        self._all_written = True

    def readConnectionLost(self) -> None:
        self._writable = False
        self.cause = "the server closed the link"
        self.closed_in_order = self._all_written
        self.abort()

    def connectionLost(self, reason: Failure = connectionDone) -> None:
        self.cause = self.cause or "the link broke"
        if self._established_at is not None:
            self.uptime = self._reactor.seconds() - self._established_at
            if (
                self._messages_written
                and self.uptime < _AT_ONCE
                and not (self.heard or self._client.closed)
            ):
                self.cause += f" at once: {diagnosis.TLS_SUSPECTED}"
        elif self._sasl and self._sasl.awaiting_verdict:
            self.fault = self.fault or AuthenticationError(diagnosis.SECRET_REFUSED)
        elif self._sasl or self._tls:
            self.cause += f" during the handshake: {self._suspect()}"
        self.cause = str(self.fault or self.cause)
        self._client.link = None
        self._client.link_down(self._stuck)
        super().connectionLost(reason)

    def _is_moving(self) -> bool:
        """A server that has merely stopped reading still says something: see `ServerLink`."""
        before, now = self._last_state, tcp_state(self.transport.getHandle())
        self._last_state = now
        return (
            not (now.has_undelivered and self._messages_written)
            or now.acknowledged != before.acknowledged
            or now.received != before.received
        )

    def _stalled(self) -> None:
        undelivered = self._bytes_written - self._last_state.acknowledged
        lost = max(1, self._messages_written * undelivered // self._bytes_written)
        self.refuse(
            TransportError(
                f"the server took nothing and said nothing in {KEYS['stall_timeout']}: about "
                f"{lost} messages are lost, and any that it holds unread may be"
            )
        )

    def _suspect(self) -> str:
        """Name the likely cause of a handshake that the server left without a word."""
        if self.securing:
            return diagnosis.TLS_UNANSWERED
        if self._sasl is None:
            return diagnosis.CERTIFICATE_UNANSWERED
        if self._tls or self.heard:
            return diagnosis.SASL_UNANSWERED
        return f"{diagnosis.SASL_UNANSWERED}, or {diagnosis.TLS_SUSPECTED}"
