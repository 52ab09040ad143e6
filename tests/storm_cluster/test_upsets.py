"""One running topology, through faults and commands. The last test kills it."""

import json
import os
import signal
import socket
import time

import pytest

from storm_cluster.flow import Flow
from storm_cluster.harness import until
from support.watching import get
from txstorm.errors import ClusterError

WATCH_OFFSET = 1000


@pytest.fixture(scope="module")
def flow(cluster):
    flow = Flow(cluster)
    cluster.txstorm(*flow.submit("--workers=2", "-o", f"txstorm.watch.port.offset={WATCH_OFFSET}"))
    return flow


def test_every_worker_is_watched_from_the_port_of_one(cluster, flow):
    pids = flow.send()
    address = f"127.0.0.1:{cluster.info('steady').executors[0].port + WATCH_OFFSET}"
    view = json.loads(cluster.txstorm("top", address, "--json").out)
    assert {worker["pid"] for worker in view["workers"]} == pids
    assert 'txstorm_acked_total{component="sink"' in get(address, "/metrics")[1]
    assert get(address, "/health") == (200, "ok\n")


def test_nimbus_does_not_show_the_password_that_the_spout_got(cluster, flow):
    shown = cluster.nimbus.call("getTopologyConf", cluster.info("steady").id)
    assert (json.loads(shown)["folder"], "hush" in shown) == (str(cluster.folder), False)


def test_a_stranger_is_turned_away(cluster, flow):
    port = cluster.info("steady").executors[0].port
    with socket.create_connection(("127.0.0.1", port), timeout=60) as link:
        link.sendall(b"\x00\x01\x00\x00\x00\x02hi\xff\x37")  # A batch of one task message.
        until(lambda: "authentication is on here" in cluster.logs("steady"))


def test_a_killed_worker_is_restarted_and_every_tuple_is_acked(cluster, flow):
    (victim,) = flow.send() - {flow.spout()[1]}
    cluster.write(f"keep-{victim}", "")
    batch = flow.offer()
    until(lambda: victim in flow.pids_that_saw(batch))
    os.kill(victim, signal.SIGKILL)
    flow.await_acks()
    assert flow.numbers("failed") & set(batch)
    after = flow.send()
    assert len(after) == 2
    assert victim not in after


def test_workers_beat_to_nimbus_while_the_supervisor_is_away(cluster, flow):
    workers, supervisor = flow.send(), cluster.pid_of("supervisor")
    os.kill(supervisor, signal.SIGSTOP)
    try:
        until(lambda: "beating to Nimbus instead" in cluster.logs("steady"))
    finally:
        os.kill(supervisor, signal.SIGCONT)
    assert flow.send() == workers


def test_tuples_flow_while_zookeeper_is_away_and_nimbus_restarts(cluster, flow):
    workers = flow.send()
    session = cluster.nimbus.conf()["storm.zookeeper.session.timeout"] / 1000

    def flow_until(condition):
        until(lambda: assert_flows() or condition())

    def assert_flows():
        assert flow.send() == workers

    zookeeper, back = cluster.pid_of("zookeeper"), time.monotonic() + session + 3
    os.kill(zookeeper, signal.SIGSTOP)
    try:
        flow_until(lambda: time.monotonic() > back)
    finally:
        os.kill(zookeeper, signal.SIGCONT)

    nimbus = cluster.pid_of("nimbus")
    os.kill(nimbus, signal.SIGKILL)
    flow_until(lambda: cluster.pid_of("nimbus") != nimbus and leads(cluster))
    assert_flows()


def leads(cluster):
    try:
        summary = cluster.nimbus.call("getClusterInfo")
    except ClusterError:
        return False
    return any(nimbus.is_leader for nimbus in summary.nimbuses) and summary.supervisors


def test_deactivate_and_activate(cluster, flow):
    cluster.txstorm("deactivate", "steady")
    until(lambda: flow.spout()[0] == "inactive")
    batch = flow.offer()
    assert " INACTIVE " in cluster.txstorm("list").out
    assert not flow.pids_that_saw(batch)
    cluster.txstorm("activate", "steady")
    flow.await_acks()


def test_rebalance_from_two_workers_to_three(cluster, flow):
    before = flow.send()
    cluster.txstorm("rebalance", "steady", "--workers=3", "--wait=1")
    until(lambda: not before.intersection(cluster.workers_left()))
    assert len(flow.send()) == 3


def test_kill_leaves_no_process(cluster, flow):
    """Nor the bolts' children, from this worker or any before it."""
    assert flow.send() < set(cluster.workers_left())
    cluster.txstorm("kill", "steady", "--wait=1")
    assert "steady" not in cluster.txstorm("list").out
    until(lambda: not cluster.workers_left(), cluster.workers_left)
