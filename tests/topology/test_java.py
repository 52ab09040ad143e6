import pytest

from txstorm import Bolt, Grouping, JavaBolt, JavaSpout, Spout, Topology
from txstorm.errors import TopologyError
from txstorm.topology.layout import Layout


class Kafka(JavaSpout):
    full_class_name = "com.example.Kafka"
    outputs = ["key"]


def layout_of(conf=None, **specs):
    return Layout(type("Job", (Topology,), specs), conf or {})


def test_a_java_component_is_numbered_like_any_other():
    python = type("Python", (Spout,), {"outputs": ["key"]}).spec(par=2)
    java = Kafka.spec(par=2)
    plain = layout_of(source=python, sink=Bolt.spec(inputs=[python]))
    mixed = layout_of(source=java, sink=JavaBolt.spec(full_class_name="Sink", inputs=[java]))
    assert mixed.numbering == plain.numbering
    assert mixed.components["source"].is_spout
    assert mixed.components["sink"].is_bolt


def test_the_topology_decides_the_form():
    java = Kafka.spec()
    mixed = layout_of(source=java, sink=Bolt.spec(inputs=[java]))
    assert (mixed.java_components, mixed.python_components) == (["source"], ["sink"])
    assert mixed.has_jvms
    assert not layout_of(source=Spout.spec()).has_jvms
    assert layout_of({"txstorm.storm.protocol": True}, source=Spout.spec()).has_jvms


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"full_class_name": ""}, "needs full_class_name"),
        ({"args_list": "topic"}, "must be a list"),
        ({"args_list": [None]}, "cannot pass None"),
        ({"args_list": [2**63]}, "fits a long"),
        ({"args_list": [["a"]]}, "cannot pass"),
    ],
)
def test_what_storm_cannot_construct_is_refused(options, message):
    with pytest.raises(TopologyError, match=message):
        Kafka.spec(**options)


@pytest.mark.parametrize("grouping", [Grouping.custom(min), Grouping.partial_key("key")])
def test_a_java_sender_cannot_run_a_python_grouping(grouping):
    java = Kafka.spec()
    with pytest.raises(TopologyError, match="its Java sender cannot"):
        layout_of(source=java, sink=Bolt.spec(inputs={java: grouping}))
