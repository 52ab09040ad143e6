"""Mutual TLS to Nimbus and to ZooKeeper."""

import pytest
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.serialization import pkcs12
from secured_cluster.harness import JOB

from support.certificates import STRANGER
from txstorm.cluster.storm.slot import ZOOKEEPER_SSL
from txstorm.errors import AssignmentError

CLIENT = "nimbus.thrift.tls.client."
PEM = serialization.Encoding.PEM


@pytest.fixture
def strangers(tmp_path):
    STRANGER.cert_pem.write_to_path(tmp_path / "root.pem")
    STRANGER.issue_cert("user").private_key_and_cert_chain_pem.write_to_path(tmp_path / "own.pem")
    return {
        "truststore.path": str(tmp_path / "root.pem"),
        "keystore.path": str(tmp_path / "own.pem"),
    }


def read_store(conf, name):
    with open(conf[f"{name}.path"], "rb") as file:
        return pkcs12.load_key_and_certificates(file.read(), conf[f"{name}.password"].encode())


def unlocked(key):
    return key.private_bytes(PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())


def test_a_key_and_a_certificate_may_be_pem_files(cluster):
    key, certificate, _ = read_store(cluster.login, f"{CLIENT}keystore")
    cluster.write("key.pem", unlocked(key).decode())
    cluster.write("cert.pem", certificate.public_bytes(PEM).decode())
    settings = "key.path=key.pem", "cert.path=cert.pem", "keystore.path=null"
    cluster.txstorm("list", *(f"-o{CLIENT}{setting}" for setting in settings))


def test_a_nimbus_that_we_do_not_trust_is_named(cluster, strangers):
    line = cluster.refusal(f"-o{CLIENT}truststore.path={strangers['truststore.path']}")
    assert f"its certificate is not trusted: no chain leads from it to {CLIENT}truststore" in line


def test_a_certificate_that_nimbus_does_not_trust_is_named(cluster, strangers):
    line = cluster.refusal(f"-o{CLIENT}keystore.path={strangers['keystore.path']}")
    assert "our certificate" in line


def test_a_wrong_password_is_named(cluster):
    line = cluster.refusal(f"-o{CLIENT}keystore.password=guessed")
    assert f"the password in {CLIENT}keystore.password is likely wrong" in line
    assert "guessed" not in line


def test_nimbus_must_have_the_name_that_was_dialled(cluster):
    by_number = f"--nimbus=127.0.0.1:{cluster.nimbus.address[1]}"
    assert "it does not name 127.0.0.1" in cluster.refusal(by_number)
    cluster.txstorm("list", by_number, "-otxstorm.nimbus.tls.check.hostname=false")


@pytest.mark.parametrize(
    ("store", "cause"),
    [("truststore.path", "its certificate is not trusted"), ("keystore.path", "our certificate")],
)
def test_a_worker_names_a_certificate_that_fails_at_zookeeper(cluster, strangers, store, cause):
    conf = cluster.nimbus.conf() | {ZOOKEEPER_SSL + store: strangers[store]}
    conf["storm.zookeeper.connection.timeout"] = 8000  # It goes on trying for this long.
    with pytest.raises(AssignmentError, match=cause), cluster.zookeeper(conf):
        pass


def test_with_pem_stores_a_worker_that_cannot_boot_says_so_in_the_ui(cluster):
    conf = cluster.nimbus.conf()
    key, certificate, _ = read_store(conf, f"{ZOOKEEPER_SSL}keystore")
    (root,) = read_store(conf, f"{ZOOKEEPER_SSL}truststore")[2]
    cluster.write("keystore", (unlocked(key) + certificate.public_bytes(PEM)).decode())
    cluster.write("truststore", root.public_bytes(PEM).decode())
    stores = [f"-o{ZOOKEEPER_SSL}{n}.path={cluster.folder / n}" for n in ("keystore", "truststore")]
    done = cluster.attempt(
        "submit", JOB, "--name=broken", *stores, "--python", cluster.broken_python()
    )
    assert (done.status, "do not import" in done.err) == (1, True)
