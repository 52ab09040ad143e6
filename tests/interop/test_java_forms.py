"""What Storm makes of the values that have a Java form, and no Java class of their own."""

import numpy as np

from interop.harness.their_topology import StormTuple, TheirTopology
from txstorm import Spout, Topology
from txstorm.topology.hashing import as_int32, fold
from txstorm.topology.layout import Layout
from txstorm.wire import java
from txstorm.wire.kryo import Kryo
from txstorm.worker.transfer.storm.codec import JavaValueRules

FORMS = [
    (np.True_, True),
    (np.int8(-128), java.Byte(-128)),
    (np.int16(-300), java.Short(-300)),
    (np.int32(-(2**31)), java.Integer(-(2**31))),
    (np.int64(-(2**63)), -(2**63)),
    (np.uint8(255), java.Short(255)),
    (np.uint16(65535), java.Integer(65535)),
    (np.uint32(2**32 - 1), 2**32 - 1),
    (np.uint64(2**64 - 1), java.BigInteger(2**64 - 1)),
    (np.uint64(1), java.BigInteger(1)),
    (np.float16(1.5), java.Float(1.5)),
    (np.float32(0.1), java.Float(0.1)),
    (np.float64(0.1), 0.1),
    (np.str_("é"), "é"),
    (frozenset([1, "a"]), {1, "a"}),
    ({frozenset([np.int8(1)]): [np.float32(1)]}, {java.SetKey([java.Byte(1)]): [java.Float(1)]}),
]


class Source(Spout):
    outputs = ["value"]


class Job(Topology):
    source = Source.spec()


def both_sides(jvm):
    layout = Layout(Job, {"txstorm.storm.version": jvm.version, "topology.acker.executors": 1})
    storm, rules = TheirTopology(jvm, layout), JavaValueRules(layout)

    def send(value):
        values = rules.hand_over([rules.pack(value, 10**6)], False)
        kryo = Kryo(jvm.version)
        return kryo.dump_tuple(2, storm.streams["source"]["default"], {}, values)

    return storm, rules, send


def test_storm_reads_each_form(jvm):
    storm, _, send = both_sides(jvm)
    forms = [*FORMS, (np.bytes_(b"a\0"), b"a\0")]
    assert storm.deserialize([send(value) for value, _ in forms]) == [
        StormTuple.of(2, "default", {}, [form]) for _, form in forms
    ]


def test_a_key_goes_where_storm_sends_its_form(jvm):
    storm, rules, _ = both_sides(jvm)
    ours = [as_int32(fold(1, rules.hash(value))) % 1009 for value, _ in FORMS]
    assert ours == storm.route([[form] for _, form in FORMS], range(1009))
