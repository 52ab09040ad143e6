"""Every transport passes the conformance kit, and ours promise a little more than it asks."""

from pathlib import Path
from tempfile import TemporaryDirectory

import pytest
from twisted.internet import reactor

from support import transports
from support.certificates import pem_conf
from support.processes import reserve_port
from support.transports import (
    HOST,
    NETTY,
    SMALL,
    NoAddresses,
    NoIsolation,
    NoReports,
    NoSecret,
    NoTls,
    numbered,
    secret,
    until,
)
from txstorm.errors import BindError
from txstorm.interfaces import ConnectionStatus
from txstorm.testing import TransportConformance


class TestLocal(NoReports, NoAddresses, NoSecret, NoTls, TransportConformance):
    transport = "txstorm.plugins.local.Context"


class TestNetty(NoIsolation, TransportConformance):
    transport = "txstorm.plugins.netty.Context"


@pytest.mark.large
class TestNettyWithSaslInTls(TestNetty):
    @classmethod
    def setUpClass(cls):
        cls.conf = secret("1:2") | pem_conf(Path(cls.enterClassContext(TemporaryDirectory())))
        super().setUpClass()


class TestZeromq(NoReports, NoTls, NoIsolation, TransportConformance):
    transport = "zeromq"
    conf = secret("1:2")


class TestUnix(NoReports, NoAddresses, NoSecret, NoTls, TransportConformance):
    transport = "txstorm_unix.Context"

    @classmethod
    def setUpClass(cls):
        cls.conf = {"txstorm.transport.unix.folder": cls.enterClassContext(TemporaryDirectory())}
        super().setUpClass()


class Beyond:
    async def test_an_inbox_keeps_to_its_watermark(self):
        client, server = await self.pair(SMALL | {NETTY + "flush_timeout_ms": 50})
        client.send_batch(numbered(5000, 1000))
        await until(lambda: server.full)
        assert await client.close() > 4000
        assert 99 < await server.close() < 200

    async def test_a_sending_loop_lets_the_reactor_turn(self):
        client, _ = await self.pair()
        turn = reactor.callLater(0, lambda: None)
        sent = 0
        while turn.active():
            await client.when_writable()
            client.send(1, bytes(1000))
            sent += 1
        assert sent < 600

    async def test_a_closing_client_is_released_when_its_server_goes(self):
        client, server = await self.pair(SMALL | {NETTY + "flush_timeout_ms": 600_000})
        client.send_batch(numbered(5000, 1000))
        closing = client.close()
        await until(lambda: server.full)
        await server.close()
        assert await closing > 0

    async def test_a_port_in_use_is_named(self):
        server = await self.context().bind("test", 0)
        for port in server.port, 65536:
            with pytest.raises(BindError, match=str(port)):
                await self.context().bind("test", port)

    async def test_clients_and_servers_come_and_go_without_a_warning(self):
        port = reserve_port()
        context = self.context()
        client = context.connect("test", HOST, port)
        for _ in range(2):
            await context.connect("test", HOST, port).close()
            server = await context.bind("test", port)
            await client.when_ready()
            for turns in range(8):
                spare = context.connect("test", HOST, port)
                await until(iter([False] * turns + [True]).__next__)
                await spare.close()
            await server.close()
            await until(lambda: client.status is ConnectionStatus.CONNECTING)
        await context.term()
        assert self.logs.warnings == []


class LocalTests(Beyond, transports.TransportTestCase):
    transport = TestLocal.transport


class NettyTests(Beyond, transports.TransportTestCase):
    pass


class AuthenticatedNettyTests(Beyond, transports.TransportTestCase):
    conf = secret("1:2")


class ZeromqTests(Beyond, transports.TransportTestCase):
    transport = TestZeromq.transport
    conf = secret("1:2")


class UnixTests(Beyond, transports.TransportTestCase):
    transport = TestUnix.transport

    def setUp(self):
        super().setUp()
        self.conf = {"txstorm.transport.unix.folder": self.enterContext(TemporaryDirectory())}
