"""What submit refuses, and what it tells Nimbus. `make test-cluster` has the real one."""

import datetime
import json

import pytest
from msgspec.structs import asdict

from txstorm import Bolt, Grouping, JavaSpout, Spout, Topology
from txstorm.cluster.storm.client.nimbus import seeds_of
from txstorm.cluster.storm.client.structure import has_both_languages
from txstorm.cluster.storm.client.submission import Submission
from txstorm.cluster.storm.inherited import without_inherited
from txstorm.cluster.storm.manifest import PASSWORDS_CREDENTIAL, SECRET_CREDENTIAL
from txstorm.cluster.storm.thrift import storm
from txstorm.connectors import Setting
from txstorm.connectors.files import FileSink, FileSource
from txstorm.connectors.kafka import KafkaSource
from txstorm.connectors.sql import SqlSink
from txstorm.errors import ConfigError, TxStormError
from txstorm.topology.layout import Layout
from txstorm.wire.java import Integer

SECRET = "storm.zookeeper.topology.auth.payload"
AUTHENTICATION = "storm.messaging.netty.authentication"
MIN_WAIT = "storm.messaging.netty.min_wait_ms"
DELEGATE = "storm.meta.serialization.delegate"
DELEGATES = "org.apache.storm.serialization.{}ThriftSerializationDelegate"
TRANSPORT = "storm.messaging.transport"
INSECURE = {"txstorm.messaging.insecure": True}
RAS = {
    "storm.scheduler": "org.apache.storm.scheduler.resource.ResourceAwareScheduler",
    "topology.component.resources.onheap.memory.mb": 128.0,
}


class Words(Spout):
    outputs = ["word"]


class Python(Topology):
    config = {"topology.max.spout.pending": 7, "stop.words": {"a"}, "by.length": {1: "a"}}
    words = Words.spec()
    count = Bolt.spec(inputs={words: Grouping.fields("word")}, par=3, config={"topology.tasks": 5})


class Mixed(Topology):
    words = JavaSpout.spec(
        full_class_name="a.B", args_list=["s", 1, Integer(2), 0.5, True, b"b"], outputs=["word"]
    )
    count = Bolt.spec(inputs={words: Grouping.GLOBAL}, par=2)


def submit(topology=Python, given=(), nimbus=(), version="2.8.3", nodes="2.8.3", used=1):
    cluster = storm.ClusterSummary(
        supervisors=[
            storm.SupervisorSummary("node", 5, 5, version=nodes),
            storm.SupervisorSummary("sick", 5, 0, version=nodes, blacklisted=True),
        ],
        topologies=[storm.TopologySummary(name="taken", num_workers=used)],
        nimbuses=[storm.NimbusSummary("master", 6627, version is not None, version)],
    )
    given = {"topology.name": "job", **dict(given)}
    return Submission(topology, given, cluster, dict(nimbus), "python3")


@pytest.mark.parametrize(
    ("case", "message"),
    [
        ({"given": {TRANSPORT: "local"}}, "local does not declare .*AUTHENTICATION"),
        (
            {"given": {TRANSPORT: "zeromq", "storm.messaging.netty.tls.enable": True}},
            "zeromq does not declare .*TLS",
        ),
        ({"topology": Mixed, "given": INSECURE | {TRANSPORT: "zeromq"}}, "JVM workers do not have"),
        ({"version": None}, "no leading Nimbus"),
        ({"version": "2.7.1"}, "Nimbus on master runs Storm 2.7.1"),
        ({"nodes": "4.0.0"}, "Supervisor on node runs Storm 4.0.0, and txstorm supports only"),
        ({"nodes": "3.0.0"}, "Storm 3.0.0 and Nimbus 2.8.3, .* finish the upgrade"),
        ({"nimbus": {DELEGATE: DELEGATES.format("Zstd")}}, "also reads the gzip"),
        ({"nimbus": {"storm.zookeeper.auth.scheme": "digest"}}, "does not set .*superACL"),
        ({"nimbus": {"storm.thrift.transport": "a.Plugin"}}, "cannot run a Java plugin"),
        ({"given": {"topology.auto-credentials": ["a.AutoTGT"]}}, "only Storm's Java client"),
        ({"nimbus": {"storm.cluster.state.store": "Pacemaker"}}, "Pacemaker"),
        ({"nimbus": {"storm.disable.symlinks": True}}, "symbolic links"),
        ({"given": {"topology.name": "taken"}}, "taken is in use"),
        ({"given": {"topology.name": "a.b"}}, "cannot be named 'a.b'"),
        ({"given": {"topology.workers": 5}}, "needs 5 slots, and 4 are free"),
        ({"given": {"topology.eventlogger.executors": 1}}, "cannot be used with Python"),
        ({"given": {"since": datetime.date(2020, 1, 1)}}, "change the value of since"),
        ({"given": {"topology.wokers": 2}}, "did you mean topology.workers"),
        ({"topology": Mixed}, "tls.enable and its stores, or pass --insecure"),
        ({"topology": Mixed, "given": {AUTHENTICATION: True, SECRET: "s"}}, "Nimbus strips"),
        ({"topology": Mixed, "given": INSECURE, "nimbus": {AUTHENTICATION: True}}, "cluster sets"),
        ({"topology": Mixed, "given": INSECURE, "used": 2}, "4 slots, one for each executor"),
    ],
)
def test_refusals(case, message):
    with pytest.raises(TxStormError, match=message):
        submit(**case)


