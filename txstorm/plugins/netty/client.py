"""Keeps a link to one server, and writes batches as fast as it takes them."""

from collections.abc import Mapping, Set
from typing import Any, cast

from twisted.internet.defer import Deferred, fail
from twisted.internet.error import ConnectionRefusedError
from twisted.internet.interfaces import IHalfCloseableProtocol, IPullProducer
from twisted.internet.protocol import connectionDone
from twisted.python.failure import Failure
from zope.interface import implementer

from txstorm.config import KEYS, KIB, MIB, Settings
from txstorm.errors import TransportError
from txstorm.interfaces import ConnectionStatus, IReportedClient
from txstorm.plugins.netty import diagnosis
from txstorm.plugins.netty.credentials import CredentialSource
from txstorm.plugins.netty.diagnosis import TlsError
from txstorm.plugins.netty.endpoint import HostEndpoint
from txstorm.plugins.netty.kernel import TcpState, tcp_state
from txstorm.plugins.netty.protocol import NettyProtocol
from txstorm.plugins.netty.report_frames import LOAD_TASK, UnreadableReport, flags_after, read_loads
from txstorm.plugins.netty.twisted_internals import set_write_size, write_to_socket
from txstorm.transport import ReconnectingClient
from txstorm.transport.stream import quiet_factory
from txstorm.transport.waiters import Waiters
from txstorm.wire.frames import Backpressure, Frame, MessageBatch
from txstorm.wire.sasl import AuthenticationError, SaslClient

# With its default, Twisted would spread a full batch over several turns of the reactor.
_WRITE_SIZE = MIB
_BATCHES_AT_ONCE = 4
# Small batches that follow one another this closely wait for the reactor, and share a system call.
_BURST_GAP = 20e-6
_WORTH_A_CALL = 16 * KIB
# A JVM server with TLS closes a plain link at its first bytes, and says nothing.
_AT_ONCE = 1.0


@implementer(IReportedClient)
class Client(ReconnectingClient):
    def __init__(
        self, settings: Settings, reactor: Any, host: str, port: int, credentials: CredentialSource
    ) -> None:
        self.credentials = credentials
        self.backpressured: Set[int] = frozenset()
        self.loads: Mapping[int, float] = {}
        self._awaiting_report: Waiters[None] = Waiters()
        self._secret_was_unanswered = False
        self.link: ClientProtocol | None = None
        self.endpoint = HostEndpoint(reactor, host, port, settings.handshake_timeout)
        super().__init__(settings, reactor, host, port)

    async def attempt(self) -> str:
        was_unanswered, self._secret_was_unanswered = self._secret_was_unanswered, False
        try:
            connecting = self.endpoint.connect(quiet_factory(lambda: ClientProtocol(self)))
            link = cast(ClientProtocol, await connecting)
        except ConnectionRefusedError:
            return diagnosis.REFUSED
        await link.ended
        if link.fault is not None:
            raise link.fault
        # A server refuses a secret by closing, which only repetition tells from a broken link.
        self._secret_was_unanswered = link.cause == diagnosis.SECRET_UNANSWERED
        if was_unanswered and self._secret_was_unanswered:
            raise AuthenticationError(diagnosis.SECRET_REFUSED)
        return link.cause

    def when_reported(self) -> Deferred[None]:
        return fail(self._closed_error()) if self.closed else self._awaiting_report.wait()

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
            self._peer_log.report_unreadable(fault)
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
        if self.link is None:
            return super().disconnect()
        self.link.finish()
        return self._stopped

    def abort(self) -> None:
        if self.link is not None:
            self.link.cause = f"the server did not take everything in {KEYS['flush_timeout_ms']}"
            self.link.abort()


