"""DIGEST-MD5 to Nimbus, and a worker's tokens, which use it under Kerberos too."""

from base64 import b64decode, b64encode

import pytest
from secured_cluster.harness import JOB, PAYLOAD

from storm_cluster.harness import until
from txstorm.cluster.storm import security
from txstorm.cluster.storm.slot import AUTH_SCHEME
from txstorm.cluster.storm.thrift import pack, storm, unpack
from txstorm.cluster.storm.thrift.binary import I32, define

WholeToken = define("WholeToken", service=(1, I32), info=(2, bytes), signature=(3, bytes))


@pytest.mark.parametrize("user", ["user", "nobody"])
def test_a_wrong_login_is_named(cluster, user):
    cluster.write("my.jaas", f'StormClient {{ M required username={user} password="guessed"; }};')
    line = cluster.refusal("-o", f"{security.JAAS_FILE}=my.jaas")
    assert "rejects the username or password in my.jaas" in line
    assert "guessed" not in line


def test_the_files_of_a_login_are_not_sent(cluster):
    cluster.write("pin.txt", "hush")
    cluster.write("mine.conf", (cluster.client / "user.jaas").read_text())
    job = cluster.topology("class Job(Topology):\n    spout = Spout.spec()")
    files = (
        f"{security.JAAS_FILE}=mine.conf",
        "nimbus.thrift.tls.client.keystore.password.file=pin.txt",
    )
    options = "--timeout=0", "--exclude=*.out", "--exclude=*.err"
    done = cluster.txstorm("submit", job, *options, *(f"-o{file}" for file in files))
    cluster.txstorm("kill", "job", "--wait=0")
    assert "left out mine.conf" in done.err
    assert "left out pin.txt" in done.err


def test_a_client_that_does_not_log_in_is_told_what_to_set(cluster):
    done = cluster.attempt("list", "-o", "storm.thrift.transport=null")
    assert (done.status, "storm.thrift.transport" in done.err) == (1, True)


def test_a_worker_that_cannot_boot_says_so_in_the_ui(cluster):
    done = cluster.attempt("submit", JOB, "--name=broken", "--python", cluster.broken_python())
    assert (done.status, "do not import" in done.err) == (1, True)
    cluster.txstorm("kill", "broken", "--wait=0")


def test_a_worker_names_a_bad_token_and_takes_up_the_one_that_replaces_it(cluster):
    """A token lasts an hour at least. But Nimbus renews a missing one as it does an old one."""

    def logged(text):
        return lambda: text in cluster.logs("renewed").rpartition("Cannot beat")[2]

    cluster.txstorm("submit", JOB, "--name=renewed", "-o", "db.password=hush-hush")
    conf, path = cluster.nimbus.conf(), f"/credentials/{cluster.info('renewed').id}"
    as_nimbus = conf | {AUTH_SCHEME: "digest", PAYLOAD: conf["storm.zookeeper.auth.payload"]}
    with cluster.zookeeper(as_nimbus) as zookeeper:
        credentials = unpack(storm.Credentials, zookeeper.get(path)[0]).creds
        key = "STORM_WORKER_TOKEN_SUPERVISOR"
        token = unpack(WholeToken, b64decode(credentials.pop(key)))
        spoilt = b64encode(pack(WholeToken(token.service, token.info, b"wrong"))).decode()
        zookeeper.set(path, pack(storm.Credentials(credentials | {key: spoilt})))
        until(logged("it rejects the worker token"), lambda: cluster.logs("renewed"))
        zookeeper.set(path, pack(storm.Credentials(credentials)))
    until(logged("reach the Supervisor again"), lambda: cluster.logs("renewed"))
    assert "Cannot beat to Nimbus" not in cluster.logs("renewed")
