"""The sandbox that runs the tests, and a second one inside it."""

import os
import subprocess
from collections import Counter
from pathlib import Path

import pytest

from storm_cluster.harness import HERE, build_jar, until
from txstorm.cluster.files import load_topology
from txstorm.cluster.storm.client.java_classes import ask_classes


def in_other_networks():
    ours, found = os.readlink("/proc/self/ns/net"), []
    for process in Path("/proc").glob("[0-9]*"):
        try:
            if os.readlink(process / "ns" / "net") != ours:
                found.append((process / "comm").read_text().strip())
        except OSError:
            continue  # It has ended.
    return found


def test_its_only_link_is_loopback():
    links = subprocess.check_output(["ip", "-brief", "link", "show", "up"], text=True)
    assert [link.split()[0] for link in links.splitlines()] == ["lo"]


@pytest.fixture
def with_lib_common(tmp_path):
    """The release as Storm 3 is distributed: lib-common has what daemons and workers share."""
    jars = sorted(Path(os.environ["STORM_HOME"]).glob("lib*/*.jar"))
    counts = Counter(jar.name for jar in jars if jar.parent.name in ("lib", "lib-worker"))
    for jar in jars:
        link = tmp_path / "storm" / ("lib-common" if counts[jar.name] > 1 else jar.parent.name)
        link.mkdir(parents=True, exist_ok=True)
        if not (link / jar.name).exists():
            (link / jar.name).symlink_to(jar)
    return tmp_path / "storm"


def test_classes_can_be_asked_where_storm_is_in_lib_common(with_lib_common, tmp_path, monkeypatch):
    monkeypatch.setenv("STORM_HOME", str(with_lib_common))
    _, topology = load_topology(str(HERE / "jobs" / "ticking" / "ticking.py"), {})
    classes = ask_classes(topology, Path(build_jar(tmp_path / "classes")))
    assert "topology.tick.tuple.freq.secs" in classes.confs["ticker"]


def test_it_has_its_own_network_and_nothing_survives_its_death(shell, with_lib_common):
    sandbox = shell.start("txstorm", "sandbox", "--storm", with_lib_common, "sleep", "999")
    until(lambda: "the cluster is up" in sandbox.err, lambda: sandbox.err, patience=200)
    assert in_other_networks().count("java") >= 3
    sandbox.popen.kill()
    until(lambda: not in_other_networks(), in_other_networks)
