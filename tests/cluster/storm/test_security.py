"""Logins, against servers that misbehave. `make test-secured` has the real daemons."""

import socket
import ssl
import struct
import subprocess
import sys
from contextlib import contextmanager, suppress
from threading import Thread

import pytest

from support.certificates import AUTHORITY, STRANGER
from support.slots import make_slot
from txstorm.cluster.storm import resources, security
from txstorm.cluster.storm.client.nimbus import seeds_of
from txstorm.cluster.storm.manifest import Manifest
from txstorm.cluster.storm.security.jaas import Login
from txstorm.cluster.storm.security.sasl import Digest
from txstorm.cluster.storm.thrift import ThriftError, connect
from txstorm.cluster.storm.thrift.transport import LoginError
from txstorm.errors import ConfigError
from txstorm.wire.sasl import DigestClient

JAAS = r"""// As an administrator might write it.
StormServer { a.Module required user_bob="other"; };
StormClient {
    a.First optional username=nobody debug=true;  /* A comment; with
    a "quote". */
    a.Second$Inner required
    username='bob' password="hu//sh \"\\\101;é" ticketCache="${user.home}${/}cache";
};
"""
CLIENT = "nimbus.thrift.tls.client."
USE_TLS = {"nimbus.thrift.client.use.tls": True}


@pytest.mark.parametrize(
    "data", [JAAS.encode(), JAAS.replace("\n", "\r\n\r\n").encode("utf-8-sig")], ids=["LF", "BOM"]
)
def test_a_jaas_file_is_read_as_java_reads_it(tmp_path, monkeypatch, data):
    monkeypatch.setenv("HOME", "/home/bob")
    (tmp_path / "jaas").write_bytes(data)
    login = Login.read(str(tmp_path / "jaas"))
    assert (login.get("username"), login.get("password")) == ("bob", 'hu//sh "\\A;é')
    assert (login.get("ticketCache"), login.is_on("debug")) == ("/home/bob/cache", True)
    assert "hu//sh" not in repr(login)


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"", "has no StormClient section"),
        (JAAS.encode() * 2, "has 2 StormClient sections"),
        pytest.param(JAAS.encode() + b" " * 2**20, "too large", id="large"),
        (b"# hush\n" + JAAS.encode(), "line 1: a comment starts with //"),
        ("StormClient { M required password=“hush”; };".encode(), "use straight quotes"),
        (b'StormClient {\nM required password="hush"\n};', "`;` on line 3"),
        (b'StormClient {\nM required password "hush";\n};', "`=` on line 2"),
        (b'StormClient {\nM required password="hush;\n};', "quoted value on line 2"),
        (b'StormClient { M required password="hush"; }\n', "`;` on line 1"),
        (b'StormClient { M required password="hush"; };', "has no username"),
        (b'StormClient { M required username=a password="${hush}"; };', "write it out"),
        (JAAS.encode("utf-16"), "not UTF-8"),
    ],
)
def test_a_bad_jaas_file_is_explained_and_never_quoted(tmp_path, data, message):
    (tmp_path / "jaas").write_bytes(data)
    conf = {"storm.thrift.transport": security.DIGEST, security.JAAS_FILE: tmp_path / "jaas"}
    with pytest.raises(ConfigError, match=message) as raised:
        security.transport_to("nimbus", conf)
    assert "hush" not in str(raised.value)


@pytest.mark.parametrize(
    ("conf", "message"),
    [
        ({"nimbus.thrift.transport": security.DIGEST}, "set java.security.auth.login.config"),
        ({"storm.thrift.transport": "org.example.Mine"}, "cannot run a Java plugin"),
        ({"storm.thrift.transport": security.TLS}, "so set nimbus.thrift.client.use.tls"),
        ({"nimbus.thrift.client.use.tls": "true"}, "without quotes"),
        (USE_TLS, f"set {CLIENT}truststore.path"),
    ],
)
def test_half_a_login_is_refused_and_not_taken_for_none(conf, message):
    with pytest.raises(ConfigError, match=message):
        security.transport_to("nimbus", conf)


def test_tls_has_a_port_of_its_own():
    assert seeds_of(USE_TLS | {"nimbus.thrift.tls.port": 7}) == [("localhost", 7)]
    with pytest.raises(ConfigError, match="no usual port for TLS"):
        seeds_of(USE_TLS)


def test_kerberos_names_its_extra():
    script = (
        "import sys; sys.modules['gssapi'] = None; import txstorm.cluster.storm.security.kerberos"
    )
    done = subprocess.run([sys.executable, "-P", "-c", script], capture_output=True, text=True)
    assert "the `kerberos` extra" in done.stderr


def test_digest_md5_gives_the_rfcs_own_example():
    client = DigestClient("chris", "secret", "imap", b"OA6MHXh6VqTrRk")
    response = client.respond(b'realm="elwood.innosoft.com",nonce="OA6MG9tEQGm2hh",qop="auth"')
    assert b"response=d388dad90d4bbd760a152321f2143af7" in response
    assert client.verify(b"rspauth=ea40f60335c427b5527b84dbabcdfffd")


