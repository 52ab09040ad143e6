"""The listening end: a `Server` for the port, and a `ServerProtocol` for each client's link.

Anyone who can reach the port can connect, so a link starts out unproven, with a deadline and
tight limits (see `limits.py`). It is proven by a handshake or, where none is configured, by its
first whole message. A proven link is closed only if it stalls.
"""

from collections.abc import Callable, Collection, Mapping
from errno import EADDRNOTAVAIL
from functools import partial
from itertools import takewhile
from socket import gaierror
from typing import Any, NamedTuple

from twisted.internet.defer import Deferred, gatherResults, maybeDeferred
from twisted.internet.error import CannotListenError
from twisted.internet.interfaces import IPushProducer
from twisted.internet.protocol import connectionDone
from twisted.logger import Logger
from twisted.python.failure import Failure
from zope.interface import implementer

from txstorm.config import KEYS, Settings
from txstorm.errors import BindError, TransportError
from txstorm.interfaces import IReportingServer
from txstorm.plugins.netty import diagnosis
from txstorm.plugins.netty.credentials import CredentialSource
from txstorm.plugins.netty.diagnosis import TlsError
from txstorm.plugins.netty.kernel import tcp_state
from txstorm.plugins.netty.limits import FREE_FRAME_BYTES, FrameBudget, PendingConnections
from txstorm.plugins.netty.protocol import NettyProtocol
from txstorm.plugins.netty.report_frames import ReportWriter
from txstorm.plugins.netty.twisted_internals import accept_few_at_once, set_receive_buffer
from txstorm.transport import BaseServer
from txstorm.transport.addresses import is_loopback, look_up
from txstorm.transport.deadline import STEPS, Deadline
from txstorm.transport.stream import (
    PROGRESS_BYTES,
    TOO_MANY_LINKS,
    explain_stall,
    most_links,
    quiet_factory,
)
from txstorm.transport.waiters import Waiters
from txstorm.wire.frames import Control, Frame, FrameError, MessageBatch, SaslToken
from txstorm.wire.sasl import AuthenticationError, SaslServer

_log = Logger()

# How long a link that is closing may wait for its client to take the last reports.
LINGER_SECONDS = 1.0
# A large frame that has not grown for this long makes way, where peers are never silent.
ABANDONED_SECONDS = 0.5


class LinkWatcher(NamedTuple):
    """Takes a server's messages in place of `recv`, which does not say who sent them.

    Each function is given the client's address first.
    """

    batch_received: Callable[[str, MessageBatch], None]
    link_failed: Callable[[str, str], None]  # With the cause.
    frame_cut_off: Callable[[str, int], None]  # With the bytes that had come.


