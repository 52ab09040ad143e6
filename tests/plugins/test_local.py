from twisted.internet.task import Clock
from twisted.trial.unittest import SynchronousTestCase

from support.transports import NETTY, SMALL, numbered
from txstorm.interfaces import ConnectionStatus
from txstorm.plugins.local import Context


class LocalTests(SynchronousTestCase):
    def setUp(self):
        self.clock = Clock()
        self.context = Context(self.clock)
        self.context.prepare(SMALL | {NETTY + "flush_timeout_ms": 2000})

    def tearDown(self):
        self.successResultOf(self.context.term())
        assert self.clock.getDelayedCalls() == []

    def test_topologies_on_one_port_stay_apart(self):
        ours, theirs = (self.successResultOf(self.context.bind(name, 6700)) for name in "ab")
        self.context.connect("a", "any host", 6700).send_batch(numbered(2))
        self.clock.advance(0)
        assert list(self.successResultOf(ours.recv(1))) == numbered(2)
        assert list(self.successResultOf(theirs.recv(1))) == []

    def test_a_free_port_is_not_one_that_a_client_waits_for(self):
        server = self.successResultOf(self.context.bind("a", 0))
        client = self.context.connect("a", "", server.port)
        server.close()
        assert self.successResultOf(self.context.bind("a", 0)).port != server.port
        assert client.status is ConnectionStatus.CONNECTING

    def test_closing_waits_for_the_flush_timeout_and_every_message_is_counted(self):
        server = self.successResultOf(self.context.bind("a", 0))
        client = self.context.connect("a", "", server.port)
        client.send_batch(numbered(500, 1000))
        closing = client.close()
        self.clock.advance(1.5)
        self.assertNoResult(closing)
        self.clock.advance(0.5)
        assert (self.successResultOf(closing), self.successResultOf(server.close())) == (400, 100)
