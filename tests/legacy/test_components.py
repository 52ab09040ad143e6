"""streamparse's components, on real workers with a fake clock."""

import json

import pytest

from txstorm.check.lint import lint
from txstorm.check.timeouts import find_timeouts
from txstorm.errors import TopologyError
from txstorm.streamparse import adapters
from txstorm.topology.layout import Layout
from txstorm.topology.specs import specs_of

TICK = "topology.tick.tuple.freq.secs"
ONE_BOLT = """
        class Job(Topology):
            s = Rows.spec()
            b = Step.spec(inputs=[s])
"""


@pytest.mark.parametrize("hands", [[], [["s", "__acker"], ["z"]]], ids=["local", "remote"])
def test_values_and_ids_change_as_in_the_pipe(load, rig, printed, hands):
    job = load("""
        import collections, decimal, enum
        class Odd(Rows):
            outputs = list("abcde")
            def activate(self):
                pair = collections.namedtuple("Pair", "x y")(1, b"\\xc3\\xa9")
                one = enum.IntEnum("Number", "one").one
                values = pair, {1: (), None: 2**70}, decimal.Decimal("1.5"), one, True
                self.emit(values, tup_id=(1, b"a"))
        class Job(Topology):
            config = {"rows": []}
            s = Odd.spec()
            z = Show.spec(inputs=s)
    """)
    rig.start(job, *hands).advance(1)
    assert printed() == [f"z [1, 'é'] {{'1': [], 'null': {2**70}}} 1.5 1 True", "ack [1, 'a']"]


@pytest.mark.parametrize("value", ["{1}", "b'\\xff'", "float('nan')"])
def test_what_json_cannot_hold_raises(load, rig, value):
    step = f"""
        class Step(Bolt):
            outputs = ["n"]
            def process(self, tup):
                self.emit([{value}])
    """
    rig.start(load(step + ONE_BOLT)).finish()
    assert rig.workers[0].failure == "'b' (task 2) raised EmitError in process"
    assert "can emit only what JSON holds" in rig.log


def test_a_bolt_with_no_outputs_may_emit_to_nobody(load, rig, printed):
    step = """
        class Step(Bolt):
            def process(self, tup):
                print(self.emit([1, 2], need_task_ids=True))
    """
    job = load(step + ONE_BOLT)
    rig.start(job).advance(1)
    assert printed() == ["[]", "ack 0"]
    assert list(lint(specs_of(job)["b"])) == []


def test_only_the_limits_that_it_obeys_are_checked(load):
    step = """
        class Step(BatchingBolt):
            max_batch_size = max_held_bytes = None
            def process_batch(self, key, tups): ...
    """
    findings = list(lint(specs_of(load(step + ONE_BOLT))["b"]))
    assert findings == ["Step.max_held_bytes must be a number, not None"]


def test_a_batch_may_have_any_size(load, rig, printed):
    step = """
        class Step(BatchingBolt):
            max_held_bytes = float("inf")
            def process_batch(self, key, tups):
                print(len(tups))
    """
    job = load(step + ONE_BOLT)
    rig.start(job, conf={"rows": [1, 2, 3], TICK: 1}).advance(2.5)
    assert "3" in printed()
    assert list(lint(specs_of(job)["b"])) == []


def test_streams_groupings_and_task_ids(load, rig, printed):
    job = load("""
        class Route(Bolt):
            outputs = ["n", Stream(["n"], "all"), Stream(["n"], "aimed", direct=True)]
            def process(self, tup):
                print(tup.component, tup.stream, tup.task, tup.values, type(tup.id + ""))
                print(self.emit([1], need_task_ids=True), self.emit([2]))
                print(self.emit([3], stream="all", need_task_ids=True))
                print(self.emit([4], stream="aimed", direct_task=5, need_task_ids=True))
        class Job(Topology):
            r = Route.spec(inputs=[GlobalStreamId("s", "default")])
            s = Rows.spec()
            z = Show.spec(
                inputs={r: Grouping.GLOBAL, r["all"]: Grouping.ALL, r["aimed"]: Grouping.DIRECT},
                par=2,
            )
    """)
    rig.start(job).advance(1)
    assert printed() == [
        *("s default 3 SDefaultTuple(n=1) <class 'str'>", "[4] None", "[4, 5]", "[5]"),
        *("z 1", "z 2", "z 3", "z 3", "z 4", "ack 0"),
    ]


