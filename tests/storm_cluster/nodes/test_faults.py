"""Longer faults between three nodes, and what a node's own settings decide."""

import time

import pytest

from storm_cluster.harness import until
from storm_cluster.nodes.faults import NO_TIMEOUT, NODES, submit_mixed, submit_python


@pytest.mark.parametrize("has_spout", [False, True])
def test_a_worker_that_was_replaced_while_cut_off_ends_and_disturbs_nothing(
    cluster, flow, has_spout
):
    workers, spout = submit_python(cluster, flow), flow.spout()[1]
    victim = spout if has_spout else min(workers - {spout})
    node = cluster.node_of(victim)
    with cluster.cut_off(node):
        flow.offer()
        flow.await_acks()
        assert victim in cluster.workers_left(node)
        assert node not in cluster.nodes_of("steady")
    until(lambda: flow.send() and victim not in cluster.workers_left(node))
    after = flow.send()
    assert (len(after), workers - after) == (3, {victim})
    assert not after & {int(pid) for state, pid in cluster.notes("spout") if state == "inactive"}


@pytest.mark.parametrize("component", ["relay", "sink"])
def test_a_mixed_topology_survives_a_cut_and_then_a_lost_node(cluster, flow, component):
    submit_mixed(cluster, flow)
    node = min(cluster.nodes_of("steady", component) - cluster.nodes_of("steady", "numbers"))
    with cluster.cut_off(node):
        batch = flow.offer()
        until(lambda: flow.numbers("failed").intersection(batch))
    flow.await_acks()
    cluster.await_nodes()
    with cluster.lost(node):
        flow.send()
        assert cluster.nodes_of("steady") == NODES - {node}


def test_nodes_that_cannot_reach_each_other_say_so_and_start_once_they_can(cluster, flow):
    with cluster.walled_in("node2"):
        submit = cluster.start("txstorm", *flow.submit("--workers=3", "--timeout=300"))
        until(lambda: "has not reached" in submit.err, lambda: submit.err, patience=250)
        assert "node2:67" in submit.err
    assert submit.wait().status == 0, submit.err
    assert len(flow.send()) == 3


def test_workers_outlive_their_zookeeper_sessions_and_watch_again(cluster, flow):
    patient = "-o", "topology.worker.timeout.secs=300", "-o", "task.refresh.poll.secs=3600"
    workers = submit_python(cluster, flow, *patient)
    with cluster.without_zookeeper():
        until(lambda: flow.send() == workers and not cluster.nodes_up())
        # The Supervisors' sessions have expired. The workers' are as long, but may be newer.
        end = time.monotonic() + cluster.nimbus.conf()["storm.zookeeper.session.timeout"] / 1000
        until(lambda: flow.send() == workers and time.monotonic() > end)
    until(lambda: cluster.logs("steady").count("ZooKeeper is back") >= 3)
    cluster.txstorm("deactivate", "steady")
    until(lambda: flow.spout()[0] == "inactive")
    cluster.txstorm("activate", "steady")
    assert flow.send() == workers
    assert not flow.numbers("failed")


def test_a_worker_cleans_up_within_its_nodes_grace_whatever_the_topology_asks(cluster, flow):
    longer = "supervisor.worker.shutdown.sleep.secs=600", "txstorm.drain.timeout.secs=600"
    done = cluster.txstorm(*flow.submit(*NO_TIMEOUT, "-o", longer[0], "-o", longer[1]))
    (worker,) = flow.send()
    cluster.write(f"keep-{worker}", "")  # So the drain lasts as long as it may.
    batch = flow.offer()
    until(lambda: flow.pids_that_saw(batch))
    cluster.txstorm("kill", "steady", "--wait=0")
    until(lambda: not any(map(cluster.workers_left, NODES)))
    assert flow.numbers("cleaned") == {worker}
    assert "supervisor.worker.shutdown.sleep.secs has no effect" in done.err


def test_a_full_clusters_slots_are_free_as_soon_as_kill_returns(cluster, flow):
    # No worker need start, and nine would be slow to.
    fill = flow.submit("--workers=9", "--python=false", "--timeout=0")

    def used():
        return sum(
            one.num_used_workers for one in cluster.nimbus.call("getClusterInfo").supervisors
        )

    cluster.txstorm(*fill)
    until(lambda: used() == 9)
    assert "and 0 are free" in cluster.attempt(*fill, "--name=another").err
    cluster.txstorm("kill", "steady", "--wait=0")
    cluster.txstorm(*fill)
    until(lambda: cluster.nimbus.summary_of("steady").num_workers == 9)
