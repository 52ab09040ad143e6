"""The netty transport inside TLS, on real sockets."""

import contextlib
import subprocess
import sys
from datetime import datetime
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest
from cryptography.hazmat.primitives import serialization
from OpenSSL import SSL
from twisted.internet import reactor
from twisted.internet.endpoints import TCP4ClientEndpoint, connectProtocol
from twisted.internet.task import Clock
from twisted.internet.testing import MemoryReactorClock

from support import transports
from support.certificates import AUTHORITY, STRANGER, TLS, pem_conf, pkcs12_conf
from support.transports import HOST, NETTY, SMALL, RawPeer, numbered, receive, secret, until
from txstorm.errors import BufferFull, ConfigError
from txstorm.interfaces import ConnectionStatus
from txstorm.plugins.netty import Context, diagnosis, tls
from txstorm.plugins.netty.protocol import VERDICT_SECONDS
from txstorm.transport import TransportFactory


class LinkTests(transports.TransportTestCase):
    def setUp(self):
        super().setUp()
        self.folder = Path(self.enterContext(TemporaryDirectory()))
        self.good = pem_conf(self.folder)

    async def carries(self, server_conf, client_conf):
        server = await self.context(server_conf).bind("test", 0)
        client = self.context(client_conf).connect("test", HOST, server.port)
        client.send_batch(numbered(3))
        assert await receive(server, 3) == numbered(3)
        assert self.logs.warnings == []
        return client.link._tls._connection

    async def causes(self, server_conf, client_conf):
        """Return what each end says of a link that must fail."""
        server = await self.context(server_conf).bind("test", 0)
        client = self.context(client_conf).connect("test", HOST, server.port)
        client.send_batch(numbered(2))
        faults = server.when_faulted(), client.when_faulted()
        at_server, at_client = await faults[0], await faults[1]
        unsent = await client.close()
        assert unsent == 2 or not (client.settings.tls or client.settings.authentication)
        assert await server.close() == 0
        assert any(at_server[1:] in line for line in self.logs.warnings)
        assert any(at_client in line for line in self.logs.lines())
        return at_server, at_client

    async def test_the_default_is_storms(self):
        connection = await self.carries(self.good, self.good)
        assert connection.get_protocol_version_name() == "TLSv1.3"
        assert connection.get_cipher_name() == "TLS_AES_256_GCM_SHA384"

    async def test_pkcs12_with_a_chain_a_java_truststore_and_sasl(self):
        issuer = AUTHORITY.create_child_ca().create_child_ca()
        conf = pkcs12_conf(self.folder, "hünter2", issuer) | secret("1:2")
        await self.carries(conf, conf)
        assert "hünter2" not in repr(self.logs.events)

    async def test_tls_1_2_with_a_suite_by_its_java_name(self):
        conf = self.good | {
            TLS + "ssl.protocols": "TLSv1.2",
            TLS + "ciphers": ["TLS_ECDHE_ECDSA_WITH_AES_128_GCM_SHA256"],
        }
        connection = await self.carries(conf, conf)
        assert connection.get_cipher_name() == "ECDHE-ECDSA-AES128-GCM-SHA256"

    async def test_a_clients_own_stores_come_first(self):
        other = pem_conf(self.folder, "other", STRANGER, STRANGER)
        own = {key.replace(TLS, TLS + "client."): self.good[key] for key in list(self.good)[1:]}
        await self.carries(self.good, other | own)

    async def test_an_intermediate_can_be_what_is_trusted(self):
        issuer = AUTHORITY.create_child_ca()
        conf = pem_conf(self.folder, "inner", issuer, issuer)
        await self.carries(conf, conf)

    async def test_a_stalled_server_bounds_the_client_and_closing_loses_nothing(self):
        client, server = await self.pair(self.good | SMALL)
        sent = []
        while not (server.full and client.pending):
            await client.when_writable()
            sent += (batch := numbered(20, 1000, len(sent)))
            client.send_batch(batch)
        with contextlib.suppress(BufferFull):
            while len(sent) < 2000:
                client.send_batch(batch := numbered(20, 1000, len(sent)))
                sent += batch
        assert len(sent) < 2000
        server.report_load({1: 1.0})
        closing = client.close()
        assert await receive(server, len(sent)) == sent
        assert await closing == 0
        assert self.logs.warnings == []

    async def test_a_server_that_says_nothing_is_taken_to_have_accepted(self):
        clock = Clock()
        server = await self.context(self.good).bind("test", 0)
        client = self.context(self.good).connect("test", HOST, server.port)
        await until(lambda: client.link)
        link = client.link
        link._reactor = clock
        receive_data = link.dataReceived
        link.dataReceived = lambda data: receive_data(data) if link.securing else None
        await until(lambda: not link.securing)
        assert client.status is ConnectionStatus.CONNECTING
        transports.elapse(clock, VERDICT_SECONDS)
        assert client.status is ConnectionStatus.READY

    async def test_an_untrusted_client_is_never_ready(self):
        for extra in {}, secret("1:2"):
            stranger = pem_conf(self.folder, "other", STRANGER)
            at_server, at_client = await self.causes(self.good | extra, stranger | extra)
            assert "the client's certificate is not trusted: no chain" in at_server
            assert "our certificate is not trusted by the server" in at_client

    async def test_an_untrusted_server(self):
        at_server, at_client = await self.causes(pem_conf(self.folder, "x", STRANGER), self.good)
        assert "our certificate is not trusted by the client" in at_server
        assert "the server's certificate is not trusted: no chain" in at_client

    async def test_an_expired_certificate(self):
        expired = pem_conf(self.folder, "old", not_after=datetime(2001, 1, 1))
        self.patch(tls.TlsSide, "_check_dates", lambda *_: None)  # As if it had expired since.
        assert "has expired" in (await self.causes(self.good, expired))[0]

    async def test_a_client_with_no_certificate(self):
        server = await self.context(self.good).bind("test", 0)
        context = self.context(self.good)
        context.credentials.current().client_tls.context = SSL.Context(SSL.TLS_METHOD)
        context.connect("test", HOST, server.port).send(1, b"")
        assert "the client gave no certificate" in await server.when_faulted()
        assert await server.close() == 0

    async def test_no_version_in_common(self):
        older = self.good | {TLS + "ssl.protocols": "TLSv1.2"}
        for cause in await self.causes(self.good, older):
            assert TLS + "ssl.protocols" in cause

    async def test_a_wrong_secret_inside_tls(self):
        at_server, at_client = await self.causes(self.good | secret("a"), self.good | secret("b"))
        assert "the client has the wrong secret" in at_server
        assert at_client == diagnosis.SECRET_UNANSWERED

    async def test_tls_at_the_server_only(self):
        for extra in {}, secret("1:2"):
            at_server, at_client = await self.causes(self.good | extra, extra)
            assert at_server.endswith(diagnosis.TLS_HERE_ONLY)
            assert at_client == diagnosis.TLS_THERE_ONLY

    async def test_tls_at_the_client_only(self):
        for extra in {}, secret("1:2"):
            at_server, at_client = await self.causes(extra, self.good | extra)
            assert at_server.endswith(diagnosis.TLS_THERE_ONLY)
            assert at_client.endswith(diagnosis.TLS_UNANSWERED)

    async def test_a_peer_that_never_starts_is_dropped(self):
        brief = {"txstorm.messaging.handshake.timeout.secs": 0.01}
        server = await self.context(self.good | brief).bind("test", 0)
        peer = await connectProtocol(TCP4ClientEndpoint(reactor, HOST, server.port), RawPeer())
        await peer.lost
        assert "no TLS handshake" in self.logs.warnings[0]


