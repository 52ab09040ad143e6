"""Backpressure and load reports, on real sockets."""

from socket import SO_RCVBUF, SO_SNDBUF, SOL_SOCKET

import pytest
from twisted.internet.task import Clock
from zope.interface.verify import verifyObject

from support import transports
from support.transports import elapse, frames_in, numbered, receive, status, until
from txstorm.errors import ConnectionClosed
from txstorm.interfaces import IReportedClient, IReportingServer
from txstorm.plugins.netty.server import LINGER_SECONDS
from txstorm.wire.frames import Backpressure, MessageBatch
from txstorm.wire.reports import load_backpressure

VERSION = "txstorm.storm.version"


class ReportTests(transports.TransportTestCase):
    async def raw_client(self, server):
        peer = await super().raw_client(server)
        await until(lambda: server.links)
        return peer

    async def linked(self, conf=()):
        client, server = await self.pair(conf)
        await until(lambda: server.links)
        return client, server, next(iter(server.links))

    async def stalled(self):
        server = await self.context().bind("test", 0)
        peer = await self.raw_client(server)
        peer.transport.pauseProducing()
        (link,) = server.links
        peer.transport.getHandle().setsockopt(SOL_SOCKET, SO_RCVBUF, 65536)
        link.transport.getHandle().setsockopt(SOL_SOCKET, SO_SNDBUF, 4096)

        def report():
            server.report_backpressure(range(2000), [])
            server.report_load(dict.fromkeys(range(100), 1.0))

        self.reports_written = 0
        while not link.transport.producerPaused:  # However much the kernel takes.
            report()
            self.reports_written += 2
            link.transport.doWrite()
        for _ in range(100):
            report()
        return server, link, peer

    async def test_both_kinds_arrive_in_each_dialect(self):
        for storm in "2.4.0", "2.5.0", "2.8.8":
            client, server, _ = await self.linked({VERSION: storm})
            verifyObject(IReportedClient, client)
            verifyObject(IReportingServer, server)
            server.report_backpressure({3, -1}, {4})
            server.report_load({-1: 0.0, 3: 1.0, 4: 0.25})
            while not client.loads:
                await client.when_reported()
            assert (client.backpressured, client.loads) == ({3}, {3: 1.0, 4: 0.25})

    async def test_a_version_is_sent_only_what_it_knows(self):
        expected = {"0.10.2": [], "1.2.4": [MessageBatch], "2.0.0": [Backpressure, MessageBatch]}
        for storm, kinds in expected.items():
            server = await self.context({VERSION: storm}).bind("test", 0)
            peer = await self.raw_client(server)
            server.report_backpressure([1], [2])
            server.report_load({1: 0.5})
            await server.close()
            await peer.lost
            assert [type(frame) for frame in frames_in(peer.data)] == kinds

    async def test_flags_are_set_then_cleared_and_unlisted_ones_stay(self):
        client, _, link = await self.linked()
        for full, free, flags in ([-1, 1, 2, 3, 40000], [3], {1, 2}), ([4], [1], {2, 4}):
            link.write(status(full, free))
            await client.when_reported()
            assert client.backpressured == flags

    async def test_no_report_outlives_its_link(self):
        client, server, _ = await self.linked()
        server.report_backpressure([1], [])
        server.report_load({1: 1.0})
        await until(lambda: client.loads)
        lost = client.when_reported()
        await server.close()
        await lost
        assert (client.backpressured, client.loads) == (set(), {})

    async def test_closing_fails_those_who_wait(self):
        client, _ = await self.pair()
        waiting = client.when_reported()
        await client.close()
        for each in waiting, client.when_reported():
            with pytest.raises(ConnectionClosed):
                await each

    async def test_unreadable_reports_are_contained_and_logged_once(self):
        client, server, link = await self.linked()
        link.write(status([1], [], "2.4.0") * 3 + b"\xff\xff\0\0\0\1\xff" + status([2], []))
        await client.when_reported()
        assert client.backpressured == {2}
        client.send_batch(numbered(1))
        assert await receive(server, 1) == numbered(1)
        (warning,) = self.logs.warnings
        assert "likely the wrong Kryo dialect: txstorm.storm.version is 2.8.8" in warning
        assert "2.4.0" in warning

    async def test_a_client_that_does_not_read_costs_little_and_gets_the_latest(self):
        server, link, peer = await self.stalled()
        held = len(link.transport.dataBuffer) + link.transport._tempDataLen
        assert 0 < held < 150_000
        server.report_backpressure([], [7])
        server.report_load({7: 0.0})
        peer.transport.resumeProducing()
        await until(lambda: peer.data.endswith(bytes(8) + b"\xff\x37"))
        *earlier, last, _ = frames_in(peer.data)
        assert list(load_backpressure(last.payload, "2.8.8").free) == [7]
        assert len(earlier) <= self.reports_written

    async def test_a_client_that_does_not_read_cannot_hold_up_closing(self):
        server, link, _ = await self.stalled()
        link._reactor = clock = Clock()
        closing = server.close()
        elapse(clock, LINGER_SECONDS)
        assert await closing == 0
