import pytest

from support import vectors
from support.rig import bolt, sink, source, topology
from txstorm import Bolt, GlobalStreamId, Grouping, Spout, Stream
from txstorm.errors import ConfigError, TopologyError
from txstorm.topology.layout import Layout

Source, Step, Sink = source([]), bolt(None), sink([])


@pytest.mark.parametrize(
    ("conf", "case"),
    [
        pytest.param(conf, case, id=f"{file}-{case['name']}")
        for file, conf in [
            ("topologies", {"topology.upstream.feedback.enable": True}),  # Storm 2 ignores it.
            ("storm3/topologies", {"txstorm.storm.version": "3.0.0"}),
        ]
        for case in vectors.load(file)
    ],
)
def test_storms_numbering(conf, case):
    def declare(base, shape):
        outputs = [Stream(fields, name) for name, fields in shape["streams"].items()]
        return type("Part", (base,), {"outputs": outputs, "par": shape["tasks"]})

    spouts = {name: declare(Spout, shape).spec() for name, shape in case["spouts"].items()}
    inputs = list(spouts.values())
    bolts = {
        name: declare(Bolt, shape).spec(inputs=inputs) for name, shape in case["bolts"].items()
    }
    parts = Layout(topology(**spouts, **bolts), conf | case["conf"]).components
    assert {name: list(part.tasks) for name, part in parts.items()} == case["task_ids"]
    for name, part in parts.items():
        assert {s.name: s.number for s in part.streams.values()} == case["stream_ids"][name]
        system = {s.name: list(s.fields) for s in part.streams.values() if s.name[:2] == "__"}
        assert system == case["system_fields"][name]


def test_an_executor_may_hold_several_tasks():
    layout = Layout(topology(s=Source.spec(par=3, config={"topology.tasks": 8})), {})
    assert layout.components["s"].executors == [range(2, 5), range(5, 8), range(8, 10)]
    capped = Layout(topology(s=Source.spec(par=3)), {"topology.max.task.parallelism": 2})
    assert capped.components["s"].executors == [range(2, 3), range(3, 4)]


def test_a_cycles_members_share_a_stage():
    s = Source.spec()
    a = Step.spec(inputs=[s, GlobalStreamId("b")])
    b = Step.spec(inputs=[a])
    parts = Layout(topology(s=s, a=a, b=b, z=Sink.spec(inputs=[b, s])), {}).components
    assert [parts[name].stage for name in "sabz"] == [0, 1, 1, 2]
    assert [parts[name].cycle for name in "sabz"] == [(), ("a", "b"), ("a", "b"), ()]


def test_a_subclass_may_replace_a_component():
    s = Source.spec()
    base = topology(s=s, z=Sink.spec(inputs=s), config={"x": 1, "y": 1})
    layout = Layout(type("Wider", (base,), {"s": Source.spec(par=2)}), {"y": 2})
    assert len(layout.components["s"].tasks) == 2
    assert layout.components["z"].conf == {"x": 1, "y": 2}


async def coroutine(self, tup):
    pass


