"""What the netty transport does about idle, slow and numerous connections."""

import resource
import socket
import struct
import sys
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest
from twisted.internet import reactor
from twisted.internet.task import deferLater

from support import transports
from support.certificates import pem_conf
from support.transports import HOST, NETTY, SMALL, attach, elapse, numbered, receive, secret, until
from txstorm.config import KIB, MIB
from txstorm.interfaces import ConnectionStatus
from txstorm.transport import MessageBatch, TaskMessage
from txstorm.wire.frames import Control, SaslToken

FEW = {"txstorm.messaging.max.unproven.links": 3}  # And one for the topology's one worker.
TIGHT = {"txstorm.messaging.max.frame.bytes": MIB}
CLOSE_IDLE = {"txstorm.messaging.close.idle": True}
ONE = MessageBatch.pack(numbered(1)).serialize()
START = Control.SASL_START.serialize()


def header(length):
    return struct.pack(">hi", 1, length)


def is_open(transport):
    return not transport.abortConnection.called


def is_read(transport):
    return transport.pauseProducing.call_count == transport.resumeProducing.call_count


class DeadlineTests(transports.FakeReactorTestCase):
    def serve(self, conf=()):
        self.server = self.successResultOf(self.context(conf).bind("test", 6700))

    def accept(self, data=b"", host=HOST):
        transport = attach(self.reactor.tcpServers[-1][1], host=host)
        if data:
            transport.protocol.dataReceived(data)
        return transport

    def drip(self, transport, data, every, times):
        for _ in range(times):
            elapse(self.reactor, every)
            if is_open(transport):
                transport.protocol.dataReceived(data)

    def test_a_peer_may_be_idle_for_hours_before_or_after_its_first_message(self):
        self.serve()
        links = self.accept(), self.accept(ONE)
        elapse(self.reactor, 36_000)
        for link in links:
            link.protocol.dataReceived(ONE)
        assert all(map(is_open, links))
        assert (len(self.successResultOf(self.server.recv(1))), self.logs.lines()) == (3, [])

    def test_where_peers_never_idle_an_idle_link_is_closed(self):
        self.serve(CLOSE_IDLE)
        silent, idle, beating = self.accept(), self.accept(ONE), self.accept(ONE)
        self.drip(beating, ONE, every=2, times=5)
        assert list(map(is_open, [silent, idle, beating])) == [False, True, True]
        self.drip(beating, ONE, every=2, times=100)
        assert list(map(is_open, [idle, beating])) == [False, True]
        assert "it was idle for txstorm.messaging.stall.timeout.secs" in self.logs.warnings[1]

    def test_dripping_does_not_put_off_a_deadline(self):
        for conf, opening, seconds, complaint in (
            ({}, header(9999), 10, "it sent no whole message in"),
            ({}, ONE + header(9999), 132, "it left a frame unfinished for"),
            (secret("1:2"), START + struct.pack(">hi", -500, 999), 10, "did not authenticate"),
            (secret("1:2"), START + header(9999), 10, "did not authenticate"),
        ):
            self.serve(conf)
            link = self.accept(opening)
            self.drip(link, b"x", every=1, times=seconds - 1)
            assert is_open(link)
            elapse(self.reactor, 1)
            assert not is_open(link)
            assert complaint in self.logs.warnings[-1]

    def test_a_link_that_was_let_idle_may_not_drip(self):
        self.serve()
        link = self.accept()
        elapse(self.reactor, 1000)
        self.drip(link, b"\x01", every=25, times=6)
        assert "it left a frame unfinished" in self.logs.warnings[0]

    def test_a_slow_link_may_take_an_hour_over_a_frame(self):
        self.serve()
        for opening in b"", ONE:
            link = self.accept(opening + header(3600 * KIB))
            self.drip(link, bytes(KIB), every=1, times=3600)
            assert len(self.successResultOf(self.server.recv(1))[-1].message) == 3600 * KIB

    def test_time_for_which_we_were_stopped_does_not_count(self):
        for conf, opening in (secret("1:2"), b""), ({}, header(9)), ({}, ONE + header(9)):
            self.serve(conf)
            link = self.accept(opening)
            self.reactor.advance(3600)
            elapse(self.reactor, 8)
            assert is_open(link)

    def test_time_for_which_we_do_not_read_does_not_count(self):
        self.serve(SMALL)
        link = self.accept(MessageBatch.pack(numbered(200, 1000)).serialize() + header(9))
        elapse(self.reactor, 3600)
        while self.successResultOf(self.server.recv(1)):
            pass
        elapse(self.reactor, 119)
        assert is_open(link)
        elapse(self.reactor, 14)
        assert not is_open(link)

    def test_a_flood_of_silence_displaces_no_peer_and_costs_two_lines(self):
        self.serve(FEW)
        peers = [self.accept(), self.accept(ONE)]
        flood = []
        for _ in range(2):
            elapse(self.reactor, 10)
            flood += [self.accept() for _ in range(100)]
            assert sum(map(is_open, flood)) <= 4 + 3
            peers.append(self.accept(ONE))
        elapse(self.reactor, 10)
        assert (sum(map(is_open, flood)), all(map(is_open, peers))) == (3, True)
        crowded, late = self.logs.warnings
        assert "more than txstorm.messaging.max.unproven.links" in crowded
        assert "no whole message" in late

    def test_a_handshake_outlasts_a_flood_that_is_silent_or_from_another_host(self):
        for opening, host in (b"", HOST), (START, "127.0.0.2"):
            self.serve(FEW | secret("1:2"))
            peer = self.accept(START)
            flood = [self.accept(opening, host) for _ in range(100)]
            assert (sum(map(is_open, flood)), is_open(peer)) == (3, True)

    def test_links_never_take_more_than_half_of_the_descriptors(self):
        usual = resource.getrlimit(resource.RLIMIT_NOFILE)
        self.addCleanup(resource.setrlimit, resource.RLIMIT_NOFILE, usual)
        resource.setrlimit(resource.RLIMIT_NOFILE, (128, usual[1]))
        self.serve()
        peers = [self.accept(ONE) for _ in range(64)]
        assert (is_open(self.accept()), all(map(is_open, peers))) == (False, True)
        assert "raise `ulimit -n`" in self.logs.warnings[0]

    def large_frame(self, opening, size):
        return self.accept(opening + header(MIB) + bytes(size))

    def test_an_abandoned_frame_makes_way_for_one_that_waits(self):
        for opening, silence in product((b"", ONE), (0, 5)):
            self.serve(TIGHT | CLOSE_IDLE)
            old = self.large_frame(opening, 900 * KIB)
            elapse(self.reactor, silence)
            assert is_open(old)
            new = self.large_frame(opening, 900 * KIB)
            elapse(self.reactor, 0 if silence else 0.5)
            assert (is_open(old), is_open(new), is_read(new)) == (False, True, True)
            assert "another link needs the room" in self.logs.warnings[-1]

    def test_a_frame_that_grows_or_is_held_up_or_may_be_a_jvms_keeps_its_place(self):
        for conf, growth in (CLOSE_IDLE, b"x"), ({}, b""):
            self.serve(TIGHT | conf)
            old = self.large_frame(ONE, 900 * KIB)
            elapse(self.reactor, 5)
            old.protocol.dataReceived(b"x")
            new = self.large_frame(ONE, 900 * KIB)
            self.reactor.advance(60)
            self.drip(old, growth, every=0.3, times=20)
            assert (is_open(old), is_open(new), is_read(new)) == (True, True, False)


