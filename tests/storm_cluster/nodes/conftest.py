"""These tests run in sandboxes of several hosts, which `make test-nodes` starts."""

import pytest

from storm_cluster.flow import Flow
from storm_cluster.nodes.faults import Nodes


@pytest.fixture
def cluster(tmp_path):
    cluster = Nodes(tmp_path)
    cluster.await_nodes()
    yield cluster
    cluster.close()


@pytest.fixture
def flow(cluster):
    return Flow(cluster)
