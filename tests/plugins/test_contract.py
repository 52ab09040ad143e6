"""The promises of `txstorm.interfaces`, held against every transport."""

from pathlib import Path
from tempfile import TemporaryDirectory

import pytest
from twisted.internet import reactor
from twisted.internet.defer import CancelledError, Deferred, gatherResults
from zope.interface.verify import verifyObject

from support import transports
from support.certificates import pem_conf
from support.transports import HOST, NETTY, SMALL, numbered, receive, secret, send_all, until
from txstorm.errors import (
    BindError,
    BufferFull,
    ConnectionClosed,
    MessageTooLarge,
    WrongDirection,
)
from txstorm.interfaces import ConnectionStatus, IConnection, IContext, ITaskMessage
from txstorm.transport import TaskMessage


def fill(client):
    sent = []
    with pytest.raises(BufferFull, match="when_writable"):  # noqa: PT012
        for start in range(0, 10_000, 10):
            client.send_batch(batch := numbered(10, 1000, start))
            sent += batch
    return sent


class Contract:
    async def test_everything_provides_its_interface(self):
        client, server = await self.pair()
        client.send(7, b"one")
        (message,) = await server.recv()
        assert verifyObject(IContext, self.context())
        assert verifyObject(IConnection, client)
        assert verifyObject(IConnection, server)
        assert verifyObject(ITaskMessage, message)
        assert client.port == server.port != 0
        assert client.status is server.status is ConnectionStatus.READY

    async def test_extreme_tasks_and_payloads_arrive(self):
        client, server = await self.pair()
        sent = [TaskMessage(-1, b""), TaskMessage(0, b"x" * 20_000_000), TaskMessage(32767, b"y")]
        client.send_batch([])
        client.send_batch(iter(sent))
        assert await receive(server, 3) == sent

    async def test_order_holds_for_each_client_while_writability_flaps(self):
        first, server = await self.pair(SMALL)
        second = self.context(SMALL).connect("test", HOST, server.port)
        sent = {first: numbered(50_000, task=1), second: numbered(50_000, task=2)}
        sending = [Deferred.fromCoroutine(send_all(*each, step=500)) for each in sent.items()]
        received = await receive(server, 100_000)
        await gatherResults(sending)
        assert [each for each in received if each.task == 1] == sent[first]
        assert [each for each in received if each.task == 2] == sent[second]

    async def test_connecting_before_the_bind_loses_nothing(self):
        port = await self.free_port()
        client = self.context().connect("test", HOST, port)
        ready = client.when_ready()
        client.send_batch(numbered(100))
        assert client.status is ConnectionStatus.CONNECTING
        self.assertNoResult(ready)
        server = await self.context().bind("test", port)
        await ready
        assert await receive(server, 100) == numbered(100)
        assert self.logs.warnings == []

    async def test_a_restarted_server_is_found_without_a_send(self):
        client, server = await self.pair()
        await server.close()
        await until(lambda: client.status is ConnectionStatus.CONNECTING)
        server = await self.context().bind("test", server.port)
        await client.when_ready()
        client.send(1, b"again")
        assert await receive(server, 1) == [TaskMessage(1, b"again")]
        assert self.logs.warnings == []

    async def test_a_stalled_receiver_stops_the_sender_and_loses_nothing(self):
        client, server = await self.pair(SMALL)
        sent = numbered(5000, 1000)
        sending = Deferred.fromCoroutine(send_all(client, sent, step=10))
        await until(lambda: server.full and client.pending >= 50)
        self.assertNoResult(sending)
        assert await receive(server, len(sent)) == sent
        await sending

    async def test_an_inbox_is_bounded(self):
        client, server = await self.pair(SMALL | {NETTY + "flush_timeout_ms": 50})
        client.send_batch(numbered(5000, 1000))
        await until(lambda: server.full)
        assert await client.close() > 4000
        assert 99 < await server.close() < 200

    async def test_each_waiting_sender_is_woken_to_room(self):
        port = await self.free_port()
        client = self.context(SMALL).connect("test", HOST, port)
        sent = fill(client)
        assert len(sent) == 100
        large = numbered(200, 1000)
        sends = [
            client.when_writable().addCallback(lambda _: client.send_batch(large)) for _ in range(3)
        ]
        server = await self.context().bind("test", port)
        assert await receive(server, 700) == sent + large * 3
        await gatherResults(sends)

    async def test_a_sending_loop_lets_the_reactor_turn(self):
        client, _ = await self.pair()
        turn = reactor.callLater(0, lambda: None)
        sent = 0
        while turn.active():
            await client.when_writable()
            client.send(1, bytes(1000))
            sent += 1
        assert sent < 600

    async def test_a_receiver_never_runs_inside_a_send(self):
        client, server = await self.pair()
        waiting = server.recv(0)
        client.send(1, b"x")
        self.assertNoResult(waiting)
        for number in range(1500):
            assert len(await waiting) == 1
            waiting = server.recv(0)
            client.send(number, b"x")
        await waiting

    async def test_a_bad_batch_is_refused_whole(self):
        client, server = await self.pair({"txstorm.messaging.max.frame.bytes": 65536})
        good = TaskMessage(1, bytes(65536))
        with pytest.raises(MessageTooLarge, match="65537 bytes"):
            client.send_batch([TaskMessage(2, b"dropped"), TaskMessage(1, bytes(65537))])
        with pytest.raises(ValueError, match="task 32768"):
            client.send_batch([TaskMessage(2, b"dropped"), TaskMessage(32768, b"")])
        client.send_batch([good])
        assert await receive(server, 1) == [good]

    async def test_flag_one_does_not_wait(self):
        client, server = await self.pair()
        assert len(self.successResultOf(server.recv(1))) == 0
        client.send(1, b"x")
        await client.close()
        assert list(self.successResultOf(server.recv(1))) == [TaskMessage(1, b"x")]

    async def test_a_task_always_goes_to_one_receiver(self):
        client, server = await self.pair({"topology.worker.receiver.thread.count": 3})
        sent = [TaskMessage(number % 6, b"%d" % number) for number in range(600)]
        await send_all(client, sent)
        for client_id in range(3):
            share = [each for each in sent if each.task % 3 == client_id]
            assert await receive(server, 200, client_id) == share

    async def test_misuse_raises_at_once(self):
        client, server = await self.pair()
        for call in client.recv, server.when_writable:
            self.assertRaises(WrongDirection, call)
        self.assertRaises(WrongDirection, server.send, 1, b"")
        self.assertRaises(WrongDirection, server.send_batch, [])
        for arguments in (2, 0), (0, 1), (0, -1):
            self.assertRaises(ValueError, server.recv, *arguments)
        self.assertRaises(ValueError, self.context().connect, "test", HOST, 0)

    async def test_cancelling_affects_only_that_call(self):
        port = await self.free_port()
        client = self.context(SMALL).connect("test", HOST, port)
        sent = fill(client)
        kept = [client.when_ready(), client.when_writable()]
        cancelled = [client.when_ready(), client.when_writable()]
        for each in cancelled:
            each.cancel()
        server = await self.context().bind("test", port)
        cancelled.append(server.recv(0))
        cancelled[-1].cancel()
        assert await receive(server, len(sent)) == sent
        await gatherResults(kept)
        for each in cancelled:
            self.failureResultOf(each, CancelledError)

    async def test_closing_writes_what_is_held(self):
        client, server = await self.pair(SMALL)
        sent = numbered(3000, 1000)
        client.send_batch(sent)
        closing = client.close()
        assert client.status is ConnectionStatus.CLOSED
        assert await receive(server, len(sent)) == sent
        assert await closing == 0
        assert self.logs.warnings == []

    async def test_closing_without_a_link_counts_what_is_held(self):
        client = self.context(SMALL).connect("test", HOST, await self.free_port())
        sent = fill(client)
        waits = [client.when_ready(), client.when_writable()]
        assert await gatherResults([client.close(), client.close()]) == [len(sent)] * 2
        assert await client.close() == len(sent)
        for each in *waits, client.when_ready(), client.when_writable():
            self.failureResultOf(each, ConnectionClosed)
        self.assertRaises(ConnectionClosed, client.send, 1, b"")

    async def test_a_closing_client_is_released_when_its_server_goes(self):
        client, server = await self.pair(SMALL | {NETTY + "flush_timeout_ms": 600_000})
        client.send_batch(numbered(5000, 1000))
        closing = client.close()
        await until(lambda: server.full)
        await server.close()
        assert await closing > 0

    async def test_closing_a_server_fails_its_receivers(self):
        _, server = await self.pair()
        waiting = server.recv(0)
        assert await server.close() == 0
        for each in waiting, server.recv(0), server.recv(1), server.when_ready():
            self.failureResultOf(each, ConnectionClosed)

    async def test_closing_a_server_counts_what_was_not_received(self):
        client, server = await self.pair()
        client.send_batch(numbered(5))
        await client.close()
        assert [await server.close(), await server.close()] == [5, 5]

    async def test_a_port_in_use_is_named(self):
        server = await self.context().bind("test", 0)
        for port in server.port, 65536:
            with pytest.raises(BindError, match=str(port)):
                await self.context().bind("test", port)

    async def test_term_closes_everything_and_may_be_repeated(self):
        context = self.context()
        server = await context.bind("test", 0)
        linked = context.connect("test", HOST, server.port)
        await linked.when_ready()
        connections = [server, linked, context.connect("test", HOST, server.port)]
        assert [await context.term(), await context.term()] == [None, None]
        assert {each.status for each in connections} == {ConnectionStatus.CLOSED}
        assert self.logs.warnings == []


class LocalTests(Contract, transports.TransportTestCase):
    transport = "txstorm.plugins.local.Context"


class NettyTests(Contract, transports.TransportTestCase):
    pass


class AuthenticatedNettyTests(Contract, transports.TransportTestCase):
    conf = secret("1:2")


class TlsNettyTests(Contract, transports.TransportTestCase):
    def setUp(self):
        super().setUp()
        self.conf = pem_conf(Path(self.enterContext(TemporaryDirectory())))