def test_conf_and_context(load, rig, printed):
    job = load("""
        class Step(Show):
            outputs = ["m"]
            def initialize(self, conf, context):
                assert (self.storm_conf, self.context, self.task_id) == (conf, context, 2)
                print(json.dumps([conf, context]))
        class Job(Topology):
            config = {"a": 1, "b": (1,)}
            s = Rows.spec()
            b = Step.spec(inputs={s: Grouping.fields("n")}, config={"a": 2, "topology.workers": 9})
            z = Show.spec(inputs={b: Grouping.LOCAL_OR_SHUFFLE})
    """)
    ours = "storm.zookeeper.topology.auth.payload", "storm.messaging.netty.tls.keystore.password"
    ours += "storm.zookeeper.auth.payload", "nimbus.thrift.tls.client.keystore.password"
    rig.start(job, conf={**dict.fromkeys(ours, "hush"), "db.password": "mine"})
    line = printed()[0]
    conf, context = json.loads(line)
    assert (conf["a"], conf["b"], conf["topology.workers"]) == (2, [1], 9)
    assert '"topology.message.timeout.secs": 30,' in line
    assert "hush" not in line
    assert conf["db.password"] == "mine"
    assert context == {
        "taskid": 2,
        "componentid": "b",
        "task->component": {"1": "__acker", "2": "b", "3": "s", "4": "z"},
        "streams": ["default"],
        "stream->outputfields": {"default": ["m"]},
        "stream->target->grouping": {"default": {"z": {"type": "LOCAL_OR_SHUFFLE"}}},
        "source->stream->grouping": {"s": {"default": {"type": "FIELDS", "fields": ["n"]}}},
        "source->stream->fields": {"s": {"default": ["n"]}},
    }


@pytest.mark.parametrize(
    ("flags", "last", "verdict"),
    [
        ("", "pass", ["ack 0"]),
        ("", "self.fail(tup)", ["fail 0"]),
        ("auto_anchor = False", "self.fail(tup)", ["ack 0"]),
        ("auto_ack = False", "pass", []),
        ("exit_on_exception = False", "1 / 0", ["fail 0"]),
        ("exit_on_exception = auto_fail = False", "1 / 0", []),
    ],
)
def test_the_auto_flags(load, rig, printed, flags, last, verdict):
    job = load(f"""
        class Step(Bolt):
            outputs = ["n"]
            {flags}
            def process(self, tup):
                self.emit([1]) if tup.component == "s" else exec("{last}")
        class Job(Topology):
            s = Rows.spec()
            a = Step.spec(inputs=s)
            b = Step.spec(inputs=a)
    """)
    rig.start(job).advance(1)
    assert (printed(), rig.workers[0].failure) == (verdict, None)
    assert rig.log.count("ZeroDivisionError: division") == ("/" in last)


def test_a_tick_may_anchor_to_and_ack_copies_of_ids(load, rig, printed):
    step = """
        class Step(Bolt):
            outputs = ["n"]
            auto_ack = False
            def process(self, tup):
                self.stored = json.dumps(tup)
            def process_tick(self, tup):
                print(tup.component, tup.stream, tup.task, tup.values, self.is_tick(tup))
                self.emit([1])
                self.emit([1], anchors=[json.loads(self.stored)[0]])
                self.ack(json.loads(self.stored)[0])
    """
    rig.start(load(step + ONE_BOLT), conf={TICK: 2}).advance(3)
    assert printed() == ["__system __tick -1 (2,) True", "ack 0"]


def test_a_reliable_spout_replays_and_then_its_tuple_is_lost(load, rig, printed):
    job = load("""
        class Again(ReliableSpout):
            outputs = ["n"]
            max_fails = 2
            def activate(self):
                self.emit([1], tup_id="a")
            def next_tuple(self):
                pass
        class Refuse(Bolt):
            def process(self, tup):
                print("tried")
                self.fail(tup)
        class Job(Topology):
            s = Again.spec()
            b = Refuse.spec(inputs=s)
    """)
    rig.start(job).advance(1)
    assert (printed(), rig.stats.overall.lost) == (["tried"] * 3, 1)


def batching(base, body="pass"):
    return (
        f"""
        class Step({base}):
            exit_on_exception = False
            def initialize(self, conf, context):
                self.secs_between_batches = 4
            def group_key(self, tup):
                return tup.values.n % 2
            def process_batch(self, key, tups):
                {body}
                print(key, [tup.values.n for tup in tups])
    """
        + ONE_BOLT
    )


BATCHES = ["1 [1, 3]", "0 [2]", "ack 0", "ack 2", "ack 1"]


@pytest.mark.parametrize("base", ["BatchingBolt", "TicklessBatchingBolt"])
def test_batches_are_due_on_the_second_tick_or_after_their_seconds(load, rig, printed, base):
    rig.start(load(batching(base)), conf={"rows": [1, 2, 3], TICK: 2}).advance(3.75)
    assert printed() == []
    rig.advance(0.75)
    assert printed() == BATCHES


