"""Each use of Twisted's internals still has its effect, on real TCP.

The tests call `doRead` and `doWrite` themselves, as one turn of the reactor would.
"""

import socket
from select import select

from twisted.internet import reactor
from twisted.internet.protocol import Protocol
from twisted.internet.task import deferLater
from twisted.trial.unittest import TestCase

from txstorm import TransportFactory
from txstorm.plugins.netty import twisted_internals as internals
from txstorm.transport.stream import quiet_factory


class Recorder(Protocol):
    def __init__(self):
        self.reads = []

    def dataReceived(self, data):
        self.reads.append(len(data))


class InternalsTests(TestCase):
    def setUp(self):
        self.accepted = []
        self.listener = reactor.listenTCP(0, quiet_factory(self.accept), 100, "127.0.0.1")

    async def tearDown(self):
        for protocol in self.accepted:
            protocol.transport.abortConnection()
        await self.listener.stopListening()
        await deferLater(reactor, 0.01)

    def accept(self):
        internals.accept_few_at_once(self.listener)
        self.accepted.append(Recorder())
        return self.accepted[-1]

    def dial(self):
        peer = socket.create_connection(("127.0.0.1", self.listener.getHost().port), timeout=5)
        self.addCleanup(peer.close)
        return peer

    def pair(self):
        peer = self.dial()
        select([self.listener], [], [], 5)
        self.listener.doRead()
        return peer, self.accepted[0].transport

    def test_the_write_size_bounds_one_turn(self):
        peer, transport = self.pair()
        internals.set_write_size(transport, 1000)
        transport.write(bytes(5000))
        transport.doWrite()
        assert len(peer.recv(5000)) == 1000

    def test_the_read_size_bounds_one_read(self):
        peer, transport = self.pair()
        internals.set_read_size(transport, 1000)
        peer.sendall(bytes(5000))
        select([transport], [], [], 5)
        transport.doRead()
        assert transport.protocol.reads == [1000]

    def test_a_flood_is_accepted_a_few_at_a_time(self):
        for _ in range(90):
            self.dial()
        internals.accept_few_at_once(self.listener)
        for _ in range(4):
            before = len(self.accepted)
            self.listener.doRead()
            assert 1 <= len(self.accepted) - before <= 21
            if not before:
                assert len(self.accepted) == 1

    def test_a_direct_write_needs_no_turn_and_never_blocks(self):
        peer, transport = self.pair()
        assert internals.write_to_socket(transport, [b"ab", memoryview(b"cd")]) == 4
        assert peer.recv(9) == b"abcd"
        assert 0 in (internals.write_to_socket(transport, [bytes(2**20)]) for _ in range(200))

    def test_a_direct_write_takes_the_first_of_very_many_pieces(self):
        _, transport = self.pair()
        assert internals.write_to_socket(transport, [b"a"] * 5000) == 1024

    async def test_a_link_has_its_receive_buffer_from_the_listener(self):
        context = TransportFactory.make_context({"storm.messaging.netty.buffer_size": 20_000})
        self.addCleanup(context.term)
        server = await context.bind("test", 0)
        context.connect("test", "127.0.0.1", server.port).send(1, b"")
        await server.recv()
        (link,) = server.links
        size = link.transport.getHandle().getsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF)
        assert 20_000 <= size <= 40_000  # Linux doubles it.