@pytest.mark.parametrize(("version", "told"), [("3.2.0", "3.2.0"), ("3.0.0-SNAPSHOT", "3.0.0")])
def test_storm_3_is_taken_and_the_workers_are_told(version, told):
    nimbus = {DELEGATE: DELEGATES.format("ZstdBridge")}
    assert (
        submit(nimbus=nimbus, version=version, nodes=version).conf["txstorm.storm.version"] == told
    )


def test_the_secret_is_fresh_and_is_no_setting():
    submission = submit(given={SECRET: "mine", AUTHENTICATION: True})
    first, second = (submit().options().creds.creds[SECRET_CREDENTIAL] for _ in range(2))
    assert first != second
    assert len(first) == 64
    assert not submission.conf.keys() & {SECRET, AUTHENTICATION}
    assert submit(Mixed, INSECURE).options().creds is None


def test_passwords_are_not_shown_unless_a_jvm_may_need_them():
    class Private(Topology):
        config = {"a.password": "hush"}
        words = Words.spec(config={"b.password": "hush"})

    given = {"c.password": "hush"}
    submission = submit(Private, given)
    assert "hush" not in repr([submission.conf, submission.structure])
    passwords = json.loads(submission.options().creds.creds[PASSWORDS_CREDENTIAL])
    assert passwords == Private.config | given
    assert submit(Mixed, INSECURE | given).conf["c.password"] == "hush"


def test_the_topology_beats_the_cluster_and_the_command_beats_both():
    key = "topology.max.spout.pending"
    assert submit(nimbus={key: 1}).layout.settings.max_spout_pending == 7
    assert submit(nimbus={key: 1}).conf[key] == 7
    assert submit(given={key: 9}).conf[key] == 9


TIMEOUT = "topology.message.timeout.secs"


class Patient(Python):
    config = {TIMEOUT: 600}


class Legacy(Topology):
    words = type("Words", (Words,), {"_expects_timeouts": True}).spec()


@pytest.mark.parametrize(
    ("topology", "given", "timeout"),
    [
        (Python, {}, None),
        (Python, {TIMEOUT: 45}, 45),
        (Patient, {}, 600),
        (Patient, {TIMEOUT: None}, None),
        (Legacy, {}, 45),
        (Mixed, INSECURE, 45),
    ],
)
def test_the_clusters_timeout_holds_only_for_components_that_expect_one(topology, given, timeout):
    cluster = {TIMEOUT: 45}
    submission = submit(topology, given, cluster)
    assert submission.conf.get(TIMEOUT, "not sent") is not None
    on_a_node = without_inherited(cluster | submission.conf, submission.chosen, topology)
    for layout in submission.layout, Layout(topology, on_a_node):
        assert layout.conf.get(TIMEOUT) == timeout


@pytest.mark.parametrize(
    ("given", "warning"),
    [
        ({SECRET: "mine", AUTHENTICATION: True}, "always get a fresh secret"),
        ({AUTHENTICATION: False}, "always get a fresh secret"),
        ({"txstorm.storm.version": "1.2.4"}, "must be 2.8.3 for this topology here, not 1.2.4"),
        ({"storm.messaging.netty.tls.keystore.path": "a.pem"}, "links are not encrypted"),
    ],
)
def test_a_setting_that_will_have_no_effect_is_named(given, warning):
    (only,) = submit(given=given).warnings
    assert warning in only


def test_values_that_json_would_change_are_left_to_the_file():
    assert not submit().conf.keys() & {"stop.words", "by.length"}


def test_ackers_are_fixed_so_that_a_rebalance_keeps_the_numbering():
    assert submit(given={"topology.workers": 3}).conf["topology.acker.executors"] == 3


