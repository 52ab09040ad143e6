"""A TCP proxy for the path from one worker to another, and what can go wrong on it.

A `Connection` has two sockets, its `End`s. What an end reads joins its queue, and leaves that for
the other end's socket when it is due. Each fault is a rule about that queue: a delay or a stall
keeps bytes in it, a split takes them out a few at a time, and a cut stops partway. An end stops
reading while its queue is full, so a slow receiver holds up its sender as it would with no proxy.
"""

from collections import deque
from collections.abc import Callable
from math import inf
from typing import Any

from twisted.internet.defer import Deferred, gatherResults, maybeDeferred
from twisted.internet.error import CannotListenError, ConnectionDone, ConnectionRefusedError
from twisted.internet.interfaces import IDelayedCall, IHalfCloseableProtocol, IPushProducer
from twisted.internet.protocol import Protocol, connectionDone
from twisted.internet.task import deferLater
from twisted.python.failure import Failure
from zope.interface import implementer

from txstorm.config import MIB
from txstorm.errors import BindError
from txstorm.plugins.netty.endpoint import HostEndpoint
from txstorm.transport.stream import most_links, quiet_factory
from txstorm.worker import Address

QUEUE_BYTES = 4 * MIB
CONNECT_SECONDS = 30
_REDIAL_SECONDS = 0.1


@implementer(IHalfCloseableProtocol, IPushProducer)
class End(Protocol):
    """One of a connection's two sockets. Its state says what becomes of what is read from it."""

    transport: Any
    other: "End"

    def __init__(self, connection: "Connection") -> None:
        self.heard_at: float | None = None
        self.passed = 0
        """How many of its bytes have been passed on."""
        self.on_passed: Callable[[bytes], object] = lambda data: None
        self.swallowing = False
        """Whether its bytes, and its close, are discarded."""
        self.cut_share: float | None = None
        self.lost = False
        """Whether its peer will send no more."""
        self.closed: Deferred[None] = Deferred()
        self._connection = connection
        self._reactor = connection.reactor
        self._queue: deque[tuple[float, memoryview]] = deque()  # With when each was read.
        self._queued = 0
        self._marks: dict[int, Callable[[], object]] = {}
        self._is_blocked = False  # The other socket's buffer is full.
        self._timer: IDelayedCall | None = None
        self._close_is_passed = False

    @property
    def is_open(self) -> bool:
        return self.transport is not None and not self.closed.called

    @property
    def has_given_up(self) -> bool:
        """Whether its peer has reset it, or has closed it with nothing left to pass on."""
        return self.closed.called or (self.lost and not self._queue)

    def at(self, offset: int, action: Callable[[], object]) -> None:
        """Do `action` once just so many bytes have been passed on, if there are more to pass."""
        self._marks[offset] = action

    def connectionMade(self) -> None:
        self.transport.setTcpNoDelay(True)
        self.transport.registerProducer(self.other, True)
        self._connection.end_made(self)

    def dataReceived(self, data: bytes) -> None:
        self.heard_at = self._reactor.seconds()
        if self.cut_share is not None and len(data) > 1:
            kept, self.cut_share = 1 + int(self.cut_share * (len(data) - 1)), None
            self.at(self.passed + self._queued + kept, self._connection.cut)
        self._queue.append((self._reactor.seconds(), memoryview(data)))
        self._queued += len(data)
        self.pump()

    def readConnectionLost(self) -> None:
        self.lost = True
        self.pump()

    def writeConnectionLost(self) -> None:
        """The other end's close has been passed on."""

    def connectionLost(self, reason: Failure = connectionDone) -> None:
        self.lost = True
        self.closed.callback(None)
        was_reset = not reason.check(ConnectionDone)
        if was_reset and not (self._queue or self.swallowing or self._connection.is_stalled):
            self.other.abort()
        self.pump()
        self.other.pump()
        self._connection.end_lost()

    def pauseProducing(self) -> None:
        self._is_blocked = True

    def resumeProducing(self) -> None:
        self._is_blocked = False
        self.pump()

    def stopProducing(self) -> None:
        self._is_blocked = False

    def close(self) -> None:
        if self.is_open:
            self.transport.unregisterProducer()
            self.transport.loseConnection()

    def abort(self) -> None:
        if self.is_open:
            self.transport.abortConnection()

    def pump(self) -> None:
        """Pass on what is due, and then the close. Call this after any change of state."""
        if self._timer is not None and self._timer.active():
            self._timer.cancel()
        self._pass_data()
        if self.swallowing or self.other.closed.called:
            self._queue.clear()
            self._queued = 0
        if self.lost and not self._queue:
            self._pass_close()
        elif not self.lost and self.is_open and self._queued >= QUEUE_BYTES:
            self.transport.pauseProducing()
        elif not self.lost and self.is_open:
            self.transport.resumeProducing()

    def _pass_data(self) -> None:
        connection = self._connection
        while self._queue and self.other.is_open:
            if self.swallowing or self._is_blocked or connection.is_stalled:
                return
            read_at, data = self._queue[0]
            if (wait := read_at + connection.delay - self._reactor.seconds()) > 0:
                self._timer = self._reactor.callLater(wait, self.pump)
                return
            if action := self._marks.pop(self.passed, None):
                action()
                continue
            size = min(len(data), connection.split or len(data))
            size = min([size, *(mark - self.passed for mark in self._marks)])
            if size < len(data):
                self._queue[0] = read_at, data[size:]
            else:
                self._queue.popleft()
            self._queued -= size
            self.passed += size
            self.other.transport.write(piece := bytes(data[:size]))
            self.on_passed(piece)
            if connection.split and self._queue:  # Twisted joins the writes of one turn.
                self._timer = self._reactor.callLater(0, self.pump)
                return

    def _pass_close(self) -> None:
        other = self.other
        if self.swallowing or other.closed.called:
            self.close()
        elif self._connection.is_stalled or not other.is_open:
            return
        elif self.closed.called or other._close_is_passed:
            self.close()
            other.close()
        elif not self._close_is_passed:
            # Only half closes, since a client takes the server's close to mean that all arrived.
            self._close_is_passed = True
            other.transport.unregisterProducer()
            other.transport.loseWriteConnection()


