"""These tests run inside `txstorm sandbox`, which `make test-cluster` starts."""

import os

import pytest

from storm_cluster.harness import Cluster

collect_ignore = ["nodes"]  # They need other sandboxes, so they run only when they are named.


def pytest_sessionstart():
    if "TXSTORM_SANDBOX" not in os.environ:
        raise pytest.UsageError("run these tests with `make test-cluster`")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if report.skipped:
        report.outcome = "failed"
        report.longrepr = f"A cluster test may not be skipped: {report.longrepr}"
        vars(report).pop("wasxfail", None)
    return report


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    cluster = Cluster(tmp_path_factory.mktemp("cluster"))
    yield cluster
    cluster.close()
