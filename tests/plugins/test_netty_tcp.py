"""The netty transport on real sockets, against peers that a test drives by hand."""

import re
from functools import partial

from twisted.internet import reactor
from twisted.internet.defer import DeferredQueue
from twisted.internet.endpoints import TCP4ClientEndpoint, connectProtocol
from twisted.internet.error import ConnectionDone
from twisted.internet.protocol import Factory

from support import transports, vectors
from support.transports import HOST, NETTY, SMALL, RawPeer, numbered, receive, secret, until
from txstorm.interfaces import ConnectionStatus
from txstorm.plugins.netty import client as client_module
from txstorm.plugins.netty import server as server_module
from txstorm.transport import MessageBatch, TaskMessage
from txstorm.wire.frames import MessageDecoder
from txstorm.wire.sasl import SaslClient, SaslServer

RECORDING = vectors.load("sasl")[0]
START, CHALLENGE, RESPONSE, PROOF, COMPLETE, BACKPRESSURE, HI, EOB = (
    bytes.fromhex(frame["hex"]) for frame in RECORDING["frames"]
)
SERVER_NONCE, CLIENT_NONCE = re.findall(rb'nonce="(.*?)"', RESPONSE)
RECORDED_CONF = secret(RECORDING["server_secret"]) | {"topology.name": "wordcount"}
LOAD_REPORT = bytes.fromhex("ffff0000000f820e000202020a0000000000000000ff37")


def messages_in(data):
    return [each for batch in MessageDecoder(2**20).feed(bytes(data)) for each in batch]


class ServerTests(transports.TransportTestCase):
    async def raw_client(self, server):
        peer = await connectProtocol(TCP4ClientEndpoint(reactor, HOST, server.port), RawPeer())
        self.addCleanup(peer.hang_up)
        return peer

    async def test_a_jvm_clients_recording_with_tasks_in_mid_handshake(self):
        self.patch(server_module, "SaslServer", partial(SaslServer, nonce=SERVER_NONCE))
        server = await self.context(RECORDED_CONF).bind("test", 0)
        peer = await self.raw_client(server)
        peer.transport.write(START + MessageBatch.pack(numbered(3, 100_000)).serialize())
        assert await peer.read(len(CHALLENGE)) == CHALLENGE
        peer.transport.write(RESPONSE + HI + EOB)
        assert await peer.read(len(PROOF + COMPLETE)) == PROOF + COMPLETE
        assert await receive(server, 1) == [TaskMessage(2, b"hi")]
        assert server.skipped == 3
        (warning,) = self.logs.warnings
        assert "Skipped 3 messages" in warning

    async def test_garbage_closes_only_its_own_link_with_one_line(self):
        client, server = await self.pair()
        garbage = {
            b"GET / HTTP/1.1\r\n\r\n" * 10_000: "claims 1411395360 bytes",
            b"\x00\x01\x7f\xff\xff\xff": "claims 2147483647 bytes",
            b"\x00\x01\xff\xff\xff\xff": "negative length",
            b"\xff\xfe": "code -2",
            CHALLENGE: "SASL frame came outside",
        }
        for data, complaint in garbage.items():
            self.logs.events.clear()
            peer = await self.raw_client(server)
            peer.transport.write(HI + data)
            await peer.lost
            client.send(1, b"flowing")
            assert await receive(server, 2) == [TaskMessage(2, b"hi"), TaskMessage(1, b"flowing")]
            (warning,) = self.logs.warnings
            assert complaint in warning

    async def test_stray_control_frames_are_ignored(self):
        server = await self.context().bind("test", 0)
        peer = await self.raw_client(server)
        peer.transport.write(HI + b"\xff\x9c\xff\x38\xfe\x70" + BACKPRESSURE + HI)
        assert await receive(server, 2) == [TaskMessage(2, b"hi")] * 2
        assert self.logs.warnings == []


