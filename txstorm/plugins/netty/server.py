"""Listens, admits clients, sends them reports and logs those that fail."""

from collections.abc import Collection, Mapping
from itertools import takewhile
from typing import TYPE_CHECKING, Any

from twisted.internet.defer import Deferred, gatherResults, maybeDeferred
from twisted.internet.error import CannotListenError
from twisted.logger import Logger
from zope.interface import implementer

from txstorm.config import KEYS, Settings
from txstorm.errors import BindError, TransportError
from txstorm.interfaces import IReportingServer
from txstorm.plugins.netty.limits import FrameBudget, Lobby
from txstorm.plugins.netty.reports import ReportWriter
from txstorm.plugins.netty.server_link import ServerLink
from txstorm.transport import BaseServer
from txstorm.transport.links import TOO_MANY_LINKS, most_links, quiet_factory
from txstorm.transport.waiters import Waiters
from txstorm.wire.frames import FrameError

if TYPE_CHECKING:
    from txstorm.plugins.netty.tls import TlsSide

_log = Logger()


@implementer(IReportingServer)
class Server(BaseServer):
    def __init__(self, settings: Settings, reactor: Any, port: int, tls: "TlsSide | None") -> None:
        self.tls = tls
        self.latest_status = b""
        self._reports = ReportWriter(settings)
        self._awaiting_fault: Waiters[str] = Waiters()
        self.links: dict[ServerLink, None] = {}
        """Oldest first."""
        self.lobby = Lobby(settings)
        # Apart, so that no stranger's frame holds up a peer's.
        self.proven_frames = FrameBudget(settings.max_frame_bytes)
        self.unproven_frames = FrameBudget(0)
        self.skipped = 0
        """The task messages that came before their sender had authenticated."""
        factory = quiet_factory(lambda: ServerLink(self, reactor))
        try:
            self._listener = reactor.listenTCP(port, factory, settings.backlog, settings.bind_host)
        except CannotListenError as error:
            raise BindError(
                f"cannot listen on {settings.bind_host}:{port}: {error.socketError}"
            ) from error
        self._accept_few_at_once()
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

    def admit(self, link: ServerLink) -> None:
        self._accept_few_at_once()
        self.links[link] = None
        if len(self.links) > most_links():
            link.refuse(TransportError(TOO_MANY_LINKS))
        elif loser := self.lobby.enter(link):
            loser.refuse(TransportError(f"it is one of more than {KEYS['max_unproven']}"))

    def welcome(self, link: ServerLink) -> None:
        """Take `link` for a peer's, which may be replacing one that it has reset."""
        self.lobby.leave(link)
        for older in takewhile(lambda each: each is not link, self.links):
            if older.host == link.host:
                older.drop_if_reset()

    def complain(self, peer: str, action: str, fault: TransportError) -> None:
        # Only a `FrameError` quotes the peer, so the other texts are few.
        kind = FrameError if isinstance(fault, FrameError) else str(fault)
        self.note_fault(f"{action} {peer}: {fault}", kind)
        self._awaiting_fault.fire_all(f"port {self.port} {action} {peer}: {fault}")

    def note_skipped(self, peer: str, count: int) -> None:
        if self._throttle.allows("skipped"):
            _log.warn(
                "Skipped {count} messages that {peer} sent before it had authenticated{repeats}",
                count=count,
                peer=peer,
                repeats=self._throttle.repeats("skipped"),
            )

    def _accept_few_at_once(self) -> None:
        # Twisted adds 20 to this and would go on adding, until one turn's flood filled the lobby.
        self._listener.numberAccepts = 1
