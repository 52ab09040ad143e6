"""Topologies across three nodes, whose Nimbus calls ZooKeeper `localhost`. CI runs these."""

from storm_cluster.harness import until
from storm_cluster.nodes.faults import NODES, submit_mixed, submit_python


def test_python_workers_lose_nothing_to_a_short_cut_and_replay_what_a_lost_node_had(cluster, flow):
    workers = submit_python(cluster, flow)
    assert set(map(cluster.node_of, workers)) == NODES
    victim = min(workers - {flow.spout()[1]})
    node = cluster.node_of(victim)

    with cluster.cut_off(node):
        batch = flow.offer()
        until(lambda: flow.pids_that_saw(batch))
    flow.await_acks()
    assert flow.pids_that_saw(batch) == workers
    assert sorted(int(n) for n, _ in cluster.notes("seen")) == list(range(flow.limit))
    assert not flow.numbers("failed")

    cluster.write(f"keep-{victim}", "")
    batch = flow.offer()
    until(lambda: victim in flow.pids_that_saw(batch))
    with cluster.lost(node):
        flow.await_acks()
        assert cluster.nodes_of("steady") == NODES - {node}
        after = flow.send()
    assert (len(after), workers - after) == (3, {victim})

    cluster.write("end", "")
    until(lambda: flow.numbers("cleaned") == after)
    until(lambda: "may hold" in "".join(cluster.errors("steady")), lambda: cluster.logs("steady"))


def test_python_and_java_workers_reach_each_other(cluster, flow):
    assert len(submit_mixed(cluster, flow)) == 2
    assert cluster.nodes_of("steady") == NODES
    assert cluster.errors("steady") == []
