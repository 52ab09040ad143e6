"""What `StreamServer` does about idle, slow and numerous connections."""

import struct

from twisted.internet.interfaces import ITCPTransport
from twisted.internet.task import Clock
from twisted.trial.unittest import SynchronousTestCase
from zope.interface import directlyProvides

from support.transports import SMALL, Logs, attach, elapse, numbered
from txstorm.config import KIB, Settings
from txstorm.transport import MessageBatch, StreamServer, stream

ONE = MessageBatch.pack(numbered(1)).serialize()
HEADER = struct.pack(">hi", 1, 10**7)


def are_open(*links):
    return [not link.abortConnection.called for link in links]


class StreamLimitTests(SynchronousTestCase):
    def serve(self, conf):
        self.clock, self.logs, self.factories = Clock(), Logs(self), []
        self.server = StreamServer(Settings.from_conf(conf), 1, self.factories.append, self.clock)

    def accept(self, data=b""):
        link = attach(self.factories[0])
        link.protocol.dataReceived(data)
        return link

    def test_an_idle_link_is_closed_only_where_peers_never_idle(self):
        for close_idle in False, True:
            self.serve({"txstorm.messaging.close.idle": close_idle})
            silent, idle, beating = self.accept(), self.accept(ONE), self.accept()
            for _ in range(3):
                assert all(are_open(silent, idle))
                beating.protocol.dataReceived(ONE)
                elapse(self.clock, 50)
            assert are_open(silent, idle, beating) == [not close_idle, not close_idle, True]
            assert len(self.clock.calls) == len(self.server.links)
        (warning,) = self.logs.warnings
        assert "it was idle for txstorm.messaging.stall.timeout.secs" in warning

    def test_a_frame_may_be_slow_but_may_not_drip(self):
        self.serve({})
        dripping, slow = self.accept(HEADER), self.accept(HEADER)
        for _ in range(120):
            dripping.protocol.dataReceived(b"x")
            slow.protocol.dataReceived(bytes(KIB))
            elapse(self.clock, 1)
        assert are_open(dripping, slow) == [False, True]
        assert "it left a frame unfinished" in self.logs.warnings[0]

    def test_time_for_which_we_do_not_read_does_not_count(self):
        self.serve(SMALL)
        link = self.accept(MessageBatch.pack(numbered(200, 1000)).serialize() + HEADER)
        elapse(self.clock, 3600)
        assert are_open(link) == [True]
        while self.successResultOf(self.server.recv(1)):
            pass
        elapse(self.clock, 120)
        assert are_open(link) == [False]

    def test_links_are_capped(self):
        self.patch(stream, "most_links", lambda: 2)
        self.serve({})
        assert are_open(*(self.accept() for _ in range(4))) == [True, True, False, False]
        (warning,) = self.logs.warnings
        assert "raise `ulimit -n`" in warning

    def test_a_tcp_link_has_keepalives(self):
        self.serve({})
        transport = self.accept()
        directlyProvides(transport, ITCPTransport)
        self.factories[0].buildProtocol(None).makeConnection(transport)
        transport.setTcpKeepAlive.assert_called_once_with(True)