class ClientTests(transports.TransportTestCase):
    async def linked_to_raw_server(self, conf=()):
        peers = DeferredQueue()

        def accept():
            peer = RawPeer()
            self.addCleanup(peer.hang_up)
            peers.put(peer)
            return peer

        listener = reactor.listenTCP(0, Factory.forProtocol(accept), interface=HOST)
        client = self.context(conf).connect("test", HOST, listener.getHost().port)
        peer = await peers.get()
        await listener.stopListening()
        return client, peer

    async def test_a_jvm_servers_recording_with_reports_in_mid_handshake(self):
        self.patch(client_module, "SaslClient", partial(SaslClient, nonce=CLIENT_NONCE))
        client, peer = await self.linked_to_raw_server(RECORDED_CONF)
        client.send(2, b"hi")
        assert await peer.read(len(START)) == START
        peer.transport.write(LOAD_REPORT + BACKPRESSURE + CHALLENGE)
        assert await peer.read(len(RESPONSE)) == RESPONSE
        assert (client.status, client.pending) == (ConnectionStatus.CONNECTING, 1)
        peer.transport.write(PROOF + COMPLETE + BACKPRESSURE + LOAD_REPORT)
        assert await client.when_ready() is None
        assert await client.close() == 0
        assert peer.data == HI + EOB
        assert self.logs.warnings == []

    async def test_closing_while_the_server_talks_loses_nothing(self):
        client, peer = await self.linked_to_raw_server()
        await client.when_ready()

        def read_and_report(data):
            peer.data += data
            peer.transport.write(LOAD_REPORT)

        peer.dataReceived = read_and_report
        sent = numbered(3000, 1000)
        client.send_batch(sent)
        assert await client.close() == 0
        assert messages_in(peer.data) == sent

    async def test_closing_on_a_peer_that_stops_reading_ends_at_the_deadline(self):
        client, peer = await self.linked_to_raw_server({NETTY + "flush_timeout_ms": 20} | SMALL)
        peer.transport.pauseProducing()
        await client.when_ready()
        client.send_batch([TaskMessage(1, bytes(30_000_000)), *numbered(10)])
        assert await client.close() == 11

    async def test_what_the_kernel_holds_at_the_deadline_still_arrives(self):
        client, peer = await self.linked_to_raw_server({NETTY + "flush_timeout_ms": 200})
        peer.transport.pauseProducing()
        await client.when_ready()
        client.send_batch(numbered(150, 1000))
        assert await client.close() == 0
        peer.transport.resumeProducing()
        await until(lambda: peer.lost.called)
        assert self.successResultOf(peer.lost) is ConnectionDone
        assert messages_in(peer.data) == numbered(150, 1000)

    async def test_closing_in_mid_handshake_does_not_wait(self):
        client, peer = await self.linked_to_raw_server(secret("1:2"))
        client.send(1, b"held")
        await peer.read(len(START))
        assert await client.close() == 1

    async def test_garbage_from_the_server_is_one_warning(self):
        client, peer = await self.linked_to_raw_server()
        peer.transport.write(b"HTTP/1.1 400 Bad Request\r\n")
        await until(lambda: self.logs.warnings)
        assert client.status is ConnectionStatus.CONNECTING
        (warning,) = self.logs.warnings
        assert "a frame claims" in warning

    async def test_a_server_that_closes_at_the_first_bytes_is_suspected_of_tls(self):
        client, peer = await self.linked_to_raw_server()
        client.send(2, b"hi")
        await peer.read(len(HI))
        peer.hang_up()
        assert (await client.when_faulted()).endswith("tls.enable may be on there only")

    async def test_a_host_can_be_a_name(self):
        server = await self.context().bind("test", 0)
        self.context().connect("test", "localhost", server.port).send_batch(numbered(1))
        assert await receive(server, 1) == numbered(1)


class MismatchTests(transports.TransportTestCase):
    async def mismatch(self, server_conf, client_conf):
        server = await self.context(server_conf).bind("test", 0)
        client = self.context(client_conf | {NETTY + "max_retries": 3}).connect(
            "test", HOST, server.port
        )
        client.send_batch(numbered(2))
        return client, server

    async def test_a_wrong_secret_is_named_once_at_each_end(self):
        client, server = await self.mismatch(secret("hunter2"), secret("swordfish"))
        assert await client.when_closed() == 2
        assert await server.close() == 0
        at_server, at_client, giving_up = self.logs.warnings
        assert "the client has the wrong secret" in at_server
        assert "the server refused our secret" in at_client
        assert "gave up with 2 messages unsent" in giving_up
        assert not re.search("hunter2|swordfish", "".join(self.logs.lines()))

    async def test_authentication_at_the_client_only(self):
        client, _ = await self.mismatch({}, secret("1:2"))
        assert await client.when_closed() == 2
        at_server, giving_up = self.logs.warnings
        assert "authentication is off here but on there" in at_server
        assert "authentication is on here, and may be off there" in giving_up

    async def test_authentication_at_the_server_only(self):
        client, server = await self.mismatch(secret("1:2"), {})
        await client.when_ready()
        await client.close()
        assert (server.skipped, await server.close()) == (2, 0)
        (warning,) = self.logs.warnings
        assert "authentication is on here but off there" in warning
