"""Each of the proxy's faults does to real sockets what its name says."""

from chaos.proxy import HOST, Proxy
from twisted.internet import reactor
from twisted.internet.endpoints import TCP4ClientEndpoint, connectProtocol
from twisted.internet.error import ConnectionDone, ConnectionLost, ConnectionRefusedError
from twisted.internet.protocol import Factory, Protocol
from twisted.internet.task import deferLater
from twisted.trial.unittest import TestCase

from support.processes import PATIENCE


async def until(condition):
    while not condition():
        await deferLater(reactor, 0.002)


class Recorder(Protocol):
    received = b""
    ending = None

    def dataReceived(self, data):
        self.received += data

    def connectionLost(self, reason):
        self.ending = reason.type


class ProxyTests(TestCase):
    timeout = PATIENCE

    async def setUp(self):
        self.clients, self.servers = [], []
        self.listener = reactor.listenTCP(0, Factory.forProtocol(self.accept), interface=HOST)
        self.proxy = Proxy(reactor, self.listener.getHost().port)
        self.client, self.server = await self.link()
        (self.connection,) = self.proxy.live()

    async def tearDown(self):
        await self.proxy.close()
        await self.listener.stopListening()
        ends = self.clients + self.servers
        await until(lambda: all(end.ending for end in ends) and not self.proxy.connections)

    def accept(self):
        self.servers.append(Recorder())
        return self.servers[-1]

    async def connect(self):
        endpoint = TCP4ClientEndpoint(reactor, HOST, self.proxy.port)
        self.clients.append(await connectProtocol(endpoint, Recorder()))
        return self.clients[-1]

    async def link(self):
        """A connection that has carried bytes both ways."""
        earlier = len(self.servers)
        client = await self.connect()
        client.transport.write(b"ping")
        await until(lambda: len(self.servers) > earlier and self.servers[-1].received == b"ping")
        server = self.servers[-1]
        server.transport.write(b"pong")
        await until(lambda: client.received == b"pong")
        client.received = server.received = b""
        return client, server

    async def test_a_close_is_passed_on_after_the_data(self):
        self.client.transport.write(b"last")
        self.client.transport.loseConnection()
        await until(lambda: self.server.ending)
        assert (self.server.received, self.proxy.live()) == (b"last", [])

    async def test_reset(self):
        self.connection.reset()
        await until(lambda: self.client.ending and self.server.ending)
        assert self.client.ending is self.server.ending is ConnectionLost

    async def test_cut(self):
        self.connection.cut(0.5)
        self.client.transport.write(b"0123456789")
        await until(lambda: self.client.ending and self.server.ending)
        assert (self.server.received, self.server.ending) == (b"01234", ConnectionDone)

    async def test_a_stall_delivers_old_bytes_after_a_newer_connection(self):
        self.connection.stall()
        self.client.transport.write(b"old")
        self.client.transport.loseConnection()
        await until(lambda: self.connection.client.lost)
        await self.link()
        assert (self.server.received, self.server.ending) == (b"", None)
        self.connection.resume()
        await until(lambda: self.server.ending)
        assert self.server.received == b"old"

    async def test_half_open_one_way_hides_data_and_the_close(self):
        self.connection.swallow(self.connection.client)
        assert self.proxy.live() == []
        self.client.transport.write(b"gone")
        self.server.transport.write(b"back")
        await until(lambda: self.client.received == b"back")
        self.client.transport.loseConnection()
        await until(lambda: self.connection.client.lost)
        await self.link()
        assert (self.server.received, self.server.ending) == (b"", None)

    async def test_a_connection_that_still_reaches_the_server_can_be_struck_again(self):
        self.connection.swallow(self.connection.server)
        self.server.transport.write(b"gone")
        self.client.transport.write(b"on")
        await until(lambda: self.server.received == b"on")
        assert self.proxy.live() == [self.connection]
        await self.link()
        assert self.client.received == b""

    async def test_refusal(self):
        await self.proxy.refuse()
        await until(lambda: self.client.ending)
        with self.assertRaises(ConnectionRefusedError):
            await self.connect()
        self.proxy.restore()
        await self.link()

    async def test_silence_outlasts_the_outage_for_connections_made_in_it(self):
        self.proxy.silence()
        unlucky = await self.connect()
        await until(lambda: len(self.proxy.connections) == 2)
        self.proxy.restore()
        for client in self.client, unlucky:
            client.transport.write(b"gone")
        await self.link()
        assert [server.received for server in self.servers] == [b"", b""]
        assert self.client.ending is unlucky.ending is None