class Connection:
    """A client's connection to the proxy, and the proxy's to the server on its behalf."""

    def __init__(self, proxy: "Proxy") -> None:
        self.reactor = proxy.reactor
        self.delay = 0.0
        """The seconds for which each byte is held, in either direction."""
        self.split = 0
        """The most bytes in one write, or 0 for no limit."""
        self.is_stalled = False
        self.was_struck = False
        """Whether a fault has discarded any of its bytes."""
        self.failure: str | None = None
        """Why the server could not be reached."""
        self.waiting: Deferred[None] = Deferred()
        """Fires if the server is not listening yet, and the proxy waits for it."""
        self.linked: Deferred[None] = Deferred()
        """Fires if the server is reached, before it is sent anything."""
        self.ended: Deferred[None] = Deferred()
        self.client, self.server = self.ends = End(self), End(self)
        self.client.other, self.server.other = self.server, self.client
        self._proxy = proxy
        self._dialling: Deferred[Any] | None = None

    @property
    def is_live(self) -> bool:
        """Both workers hold it, the client has spoken, and its bytes still reach the server."""
        broken = self.client.lost or self.server.lost or self.client.swallowing
        return self.client.heard_at is not None and self.server.is_open and not broken

    def reset(self) -> None:
        self.swallow(*self.ends)
        for end in self.ends:
            end.abort()
        if self._dialling is not None:
            self._dialling.cancel()

    def cut(self) -> None:
        """Close the server's socket after what it has been sent, and reset the client's."""
        self.swallow(*self.ends)
        self.server.close()
        self.client.abort()

    def cut_next(self, share: float) -> None:
        """Pass on only that share of the client's next read, and then `cut`."""
        self.client.cut_share = share

    def swallow(self, *ends: End) -> None:
        """From now on, neither what these ends send nor their closing reaches the other."""
        self.was_struck = True
        for end in ends:
            end.swallowing = True
            end.pump()

    def stall(self) -> None:
        self.is_stalled = True

    def resume(self) -> None:
        """Deliver what was held, even if its sender has hung up since."""
        self.is_stalled = False
        for end in self.ends:
            end.pump()

    def end_made(self, end: End) -> None:
        if end is self.server:
            self._dialling = None
            self.linked.callback(None)
            self.client.pump()
        elif self._proxy.admit(self):
            self._dialling = Deferred.fromCoroutine(self._dial())
            self._dialling.addErrback(self._unreachable)

    def end_lost(self) -> None:
        if not (self._dialling or self.ended.called or any(end.is_open for end in self.ends)):
            self._proxy.connections.remove(self)
            self.ended.callback(None)

    async def _dial(self) -> None:
        """The client is connected already and may be sending, so giving up loses its bytes."""
        endpoint = HostEndpoint(self.reactor, *self._proxy.target, CONNECT_SECONDS)
        give_up_at = self.reactor.seconds() + self._proxy.patience
        while True:
            try:
                await endpoint.connect(quiet_factory(lambda: self.server))
                return
            except ConnectionRefusedError:
                if self.reactor.seconds() >= give_up_at:
                    raise
                if not self.waiting.called:
                    self.waiting.callback(None)
                await deferLater(self.reactor, _REDIAL_SECONDS)
                if self.client.has_given_up:
                    raise

    def _unreachable(self, failure: Failure) -> None:
        self._dialling = None
        if not self.was_struck:
            self.failure = failure.getErrorMessage()
        self.reset()
        self.end_lost()


