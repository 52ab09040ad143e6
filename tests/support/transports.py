"""Helpers for testing transports on the real reactor."""

from twisted.internet import reactor
from twisted.internet.defer import Deferred
from twisted.internet.protocol import Protocol
from twisted.internet.task import deferLater
from twisted.logger import LogLevel, formatEvent, globalLogPublisher
from twisted.trial.unittest import TestCase

from txstorm.transport import TaskMessage, TransportFactory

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
        globalLogPublisher.addObserver(self.events.append)
        test.addCleanup(globalLogPublisher.removeObserver, self.events.append)

    def lines(self, level=LogLevel.debug):
        ours = [each for each in self.events if each["log_namespace"].startswith("txstorm")]
        return [formatEvent(each) for each in ours if each["log_level"] >= level]

    @property
    def warnings(self):
        return self.lines(LogLevel.warn)


class TransportTestCase(TestCase):
    timeout = 20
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
        server = await self.context(conf).bind("test", 0)
        client = self.context(conf).connect("test", HOST, server.port)
        await client.when_ready()
        return client, server

    async def free_port(self):
        server = await self.context().bind("test", 0)
        await server.close()
        return server.port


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
