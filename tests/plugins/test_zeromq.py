"""What is particular to the zeromq transport, against plain ZeroMQ and TCP peers."""

import socket
import sys

import pytest
import zmq
from twisted.internet import reactor
from twisted.internet.endpoints import TCP4ClientEndpoint, connectProtocol
from twisted.internet.protocol import Factory

from support import transports
from support.transports import HOST, NETTY, SMALL, RawPeer, numbered, receive, secret, until
from txstorm.config import Settings
from txstorm.errors import ConfigError, ConnectionClosed
from txstorm.plugins.zeromq.library import secure_client
from txstorm.transport import TaskMessage

LIMIT = "txstorm.messaging.max.frame.bytes"
HANDSHAKE = "txstorm.messaging.handshake.timeout.secs"
ONE_TRY = {NETTY + "max_retries": 0}


class ZeromqTests(transports.TransportTestCase):
    transport = "txstorm.plugins.zeromq.Context"

    def plain(self, kind):
        context = zmq.Context()
        self.addCleanup(context.term)
        plain = context.socket(kind)
        self.addCleanup(plain.close, 0)
        return plain

    async def raw(self, server):
        peer = await connectProtocol(TCP4ClientEndpoint(reactor, HOST, server.port), RawPeer())
        self.addCleanup(peer.hang_up)
        return peer

    async def refusal(self, client):
        with pytest.raises(ConnectionClosed) as raised:
            await client.when_ready()
        return str(raised.value)

    async def test_a_plain_pull_socket_gets_one_serialised_message_in_each_frame(self):
        pull = self.plain(zmq.PULL)
        client = self.context().connect("test", HOST, pull.bind_to_random_port(f"tcp://{HOST}"))
        client.send_batch([TaskMessage(258, b"one"), TaskMessage(-1, b"")])
        await until(lambda: pull.poll(0))
        assert [pull.recv(), pull.recv()] == [b"\x01\x02one", b"\xff\xff"]

    async def test_a_plain_push_socket_delivers_and_its_bad_frames_are_dropped(self):
        server = await self.context().bind("test", 0)
        push = self.plain(zmq.PUSH)
        push.connect(f"tcp://{HOST}:{server.port}")
        for frame in b"\x00\x01a", *[b"", b"\x00", b"\xff\xfe"] * 30, b"\x00\x02b":
            push.send(frame)
        assert await receive(server, 2) == [TaskMessage(1, b"a"), TaskMessage(2, b"b")]
        assert len(self.logs.warnings) == 1

    async def test_a_server_ends_the_link_at_one_byte_over_its_own_limit(self):
        for conf in {}, secret("1:2"):
            server = await self.context(conf | {LIMIT: 65536}).bind("test", 0)
            client = self.context(conf).connect("test", HOST, server.port)
            client.send(1, bytes(65536))
            assert len((await receive(server, 1))[0].message) == 65536
            link = client._link
            client.send(1, bytes(65537))
            await until(lambda client=client, link=link: client._link is not link)
            client.send(1, b"next")
            assert await receive(server, 1) == [TaskMessage(1, b"next")]

    async def test_ends_that_differ_in_their_secret_do_not_link(self):
        for ours, theirs in (secret("a"), secret("b")), (secret("a"), {}), ({}, secret("a")):
            server = await self.context(ours).bind("test", 0)
            client = self.context(theirs | ONE_TRY).connect("test", HOST, server.port)
            client.send(1, b"forged")
            assert "same transport, storm.messaging.netty.auth" in await self.refusal(client)
            assert [await client.close(), await server.close()] == [1, 0]

    async def test_knowing_the_servers_public_key_is_not_enough(self):
        server = await self.context(secret("a")).bind("test", 0)
        push = self.plain(zmq.PUSH)
        secure_client(push, Settings.from_conf(secret("a")))
        push.curve_publickey, push.curve_secretkey = zmq.curve_keypair()
        push.connect(f"tcp://{HOST}:{server.port}")
        push.send(b"\x00\x01forged")
        await until(lambda: self.logs.warnings)
        assert "refused a client" in self.logs.warnings[0]
        assert await server.close() == 0

    async def test_bytes_that_pass_for_the_oldest_protocol_are_not_messages(self):
        for conf in {}, secret("a"):
            server = await self.context(conf).bind("test", 0)
            peer = await self.raw(server)
            peer.transport.write(b"\x01\x00" + b"\x09\x00\x00\x01forged" * 10)
            await peer.lost
            assert await server.close() == 0

    async def test_a_server_drops_a_silent_client(self):
        server = await self.context({HANDSHAKE: 0.05}).bind("test", 0)
        await (await self.raw(server)).lost

    async def test_a_client_leaves_a_silent_server(self):
        peer = RawPeer()
        port = reactor.listenTCP(0, Factory.forProtocol(lambda: peer), interface=HOST)
        self.addCleanup(port.stopListening)
        context = self.context(ONE_TRY | {HANDSHAKE: 0.05})
        client = context.connect("test", HOST, port.getHost().port)
        assert "handshake" in await self.refusal(client)
        await client.close()
        if peer.transport:
            await peer.lost

    async def test_the_kernel_probes_a_silent_peer(self):
        client, _ = await self.pair()
        with socket.fromfd(client._link._tcp_fileno, socket.AF_INET, socket.SOCK_STREAM) as tcp:
            assert tcp.getsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE)
            assert tcp.getsockopt(socket.IPPROTO_TCP, socket.TCP_KEEPINTVL) == 2

    async def test_a_closing_client_finishes_a_message_longer_than_the_kernel_takes(self):
        client, server = await self.pair(SMALL)
        client.send_batch(sent := numbered(1, 20_000_000))
        assert await client.close() == 0
        assert await receive(server, 1) == sent

    async def test_a_host_may_be_a_name(self):
        server = await self.context({"txstorm.messaging.bind.host": "localhost"}).bind("test", 0)
        self.context().connect("test", "localhost", server.port).send_batch(numbered(1))
        assert await receive(server, 1) == numbered(1)

    def test_tls_is_refused(self):
        with pytest.raises(ConfigError, match="has no TLS"):
            self.context({NETTY + "tls.enable": True})


def test_a_missing_pyzmq_is_named_by_its_extra(shell):
    code = """
import sys, txstorm
sys.modules["zmq"] = None
txstorm.TransportFactory.make_context({"storm.messaging.transport": "backtype.storm.messaging.zmq"})
"""
    assert "pip install 'txstorm[zeromq]'" in shell.run(sys.executable, "-c", code).err