@implementer(IReportingServer)
class Server(BaseServer):
    def __init__(
        self, settings: Settings, reactor: Any, port: int, credentials: CredentialSource
    ) -> None:
        self.credentials = credentials
        self.latest_status = b""
        self._reports = ReportWriter(settings)
        self._awaiting_fault: Waiters[str] = Waiters()
        self.links: dict[ServerProtocol, None] = {}
        """Oldest first."""
        self.unproven = PendingConnections(settings)
        # Two budgets, so that no stranger's frame holds up a peer's.
        self.proven_frames = FrameBudget(settings.max_frame_bytes)
        self.unproven_frames = FrameBudget(0)
        self.watcher: LinkWatcher | None = None
        self.skipped = 0
        """The task messages that came before their sender had authenticated."""
        factory = quiet_factory(lambda: ServerProtocol(self, reactor))
        host = settings.bind_host
        # Twisted takes any name for an IPv4 one.
        interface = host if is_loopback(host) else next(iter(look_up(host)), host)
        try:
            self._listener = reactor.listenTCP(port, factory, settings.backlog, interface)
        except CannotListenError as error:
            cause = error.socketError
            is_foreign = isinstance(cause, gaierror) or cause.errno == EADDRNOTAVAIL
            fix = f": set {KEYS['bind_host']} to an address of this machine" if is_foreign else ""
            raise BindError(f"cannot listen on {host}:{port}: {cause}{fix}") from error
        accept_few_at_once(self._listener)
        set_receive_buffer(self._listener, settings.socket_buffer_bytes)
        super().__init__(settings, self._listener.getHost().port, reactor)

    def report_backpressure(self, full: Collection[int], free: Collection[int]) -> None:
        self.latest_status = self._reports.backpressure(full, free)
        for link in self.links:
            link.tell(status=self.latest_status)

    def report_load(self, loads: Mapping[int, float]) -> None:
        report = self._reports.load(loads)
        for link in self.links:
            link.tell(load=report)

    def when_faulted(self) -> Deferred[str]:
        """Fire when a client next fails, with the cause as the log would give it."""
        return self._awaiting_fault.wait()

    def resume(self) -> None:
        for link in self.links:
            link.read_if_allowed()

    def stop(self) -> Deferred[Any]:
        ending = [maybeDeferred(self._listener.stopListening)]
        for link in list(self.links):
            ending.append(link.ended)
            link.finish()
        return gatherResults(ending)

    def admit(self, link: "ServerProtocol") -> None:
        accept_few_at_once(self._listener)
        self.links[link] = None
        if len(self.links) > most_links():
            link.refuse(TransportError(TOO_MANY_LINKS))
        elif loser := self.unproven.enter(link):
            loser.refuse(TransportError(f"it is one of more than {KEYS['max_unproven']}"))

    def welcome(self, link: "ServerProtocol") -> None:
        """Accept `link` as a peer's, and drop any older link that the peer has reset."""
        self.unproven.leave(link)
        for older in takewhile(lambda each: each is not link, self.links):
            if older.host == link.host:
                older.drop_if_reset()

    def complain(self, peer: str, action: str, fault: TransportError) -> None:
        # Only a `FrameError` quotes the peer, so the other texts are few.
        kind = FrameError if isinstance(fault, FrameError) else str(fault)
        self.note_fault(f"{action} {peer}: {fault}", kind)
        cause = f"port {self.port} {action} {peer}: {fault}"
        self._awaiting_fault.fire_all(cause)
        if self.watcher is not None:
            self.watcher.link_failed(peer, cause)

    def note_skipped(self, peer: str, count: int) -> None:
        if self._throttle.allows("skipped"):
            _log.warn(
                "Skipped {count} messages that {peer} sent before it had authenticated{repeats}",
                count=count,
                peer=peer,
                repeats=self._throttle.repeats("skipped"),
            )


