"""TLS with a certificate at each end."""

import random
import subprocess

import pytest

from interop.harness.direction import HELLO, assert_same, sasl
from support.certificates import STRANGER, TLS, pem_conf, pkcs12_conf
from support.processes import until

pytestmark = pytest.mark.needs("tls")

PASSWORD = "change-it"
INTRUSION = [(1, b"from a stranger")]


def at_both_ends(conf):
    """Storm's client does not fall back on the server's stores."""
    return conf | {key.replace(TLS, TLS + "client."): conf[key] for key in conf if "store" in key}


@pytest.fixture
def trusted(tmp_path):
    return at_both_ends(pkcs12_conf(tmp_path, PASSWORD))


def test_messages_and_reports(direction, trusted, conf):
    client, server = direction.link(trusted | conf)
    messages = [(1, b"%d" % number) for number in range(100_000)]
    messages.append((2, random.Random(7).randbytes(10 * 2**20)))
    client.send(messages)
    assert_same(server.take(len(messages)), messages)
    server.report_backpressure([1], [2])
    until(lambda: client.backpressured() == {1})
    server.report_load({1: 0.75})
    until(lambda: client.loads() == {1: 0.75})


def test_the_server_restarts(direction, trusted):
    conf = trusted | sasl()
    client, server = direction.link(conf)
    server.close()
    until(lambda: not client.is_ready())
    server = direction.receiver.server(conf, server.port)
    client.await_link(server, again=True)
    client.send(HELLO)
    assert server.take(1) == HELLO


def test_tls_1_2_when_both_ask_for_it(direction, trusted):
    ciphers = ["TLS_ECDHE_ECDSA_WITH_AES_256_GCM_SHA384"]
    direction.link(trusted | {TLS + "ssl.protocols": "TLSv1.2", TLS + "ciphers": ciphers})


def test_pem_at_our_end(direction, trusted, tmp_path):
    ours = pem_conf(tmp_path)
    sending, receiving = (ours, trusted) if direction.sender.is_ours else (trusted, ours)
    direction.join(direction.receiver.server(receiving), sending)


@pytest.fixture(scope="module")
def made_by_keytool(tmp_path_factory):
    folder = tmp_path_factory.mktemp("keytool")
    for store, command in [
        ("keystore", "-genkeypair -keyalg RSA -dname CN=worker"),
        ("keystore", "-exportcert -file worker.der"),
        ("truststore", "-importcert -file worker.der -noprompt"),
    ]:
        options = ["-alias", "worker", "-keystore", f"{store}.p12", "-storepass", PASSWORD]
        subprocess.run(["keytool", *command.split(), *options], cwd=folder, check=True)
    conf = {TLS + "enable": True}
    for store in "keystore", "truststore":
        conf[f"{TLS}{store}.path"] = str(folder / f"{store}.p12")
        conf[f"{TLS}{store}.password"] = PASSWORD
    return at_both_ends(conf)


def test_self_signed_stores_from_javas_keytool(direction, made_by_keytool):
    direction.link(made_by_keytool)


@pytest.fixture
def untrusted(tmp_path):
    (tmp_path / "stranger").mkdir()
    return at_both_ends(pkcs12_conf(tmp_path / "stranger", PASSWORD, STRANGER))


def await_complaint(client, ours, words):
    def complained():
        client.send(INTRUSION)
        return words in ours.log

    until(complained, lambda: ours.log)


def test_an_untrusted_client(direction, ours, trusted, untrusted):
    server = direction.receiver.server(trusted)
    await_complaint(direction.sender.client(server.port, untrusted), ours, "certificate")
    direction.join(server, trusted)


def test_an_untrusted_server(direction, ours, trusted, untrusted):
    server = direction.receiver.server(untrusted)
    await_complaint(direction.sender.client(server.port, trusted), ours, "certificate")
    assert server.poll(1) == []


def test_tls_at_the_server_only(direction, ours, trusted):
    server = direction.receiver.server(trusted)
    await_complaint(direction.sender.client(server.port), ours, TLS + "enable")
    direction.join(server, trusted)


def test_tls_at_the_client_only(direction, ours, trusted):
    server = direction.receiver.server()
    conf = trusted | {"txstorm.messaging.handshake.timeout.secs": 0.5}
    await_complaint(direction.sender.client(server.port, conf), ours, TLS + "enable is o")
