"""Faults in one link."""

import contextlib
import errno
import re
import socket
import sys
import threading

import pytest
from twisted.internet import reactor
from twisted.internet._resolver import GAIResolver
from twisted.internet.defer import Deferred

from support import transports
from support.processes import reserve_port
from support.transports import (
    HOST,
    NETTY,
    SMALL,
    attach,
    frames_in,
    messages_in,
    numbered,
    receive,
    secret,
    send_all,
    status,
    until,
)
from txstorm.errors import BufferFull
from txstorm.interfaces import ConnectionStatus
from txstorm.plugins.netty.kernel import tcp_state
from txstorm.transport import MessageBatch, TaskMessage
from txstorm.wire.frames import Control, SaslToken
from txstorm.wire.reports import load_backpressure
from txstorm.wire.sasl import SaslServer

START = Control.SASL_START.serialize()


class RefusalTests(transports.FakeReactorTestCase):
    def test_f02_ten_thousand_refusals_are_survived_and_logged_sparingly(self):
        client = self.connect()
        client.send_batch(numbered(3))
        delays = set()
        for _ in range(10_000):
            self.refuse()
            delays.add(self.wait())
        assert 0.099 < min(delays) < max(delays) < 1.001
        assert len(delays) > 1000
        assert len(self.logs.lines()) <= 2 + self.reactor.seconds() / 30
        assert "refused" in self.logs.warnings[0]
        transport = attach(self.attempt())
        transport.write.assert_called_once_with(MessageBatch.pack(numbered(3)).serialize())


class ReconnectionTests(transports.TransportTestCase):
    async def test_f04_a_peer_that_restarts_while_we_are_idle_is_found_without_a_send(self):
        for conf in {}, secret("1:2"):
            _, server = await self.pair(conf)
            await until(lambda: server.links)  # noqa: B023
            await server.close()
            successor = await self.context(conf).bind("test", server.port)
            await until(lambda: any(link.is_established for link in successor.links))  # noqa: B023
        assert self.logs.warnings == []

    async def test_f04_a_peer_that_restarts_in_mid_handshake_is_found_without_a_send(self):
        client, peer = await self.linked_to_raw_server(secret("1:2"))
        await peer.read(len(START))
        await peer.hang_up()
        server = await self.context(secret("1:2")).bind("test", client.port)
        await client.when_ready()
        client.send_batch(numbered(1))
        assert await receive(server, 1) == numbered(1)

    async def test_f05_a_connect_that_hangs_delays_no_other_link(self):
        # Once its backlog is full, the kernel ignores attempts to connect.
        deaf = self.enterContext(socket.create_server((HOST, 0), backlog=0))
        self.enterContext(socket.create_connection(deaf.getsockname()))
        context = self.context({"txstorm.messaging.handshake.timeout.secs": 600})
        server = await context.bind("test", 0)
        hung = context.connect("test", *deaf.getsockname())
        fault = hung.when_faulted()
        healthy = context.connect("test", HOST, server.port)
        for message in numbered(200):
            hung.send_batch([message])
            healthy.send_batch([message])
            assert await receive(server, 1) == [message]
        self.assertNoResult(fault)
        assert (hung.status, await hung.close()) == (ConnectionStatus.CONNECTING, 200)

    @pytest.mark.skipif(sys.platform != "linux", reason="Only there is 127.0.0.2 ours.")
    async def test_f08_a_name_is_looked_up_for_each_attempt_and_off_the_reactor(self):
        answers, threads = [], set()

        def getaddrinfo(name, port, *_):
            threads.add(threading.current_thread())
            if not answers:
                raise socket.gaierror(socket.EAI_NONAME, "not known")
            return [(socket.AF_INET, socket.SOCK_STREAM, 0, "", (answers[-1], port))]

        usual = reactor.installNameResolver(GAIResolver(reactor, getaddrinfo=getaddrinfo))
        self.addCleanup(reactor.installNameResolver, usual)
        port = reserve_port()
        client = self.context().connect("test", "peer.invalid", port)
        assert "peer.invalid" in await client.when_faulted()
        for address in "127.0.0.1", "127.0.0.2":
            server = await self.context({"txstorm.messaging.bind.host": address}).bind("test", port)
            answers.append(address)
            client.send(1, address.encode())
            assert await receive(server, 1) == [TaskMessage(1, address.encode())]
            await server.close()
            await until(lambda: client.status is ConnectionStatus.CONNECTING)
        assert threading.current_thread() not in threads

    async def test_f22_a_port_in_time_wait_is_bound_at_once(self):
        server = await self.context().bind("test", 0)
        peer = await self.raw_client(server)
        await until(lambda: server.links)
        await server.close()
        await peer.lost
        with socket.socket() as plain, pytest.raises(OSError, match=f"Errno {errno.EADDRINUSE}"):
            plain.bind((HOST, server.port))
        assert self.successResultOf(self.context().bind("test", server.port)).port == server.port