@contextmanager
def server_that_says(reply, context=None):
    """Gives its address, and a list that has all that it was sent by the time that it closes."""
    heard = []

    def serve():
        with suppress(OSError), server.accept()[0] as plain:
            link = context.wrap_socket(plain, server_side=True) if context else plain
            with link:
                heard.append(link.recv(4096))
                link.sendall(reply)
                heard.extend(iter(lambda: link.recv(4096), b""))

    with socket.create_server(("127.0.0.1", 0)) as server:
        (thread := Thread(target=serve, daemon=True)).start()
        yield server.getsockname(), heard
        thread.join()


def sasl(status, body):
    return struct.pack(">BI", status, len(body)) + body


CHALLENGE = b'realm="localhost",nonce="n"'


@pytest.mark.parametrize(
    ("reply", "error", "message"),
    [
        (sasl(5, CHALLENGE), LoginError, "did not follow DIGEST-MD5 to the end"),
        (sasl(2, CHALLENGE) + sasl(5, b""), LoginError, "lacks its rspauth"),
        (sasl(2, CHALLENGE) + sasl(5, b"rspauth=0"), LoginError, "does not know our password"),
        (sasl(3, b"No\n\x1b[2J"), LoginError, r"rejects my login \(No\\n\\x1b"),
        (sasl(3, b"Unsupported mechanism type X"), LoginError, "storm.thrift.transport"),
        (b"\x02\x7f\xff\xff\xff", ThriftError, "not SASL"),
        (b"HTTP/1.1 400", ThriftError, "not SASL"),
    ],
)
def test_a_server_that_does_not_prove_itself_gets_no_call(reply, error, message):
    with (
        server_that_says(reply) as (address, heard),
        pytest.raises(error, match=message),
        connect(*address, 30, Digest("bob", "hush", "my login")) as call,
    ):
        call("getNimbusConf")
    assert b"DIGEST-MD5" in heard[0]
    assert b"getNimbusConf" not in b"".join(heard)


REPLY = b"\x80\x01\x00\x02\0\0\0\x0dgetNimbusConf\0\0\0\0\x0b\0\0"


def ask_by_tls(folder, reply, ours=AUTHORITY, theirs=AUTHORITY, name="127.0.0.1", **conf):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.verify_mode = ssl.CERT_REQUIRED
    theirs.issue_cert(name).configure_cert(context)
    AUTHORITY.configure_trust(context)
    ours.issue_cert("bob").private_key_and_cert_chain_pem.write_to_path(folder / "keystore")
    AUTHORITY.cert_pem.write_to_path(folder / "truststore")
    conf |= {f"{CLIENT}{kind}.path": str(folder / kind) for kind in ("keystore", "truststore")}
    transport = security.transport_to("nimbus", USE_TLS | conf)
    with server_that_says(reply, context) as (address, _), connect(*address, 30, transport) as call:
        return call("getNimbusConf")


def test_with_tls_a_reply_has_no_frame_but_still_a_bound(tmp_path):
    assert ask_by_tls(tmp_path, REPLY + b"\0\0\0\x02{}\0") == "{}"
    for size in b"\x7f\xff\xff\xff", b"\xff\xff\xff\xff":
        with pytest.raises(ThriftError, match="is over"):
            ask_by_tls(tmp_path, REPLY + size)


@pytest.mark.parametrize(
    ("case", "message"),
    [
        ({"theirs": STRANGER}, f"no chain leads from it to {CLIENT}truststore.path"),
        ({"name": "other"}, "does not name 127.0.0.1.*txstorm.nimbus.tls.check.hostname"),
        ({"ours": STRANGER}, "our certificate"),
        ({f"{CLIENT}keystore.password.env": "NO_SUCH_VARIABLE"}, "is unset"),
    ],
)
def test_a_certificate_that_fails_is_named(tmp_path, case, message):
    with pytest.raises((LoginError, ConfigError, ConnectionResetError), match=message):
        ask_by_tls(tmp_path, b"", **case)


def test_a_worker_that_runs_as_its_submitter_may_write_only_where_it_must(tmp_path):
    slot = make_slot(tmp_path, numbered=["app/data/new/%C3%A9"])
    folders = [slot.path("resources", name) for name in ("numbered", "app", "app/data")]
    for folder in folders:
        folder.mkdir(exist_ok=True)
    (folders[0] / "0").touch()
    for folder in folders:
        folder.chmod(0o570)  # As Storm's worker-launcher leaves them.
    resources.restore_files(slot, Manifest.read(slot))
    assert [folder.stat().st_mode & 0o777 for folder in folders] == [0o770, 0o570, 0o770]
    slot.path("words").symlink_to("blob")
    resources.link_blobs(slot, {"topology.blobstore.map": {"words": {}}})
    assert folders[1].stat().st_mode & 0o777 == 0o770
