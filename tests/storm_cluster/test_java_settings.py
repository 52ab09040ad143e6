"""Settings on which JVM and Python workers must agree. On Storm 3, its own options are on too."""

import pytest

from storm_cluster.harness import HERE, build_jar, until
from txstorm.cluster.files import load_layout

JOB = HERE / "jobs" / "ticking" / "ticking.py"


@pytest.fixture(scope="module")
def submitted(cluster):
    jar = build_jar(cluster.folder / "classes")
    options = "--insecure", "--timeout=0", "-o", f"folder={cluster.folder}"
    done = cluster.txstorm("submit", JOB, "--jar", jar, *options)
    until(lambda: cluster.notes("ticker"), lambda: done.err + cluster.logs("ticking"))
    return done


def test_a_classs_own_ticks_and_registrations_apply(cluster, submitted):
    assert "cannot call getComponentConfiguration" not in submitted.err
    millis, length = map(int, cluster.notes("ticker")[0])
    assert (1000 < millis < 2000, length) == (True, 4001)


def test_a_jvm_acker_remembers_a_tuple_for_as_long_as_its_spout(cluster, submitted):
    assert "topology.message.timeout.secs is raised to 90" in submitted.err
    until(lambda: cluster.notes("verdict"), lambda: cluster.logs("ticking"))
    assert cluster.notes("verdict") == [["acked"]]


def test_tuples_that_cannot_be_read_are_the_only_errors(cluster, submitted):
    assert "declares ['a', 'b', 'c'] on stream 'wide'" in submitted.err
    until(lambda: cluster.errors("ticking"), lambda: cluster.logs("ticking"))
    errors = {name: found for name, found in cluster.info("ticking").errors.items() if found}
    assert errors.keys() == {"narrow"}
    assert "it has 3 values" in errors["narrow"][0].error


def test_streams_are_numbered_as_nimbus_does(cluster, submitted):
    version = cluster.nimbus.call("getLeader").version.partition("-")[0]
    conf = {"txstorm.storm.version": version}
    ackers = [one for one in cluster.info("ticking").executors if one.component_id == "__acker"]
    conf["topology.acker.executors"] = len(ackers)
    cluster.assert_numbered_as("ticking", load_layout(str(JOB), conf))