@pytest.mark.parametrize(
    ("topology", "given", "nimbus", "sent"),
    [
        (Python, {}, {MIN_WAIT: 100}, 5),
        (Python, {MIN_WAIT: 100}, {MIN_WAIT: 100}, 100),
        (Python, {}, {MIN_WAIT: 200}, None),
        (Python, {}, {MIN_WAIT: 100, "storm.messaging.netty.max_retries": 9}, 5),
        (Mixed, INSECURE, {MIN_WAIT: 100}, None),
    ],
)
def test_python_workers_redial_quickly_unless_someone_has_chosen(topology, given, nimbus, sent):
    assert submit(topology, given, nimbus).conf.get(MIN_WAIT) == sent


def test_a_clusters_retry_limit_is_ignored_but_the_users_stands():
    key = "storm.messaging.netty.max_retries"
    assert submit(Python, {}, {key: 9}).layout.settings.max_retries is None
    assert submit(Python, {key: 3}, {key: 9}).layout.settings.max_retries == 3


def test_a_secrets_file_does_not_displace_the_fresh_secret():
    source = "storm.zookeeper.topology.auth.payload.file"
    submission = submit(Python, {source: "secret"})
    (warning,) = submission.warnings
    assert "always get a fresh secret" in warning
    assert submission.layout.conf.get(source) is None


def test_the_streams_of_jvm_workers_go_to_a_rotated_log():
    def is_rotated(submission):
        return "logwriter.xml" in " ".join(submission.conf["topology.worker.logwriter.childopts"])

    assert (is_rotated(submit()), is_rotated(submit(Mixed, INSECURE))) == (False, True)


def test_the_structure():
    python, mixed = submit().structure, submit(Mixed, INSECURE).structure
    count = python.bolts["count"].common
    assert (count.parallelism_hint, json.loads(count.json_conf)) == (3, {"topology.tasks": 5})
    assert list(count.inputs.values()) == [storm.Grouping(fields=["word"])]
    assert list(mixed.bolts["count"].common.inputs.values()) == [storm.Grouping(fields=[])]
    arguments = mixed.spouts["words"].code.java_object.args_list
    assert [(k, v) for one in arguments for k, v in asdict(one).items() if v is not None] == [
        *(("string_arg", "s"), ("long_arg", 1), ("int_arg", 2)),
        *(("double_arg", 0.5), ("bool_arg", True), ("binary_arg", b"b")),
    ]
    assert (has_both_languages(python), has_both_languages(mixed)) == (False, True)


def test_the_languages_get_separate_slots():
    assert submit(Mixed, INSECURE).conf["topology.workers"] == 4
    constraints = submit(Mixed, INSECURE, RAS).conf["topology.ras.constraints"]
    assert constraints == {"count": {"incompatibleComponents": ["words"]}}
    strict = RAS | {"nimbus.scheduler.strategy.class.whitelist": ["Other"]}
    assert submit(Mixed, INSECURE, strict).conf["topology.ras.one.component.per.worker"]


def test_the_resource_aware_scheduler_is_made_to_spread_workers():
    heap = "topology.worker.max.heap.size.mb"
    assert submit(given={"topology.workers": 2}, nimbus=RAS).conf[heap] == 2.5 * 128
    assert submit(given={"topology.workers": 2, heap: 999}, nimbus=RAS).conf[heap] == 999


def test_seeds():
    assert seeds_of({}) == [("localhost", 6627)]
    conf = {"nimbus.seeds": ["a", "b:1", "::1", "[::1]:2"], "nimbus.thrift.port": 7}
    assert seeds_of(conf) == [("a", 7), ("b", 1), ("::1", 7), ("::1", 2)]
    with pytest.raises(ConfigError, match="HOST:PORT"):
        seeds_of({"nimbus.seeds": "a:http"})


SECURED = {"storm.zookeeper.superACL": "sasl:storm", AUTHENTICATION: True}
KEYSTORE = "nimbus.thrift.tls.client.keystore."
ZOOKEEPER_PASSWORD = "storm.zookeeper.ssl.keystore.password"


@pytest.mark.parametrize("topology", [Python, Mixed])
def test_on_a_secured_cluster_each_topology_gets_a_fresh_login_and_authenticated_links(topology):
    first, second = (submit(topology, {SECRET: "me:mine"}, SECURED).conf for _ in range(2))
    assert (first[AUTHENTICATION], first["storm.zookeeper.topology.auth.scheme"]) == (
        True,
        "digest",
    )
    assert len({first[SECRET], second[SECRET], "me:mine"}) == 3


