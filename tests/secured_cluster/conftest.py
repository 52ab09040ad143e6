"""These tests run inside `txstorm sandbox --secure`, which `make test-secured` starts."""

import os

import pytest
from secured_cluster.harness import SecuredCluster

from storm_cluster.conftest import pytest_runtest_makereport  # noqa: F401


def pytest_sessionstart():
    if "TXSTORM_SANDBOX" not in os.environ:
        raise pytest.UsageError("run these tests with `make test-secured`")


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    cluster = SecuredCluster(tmp_path_factory.mktemp("cluster"))
    yield cluster
    cluster.close()
