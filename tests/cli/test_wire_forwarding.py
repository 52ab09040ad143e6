"""Each of the proxy's faults does to real sockets what its name says."""

from types import SimpleNamespace

from twisted.internet import reactor
from twisted.internet.endpoints import TCP4ClientEndpoint, connectProtocol
from twisted.internet.error import ConnectionDone, ConnectionLost, ConnectionRefusedError
from twisted.internet.protocol import Factory, Protocol
from twisted.internet.task import Clock, deferLater
from twisted.internet.testing import StringTransport
from twisted.trial.unittest import TestCase

from support.processes import PATIENCE, reserve_port
from txstorm.cli.wire.forwarding import QUEUE_BYTES, Connection, Proxy
from txstorm.worker import Address

HOST = "127.0.0.1"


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
        target = Address(HOST, self.listener.getHost().port)
        self.proxy = Proxy(reactor, Address(HOST, reserve_port()), target)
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
        endpoint = TCP4ClientEndpoint(reactor, HOST, self.proxy.address.port)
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

    async def test_a_half_close_leaves_the_other_direction_open(self):
        self.connection.stall()
        self.client.transport.loseWriteConnection()
        self.server.transport.write(b"late")
        await until(lambda: self.connection.client.lost and self.connection.server._queue)
        assert self.client.ending is None
        self.connection.resume()
        await until(lambda: self.client.ending)
        assert (self.client.received, self.client.ending) == (b"late", ConnectionDone)

    async def test_a_reset_is_passed_on_as_one(self):
        self.server.transport.abortConnection()
        await until(lambda: self.client.ending)
        assert self.client.ending is ConnectionLost

    async def test_a_server_that_does_not_read_holds_up_the_client(self):
        self.server.transport.pauseProducing()
        data = bytes(range(256)) * (QUEUE_BYTES // 32)
        self.client.transport.write(data)
        end = self.connection.client
        await until(lambda: end.transport not in reactor.getReaders())
        assert end._queued < QUEUE_BYTES + 2**17
        pieces = []
        self.server.dataReceived = pieces.append
        self.server.transport.resumeProducing()
        await until(lambda: sum(map(len, pieces)) == len(data))
        assert b"".join(pieces) == data

    async def test_a_server_that_is_not_there(self):
        self.proxy.target = Address(HOST, reserve_port())
        self.proxy.on_connection = (seen := []).append
        client = await self.connect()
        await until(lambda: client.ending and seen[0].ended.called)
        assert "refused" in seen[0].failure

    async def test_reset(self):
        self.connection.reset()
        await until(lambda: self.client.ending and self.server.ending)
        assert self.client.ending is self.server.ending is ConnectionLost

    async def test_cut(self):
        self.connection.cut_next(0.5)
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


class Socket(StringTransport):
    def setTcpNoDelay(self, enabled):
        pass


def on_a_clock():
    """A connection, its clock, and the list of what it writes to its server."""
    clock, written = Clock(), []
    connection = Connection(SimpleNamespace(reactor=clock, admit=lambda _: False))
    for end in connection.ends:
        end.makeConnection(Socket())
    connection.server.transport.write = written.append
    return connection, clock, written


def test_a_delay_holds_each_read_for_just_that_long():
    connection, clock, written = on_a_clock()
    connection.delay = 2
    connection.client.dataReceived(b"a")
    clock.advance(1)
    connection.client.dataReceived(b"b")
    clock.advance(0.75)
    assert written == []
    clock.advance(0.25)
    assert written == [b"a"]
    clock.advance(1)
    assert written == [b"a", b"b"]


def test_a_split_writes_one_piece_in_a_turn_and_a_stall_begins_at_its_byte():
    connection, clock, written = on_a_clock()
    connection.split = 3
    connection.client.at(7, connection.stall)
    connection.client.dataReceived(b"0123456789")
    assert written == [b"012"]
    clock.advance(0)
    assert written == [b"012", b"345", b"6"]
    connection.resume()
    assert written[3:] == [b"789"]