def complaint(conf):
    with pytest.raises(ConfigError) as caught:
        TransportFactory.make_context(conf)
    return str(caught.value)


@pytest.mark.parametrize(
    ("key", "value", "expected"),
    [
        ("keystore.path", None, "so set storm.messaging.netty.tls.keystore.path"),
        ("truststore.path", None, "so set storm.messaging.netty.tls.truststore.path"),
        (
            "client.keystore.path",
            "/absent.p12",
            "client.keystore.path is '/absent.p12', which cannot",
        ),
        ("keystore.password", "swordfish", "keystore.password is likely wrong"),
        ("truststore.password", None, "truststore.password is likely missing"),
        ("keystore.password", 31337, "must be quoted text"),
        ("ssl.protocols", "SSLv3", "use TLSv1.3, TLSv1.2 or both"),
        ("ciphers", "TLS_AES_128_GCM_SHA256,TLS_ROT13", "'TLS_ROT13', which OpenSSL does not"),
        ("ciphers", "TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256", "no suite for ['TLSv1.3']"),
    ],
)
def test_a_bad_setting_is_named(tmp_path, key, value, expected):
    text = complaint(pkcs12_conf(tmp_path, "hunter2") | {TLS + key: value})
    assert expected in text
    assert not any(password in text for password in ("hunter2", "swordfish", "31337"))


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        (b"\xfe\xed\xfe\xed\0\0\0\2", "keytool -importkeystore -srckeystore"),
        (b"", "neither PEM nor PKCS#12"),
        (AUTHORITY.cert_pem.bytes(), "has no private key"),
        (AUTHORITY.private_key_pem.bytes() + STRANGER.cert_pem.bytes(), "no certificate for its"),
        (AUTHORITY.cert_pem.bytes()[:200], "is cut short"),
    ],
    ids=["jks", "empty", "no key", "another's certificate", "cut short"],
)
def test_a_bad_keystore_is_explained(tmp_path, content, expected):
    conf = pem_conf(tmp_path)
    Path(conf[TLS + "keystore.path"]).write_bytes(content)
    assert expected in complaint(conf)


def test_a_pem_key_may_have_a_password(tmp_path):
    conf = pem_conf(tmp_path) | {TLS + "keystore.password": "hunter2"}
    assert TransportFactory.make_context(conf).certificate_expiries()
    key = serialization.load_pem_private_key(AUTHORITY.private_key_pem.bytes(), None)
    locked = key.private_bytes(
        serialization.Encoding.PEM,
        serialization.PrivateFormat.PKCS8,
        serialization.BestAvailableEncryption(b"hunter2"),
    )
    Path(conf[TLS + "keystore.path"]).write_bytes(AUTHORITY.cert_pem.bytes() + locked)
    assert TransportFactory.make_context(conf).certificate_expiries()
    assert "likely wrong" in complaint(conf | {TLS + "keystore.password": "other"})


def test_tls_allows_listening_beyond_loopback(tmp_path):
    context = Context(MemoryReactorClock())
    context.prepare(pem_conf(tmp_path) | {"txstorm.messaging.bind.host": "192.0.2.1"})
    context.bind("test", 6700)
    assert context.reactor.tcpServers[0][3] == "192.0.2.1"


def test_only_tls_needs_its_extra():
    script = (
        "import sys; sys.modules.update(OpenSSL=None, cryptography=None)\n"
        "from txstorm import TransportFactory\n"
        "print(type(TransportFactory.make_context({})).__name__)\n"
        f"TransportFactory.make_context({{'{NETTY}tls.enable': True}})"
    )
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.stdout == "Context\n"
    assert "pip install 'txstorm[tls]'" in done.stderr.splitlines()[-1]