def test_how_the_client_logs_in_is_not_sent_but_how_the_topology_does_is():
    class Own(Python):
        config = {f"{KEYSTORE}path": "/workers.p12"}

    given = {
        f"{KEYSTORE}path": "/me.p12",
        f"{KEYSTORE}password": "hush",
        ZOOKEEPER_PASSWORD: "hush",
    }
    given |= {"java.security.auth.login.config": "hush", "storm.zookeeper.auth.payload": "hush"}
    submission = submit(Own, given, SECURED | {ZOOKEEPER_PASSWORD: "hush"})
    assert submission.conf[f"{KEYSTORE}path"] == "/workers.p12"
    assert "hush" not in f"{submission.conf} {submission.options()}"


def test_a_password_that_only_the_settings_could_carry_to_workers_is_refused():
    with pytest.raises(ConfigError, match=f"would show in the UI.* {ZOOKEEPER_PASSWORD}.file"):
        submit(given={ZOOKEEPER_PASSWORD: "hush"}, nimbus=SECURED)


@pytest.mark.parametrize(
    "key",
    [
        "storm.zookeeper.ssl.enable",
        "supervisor.thrift.client.use.tls",
        "topology.worker.nimbus.thrift.client.use.tls",
    ],
)
def test_workers_that_reach_a_daemon_by_tls_get_its_packages(key):
    assert (submit().extras, submit(nimbus={key: True}).extras) == ({"cluster"}, {"cluster", "tls"})


def test_a_transport_that_may_be_only_on_the_nodes_gets_a_warning():
    assert submit(given={TRANSPORT: "zeromq"}).warnings == []
    (warning,) = submit(given={TRANSPORT: "no_such.Context"}).warnings
    assert warning.startswith("the transport is not checked until the workers start")


@pytest.mark.parametrize("name", ["netty", "txstorm.plugins.netty.Context"])
def test_jvm_workers_are_given_storms_name_for_netty(name):
    sent = submit(Mixed, INSECURE | {TRANSPORT: name}).conf[TRANSPORT]
    assert sent == "org.apache.storm.messaging.netty.Context"


class Copy(Topology):
    lines = FileSource.spec(path=Setting("input", "/shared/in"))
    out = FileSink.spec(path=Setting("output", "/shared/out"), inputs=[lines])


STATE_DIR = "txstorm.state.dir"


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({}, f"set {STATE_DIR} to s3://"),
        ({STATE_DIR: "state"}, f"set {STATE_DIR} to s3://"),
        ({STATE_DIR: "~/state"}, f"set {STATE_DIR} to s3://"),
        ({STATE_DIR: "/shared/state", "input": "*.txt"}, r"'lines' has the path '\*.txt'"),
        ({"output": "out"}, "(?s)there are 2 mistakes.*'out' has the path 'out'"),
    ],
)
def test_checkpoints_and_files_must_outlast_a_workers_folder(given, message):
    with pytest.raises(ConfigError, match=message):
        submit(Copy, given, nimbus={STATE_DIR: "/that/every/topology/would/share"})


def test_each_submission_is_a_launch_of_its_own():
    first, second = (submit(Copy, {STATE_DIR: "/shared/state"}) for _ in range(2))
    assert first.conf["txstorm.launch.id"] != second.conf["txstorm.launch.id"]
    assert (first.conf["txstorm.launch.fresh"], first.warnings) == (False, [])
    assert "txstorm.launch.id" not in submit().conf


def test_an_s3_store_brings_its_extra_and_hides_its_key():
    key = "txstorm.state.s3.secret.access.key"
    submission = submit(Copy, {STATE_DIR: "s3://bucket/copy", key: "hush"})
    assert (submission.extras, "hush" in str(submission.conf)) == ({"cluster", "s3"}, False)
    assert json.loads(submission.options().creds.creds[PASSWORDS_CREDENTIAL]) == {key: "hush"}


def test_connectors_bring_their_extras_and_sqlite_is_a_file_like_any_other():
    class Load(Topology):
        rows = KafkaSource.spec(servers="127.0.0.1:9092", topic="rows", fields=["n"])
        out = SqlSink.spec(url=Setting("url"), table="rows", inputs=[rows])

    given = {STATE_DIR: "/shared/state", "url": "sqlite:////shared/rows.db"}
    assert submit(Load, given).extras == {"cluster", "kafka", "sql"}
    with pytest.raises(ConfigError, match=r"'out' has the path 'rows\.db'"):
        submit(Load, given | {"url": "sqlite:///rows.db"})
