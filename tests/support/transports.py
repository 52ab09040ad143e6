"""Helpers for testing transports."""

from unittest.mock import Mock

from twisted.internet import reactor
from twisted.internet.address import IPv4Address
from twisted.internet.defer import Deferred, DeferredQueue
from twisted.internet.endpoints import TCP4ClientEndpoint, connectProtocol
from twisted.internet.error import ConnectionDone, ConnectionRefusedError
from twisted.internet.protocol import Factory, Protocol
from twisted.internet.task import Clock, deferLater
from twisted.internet.testing import MemoryReactorClock
from twisted.logger import LogLevel, formatEvent, globalLogPublisher
from twisted.python.failure import Failure
from twisted.trial.unittest import SynchronousTestCase, TestCase

from support.processes import PATIENCE, reserve_port
from txstorm.plugins.netty import Context
from txstorm.transport import TaskMessage, TransportFactory
from txstorm.transport.retry import log_of
from txstorm.wire.frames import Backpressure, MessageDecoder
from txstorm.wire.reports import BackpressureStatus, dump_backpressure

NETTY = "storm.messaging.netty."
HOST = "127.0.0.1"
QUICK = {NETTY + "min_wait_ms": 2, NETTY + "max_wait_ms": 10}
SMALL = {
    NETTY + "buffer.low.watermark": 50_000,
    NETTY + "buffer.high.watermark": 100_000,
    NETTY + "buffer_size": 65536,
    NETTY + "transfer.batch.size": 20_000,
}


def secret(text):
    return {NETTY + "authentication": True, "storm.zookeeper.topology.auth.payload": text}


def numbered(count, size=8, start=0, task=1):
    return [TaskMessage(task, b"%0*d" % (size, each)) for each in range(start, start + count)]


def frames_in(data):
    return list(MessageDecoder(2**20).feed(bytes(data)))


def messages_in(data):
    return [each for batch in frames_in(data) for each in batch]


def status(full, free, storm="2.8.8"):
    payload = dump_backpressure(BackpressureStatus("w", 1, full, free), storm)
    return Backpressure(payload).serialize()


def elapse(clock, seconds):
    """Let time pass with every timer on time. To `advance` alone is to stop the process."""
    end = clock.seconds() + seconds + 1e-9
    while (due := min((call.getTime() for call in clock.calls), default=end)) < end:
        clock.rightNow = max(due, clock.rightNow)
        clock.advance(0)
    clock.rightNow = end


async def until(condition):
    """Turn the reactor until `condition` holds. The test's timeout bounds the wait."""
    while not condition():
        await deferLater(reactor, 0.001)


async def receive(server, count, client_id=0):
    received = []
    while len(received) < count:
        received.extend(await server.recv(0, client_id))
    return received


async def send_all(client, messages, step=50):
    for start in range(0, len(messages), step):
        await client.when_writable()
        client.send_batch(messages[start : start + step])


class Logs:
    """What txstorm logs during one test."""

    def __init__(self, test):
        self.events = []
        log_of.cache_clear()  # An earlier test may have used the same port.
        globalLogPublisher.addObserver(self.events.append)
        test.addCleanup(globalLogPublisher.removeObserver, self.events.append)

    def lines(self, level=LogLevel.debug):
        ours = [each for each in self.events if each["log_namespace"].startswith("txstorm")]
        return [formatEvent(each) for each in ours if each["log_level"] >= level]

    @property
    def warnings(self):
        return self.lines(LogLevel.warn)


class NoReports:
    """Leaves out of a `TransportConformance` the cases that it would skip."""

    test_backpressure_reports = test_load_reports = test_reports_end_with_their_link = None


class NoAddresses:
    test_listens_only_on_its_host = test_strangers_are_kept_out = None
    test_the_host_is_honoured = test_reconnecting_backs_off = None


class NoSecret:
    test_a_wrong_secret_is_refused = test_the_secret_is_never_sent = None


class NoTls:
    test_tls_hides_the_payload = test_tls_refuses_strangers = None


class NoIsolation:
    test_isolation_opens_no_network_socket = None