class StallTests(transports.ClockedTestCase):
    conf = SMALL

    @pytest.mark.skipif(sys.platform != "linux", reason="It needs Linux's TCP state.")
    async def test_f07_a_peer_that_stops_reading_is_left_at_the_deadline(self):
        client, peer = await self.linked_to_raw_server(keep_listening=True)
        peer.transport.pauseProducing()
        await client.when_ready()
        sent, handle = [], client.link.transport.getHandle()
        while not self.logs.warnings:
            with contextlib.suppress(BufferFull):
                while True:
                    client.send_batch(batch := numbered(10, 1000, len(sent)))
                    sent += batch
            assert client.pending < 110
            # The kernel's acknowledgements take real time.
            await until(lambda: not tcp_state(handle).segments_in_flight)
            await self.elapse(6, step=6)
        assert self.clock.seconds() >= 120
        (warning,) = self.logs.warnings
        estimate = int(re.search(r"stall.timeout.secs: about (\d+) messages did not", warning)[1])

        successor = await self.later_peers.get()
        await until(lambda: messages_in(successor.data)[-1:] == sent[-1:])
        peer.transport.resumeProducing()
        await peer.lost
        before, after = messages_in(peer.data), messages_in(successor.data)
        assert (before, after) == (sent[: len(before)], sent[-len(after) :])
        assert estimate == pytest.approx(len(sent) - len(before) - len(after), abs=2)

    async def test_f07_a_server_that_merely_does_not_receive_is_never_left(self):
        for conf in {}, secret("1:2"):
            client, server = await self.pair(conf)
            client.send_batch(sent := numbered(2000, 1000))
            await until(lambda: server.full)  # noqa: B023
            await self.elapse(3600, step=12)
            assert client.pending
            assert await receive(server, len(sent)) == sent
        assert self.logs.warnings == []


class FlowTests(transports.TransportTestCase):
    async def test_f09_order_holds_on_one_connection_while_writability_flaps(self):
        client, server = await self.pair(SMALL)
        link, sent, received, flaps = client.link, numbered(100_000, 100), [], 0
        sending = Deferred.fromCoroutine(send_all(client, sent, step=500))
        while len(received) < len(sent):
            await until(lambda: sending.called or (server.full and client.pending))
            flaps += not sending.called
            received += await receive(server, min(2000, len(sent) - len(received)))
        assert (received, client.link) == (sent, link)
        assert flaps > 20

    async def test_f21_closing_on_a_dead_peer_ends_at_once_and_counts(self):
        client, server = await self.pair({NETTY + "flush_timeout_ms": 600_000})
        await server.close()
        await until(lambda: client.status is ConnectionStatus.CONNECTING)
        client.send_batch(numbered(1000))
        assert await client.close() == 1000

    async def test_f21_closing_on_a_peer_that_stops_reading_ends_at_the_deadline(self):
        client, peer = await self.linked_to_raw_server({NETTY + "flush_timeout_ms": 20} | SMALL)
        peer.transport.pauseProducing()
        await client.when_ready()
        client.send_batch([TaskMessage(1, bytes(30_000_000)), *numbered(10)])
        assert await client.close() == 11

    async def test_f21_closing_on_a_live_peer_that_talks_loses_nothing(self):
        client, peer = await self.linked_to_raw_server()
        await client.when_ready()

        def read_and_report(data):
            peer.data += data
            peer.transport.write(status([], [1]))

        peer.dataReceived = read_and_report
        sent = numbered(3000, 1000)
        client.send_batch(sent)
        assert await client.close() == 0
        assert messages_in(peer.data) == sent