@implementer(IPushProducer)
class ServerProtocol(NettyProtocol):
    """A server's end of one link: it reads messages, sends reports, and refuses a bad peer.

    By default an idle link stays open, because a JVM drops the batch that finds its link closed.
    """

    is_server = True

    def __init__(self, server: Server, reactor: Any) -> None:
        settings, credentials = server.settings, server.credentials.current()
        self._sasl = SaslServer(credentials.secret) if settings.authentication else None
        super().__init__(settings, reactor, self._sasl, credentials.server_tls)
        self._server = server
        self._decoded_any = False
        self._finishing = False
        self._status = self._load = b""
        self._proven = False
        self._may_idle = False
        self._progress = 0
        self._paused = False
        self._steps_paused = 0
        self._budget: FrameBudget | None = None
        self._frame_deadline: Deadline | None = None

    def connectionMade(self) -> None:
        address = self.transport.getPeer()
        self.host: str = address.host
        self.peer = f"{address.host}:{address.port}"
        super().connectionMade()
        self._server.admit(self)

    def established(self) -> None:
        if self._sasl or self._tls:
            self._prove()
        else:
            self._set_deadline(self._unproven, self._settings.handshake_timeout, self._keeps_up)
        self._writable = True
        self.transport.registerProducer(self, True)
        self.tell(status=self._server.latest_status)
        if self.decoder.skipped:
            self._server.note_skipped(self.peer, self.decoder.skipped)

    def read_if_allowed(self) -> None:
        if self._paused and not (self.fault or self._must_wait()):
            self._paused = False
            self._progress = PROGRESS_BYTES
            self.transport.resumeProducing()

    def drop_if_reset(self) -> None:
        """What is left of a link that was reset must not come after what its successor brings."""
        if tcp_state(self.transport.getHandle()).is_reset:
            self.transport.abortConnection()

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

    peer_finished = finish

    def decode(self, data: bytes) -> None:
        is_first, self._decoded_any = not self._decoded_any, True
        if is_first and data == diagnosis.PROBE:
            self._answer_probe()
            return
        self._progress += len(data)
        before = self.decoder.skipped
        try:
            super().decode(data)
        finally:
            self._server.skipped += self.decoder.skipped - before
        if self._sasl and not self._sasl.challenged and not before and self.decoder.skipped:
            fault = AuthenticationError(diagnosis.SASL_HERE_ONLY)
            self._server.complain(self.peer, "is skipping the messages of", fault)
        if self.decoder.buffered > FREE_FRAME_BYTES:
            self._hold_large_frame()

    def frame_received(self, frame: Frame) -> None:
        if self._budget is not None:
            self._release_frame()
        if isinstance(frame, MessageBatch):
            self._progress = PROGRESS_BYTES
            if not self._proven:
                self._prove()
            if self._server.watcher is None:
                self._server.deliver(frame)
            else:
                self._server.watcher.batch_received(self.peer, frame)
            if self._server.full:
                self._pause()
        elif frame is Control.SASL_START and self._sasl is None:
            raise AuthenticationError(diagnosis.SASL_THERE_ONLY)
        elif frame is Control.SASL_START or isinstance(frame, SaslToken):
            raise AuthenticationError("a SASL frame came outside the exchange")

    def handshake_timed_out(self) -> None:
        limit = KEYS["handshake_timeout"]
        if self.securing:
            self.refuse(TlsError(f"no TLS handshake in {limit}: {diagnosis.TLS_UNANSWERED}"))
        else:
            self.refuse(AuthenticationError(f"it did not authenticate in {limit}"))

    def refuse(self, fault: TransportError) -> None:
        super().refuse(fault)
        self._server.unproven.leave(self)
        self._server.complain(self.peer, "closed the link from", fault)

    def pauseProducing(self) -> None:
        self._writable = False

    def resumeProducing(self) -> None:
        self._writable = True
        self.tell()

    def connectionLost(self, reason: Failure = connectionDone) -> None:
        del self._server.links[self]
        self._server.unproven.leave(self)
        self._release_frame()
        if self._server.watcher is not None and self.decoder.buffered and not self.fault:
            self._server.watcher.frame_cut_off(self.peer, self.decoder.buffered)
        super().connectionLost(reason)

    def _prove(self) -> None:
        self._proven = True
        self._server.welcome(self)
        self._settle()

    def _settle(self) -> None:
        self._may_idle = not self._settings.close_idle
        self._set_deadline(self._stalled, self._settings.stall_timeout, self._keeps_up)

    def _unproven(self) -> None:
        # With no handshake, nothing tells a JVM that has nothing to send yet from a stranger.
        if not (self.heard or self._settings.close_idle) and self._server.unproven.seat(self):
            self._settle()
        else:
            self.refuse(TransportError(f"it sent no whole message in {KEYS['handshake_timeout']}"))

    def _stalled(self) -> None:
        self.refuse(TransportError(explain_stall(in_frame=self.decoder.buffered > 0)))

    def _keeps_up(self) -> bool:
        if self._paused:
            self._show_life()
        elif self._progress < PROGRESS_BYTES and (self.decoder.buffered or not self._may_idle):
            return False
        self._progress = 0
        return True

    def _show_life(self) -> None:
        """Send an empty batch now and then, so that a client that we hold up does not give up."""
        self._steps_paused += 1
        due = self._steps_paused % (STEPS // 2) == 0
        # A client that has closed would answer with a reset, and cost us what is still unread.
        if due and self._writable and not tcp_state(self.transport.getHandle()).peer_has_closed:
            self.write(Control.END_OF_BATCH.serialize())

    def _hold_large_frame(self) -> None:
        server = self._server
        self._budget = server.proven_frames if self._proven else server.unproven_frames
        self._budget.hold(self, self.decoder.buffered)
        if self._settings.close_idle:
            self._stop_watching_frame()
            abandon = partial(self._budget.abandoned, self)
            self._frame_deadline = Deadline(
                self._reactor, ABANDONED_SECONDS, abandon, lambda: self._paused
            )
        if self._must_wait():
            self._pause()

    def _release_frame(self) -> None:
        budget, self._budget = self._budget, None
        if budget is not None:
            self._stop_watching_frame()
            budget.release(self)

    def _stop_watching_frame(self) -> None:
        if self._frame_deadline is not None:
            self._frame_deadline.cancel()

    def _must_wait(self) -> bool:
        return self._server.full or not (self._budget is None or self._budget.allows(self))

    def _pause(self) -> None:
        self._paused = True
        self.transport.pauseProducing()

    def _answer_probe(self) -> None:
        if self._sasl:
            self.write(self._sasl.receive(Control.SASL_START))
            fault = AuthenticationError(diagnosis.SASL_HERE_ONLY)
            self._server.complain(self.peer, "closed the link from", fault)
        else:
            self.write(Control.OK.serialize())
        self.finish()
