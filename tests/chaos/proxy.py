"""A TCP proxy for the path from one worker to another, and what can go wrong on it."""

import socket
import time

from twisted.internet.defer import maybeDeferred
from twisted.internet.protocol import ClientFactory, Factory, Protocol

HOST = "127.0.0.1"


def reserve_port():
    """A socket that refuses connections, and keeps its port for a listener that comes and goes."""
    holder = socket.socket()
    holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    holder.bind((HOST, 0))
    return holder


class End(Protocol):
    """One of a connection's two sockets. Its state says what becomes of what is read from it."""

    def __init__(self, connection):
        self.connection = connection
        self.other = None
        self.swallowing = False
        self.held = None  # A list, during a stall.
        self.cut_at = None  # The share of the next read to pass on before closing.
        self.heard_at = None
        self.lost = False

    def connectionMade(self):
        self.transport.setTcpNoDelay(True)
        self.connection.end_made(self)

    def dataReceived(self, data):
        self.heard_at = time.monotonic()
        if self.swallowing:
            return
        if self.held is not None:
            self.held.append(data)
        elif self.cut_at is not None and len(data) > 1:
            self.other.transport.write(data[: 1 + int(self.cut_at * (len(data) - 1))])
            self.swallowing = True
            self.other.close()
            self.transport.abortConnection()
        else:
            self.other.transport.write(data)

    def connectionLost(self, reason):
        self.lost = True
        self._pass_on_close()
        self.connection.end_lost()

    def release(self):
        held, self.held = self.held, None
        if held is not None and not self.swallowing:
            self.other.transport.writeSequence(held)
            self._pass_on_close()

    def close(self):
        self.transport.unregisterProducer()
        self.transport.loseConnection()

    def _pass_on_close(self):
        if self.lost and self.held is None and not self.swallowing and self.other.connected:
            self.other.close()


class Connection(ClientFactory):
    """A client's connection to the proxy, and the proxy's to the server on its behalf."""

    noisy = False

    def __init__(self, proxy):
        self._proxy = proxy
        self.client, self.server = self.ends = End(self), End(self)
        self.client.other, self.server.other = self.server, self.client

    @property
    def is_live(self):
        """Both workers hold it, the client has spoken, and its bytes still reach the server."""
        broken = self.client.lost or self.server.lost or self.client.swallowing
        return self.client.heard_at is not None and not broken

    def reset(self):
        for end in self.ends:
            end.swallowing = True
            if end.connected and not end.lost:
                end.transport.abortConnection()

    def cut(self, share):
        """Deliver only part of the client's next bytes, then close."""
        self.client.cut_at = share

    def swallow(self, *ends):
        """From now on, neither what these ends send nor their closing reaches the other."""
        for end in ends:
            end.swallowing = True

    def stall(self):
        for end in self.ends:
            end.held = end.held or []

    def resume(self):
        """Deliver what was held, even if its sender has hung up since."""
        for end in self.ends:
            end.release()

    def buildProtocol(self, address):
        return self.server

    def clientConnectionFailed(self, connector, reason):
        self.reset()

    def end_made(self, end):
        if end is self.client:
            self._proxy.connections.append(self)
            if not self.client.swallowing:
                end.transport.pauseProducing()
                self._proxy.reactor.connectTCP(HOST, self._proxy.target, self)
        elif self.client.swallowing:
            self.reset()
        else:
            self.client.transport.resumeProducing()

    def end_lost(self):
        if all(end.lost or not end.connected for end in self.ends):
            self._proxy.forget(self)


class Proxy(Factory):
    """It never pauses a reader: the workers' own windows bound what it holds."""

    noisy = False

    def __init__(self, reactor, target):
        self.reactor = reactor
        self.target = target
        self.connections = []
        self._holder = reserve_port()
        self.port = self._holder.getsockname()[1]
        self._listener = None
        self.restore()

    def live(self):
        """The live connections, with the one that was last used last."""
        live = [connection for connection in self.connections if connection.is_live]
        return sorted(live, key=lambda connection: connection.client.heard_at)

    def refuse(self):
        """Reset the live connections, and refuse new ones until `restore`."""
        for connection in self.live():
            connection.reset()
        listener, self._listener = self._listener, None
        return maybeDeferred(listener.stopListening if listener else lambda: None)

    def silence(self):
        """Swallow the live connections for good, and any that come before `restore`."""
        self._silent = True
        for connection in self.live():
            connection.swallow(*connection.ends)

    def restore(self):
        self._silent = False
        self._listener = self._listener or self.reactor.listenTCP(self.port, self, interface=HOST)

    async def close(self):
        await self.refuse()
        for connection in self.connections:
            connection.reset()
        self._holder.close()

    def buildProtocol(self, address):
        connection = Connection(self)
        if self._silent:
            connection.swallow(*connection.ends)
        return connection.client

    def forget(self, connection):
        if connection in self.connections:
            self.connections.remove(connection)