class CrowdTests(transports.ClockedTestCase):
    async def test_peers_link_in_the_midst_of_a_flood(self):
        for conf in {}, secret("1:2"):
            server = await self.context(conf).bind("test", 0)
            clients, flood = [], []
            for _ in range(3):
                clients.append(self.context(conf).connect("test", HOST, server.port))
                clients[-1].send_batch(numbered(1))
                flood += [socket.create_connection((HOST, server.port)) for _ in range(120)]
                await until(lambda: clients[-1].status is ConnectionStatus.READY)  # noqa: B023
            assert await receive(server, 3) == numbered(1) * 3
            await self.elapse(1, step=0.05)
            assert 128 < len(server.links) <= 3 + 129
            assert {client.status for client in clients} == {ConnectionStatus.READY}
            for each in flood:
                each.close()
        assert len(self.logs.warnings) == 2

    async def test_a_link_is_read_before_a_burst_behind_it_can_displace_it(self):
        server = await self.context().bind("test", 0)
        burst = [
            self.enterContext(socket.create_connection((HOST, server.port))) for _ in range(300)
        ]
        burst[0].sendall(ONE)
        assert await receive(server, 1) == numbered(1)

    async def test_unfinished_frames_share_a_budget_and_each_gets_its_turn(self):
        conf = {"txstorm.messaging.max.frame.bytes": 4 * MIB}
        for opening, frames_held in (b"", 1), (ONE, 2):
            client, server = await self.pair(conf)
            peers = [await self.raw_client(server) for _ in range(12)]
            for peer in peers:
                peer.transport.write(opening + header(4 * MIB) + bytes(4 * MIB - 1))
            await receive(server, 12 * bool(opening))
            client.send(1, b"small")
            assert await receive(server, 1) == [TaskMessage(1, b"small")]
            await until(lambda: max(link.decoder.buffered for link in server.links) > 4 * MIB)  # noqa: B023
            await self.elapse(5, step=0.05)
            held = sum(link.decoder.buffered for link in server.links)
            assert held <= frames_held * 4 * MIB + 12 * 512 * KIB
            for peer in peers:
                peer.transport.write(b"\0")
            assert len(await receive(server, 12)) == 12
        assert self.logs.warnings == []

    async def test_strangers_unfinished_frames_do_not_hold_up_a_peers(self):
        client, server = await self.pair({"txstorm.messaging.max.frame.bytes": MIB})
        client.send(1, b"known")
        for _ in range(4):
            (await self.raw_client(server)).transport.write(header(MIB) + bytes(MIB - 1))
        await until(lambda: sum(link.decoder.buffered > 256 * KIB for link in server.links) == 4)
        client.send(1, bytes(MIB))
        assert (await receive(server, 2))[1] == TaskMessage(1, bytes(MIB))


