"""The netty transport on real sockets, against peers that a test drives by hand."""

import re
from functools import partial

from twisted.internet.error import ConnectionDone

from support import transports, vectors
from support.transports import (
    NETTY,
    messages_in,
    numbered,
    receive,
    secret,
    until,
)
from txstorm.interfaces import ConnectionStatus
from txstorm.plugins.netty import client as client_module
from txstorm.plugins.netty import server as netty_server
from txstorm.transport import MessageBatch, TaskMessage
from txstorm.wire.sasl import SaslClient, SaslServer

RECORDING = vectors.load("sasl")[0]
START, CHALLENGE, RESPONSE, PROOF, COMPLETE, BACKPRESSURE, HI, EOB = (
    bytes.fromhex(frame["hex"]) for frame in RECORDING["frames"]
)
SERVER_NONCE, CLIENT_NONCE = re.findall(rb'nonce="(.*?)"', RESPONSE)
RECORDED_CONF = secret(RECORDING["server_secret"]) | {"topology.name": "wordcount"}
LOAD_REPORT = bytes.fromhex("ffff0000000f820e000202020a0000000000000000ff37")


class ServerTests(transports.TransportTestCase):
    async def test_a_jvm_clients_recording_with_tasks_in_mid_handshake(self):
        self.patch(netty_server, "SaslServer", partial(SaslServer, nonce=SERVER_NONCE))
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

    async def test_stray_control_frames_are_ignored(self):
        server = await self.context().bind("test", 0)
        peer = await self.raw_client(server)
        peer.transport.write(HI + b"\xff\x9c\xff\x38\xfe\x70" + BACKPRESSURE + HI)
        assert await receive(server, 2) == [TaskMessage(2, b"hi")] * 2
        assert self.logs.warnings == []


class ClientTests(transports.TransportTestCase):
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

    async def test_a_host_can_be_a_name(self):
        server = await self.context().bind("test", 0)
        self.context().connect("test", "localhost", server.port).send_batch(numbered(1))
        assert await receive(server, 1) == numbered(1)


class TimedClientTests(transports.ClockedTestCase):
    async def test_what_the_kernel_holds_at_the_deadline_still_arrives(self):
        client, peer = await self.linked_to_raw_server({NETTY + "flush_timeout_ms": 1000})
        peer.transport.pauseProducing()
        await client.when_ready()
        client.send_batch(numbered(150, 1000))
        closing = client.close()
        await until(lambda: client.link._all_written)
        self.assertNoResult(closing)
        await self.elapse(1)
        assert await closing == 0
        peer.transport.resumeProducing()
        assert await peer.lost is ConnectionDone
        assert messages_in(peer.data) == numbered(150, 1000)

    async def test_a_server_that_closes_at_the_first_bytes_is_suspected_of_tls(self):
        client, peer = await self.linked_to_raw_server()
        client.send(2, b"hi")
        await peer.read(len(HI))
        peer.hang_up()
        assert (await client.when_faulted()).endswith("tls.enable may be on there only")
