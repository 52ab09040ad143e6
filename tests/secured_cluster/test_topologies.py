"""What must hold however the cluster is secured."""

import os
import signal
import socket
from base64 import b64decode, b64encode
from contextlib import suppress
from pathlib import Path

import pytest
from kazoo.exceptions import NoAuthError
from secured_cluster.harness import JOB, PAYLOAD

from storm_cluster.harness import HERE, build_jar, until
from txstorm.cluster.storm.slot import AUTH_SCHEME
from txstorm.cluster.storm.thrift import storm, unpack


@pytest.fixture(scope="module")
def ticking(cluster):
    login = "--config", cluster.client / "storm.yaml"  # Unless it is held back, Nimbus shows it.
    done = cluster.txstorm("submit", JOB, "--workers=2", "-o", "db.password=hush-hush", *login)
    assert "links are authenticated" in done.err
    until(lambda: "acked 40" in cluster.logs("ticking"), lambda: cluster.logs("ticking"))
    return done


def test_nimbus_reads_the_counts_and_errors_that_workers_write(cluster, ticking):
    def emitted():
        (spout,) = (
            one for one in cluster.info("ticking").executors if one.component_id == "numbers"
        )
        return spout.stats.emitted[":all-time"].get("default", 0)

    until(lambda: emitted() >= 40 and cluster.errors("ticking"))
    assert "a passing trouble" in cluster.errors("ticking")[0]


def test_workers_beat_to_the_supervisor_and_to_nimbus_in_its_place(cluster, ticking):
    assert "Cannot beat" not in cluster.logs("ticking")
    supervisor = cluster.pid_of("supervisor")
    recoveries = cluster.logs("ticking").count("reach the Supervisor again")
    detours = cluster.logs("ticking").count("beating to Nimbus instead")
    os.kill(supervisor, signal.SIGSTOP)
    try:
        until(lambda: cluster.logs("ticking").count("beating to Nimbus instead") > detours)
    finally:
        os.kill(supervisor, signal.SIGCONT)
    until(lambda: cluster.logs("ticking").count("reach the Supervisor again") > recoveries)


def test_only_the_topology_may_read_what_its_workers_write(cluster, ticking):
    conf, beats = cluster.conf_of("ticking"), f"/workerbeats/{cluster.info('ticking').id}"
    with cluster.zookeeper(conf) as own, cluster.zookeeper(conf | {AUTH_SCHEME: None}) as other:
        names = own.get_children(beats)
        assert len(names) > 2
        for name in names:
            own.get(f"{beats}/{name}")
            with pytest.raises(NoAuthError):
                other.get(f"{beats}/{name}")


def test_another_user_may_list_it_but_not_kill_it(cluster, ticking):
    guest = "--config", cluster.client / "guest.yaml"
    assert "ticking" in cluster.txstorm("list", *guest).out
    done = cluster.attempt("kill", "ticking", "--wait=0", *guest)
    (line,) = done.err.splitlines()
    assert (done.status, "not authorized" in line) == (1, True)


def test_no_secret_is_shown(cluster, ticking):
    conf = cluster.conf_of("ticking")
    with cluster.zookeeper(conf) as zookeeper:
        packed, _ = zookeeper.get(f"/credentials/{cluster.info('ticking').id}")
    credentials = unpack(storm.Credentials, packed).creds
    tokens = [value for key, value in credentials.items() if "WORKER_TOKEN" in key]
    signatures = [unpack(storm.WorkerToken, b64decode(token)).signature for token in tokens]
    secrets = ["hush-hush", credentials["txstorm.secret"], *tokens, *cluster.users_secrets()]
    secrets += [b64encode(signature).decode() for signature in signatures]

    shown = [ticking.out, ticking.err, *cluster.errors("ticking")]
    for file in *cluster.sandbox.glob("logs/**/*.log*"), *Path("/proc").glob("[0-9]*/cmdline"):
        with suppress(FileNotFoundError, ProcessLookupError):  # The process has ended.
            shown.append(file.read_text(errors="replace"))
    assert "acked 40" in "".join(shown)
    assert [secret for secret in [*secrets, conf[PAYLOAD]] if secret in "".join(shown)] == []
    # Storm takes the payload only as a setting, and shows it to all who may read the settings.
    assert [secret for secret in secrets if secret in str(conf)] == []


def test_a_killed_topology_leaves_no_process(cluster, ticking):
    cluster.txstorm("kill", "ticking", "--wait=0")
    until(lambda: not cluster.workers_left())


def test_a_worker_that_cannot_start_says_so_in_the_ui(cluster):
    job = cluster.topology(
        """
        assert "resources" not in __file__, "not on this node"
        class Job(Topology):
            spout = Spout.spec()
        """
    )
    done = cluster.attempt("submit", job, "--exclude=*.out", "--exclude=*.err")
    assert (done.status, "not on this node" in done.err) == (1, True)
    cluster.txstorm("kill", "job", "--wait=0")


def test_java_and_python_workers_authenticate_each_other(cluster):
    job, jar = HERE / "jobs" / "mixed" / "mixed.py", build_jar(cluster.folder / "classes")
    options = "-o", f"folder={cluster.folder}", "-o", "topology.acker.executors=1"
    assert "links are authenticated" in cluster.txstorm("submit", job, "--jar", jar, *options).err
    until(lambda: len(cluster.notes("*-spout")) == 1000, lambda: cluster.logs("mixed"))
    assert sorted(n for verdict, n in cluster.notes("*-spout") if verdict == "failed") == ["7", "7"]

    (relay,) = (one for one in cluster.info("mixed").executors if one.component_id == "relay")
    with socket.create_connection((relay.host, relay.port), timeout=60) as link:
        link.sendall(b"\x00\x01\x00\x00\x00\x02hi\xff\x37")  # A batch of one task message.
        until(lambda: "authentication is on here" in cluster.logs("mixed"))
    assert cluster.conf_of("mixed")[PAYLOAD] not in cluster.logs("mixed")
