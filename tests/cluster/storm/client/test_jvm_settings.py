"""Settings that JVM workers would read differently. `make test-cluster` has the real ones."""

import json

import pytest

from support.rig import topology
from txstorm import Bolt, JavaBolt, Spout
from txstorm.cluster.storm.client.java_classes import ask_classes
from txstorm.cluster.storm.client.submission import Submission
from txstorm.cluster.storm.thrift import storm
from txstorm.errors import TxStormError
from txstorm.wire.kryo import Codec

TIMEOUT = "topology.message.timeout.secs"
TIMEOUTS = "topology.enable.message.timeouts"
TICKS = "topology.tick.tuple.freq.secs"
REGISTER = "topology.kryo.register"
MOST = "topology.max.task.parallelism"
SKIP = "topology.skip.missing.kryo.registrations"
DATE = Codec("java.util.Date", complex, print, print)


class Words(Spout):
    outputs = ["word"]


def job(spout=None, java=None, codecs=()):
    words = Words.spec(config=spout)
    store = JavaBolt.spec(full_class_name="a.B", inputs=words, par=2, config=java)
    return topology(words=words, store=store, kryo_codecs=codecs)


def submit(given=(), nimbus=(), declared=(), **parts):
    cluster = storm.ClusterSummary(
        [storm.SupervisorSummary("node", 9, 0, version="2.8.3")],
        [],
        [storm.NimbusSummary("master", 6627, True, "2.8.3")],
    )
    given = {"topology.name": "job", "txstorm.messaging.insecure": True, **dict(given)}
    nimbus = {TIMEOUT: 30, **dict(nimbus)}
    return Submission(job(**parts), given, cluster, nimbus, "python3", {"store": dict(declared)})


@pytest.mark.parametrize(
    ("case", "message"),
    [
        ({"java": {TIMEOUT: 300}}, f"ignores {TIMEOUT} in the config of 'store'"),
        ({"java": {"txstorm.queue.bytes": 9}}, "ignores txstorm.queue.bytes"),
        ({"spout": {TIMEOUTS: False}}, "would forget the slow tuples of 'words'"),
        ({"declared": {MOST: 1}}, "changes its number of tasks"),
        ({"declared": {"topology.tasks": 4}}, "changes its number of tasks"),
        ({"given": {"topology.tuple.serializer": "a.Blowfish"}}, "serializer is a.Blowfish"),
        ({"nimbus": {"topology.kryo.factory": "a.Factory"}}, "factory is a.Factory"),
        ({"given": {REGISTER: [{"java.util.HashMap": "a.Maps"}]}}, "HashMap another serializer"),
        ({"given": {REGISTER: [7]}}, "list each class's name"),
        ({"codecs": [DATE]}, "Date has a Codec, but gets no id"),
        (
            {"codecs": [DATE], "given": {REGISTER: ["a.A", "java.util.Date"], SKIP: True}},
            "whether the nodes have a.A",
        ),
    ],
)
def test_refusals(case, message):
    with pytest.raises(TxStormError, match=message):
        submit(**case)


@pytest.mark.parametrize(
    ("given", "spouts", "sent"),
    [({}, 299.5, 300), ({TIMEOUT: 5}, 10, 10), ({}, 30, None), ({TIMEOUTS: False}, 300, None)],
)
def test_the_ackers_get_the_longest_timeout(given, spouts, sent):
    submission = submit(given, spout={TIMEOUT: spouts})
    assert submission.conf.get(TIMEOUT) == sent
    assert any("is raised" in warning for warning in submission.warnings) == bool(sent)


def test_a_classs_settings_are_sent_under_its_specs():
    declared = {TICKS: 5, "own": 1, MOST: 2, REGISTER: ["java.util.Date"]}
    java = {"own": 2, REGISTER: [{"a.A": "a.Writer"}]}
    submission = submit(declared=declared, java=java, codecs=[DATE])
    assert json.loads(submission.structure.bolts["store"].common.json_conf) == declared | {
        "own": 2,
        "topology.tasks": 2,
        REGISTER: ["java.util.Date", {"a.A": "a.Writer"}],
    }


@pytest.mark.parametrize(("has_java", "cause"), [(False, "no JDK"), (True, "no release of Storm")])
def test_a_class_that_cannot_be_asked_is_named(monkeypatch, tmp_path, has_java, cause):
    for name in "JAVA_HOME", "STORM_HOME":
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("PATH", str(tmp_path))
    (tmp_path / "java").touch(0o755 if has_java else 0o644)
    confs, (warning,) = ask_classes(job(), None)
    assert confs == {}
    assert f"getComponentConfiguration() for 'store', as there is {cause}" in warning
    words = Words.spec()
    assert ask_classes(topology(words=words, step=Bolt.spec(inputs=words)), None) == ({}, [])