@implementer(IPullProducer, IHalfCloseableProtocol)
class ClientProtocol(NettyProtocol):
    """A client's end of one link. While Twisted's buffer is empty, it writes to the socket."""

    def __init__(self, client: Client) -> None:
        settings, credentials = client.settings, client.credentials.current()
        self._sasl = None
        if settings.authentication:
            self._sasl = SaslClient(settings.topology_name, credentials.secret)
        super().__init__(settings, client.reactor, self._sasl, credentials.client_tls)
        self.cause = ""
        self.closed_in_order = False
        """Whether the server closed its half only after we had written everything, if anything."""
        self._client = client
        self._established_at: float | None = None
        self._stuck = 0
        self._burst_ends = 0.0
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
        self._set_deadline(self._stalled, self._settings.stall_timeout, self._is_moving)
        self._established_at = self._reactor.seconds()
        set_write_size(self.transport, _WRITE_SIZE)
        self.transport.registerProducer(self, False)
        self._client.link_up()

    def frame_received(self, frame: Frame) -> None:
        self._client.hear(frame)

    def flush(self) -> None:
        while self._writable and self._client.pending:
            self._take_written(self._write_to_socket() if self._tls is None else 0)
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

    def resumeProducing(self) -> None:
        self._writable = True
        self._stuck = 0
        self.flush()

    def writeConnectionLost(self) -> None:
        self._all_written = True

    def readConnectionLost(self) -> None:
        self._writable = False
        self.cause = "the server closed the link"
        self.closed_in_order = self._all_written
        self.abort()

    peer_finished = readConnectionLost

    def connectionLost(self, reason: Failure = connectionDone) -> None:
        self.cause = self.cause or "the link broke"
        if self._established_at is not None:
            uptime = self._reactor.seconds() - self._established_at
            if (
                self._messages_written
                and uptime < _AT_ONCE
                and not (self.heard or self._client.closed)
            ):
                self.cause += f" at once: {diagnosis.TLS_SUSPECTED}"
        elif self._sasl and self._sasl.awaiting_verdict:
            self.cause = diagnosis.SECRET_UNANSWERED
        elif self._sasl or self._tls:
            self.cause += f" during the handshake: {self._suspect()}"
        self.cause = str(self.fault or self.cause)
        self._client.link = None
        self._client.link_down(self._stuck)
        super().connectionLost(reason)

    def _write_to_socket(self) -> int:
        """Return how many bytes the socket took. Small batches in a burst are left to Twisted."""
        batches, written = self._client.peek(_BATCHES_AT_ONCE), 0
        if batches[0].size >= _WORTH_A_CALL or self._reactor.seconds() >= self._burst_ends:
            pieces = [piece for batch in batches for piece in batch.serialize_in_pieces()]
            written = write_to_socket(self.transport, pieces)
            self._bytes_written += written
        self._burst_ends = self._reactor.seconds() + _BURST_GAP
        return written

    def _take_written(self, written: int) -> None:
        """Take one batch, or all that `written` bytes reach. Twisted gets the rest of the last."""
        while True:
            batch = self._client.take()
            self._messages_written += len(batch)
            if written < batch.serialized_size:
                self._writable, self._stuck = False, len(batch)
                self.write(batch.serialize()[written:])
            written -= batch.serialized_size
            if written <= 0:
                return

    def _is_moving(self) -> bool:
        """A server that has merely stopped reading still says something: see `ServerProtocol`."""
        before, now = self._last_state, tcp_state(self.transport.getHandle())
        self._last_state = now
        return (
            not (now.has_undelivered and self._messages_written)
            or now.acknowledged != before.acknowledged
            or now.received != before.received
        )

    def _stalled(self) -> None:
        undelivered = self._bytes_written - self._last_state.acknowledged
        count = max(1, self._messages_written * undelivered // self._bytes_written)
        self.refuse(
            TransportError(
                f"the server took nothing and said nothing in {KEYS['stall_timeout']}: about "
                f"{count} messages did not reach it, and it may hold more unread (workers of an "
                "all-Python topology send them again)"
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
