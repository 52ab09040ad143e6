"""A read-only HTTP server for a few paths, which no client can tie up."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple
from urllib.parse import urlsplit

from twisted.internet.defer import CancelledError, Deferred
from twisted.internet.error import CannotListenError
from twisted.python.failure import Failure
from twisted.web.http import HTTPChannel
from twisted.web.resource import Resource
from twisted.web.server import NOT_DONE_YET, Request, Site

from txstorm.errors import BindError
from txstorm.transport import is_loopback
from txstorm.worker import Address

MAX_CONNECTIONS = 32
MAX_REQUEST_BYTES = 32 * 1024
DEADLINE = 10.0  # For a connection's one request, and its reply.


class Reply(NamedTuple):
    body: bytes
    content_type: str = "text/plain; charset=utf-8"
    code: int = 200
    allowed_sources: str = ""  # What a page may use, as directives of a Content-Security-Policy.


Routes = Mapping[str, Callable[[], Reply | Deferred[Reply]]]
"""A reply that is put off is cancelled if its client leaves."""


class WebServer:
    def __init__(self, reactor: Any, host: str, port: int, routes: Routes) -> None:
        """Listen at once, or raise `BindError`."""
        host = "127.0.0.1" if host == "localhost" else host
        self._site = _Site(_Root(routes, is_loopback(host)), reactor)
        try:
            self._port = reactor.listenTCP(port, self._site, interface=host)
        except CannotListenError as error:
            reason = error.socketError.strerror
            raise BindError(f"cannot serve HTTP on {Address(host, port)}: {reason}") from None
        self.address = Address(host, self._port.getHost().port)

    async def close(self) -> None:
        for channel in list(self._site.channels):
            channel.abort()
        await self._port.stopListening()


class _Root(Resource):
    isLeaf = True

    def __init__(self, routes: Routes, on_loopback: bool) -> None:
        Resource.__init__(self)
        self._routes = routes
        self._on_loopback = on_loopback

    def render(self, request: Request) -> bytes | int:
        reply = self._answer(request)
        if isinstance(reply, Reply):
            return self._begin(reply, request)
        request.notifyFinish().addErrback(lambda _: reply.cancel())
        reply.addCallback(self._send, request).addErrback(Failure.trap, CancelledError)
        return NOT_DONE_YET

    def _send(self, reply: Reply, request: Request) -> None:
        request.write(self._begin(reply, request))
        request.finish()

    def _begin(self, reply: Reply, request: Request) -> bytes:
        """Set the headers, and return the body."""
        request.setResponseCode(reply.code)
        policy = f"default-src 'none'; frame-ancestors 'none'; {reply.allowed_sources}"
        for name, value in (
            ("Content-Type", reply.content_type),
            ("Content-Length", str(len(reply.body))),
            ("Content-Security-Policy", policy.strip()),
            ("X-Content-Type-Options", "nosniff"),
            ("Cache-Control", "no-store"),
            ("Connection", "close"),
        ):
            request.setHeader(name, value)
        return reply.body

    def _answer(self, request: Request) -> Reply | Deferred[Reply]:
        # Any site can point its own name at 127.0.0.1, and have a visitor's browser read us.
        if self._on_loopback and not _names_loopback(request.getHeader(b"host")):
            return Reply(b"This port answers only to localhost and loopback addresses.\n", code=403)
        if request.method not in (b"GET", b"HEAD"):
            request.setHeader("Allow", "GET, HEAD")
            return Reply(b"This port is read-only.\n", code=405)
        if route := self._routes.get(request.path.decode("latin-1")):
            return route()
        return Reply(f"The paths here are {', '.join(self._routes)}\n".encode(), code=404)


def _names_loopback(header: bytes | None) -> bool:
    if header is None:  # No browser leaves it out, but some health checks do.
        return True
    try:
        return is_loopback(urlsplit(f"//{header.decode('ascii')}").hostname or "")
    except ValueError:
        return False


class _Channel(HTTPChannel):
    site: "_Site"
    transport: Any

    def connectionMade(self) -> None:
        HTTPChannel.connectionMade(self)
        self._allowance = MAX_REQUEST_BYTES
        self._deadline = self.site.reactor.callLater(DEADLINE, self.abort)
        channels = self.site.channels
        if len(channels) >= MAX_CONNECTIONS:  # The oldest goes, so idlers keep no health check out.
            next(iter(channels)).abort()
        channels[self] = None

    def dataReceived(self, data: bytes) -> None:
        self._allowance -= len(data)
        if self._allowance < 0:
            self.abort()
        else:
            HTTPChannel.dataReceived(self, data)

    def checkPersistence(self, request: Any, version: bytes) -> bool:
        return False

    def abort(self) -> None:
        self.site.channels.pop(self, None)
        self.transport.abortConnection()

    def connectionLost(self, reason: Failure) -> None:  # type: ignore[override]
        self.site.channels.pop(self, None)
        if self._deadline.active():
            self._deadline.cancel()
        HTTPChannel.connectionLost(self, reason)


class _Site(Site):
    protocol = _Channel  # type: ignore[assignment]
    noisy = False

    def __init__(self, root: Resource, reactor: Any) -> None:
        Site.__init__(self, root, timeout=None, reactor=reactor, parsePOSTFormSubmission=False)
        self.channels: dict[_Channel, None] = {}  # Oldest first.

    def log(self, request: Any) -> None:
        """A scrape every few seconds is no news."""