class ReportTests(transports.TransportTestCase):
    async def test_f17_a_peer_that_returns_clears_its_old_flag_after_sasl(self):
        client, server = await self.pair(secret("1:2"))
        server.report_backpressure([1], [2])
        await until(lambda: client.backpressured == {1})
        await server.close()
        successor = await self.context(secret("1:2")).bind("test", server.port)
        successor.report_backpressure([2], [1])
        await until(lambda: 2 in client.backpressured)
        assert (client.backpressured, client.status) == ({2}, ConnectionStatus.READY)

    async def test_f17_nothing_is_reported_before_sasl_ends(self):
        server = await self.context(secret("1:2")).bind("test", 0)
        peer = await self.raw_client(server)
        await until(lambda: server.links)
        server.report_backpressure([1], [])
        server.report_load({1: 0.5})
        peer.transport.write(Control.SASL_START.serialize())
        await until(lambda: peer.data)
        assert [type(frame) for frame in frames_in(peer.data)] == [SaslToken]
        client = self.context(secret("1:2")).connect("test", HOST, server.port)
        await client.when_reported()
        assert (client.backpressured, client.loads) == ({1}, {})

    async def test_f17_a_report_that_comes_before_sasl_ends_is_not_read(self):
        client, peer = await self.linked_to_raw_server(secret("1:2"))
        sasl = SaslServer("1:2")
        sasl.start()
        while not sasl.complete:
            await until(lambda: frames_in(peer.data))
            (frame,) = frames_in(await peer.read(len(peer.data)))
            peer.transport.write(status([1], []) + sasl.receive(frame))
        await client.when_ready()
        assert client.backpressured == set()

    async def test_f19_a_new_link_gets_the_latest_status_without_the_system_task(self):
        server = await self.context().bind("test", 0)
        server.report_backpressure([2], [1])
        server.report_backpressure([-1, 1], [-1, 2])
        peer = await self.raw_client(server)
        await until(lambda: peer.data)
        (frame,) = frames_in(peer.data)
        _, _, full, free = load_backpressure(frame.payload, "2.8.8")
        assert (list(full), list(free)) == ([1], [2])

    async def test_f19_the_system_task_in_a_status_is_ignored(self):
        client, peer = await self.linked_to_raw_server()
        peer.transport.write(status([-1, 1], []))
        await client.when_reported()
        assert client.backpressured == {1}


class MismatchTests(transports.TransportTestCase):
    async def mismatch(self, server_conf, client_conf):
        server = await self.context(server_conf).bind("test", 0)
        client = self.context(client_conf | {NETTY + "max_retries": 3}).connect(
            "test", HOST, server.port
        )
        client.send_batch(numbered(2))
        return client, server

    async def test_f25_a_wrong_secret_is_named_once_at_each_end(self):
        client, server = await self.mismatch(secret("hunter2"), secret("swordfish"))
        assert await client.when_closed() == 2
        assert await server.close() == 0
        at_server, at_client, giving_up = self.logs.warnings
        assert "the client has the wrong secret" in at_server
        assert "the server refused our secret" in at_client
        assert "gave up with 2 messages unsent" in giving_up
        assert not re.search("hunter2|swordfish", "".join(self.logs.lines()))

    async def test_f25_authentication_at_the_client_only(self):
        client, _ = await self.mismatch({}, secret("1:2"))
        assert await client.when_closed() == 2
        at_server, giving_up = self.logs.warnings
        assert "authentication is off here but on there" in at_server
        assert "authentication is on here, and may be off there" in giving_up

    async def test_f25_authentication_at_the_server_only(self):
        client, server = await self.mismatch(secret("1:2"), {})
        await client.when_ready()
        await client.close()
        assert (server.skipped, await server.close()) == (2, 0)
        (warning,) = self.logs.warnings
        assert "authentication is on here but off there" in warning

    async def test_f25_no_message_precedes_the_handshake_of_a_second_link(self):
        client, server = await self.pair(secret("1:2"))
        await server.close()
        await until(lambda: client.status is ConnectionStatus.CONNECTING)
        successor = await self.context(secret("1:2")).bind("test", server.port)
        await until(lambda: client.link)
        client.send_batch(numbered(3))
        assert (await receive(successor, 3), successor.skipped) == (numbered(3), 0)
