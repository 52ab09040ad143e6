import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from support import vectors
from txstorm.wire.frames import Control, MessageDecoder, SaslToken
from txstorm.wire.sasl import AuthenticationError, SaslClient, SaslServer

ROWS = {row["name"]: row for row in vectors.load("sasl")}
every_row = pytest.mark.parametrize("row", ROWS.values(), ids=list(ROWS))


def recorded(row, sender):
    frames = [each for each in row["frames"] if each["kind"].startswith("sasl")]
    return b"".join(bytes.fromhex(each["hex"]) for each in frames if each["from"] == sender)


def nonce(row, name):
    return re.search(rf',{name}="(.*?)"', row["frames"][2]["text"])[1].encode()


def answer(handshake, data):
    return b"".join(handshake.receive(frame) for frame in MessageDecoder(0).feed(data))


def challenged_server():
    row = ROWS["ok"]
    server = SaslServer(row["server_secret"], nonce(row, "nonce"))
    server.start()
    server.receive(Control.SASL_START)
    return server, row["frames"][2]["text"].encode()


def started_client():
    client = SaslClient("name", "secret")
    client.start()
    return client


@every_row
def test_the_client_writes_what_a_jvm_client_wrote(row):
    client = SaslClient(row["client_topology"], row["client_secret"], nonce(row, "cnonce"))
    assert client.start() + answer(client, recorded(row, "server")) == recorded(row, "client")
    assert client.complete == row["authenticated"]
    assert client.awaiting_verdict != row["authenticated"]


@every_row
def test_the_server_writes_what_a_jvm_server_wrote(row):
    server = SaslServer(row["server_secret"], nonce(row, "nonce"))
    assert server.start() == b""
    if row["authenticated"]:
        assert answer(server, recorded(row, "client")) == recorded(row, "server")
    else:
        with pytest.raises(AuthenticationError, match="the client has the wrong secret"):
            answer(server, recorded(row, "client"))
    assert server.complete == row["authenticated"]


@given(st.text(max_size=50), st.text(min_size=1))
def test_the_two_roles_agree(name, secret):
    client, server = SaslClient(name, secret), SaslServer(secret)
    server.start()
    answer(client, answer(server, answer(client, answer(server, client.start()))))
    assert client.complete
    assert server.complete


def test_a_recorded_response_does_not_open_a_new_connection():
    server = SaslServer(ROWS["ok"]["server_secret"])
    server.start()
    with pytest.raises(AuthenticationError, match="wrong nonce"):
        answer(server, recorded(ROWS["ok"], "client"))


@pytest.mark.parametrize(
    ("old", "new", "complaint"),
    [
        (b"null/default", b"null/other", "wrong digest-uri"),
        (b'realm="default"', b'realm="other"', "wrong realm"),
        (b"nc=00000001", b"nc=00000002", "wrong nc"),
        (b"qop=auth", b"qop=auth-conf", "wrong qop"),
        (b"cnonce=", b"other=", "lacks its cnonce"),
        (b"qop=auth", b"qop=auth,response=0", "malformed"),
        (b"qop=auth", b'qop="auth', "malformed"),
        (b"d29y", b"\xff\xfe", "wrong secret"),
    ],
)
def test_a_changed_response_is_refused_with_no_second_try(old, new, complaint):
    server, response = challenged_server()
    with pytest.raises(AuthenticationError, match=complaint):
        server.receive(SaslToken(response.replace(old, new)))
    with pytest.raises(AuthenticationError, match="outside the SASL exchange"):
        server.receive(SaslToken(response))
    assert not server.complete


def test_the_server_takes_any_spelling_of_a_response():
    server, response = challenged_server()
    respelt = response.replace(b",qop=auth", b"").replace(b",nc=00000001", b' ,, NC = "0000000\\1"')
    server.receive(SaslToken(respelt))
    assert server.complete


@given(st.binary() | st.text('a=",\\ ').map(str.encode))
def test_garbage_raises_only_our_error(token):
    for handshake in challenged_server()[0], started_client():
        with pytest.raises(AuthenticationError):
            handshake.receive(SaslToken(token))


@pytest.mark.parametrize("frame", [Control.SASL_COMPLETE, SaslToken(b"rspauth=" + b"0" * 32)])
def test_the_client_needs_the_servers_proof(frame):
    client = started_client()
    client.receive(SaslToken(b'nonce="n"'))
    with pytest.raises(AuthenticationError, match=r"in place of a SASL token|server has the wrong"):
        client.receive(frame)
    assert not client.complete


def test_the_client_needs_plain_auth_among_the_offers():
    response = started_client().receive(SaslToken(b'nonce="a\\"b",qop="auth-int, auth"'))
    assert b'nonce="a\\"b"' in response
    with pytest.raises(AuthenticationError, match="signing"):
        started_client().receive(SaslToken(b'nonce="n",qop="auth-int"'))


def test_the_server_needs_the_start_first():
    server = SaslServer("secret")
    server.start()
    with pytest.raises(AuthenticationError, match="in place of SASL_START"):
        server.receive(SaslToken(b""))