class VanishingTests(transports.TransportTestCase):
    @pytest.mark.skipif(sys.platform != "linux", reason="It needs Linux's TCP state.")
    async def test_the_kernel_probes_a_silent_peer_within_the_stall_timeout(self):
        client, server = await self.pair()
        await until(lambda: server.links)
        names = "KEEPIDLE", "KEEPINTVL", "KEEPCNT", "USER_TIMEOUT"
        for link, while_writing_ms in (client.link, 0), (*server.links, 120_000):
            get = link.transport.getHandle().getsockopt
            options = [get(socket.IPPROTO_TCP, getattr(socket, "TCP_" + name)) for name in names]
            assert (link.transport.getTcpKeepAlive(), options) == (1, [60, 12, 5, while_writing_ms])


class HeldUpTests(transports.ClockedTestCase):
    conf = SMALL | {NETTY + "buffer_size": MIB}

    async def held_up(self):
        """A full server, and a link to it on which 50 more messages are unread."""
        server = await self.context().bind("test", 0)
        peer = self.enterContext(socket.create_connection((HOST, server.port)))
        peer.sendall(MessageBatch.pack(numbered(100, 1000)).serialize())
        await until(lambda: server.full)
        peer.sendall(MessageBatch.pack(numbered(50, 1000, start=100)).serialize())
        return server, peer

    @pytest.mark.skipif(sys.platform != "linux", reason="It needs Linux's TCP state.")
    async def test_what_a_client_sent_before_it_closed_waits_for_any_time(self):
        server, peer = await self.held_up()
        peer.close()
        await self.elapse(600, step=12)
        assert await receive(server, 150) == numbered(150, 1000)

    @pytest.mark.skipif(sys.platform != "linux", reason="It needs Linux's TCP state.")
    async def test_the_rest_of_a_link_that_was_reset_never_follows_its_successor(self):
        server, peer = await self.held_up()
        (old,) = server.links
        peer.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        peer.close()
        successor = await self.raw_client(server)
        successor.transport.write(MessageBatch.pack(numbered(1, 1000, start=150)).serialize())
        await until(lambda: any(link is not old and link.heard for link in server.links))
        received = await receive(server, 101)
        await self.elapse(3)
        assert (received[-1:], list(await server.recv(1))) == (numbered(1, 1000, start=150), [])

    async def test_a_client_waits_for_a_server_that_reads_slowly(self):
        client, peer = await self.linked_to_raw_server(SMALL)
        peer.transport.pauseProducing()
        await client.when_ready()
        client.send(1, bytes(8 * MIB))
        for _ in range(20):
            await self.elapse(60, step=12)
            enough = len(peer.data) + 256 * KIB
            while len(peer.data) < enough:
                peer.transport.doRead()
                await deferLater(reactor, 0)
        assert self.logs.warnings == []


