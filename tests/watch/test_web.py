"""The HTTP server, and the client that asks for statuses, on real sockets."""

import pytest
from twisted.internet import reactor
from twisted.internet.defer import Deferred
from twisted.internet.endpoints import TCP4ClientEndpoint, connectProtocol
from twisted.internet.protocol import Factory, Protocol
from twisted.internet.task import Clock
from twisted.trial.unittest import TestCase

from support.processes import PATIENCE
from support.statuses import ONE, status
from support.transports import until
from txstorm.config import Settings
from txstorm.errors import BindError, ConfigError
from txstorm.watch import fetch, ports, web
from txstorm.watch.endpoints import serve_status
from txstorm.watch.history import NoStatus
from txstorm.worker.assignment import Address
from txstorm.worker.monitoring.status import Stuck


class Client(Protocol):
    def __init__(self):
        self.data, self.ended = b"", Deferred()

    def dataReceived(self, data):
        self.data += data

    def connectionLost(self, reason):
        self.ended.callback(self.data)


class WebTests(TestCase):
    timeout = PATIENCE

    def setUp(self):
        self.patch(fetch, "TIMEOUT", PATIENCE)
        self.clock, self.clients = Clock(), []
        self.clock.listenTCP = reactor.listenTCP
        self.status = status({"source": [], "sink": ["source"]}, ONE, 1)
        self.server = serve_status(self.clock, "127.0.0.1", 0, lambda: self.status)

    async def tearDown(self):
        await self.server.close()
        await until(lambda: all(client.ended.called for client in self.clients))

    async def send(self, data):
        client = await connectProtocol(TCP4ClientEndpoint(reactor, *self.server.address), Client())
        client.transport.write(data)
        self.clients.append(client)
        return client

    async def ask(self, path, method="GET", host="localhost:1"):
        client = await self.send(f"{method} {path} HTTP/1.1\r\nHost: {host}\r\n\r\n".encode())
        head, _, body = (await client.ended).decode().partition("\r\n\r\n")
        return int(head.split()[1]), body

    async def test_health_fails_for_the_workers_own_faults_and_readiness_for_any(self):
        self.assertEqual([await self.ask("/health"), await self.ask("/ready")], [(200, "ok\n")] * 2)
        self.status.phase = "draining"
        self.assertEqual(await self.ask("/health?x=1"), (200, "ok\n"))
        self.assertEqual(await self.ask("/ready"), (503, "it is draining\n"))
        self.status.executors[0].stuck = [Stuck(31, [], is_hung=True, task=7)]
        expected = (503, "'source' (task 7) has been in one call for 31 s\n")
        self.assertEqual(await self.ask("/health"), expected)

    async def test_it_is_read_only(self):
        for method in "POST", "PUT", "DELETE", "OPTIONS":
            self.assertEqual((await self.ask("/status", method))[0], 405)
        self.assertEqual(await self.ask("/status", "HEAD"), (200, ""))
        code, body = await self.ask("/<b>")
        self.assertEqual((code, "<b>" in body, "/metrics" in body), (404, False, True))

    async def test_on_loopback_it_answers_to_no_other_name(self):
        for host in "example.com", "localhost.example.com:80", "127.0.0.1.example", "[", "é", "":
            self.assertEqual((await self.ask("/status", host=host))[0], 403, host)
        for host in "LOCALHOST", "127.0.0.1:7700", "[::1]:7700":
            self.assertEqual((await self.ask("/status", host=host))[0], 200, host)

    async def test_a_request_that_trickles_is_cut_off_at_the_deadline(self):
        client = await self.send(b"GET /status HTTP/1.1\r\n")
        await self.ask("/health")
        self.clock.advance(web.DEADLINE - 1)
        client.transport.write(b"A: b\r\n")
        await self.ask("/health")
        self.assertFalse(client.ended.called)
        self.clock.advance(1)
        self.assertEqual(await client.ended, b"")

    async def test_a_long_request_is_cut_off(self):
        head = b"GET /status HTTP/1.1\r\nContent-Length: 1000000000\r\n\r\n"
        client = await self.send(head + bytes(web.MAX_REQUEST_BYTES))
        self.assertEqual(await client.ended, b"")

    async def test_idle_connections_are_capped_and_keep_nobody_out(self):
        idlers = [await self.send(b"") for _ in range(web.MAX_CONNECTIONS + 3)]
        self.assertEqual(await self.ask("/health"), (200, "ok\n"))
        for idler in idlers[:4]:
            await idler.ended
        self.assertFalse(any(idler.ended.called for idler in idlers[4:]))

    def test_a_port_in_use_names_the_keys(self):
        with pytest.raises(BindError, match=r"in use.*txstorm\.watch\.port\.offset"):
            serve_status(reactor, *self.server.address, lambda: self.status)

    async def test_a_status_arrives_whole(self):
        self.assertEqual(await fetch.fetch_status(reactor, str(self.server.address)), self.status)

    async def test_a_server_that_is_no_worker_is_told_apart_from_a_frozen_one(self):
        for reply, state, reason in [
            (b"\x00\x01\r\n\r\n", "down", "no HTTP answer"),
            (b"HTTP/1.0 404 No\r\n\r\n", "down", "HTTP 404"),
            (b"HTTP/1.0 200 OK\r\n\r\n{}", "down", "no worker's status"),
            (b"HTTP/1.0 200 OK\r\n\r\n{", "frozen", f"no answer in {PATIENCE} s"),
            (b"", "frozen", f"no answer in {PATIENCE} s"),
        ]:
            asked, server = Deferred(), Client()
            server.dataReceived = asked.callback
            port = reactor.listenTCP(0, Factory.forProtocol(lambda s=server: s), 1, "127.0.0.1")
            timers = set(reactor.getDelayedCalls())
            address = f"127.0.0.1:{port.getHost().port}"
            asking = Deferred.fromCoroutine(fetch.fetch_status(reactor, address))
            await asked
            server.transport.write(reply)
            if state == "down":
                server.transport.loseConnection()
            else:
                for timer in set(reactor.getDelayedCalls()) - timers:
                    timer.reset(0.05)
            with pytest.raises(NoStatus, match=reason) as raised:
                await asking
            self.assertEqual(raised.value.state, state)
            await server.ended
            await port.stopListening()


def test_each_worker_gets_a_port_of_its_own():
    here, beside, far = Address("a", 6700), Address("a", 6701), Address("b", 6700)
    assert ports.watch_port(Settings(), here) is None
    assert ports.watch_port(Settings(watch_port=9100, watch_offset=1000), here) == 9100
    assert ports.launched_watch_ports(Settings(), 2) == []
    assert ports.launched_watch_ports(Settings(watch_port=9100), 2) == [9100, 9101]
    offset, public = Settings(watch_offset=1000), Settings(watch_offset=1000, watch_host="::")
    assert ports.watch_port(offset, beside) == 7701
    assert ports.launched_watch_ports(offset, 2) == [0, 0]
    assert ports.peers_watch_address(offset, here, beside) == "127.0.0.1:7701"
    assert ports.peers_watch_address(offset, here, far) is None
    assert ports.peers_watch_address(public, here, far) == "b:7700"
    with pytest.raises(ConfigError, match="65535"):
        ports.watch_port(Settings(watch_offset=60000), here)
    with pytest.raises(ConfigError, match="no room"):
        ports.launched_watch_ports(Settings(watch_port=65535), 2)