class TransportTestCase(TestCase):
    timeout = PATIENCE
    transport = "txstorm.plugins.netty.Context"
    conf = {}

    def setUp(self):
        self.logs = Logs(self)

    def context(self, conf=()):
        base = {"storm.messaging.transport": self.transport} | QUICK | self.conf
        context = TransportFactory.make_context(base | dict(conf))
        self.addCleanup(context.term)
        return context

    async def pair(self, conf=()):
        server = await self.context(conf).bind("test", reserve_port())
        client = self.context(conf).connect("test", HOST, server.port)
        await client.when_ready()
        return client, server

    async def raw_client(self, server):
        peer = await connectProtocol(TCP4ClientEndpoint(reactor, HOST, server.port), RawPeer())
        self.addCleanup(peer.hang_up)
        return peer

    async def linked_to_raw_server(self, conf=(), keep_listening=False):
        peers = DeferredQueue()

        def accept():
            peer = RawPeer()
            self.addCleanup(peer.hang_up)
            peers.put(peer)
            return peer

        listener = reactor.listenTCP(reserve_port(), Factory.forProtocol(accept), interface=HOST)
        client = self.context(conf).connect("test", HOST, listener.getHost().port)
        peer = await peers.get()
        await until(lambda: peer.transport)
        self.later_peers = peers
        self.addCleanup(listener.stopListening)
        if not keep_listening:
            await listener.stopListening()
        return client, peer


class _SocketsOnAClock(Clock):
    listenTCP = reactor.listenTCP
    connectTCP = reactor.connectTCP

    def callLater(self, delay, *call):
        return super().callLater(delay, *call) if delay else reactor.callLater(0, *call)


class ClockedTestCase(TransportTestCase):
    """The netty transport on real sockets, with time that passes only when the test says."""

    def setUp(self):
        super().setUp()
        self.clock = _SocketsOnAClock()

    def context(self, conf=()):
        context = Context(self.clock)
        context.prepare(QUICK | self.conf | dict(conf))
        self.addCleanup(self._term, context)
        return context

    async def elapse(self, seconds, step=1):
        """Between steps the reactor turns, to write and then to read."""
        for _ in range(round(seconds / step)):
            elapse(self.clock, step)
            for _ in range(3):
                await deferLater(reactor, 0)

    async def _term(self, context):
        closed = context.term()
        while not closed.called:
            await self.elapse(1)


def refuse(factory):
    factory.clientConnectionFailed(None, Failure(ConnectionRefusedError()))


def attach(factory, local_port=50000, host=HOST):
    address = IPv4Address("TCP", host, 6700)
    transport = Mock(getPeer=lambda: address, getHost=lambda: IPv4Address("TCP", HOST, local_port))
    transport.getHandle().getsockopt.return_value = b""
    transport.getHandle().sendmsg.side_effect = BlockingIOError  # So `write` sees every byte.
    transport.registerProducer.side_effect = lambda link, pushes: pushes or link.resumeProducing()
    protocol = factory.buildProtocol(address)
    transport.abortConnection.side_effect = lambda: protocol.connectionLost(
        Failure(ConnectionDone())
    )
    transport.loseConnection.side_effect = transport.abortConnection.side_effect
    transport.protocol = protocol
    protocol.makeConnection(transport)
    return transport


class FakeReactorTestCase(SynchronousTestCase):
    """The netty transport with no sockets."""

    def setUp(self):
        self.reactor = MemoryReactorClock()
        self.logs = Logs(self)

    def context(self, conf=()):
        context = Context(self.reactor)
        context.prepare(dict(conf))
        return context

    def connect(self, conf=()):
        return self.context(conf).connect("test", HOST, 6700)

    def attempt(self):
        assert len(self.reactor.tcpClients) == 1
        return self.reactor.tcpClients.pop()[2]

    def refuse(self):
        refuse(self.attempt())

    def wait(self):
        (call,) = self.reactor.getDelayedCalls()
        delay = call.getTime() - self.reactor.seconds()
        self.reactor.rightNow = call.getTime()
        self.reactor.advance(0)
        return delay


class RawPeer(Protocol):
    """One end of a TCP connection, which a test drives by hand."""

    def __init__(self):
        self.data = bytearray()
        self.lost = Deferred()

    def dataReceived(self, data):
        self.data += data

    def connectionLost(self, reason):
        self.lost.callback(reason.type)

    async def read(self, size):
        await until(lambda: len(self.data) >= size)
        data, self.data = bytes(self.data[:size]), self.data[size:]
        return data

    def hang_up(self):
        if not self.lost.called:
            self.transport.abortConnection()
        return self.lost