class SpareTests(transports.FakeReactorTestCase):
    def churn(self, conf, answer):
        """For 40 s, make a spare client every half second and close the fifth newest."""
        context, spares = self.context(conf), []
        context.connect("test", HOST, 6700)
        while self.reactor.seconds() < 40:
            spares.append(context.connect("test", HOST, 6700))
            if len(spares) > 4:
                assert self.successResultOf(spares.pop(0).close()) == 0
            for _ in range(5):
                while self.reactor.tcpClients:
                    factory = self.reactor.tcpClients.pop()[2]
                    if not self.reactor.connectors.pop().stoppedConnecting:
                        answer(factory)
                elapse(self.reactor, 0.1)
        return self.logs.lines()

    def test_spares_of_a_dead_peer_say_no_more_than_one_client(self):
        news, *warnings = self.churn({}, transports.refuse)
        assert (len(warnings), self.logs.warnings) == (2, warnings)
        assert "refused" in news
        assert "for 5 s" in warnings[0]
        assert warnings[1].endswith("more like it went unlogged)")

    def test_spares_of_a_stopped_peer_say_no_more_than_one_client(self):
        assert self.churn({}, attach) == ["Linked to 127.0.0.1:6700"]

    def test_spares_of_a_peer_that_closes_every_link_still_warn(self):
        lines = self.churn({}, lambda factory: attach(factory).abortConnection())
        assert len(self.logs.warnings) == 2
        assert len(lines) <= 7

    def test_spares_with_the_wrong_secret_say_no_more_than_one_client(self):
        def refuse_the_secret(factory):
            transport = attach(factory)
            transport.protocol.dataReceived(SaslToken(b'nonce="1"').serialize())
            transport.abortConnection()

        lines = self.churn(secret("1:2"), refuse_the_secret)
        assert "for 0 s: the server refused our secret" in self.logs.warnings[0]
        assert len(lines) <= 12

    def test_an_old_outage_is_not_held_against_a_new_client(self):
        context = self.context()
        for _ in range(2):
            client = context.connect("test", HOST, 6700)
            self.refuse()
            client.close()
            self.reactor.advance(3600)
        assert (len(self.logs.lines()), self.logs.warnings) == (2, [])


class ClosingSpareTests(transports.ClockedTestCase):
    def confs(self):
        tls = pem_conf(Path(self.enterContext(TemporaryDirectory())))
        return {}, secret("1:2"), tls, tls | secret("1:2")

    async def test_closing_at_any_stage_of_a_handshake_is_quiet_and_takes_no_time(self):
        for conf in self.confs():
            context = self.context(conf)
            server = await context.bind("test", 0)
            was_ready, turns = False, 0
            while not was_ready:
                client = context.connect("test", HOST, server.port)
                for _ in range(turns := turns + 1):
                    await deferLater(reactor, 0)
                was_ready = client.status is ConnectionStatus.READY
                assert await client.close() == 0
            await until(lambda: not server.links)  # noqa: B023
        assert all(line.startswith("Linked to") for line in self.logs.lines())

    async def test_closing_an_unused_link_does_not_wait_for_a_stopped_server(self):
        stopped = self.enterContext(socket.create_server((HOST, 0)))
        for conf in self.confs():
            client = self.context(conf).connect("test", *stopped.getsockname())
            await until(lambda: client.link)  # noqa: B023
            assert await client.close() == 0
        assert self.logs.warnings == []
