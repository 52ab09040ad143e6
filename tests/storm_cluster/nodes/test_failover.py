"""Two Nimbuses, of which the leader is killed. It is started again, so either may lead next."""

import signal

import pytest

from storm_cluster.harness import until
from storm_cluster.nodes.faults import NO_TIMEOUT

NIMBUSES = {"nimbus1", "nimbus2"}


@pytest.fixture
def leader(cluster):
    """Its host, once both are up."""

    def hosts():
        return {one.host for one in cluster.nimbus.call("getClusterInfo").nimbuses}

    until(lambda: hosts() == NIMBUSES)
    return cluster.leading_host()


def await_copy(cluster, leader):
    """A follower takes over only if it has the three files of each topology."""
    (follower,) = NIMBUSES - {leader}
    files = f"{follower}/local/blobs/*/data_{cluster.info('steady').id}-*/data"
    until(lambda: len(list(cluster.sandbox.glob(files))) == 3)


def assert_runs_once(cluster, flow, submit):
    assert submit.wait(250).status == 0, submit.err
    assert "steady is up, on 3 workers" in submit.err
    assert [one.name for one in cluster.nimbus.call("getClusterInfo").topologies] == ["steady"]
    assert len(flow.send()) == 3


def test_submit_waits_for_the_successor_of_a_leader_that_has_just_died(cluster, flow, leader):
    """If it restarts before its old session expires, it answers, but does not lead."""
    cluster.signal("nimbus", leader, signal.SIGKILL)
    submit = cluster.start("txstorm", *flow.submit("--workers=3"))
    assert_runs_once(cluster, flow, submit)
    assert cluster.leading_host() != leader


def test_submit_uploads_again_if_the_leader_dies_before_it_accepts(cluster, flow, leader):
    log = cluster.sandbox / "logs" / leader / "nimbus.log"
    start = len(log.read_text())
    # The leader waits for more copies than there can be, and so does its successor, for a while.
    slow = "topology.min.replication.count=3", "topology.max.replication.wait.time.sec=10"
    submit = cluster.start("txstorm", *flow.submit("--workers=3", "-o", slow[0], "-o", slow[1]))
    until(lambda: "WAITING..." in log.read_text()[start:], lambda: submit.err)
    cluster.signal("nimbus", leader, signal.SIGKILL)
    assert_runs_once(cluster, flow, submit)
    assert submit.err.count("uploading") >= 2


def test_submit_sees_its_workers_up_through_the_next_leader(cluster, flow, leader):
    submit = cluster.start("txstorm", *flow.submit("--workers=3"))
    submit.expect("submitted steady")
    cluster.signal("nimbus", leader, signal.SIGKILL)
    assert_runs_once(cluster, flow, submit)
    assert submit.err.count("uploading") == 1
    assert "for a Nimbus to lead" in submit.err


def test_a_run_goes_on_and_the_next_leader_manages_it(cluster, flow, leader):
    cluster.txstorm(*flow.submit("--workers=3", *NO_TIMEOUT))
    workers = flow.send()
    await_copy(cluster, leader)
    cluster.signal("nimbus", leader, signal.SIGKILL)
    assert flow.send() == workers
    cluster.txstorm("deactivate", "steady")
    assert cluster.leading_host() != leader
    until(lambda: flow.spout()[0] == "inactive")
    cluster.txstorm("activate", "steady")
    assert flow.send() == workers
    assert not flow.numbers("failed")

    cluster.txstorm("rebalance", "steady", "--workers=2", "--wait=1")
    until(lambda: len(flow.send() - workers) == 2)


def test_kill_sees_the_topology_gone_through_the_next_leader(cluster, flow, leader):
    cluster.txstorm(*flow.submit())
    await_copy(cluster, leader)
    kill = cluster.start("txstorm", "kill", "steady", "--wait=10")
    kill.expect("to finish what is in flight")
    cluster.signal("nimbus", leader, signal.SIGKILL)
    assert kill.wait().status == 0, kill.err
    assert cluster.leading_host() != leader
    assert cluster.nimbus.call("getClusterInfo").topologies == []