@pytest.mark.parametrize(
    ("declare", "complaint"),
    [
        (lambda s: {"z": Sink.spec()}, "'z' has no input"),
        (lambda s: {"z": Sink.spec(inputs=[s["nope"]])}, r"as in s\['default'\]"),
        (lambda s: {"z": Sink.spec(inputs=[s["defualt"]])}, "did you mean 'default'"),
        (lambda s: {"z": Sink.spec(inputs=[s[0]])}, "no stream 0"),
        (lambda s: {"z": Sink.spec(inputs=[GlobalStreamId("S")])}, "did you mean 's'"),
        (lambda s: {"z": Sink.spec(inputs=[Source.spec()])}, "make it an attribute"),
        (lambda s: {"z": Sink.spec(inputs=[GlobalStreamId("z")])}, "declares no outputs"),
        (lambda s: {"z": Sink.spec(inputs={s: Grouping.fields("N")})}, "did you mean 'n'"),
        (lambda s: {"z": Sink.spec(inputs={s: "all"})}, r"mean Grouping.ALL\?"),
        (lambda s: {"z": Sink.spec(inputs={s: "word"})}, r"mean Grouping.fields\('word'\)"),
        (lambda s: {"z": Sink.spec(inputs={s: Grouping.fields})}, r"mean Grouping.fields\(\.\.\."),
        (
            lambda s: {"y": Sink.spec(inputs={s: Grouping.DIRECT}), "z": Sink.spec(inputs=s)},
            "'z' would get nothing",
        ),
        (lambda s: {"z": Sink.spec(inputs=[GlobalStreamId("nope")])}, "not in the topology"),
        (lambda s: {"z": Sink.spec(inputs=[GlobalStreamId("s", "__ack_init")])}, "declare only"),
        (lambda s: {"z": Sink.spec(inputs={s: Grouping.fields("m")})}, "groups by 'm'"),
        (lambda s: {"z": Sink.spec(inputs={s: Grouping.fields()})}, "needs a field"),
        (lambda s: {"z": Sink.spec(inputs={s: "shuffle"})}, "must be a Grouping"),
        (lambda s: {"z": Sink.spec(inputs=[Source])}, "must be a spec"),
        (lambda s: {"z": Sink.spec(inputs=s, par=0)}, "par must be"),
        (lambda s: {"z": Sink.spec("s", s)}, "two components are named 's'"),
        (lambda s: {"z": Sink.spec("__z", s)}, "does not start with '__'"),
        (lambda s: {"z": Sink}, r"write Step.spec\(...\)"),
        (lambda s: {"z": bolt(None, "word").spec(inputs=s)}, "outputs must be a list"),
        (lambda s: {"z": bolt(None, ["a", "a"]).spec(inputs=s)}, "names a field twice"),
        (lambda s: {"z": bolt(coroutine, concurrency=0).spec(inputs=s)}, "concurrency must"),
        (lambda s: {"z": bolt(None, cleanup=coroutine).spec(inputs=s)}, "cleanup is `async def`"),
        (lambda s: {"z": bolt(lambda *_: (yield)).spec(inputs=s)}, "uses `yield`"),
        (lambda s: {"z": (Sink.spec(inputs=s),)}, "no comma after it"),
        (lambda s: {"z": Sink.spec(inputs=s, config=({"a": 1},))}, "is a tuple: write a dict"),
    ],
)
def test_a_mistake_is_named(declare, complaint):
    s = Source.spec()
    with pytest.raises(TopologyError, match=complaint):
        Layout(topology(s=s, **declare(s)), {})


def test_event_loggers_take_no_numbers_before_storm_1():
    conf = {"txstorm.storm.version": "0.10.2", "topology.eventlogger.executors": 2}
    spout = Layout(topology(s=Source.spec()), conf).components["s"]
    assert (spout.tasks, spout.streams["default"].number) == (range(2, 3), 4)


def test_a_topology_needs_a_spout():
    with pytest.raises(TopologyError, match="no spout"):
        Layout(topology(), {})


def test_a_components_bad_config_names_the_component():
    with pytest.raises(ConfigError, match=r"of 's', topology\.tasks"):
        Layout(topology(s=Source.spec(config={"topology.tasks": 0})), {})


def test_a_component_cannot_set_what_applies_to_the_whole_topology():
    with pytest.raises(ConfigError, match="applies to the whole topology: move it out of 's'"):
        Layout(topology(s=Source.spec(config={"topology.acker.executors": 0})), {})


def test_a_list_of_placed_specs_is_no_mistake():
    a, b = sources = [Source.spec(), Source.spec()]
    layout = Layout(topology(a=a, b=b, sources=sources, z=Sink.spec(inputs=sources)), {})
    assert [stream.component for stream in layout.components["z"].inputs] == ["a", "b"]
