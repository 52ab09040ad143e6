"""Nodes whose `python3` is another release than the client's."""

import os
import sys
from pathlib import Path

import pytest

from storm_cluster.nodes.faults import NODES, submit_python

OTHER = "--python-version=3.14"


@pytest.fixture
def give_other_python(cluster, monkeypatch):
    assert sys.version_info[:2] != (3, 14), "run these tests with another release"
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    monkeypatch.setenv("PIP_FIND_LINKS", os.environ["WHEELS"])

    def link(node, name):
        return cluster.sandbox / node / "bin" / name

    def give(*nodes):
        for node in nodes:
            link(node, "python3").symlink_to(os.environ["OTHER_PYTHON"])

    for node in NODES:
        link(node, "python3.14").symlink_to("/bin/false")  # Hides any that this machine has.
    yield give
    for file in cluster.sandbox.glob("node*/bin/*"):
        file.unlink()


def interpreters(pids):
    return {Path("/proc", str(pid), "exe").resolve() for pid in pids}


def test_a_topology_that_is_packed_for_them_runs_there(cluster, flow, give_other_python):
    give_other_python(*NODES)
    workers = submit_python(cluster, flow, OTHER)
    assert interpreters(workers) == {Path(os.environ["OTHER_PYTHON"]).resolve()}
    assert cluster.errors("steady") == []


def test_nodes_that_also_have_the_clients_release_use_that(cluster, flow, give_other_python):
    give_other_python(*NODES)
    (used,) = interpreters(submit_python(cluster, flow))
    assert used.name == "python{}.{}".format(*sys.version_info)


def test_submit_names_the_one_node_that_lacks_the_release(cluster, flow, give_other_python):
    give_other_python("node1", "node3")
    done = cluster.attempt(*flow.submit("--workers=3", OTHER))
    assert done.status == 1
    assert "packed for Python 3.14" in done.err
    assert "on node2 is Python {}.{}".format(*sys.version_info) in done.err