class Proxy:
    """Listens at `address`, where port 0 is a free one, and passes each connection to `target`."""

    def __init__(self, reactor: Any, address: Address, target: Address) -> None:
        self.reactor = reactor
        self.address = address
        self.target = target
        self.patience = 0.0
        """The seconds for which a client is kept, while `target` refuses connections."""
        self.connections: list[Connection] = []
        self.on_connection: Callable[[Connection], object] = lambda connection: None
        self._listener: Any = None
        self._is_silent = False
        self.restore()

    def live(self) -> list[Connection]:
        """The live connections, from the least recently used to the most."""
        live = [connection for connection in self.connections if connection.is_live]
        return sorted(live, key=lambda connection: connection.client.heard_at or inf)

    def refuse(self) -> Deferred[Any]:
        """Reset the live connections, and refuse new ones until `restore`."""
        for connection in self.live():
            connection.reset()
        return self.stop_listening()

    def stop_listening(self) -> Deferred[Any]:
        listener, self._listener = self._listener, None
        return maybeDeferred(listener.stopListening if listener else lambda: None)

    def silence(self) -> None:
        """Swallow the live connections for good, and any that come before `restore`."""
        self._is_silent = True
        for connection in self.live():
            connection.swallow(*connection.ends)

    def restore(self) -> None:
        self._is_silent = False
        if self._listener is None:
            host, port = self.address
            factory = quiet_factory(lambda: Connection(self).client)
            try:
                self._listener = self.reactor.listenTCP(port, factory, interface=host)
            except CannotListenError as error:
                raise BindError(f"cannot listen on {self.address}: {error.socketError}") from None
            self.address = Address(host, self._listener.getHost().port)

    async def close(self) -> None:
        await self.stop_listening()
        ending = [connection.ended for connection in self.connections]
        for connection in list(self.connections):
            connection.reset()
        await gatherResults(ending)

    def admit(self, connection: Connection) -> bool:
        """Take a new connection, and return whether it is to reach the server."""
        self.connections.append(connection)
        self.on_connection(connection)
        if 2 * len(self.connections) > most_links():
            connection.failure = "the proxy has too many connections"
            connection.reset()
        elif self._is_silent:
            connection.swallow(*connection.ends)
        return not connection.client.swallowing