@pytest.mark.parametrize("base", ["BatchingBolt", "TicklessBatchingBolt"])
def test_check_finds_a_batch_that_outlasts_storms_default_timeout(load, base):
    job = load(batching(base).replace("= 4", "= 40"))
    (finding,) = find_timeouts(Layout(job, {TICK: 20}))
    assert "up to 40 s" in finding
    assert finding.endswith("_between_batches or raise topology.message.timeout.secs")


@pytest.mark.parametrize("base", ["BatchingBolt", "TicklessBatchingBolt"])
def test_a_drain_processes_open_batches(load, rig, printed, base):
    rig.start(load(batching(base)), conf={"rows": [1, 2, 3], TICK: 9}).advance(1)
    rig.workers[0].stop()
    rig.finish()
    assert printed() == BATCHES


@pytest.mark.parametrize("base", ["BatchingBolt", "TicklessBatchingBolt"])
def test_a_batch_that_raises_fails_alone(load, rig, printed, base):
    job = load(batching(base, "assert len(tups) < 2"))
    rig.start(job, conf={"rows": [1, 2, 3], TICK: 2}).advance(4.5)
    assert printed() == ["fail 0", "fail 2"]
    rig.advance(4)
    assert printed()[-2:] == ["0 [2]", "ack 1"]


@pytest.mark.parametrize("base", ["BatchingBolt", "TicklessBatchingBolt"])
@pytest.mark.parametrize("limit", ["max_held = 2", "max_held_bytes = 1500"])
def test_full_batches_are_processed_early(load, rig, printed, base, limit):
    step = f"""
        class Step({base}):
            {limit}
            def process_batch(self, key, tups):
                print(len(tups))
    """
    rig.start(load(step + ONE_BOLT), conf={"rows": ["x" * 1000] * 5, TICK: 1}).advance(0.5)
    assert sorted(printed()) == ["2", "2", "ack 0", "ack 1", "ack 2", "ack 3"]
    rig.advance(3)
    assert printed() == ["1", "ack 4"]
    assert rig.log.count("Processing batches early") == 1


def test_copied_ids_are_forgotten_by_size(load, rig, printed, monkeypatch):
    monkeypatch.setattr(adapters, "MAX_HELD_BYTES", 2500)
    step = """
        class Step(Bolt):
            auto_ack = False
            def initialize(self, conf, context):
                self.ids = []
            def process(self, tup):
                self.ids.append("".join(tup.id))
                if len(self.ids) % 3 == 0:
                    for copy in self.ids[-3:]:
                        self.ack(copy)
    """
    rig.start(load(step + ONE_BOLT), conf={"rows": ["x" * 1000] * 6}).advance(1)
    assert printed() == ["ack 1", "ack 2", "ack 4", "ack 5"]


def test_java_and_streamparse_run_specs(load):
    job = load("""
        class Job(Topology):
            s = JavaSpout.spec(full_class_name="a.B", args_list=[1, "x"], outputs=["n"])
            b = ShellBolt.spec(command="streamparse_run", script="job.Show", inputs=s)
    """)
    s, b = (Layout(job, {}).components[name].component_class for name in "sb")
    assert (s.full_class_name, s.args_list, b.__name__) == ("a.B", [1, "x"], "Show")


@pytest.mark.parametrize(
    ("spec", "complaint"),
    [
        ("ShellBolt.spec(command='node', script='a.js', inputs=s)", "'node a.js', but txstorm"),
        ("ShellBolt.spec(command='streamparse_run', script='no.No', inputs=s)", "cannot load no"),
        ("JavaBolt.spec(serialized_java=b'1', inputs=s)", "give its full_class_name"),
        ("Show.spec(inputs={s: Grouping.custom_object('a.B', [])})", "which is Java code"),
        ("Show.spec(inputs=s, par={'prod': 2})", "depends on the environment"),
        ("ShellBolt.spec(command='streamparse_run', script='job.Own', inputs=s)", "overrides run"),
        ("__import__('txstorm').Bolt.spec()", "b is txstorm's"),
    ],
)
def test_what_cannot_run_is_refused(load, spec, complaint):
    with pytest.raises(TopologyError, match=complaint):
        load(f"""
            class Own(Show):
                def run(self): ...
            class Job(Topology):
                s = Rows.spec()
                b = {spec}
        """)


def test_a_streamparse_spec_in_our_topology_is_refused(load):
    job = load("import txstorm\nclass Job(txstorm.Topology):\n    s = Rows.spec()")
    with pytest.raises(TopologyError, match="s is streamparse's"):
        Layout(job, {})
