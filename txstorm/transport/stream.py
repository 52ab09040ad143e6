"""Both ends of a transport over any of Twisted's byte streams. They authenticate nobody.

The netty transport keeps its links to the same limits.
"""

from collections.abc import Callable
from contextlib import suppress
from resource import RLIMIT_NOFILE, getrlimit
from typing import Any

from twisted.internet.defer import Deferred, gatherResults, maybeDeferred
from twisted.internet.interfaces import (
    IListeningPort,
    IPushProducer,
    IStreamClientEndpoint,
    ITCPTransport,
)
from twisted.internet.protocol import Factory, Protocol, connectionDone
from twisted.python.failure import Failure
from zope.interface import implementer

from txstorm.config import KEYS, KIB, Settings
from txstorm.transport.deadline import Deadline
from txstorm.transport.reconnecting import ReconnectingClient
from txstorm.transport.server import BaseServer
from txstorm.wire.frames import FrameError, MessageBatch, MessageDecoder

PROGRESS_BYTES = 4 * KIB
"""This much more of a frame, like a whole message, starts a link's deadline afresh."""

TOO_MANY_LINKS = "links hold half of our descriptors: raise `ulimit -n`"


def most_links() -> int:
    """Half of the process's descriptors. The rest are for its clients and its components."""
    return getrlimit(RLIMIT_NOFILE)[0] // 2


def explain_stall(*, in_frame: bool) -> str:
    return f"it {'left a frame unfinished' if in_frame else 'was idle'} for {KEYS['stall_timeout']}"


def quiet_factory(make_link: Callable[[], Protocol]) -> Factory[Any]:
    factory: Factory[Any] = Factory.forProtocol(make_link)
    factory.noisy = False
    return factory


class StreamClient(ReconnectingClient):
    """Keeps a link through `endpoint`, and writes batches as fast as it takes them."""

    def __init__(
        self,
        settings: Settings,
        reactor: Any,
        host: str,
        port: int,
        endpoint: IStreamClientEndpoint,
    ) -> None:
        self._endpoint = endpoint
        self._link: _Writer | None = None
        super().__init__(settings, reactor, host, port)

    async def attempt(self) -> str:
        link = self._link = _Writer(self)
        try:
            await self._endpoint.connect(quiet_factory(lambda: link))
            self.link_up()
            return await link.ended
        finally:
            self._link = None
            self.link_down(link.stuck)

    def flush(self) -> None:
        if self._link is not None:
            self._link.flush()

    def abort(self) -> None:
        if self._link is not None and self._link.connected:
            self._link.transport.abortConnection()


class StreamServer(BaseServer):
    """Reads the links that come to the port which `listen(factory)` returns."""

    def __init__(
        self,
        settings: Settings,
        port: int,
        listen: Callable[[Factory[Any]], IListeningPort],
        reactor: Any = None,
    ) -> None:
        super().__init__(settings, port, reactor)
        self.links: set[_Reader] = set()
        self.listener = listen(quiet_factory(lambda: _Reader(self)))

    def resume(self) -> None:
        for link in self.links:
            link.resume()

    def stop(self) -> Deferred[Any]:
        ending: list[Deferred[Any]] = [maybeDeferred(self.listener.stopListening)]
        for link in list(self.links):
            ending.append(link.ended)
            link.transport.abortConnection()
        return gatherResults(ending)


@implementer(IPushProducer)
class _Writer(Protocol):
    transport: Any

    def __init__(self, client: StreamClient) -> None:
        self.ended: Deferred[str] = Deferred()
        self.stuck = 0
        """The messages of a batch that the stream has yet to take."""
        self._client = client
        self._writable = False

    def connectionMade(self) -> None:
        self._writable = True
        self.transport.registerProducer(self, True)

    def flush(self) -> None:
        while self._writable and self._client.pending:
            batch = self._client.take()
            self.transport.write(batch.serialize())
            self.stuck = 0 if self._writable else len(batch)
        if self._writable and self._client.closed:
            self._writable = False
            self.transport.unregisterProducer()
            self.transport.loseConnection()

    def resumeProducing(self) -> None:
        self._writable, self.stuck = True, 0
        self.flush()

    def pauseProducing(self) -> None:
        self._writable = False

    stopProducing = pauseProducing

    def connectionLost(self, reason: Failure = connectionDone) -> None:
        self.ended.callback(reason.getErrorMessage())


class _Reader(Protocol):
    transport: Any

    def __init__(self, server: StreamServer) -> None:
        self.ended: Deferred[None] = Deferred()
        self._server = server
        self._decoder = MessageDecoder(server.settings.max_frame_bytes)
        self._progress = 0
        self._paused = False

    def connectionMade(self) -> None:
        server = self._server
        server.links.add(self)
        self._deadline = Deadline(
            server.reactor, server.settings.stall_timeout, self._stalled, self._keeps_up
        )
        if len(server.links) > most_links():
            self._refuse(TOO_MANY_LINKS)
        elif ITCPTransport.providedBy(self.transport):
            with suppress(OSError):  # The peer has already reset it.
                self.transport.setTcpKeepAlive(True)

    def dataReceived(self, data: bytes) -> None:
        self._progress += len(data)
        try:
            for frame in self._decoder.feed(data):
                if not isinstance(frame, MessageBatch):
                    raise FrameError("a frame is not a task message")
                self._progress = PROGRESS_BYTES
                self._server.deliver(frame)
        except FrameError as fault:
            self._refuse(str(fault), kind=FrameError)
        if self._server.full:
            self._paused = True
            self.transport.pauseProducing()

    def resume(self) -> None:
        self._paused = False
        self.transport.resumeProducing()

    def connectionLost(self, reason: Failure = connectionDone) -> None:
        self._deadline.cancel()
        self._server.links.remove(self)
        self.ended.callback(None)

    def _keeps_up(self) -> bool:
        may_rest = not (self._decoder.buffered or self._server.settings.close_idle)
        if self._paused or may_rest or self._progress >= PROGRESS_BYTES:
            self._progress = 0
            return True
        return False

    def _stalled(self) -> None:
        self._refuse(explain_stall(in_frame=self._decoder.buffered > 0))

    def _refuse(self, cause: str, kind: object = None) -> None:
        self._server.note_fault(f"closed a link: {cause}", kind or cause)
        self.transport.abortConnection()
