"""Each side reads the other's tuples, and groups them the same way."""

import math

import pytest

from interop.harness.direction import assert_same
from interop.harness.jvm import JavaError
from interop.harness.random_values import RandomValues
from interop.harness.releases import release
from interop.harness.their_topology import StormTuple, TheirTopology
from interop.harness.typed import Reading
from txstorm import Grouping, Spout, Stream, Topology
from txstorm.topology import fields_index
from txstorm.topology.kryo import make_kryo
from txstorm.topology.layout import Layout
from txstorm.wire.java import Char, Float, Short
from txstorm.wire.kryo import Codec, Kryo, KryoError
from txstorm.worker.routing.groupers import make_grouper
from txstorm.worker.transfer.storm.codec import JavaValueRules

WIDTHS = [*range(6), 62, 63, 64, 130]


class AnyWidth(Spout):
    # Storm checks a tuple's length against its stream's fields.
    outputs = [Stream([f"f{n}" for n in range(width)], name=f"w{width}") for width in WIDTHS]


class Job(Topology):
    source = AnyWidth.spec(par=200)


class Both:
    """Both sides' codecs. A row is a task, anchors and values."""

    def __init__(self, jvm, conf=(), codecs=()):
        layout = Layout(Job, {"txstorm.storm.version": jvm.version, "topology.acker.executors": 1})
        self.storm = TheirTopology(jvm, layout, conf)
        self.kryo = Kryo(jvm.version, codecs)
        self._numbers = self.storm.streams["source"]
        self._names = {number: name for name, number in self._numbers.items()}

    def dump(self, rows):
        return [
            self.kryo.dump_tuple(task, self._numbers[f"w{len(values)}"], anchors, values)
            for task, anchors, values in rows
        ]

    def load(self, payloads):
        return [
            StormTuple.of(task, self._names[stream], anchors, values)
            for task, stream, anchors, values in map(self.kryo.load_tuple, payloads)
        ]

    def check_both_ways(self, rows):
        expected = storm_tuples(rows)
        read_there = self.storm.deserialize(self.dump(rows))
        assert_same(read_there, expected)
        assert_same(self.load(self.storm.serialize(read_there)), expected)


def storm_tuples(rows):
    return [
        StormTuple.of(task, f"w{len(values)}", anchors, values) for task, anchors, values in rows
    ]


def random_rows(seed, count, **options):
    rng = RandomValues(seed)
    return [(rng.randint(2, 201), rng.anchors(), rng.items(**options)) for _ in range(count)]


def test_random_tuples_keep_their_values_and_java_types(jvm):
    Both(jvm).check_both_ways(random_rows(1, 5000))


def test_random_tuples_are_storms_very_bytes(jvm):
    both = Both(jvm)
    rows = random_rows(2, 5000, unordered=False)  # Sets and maps are in each side's hash order.
    assert_same(both.dump(rows), both.storm.serialize(storm_tuples(rows)))


def test_values_larger_than_kryos_buffers(jvm):
    values = ["a" * 100_000, "é語\U0001f600" * 30_000, bytes(range(256)) * 4096, [*range(20_000)]]
    Both(jvm).check_both_ways([(2, {}, values)])


def test_fields_grouping_picks_the_same_task(jvm):
    storm = Both(jvm).storm
    rng = RandomValues(3)
    for count in 1, 2, 7, 64, 1009:
        keys = [rng.key() for _ in range(1000)]
        ours = [(fields_index(key, count), key) for key in keys]
        assert_same(ours, list(zip(storm.route(keys, range(count)), keys, strict=True)))


@pytest.mark.needs("partial_key")
def test_a_partial_key_with_no_fields_picks_the_same_tasks(jvm):
    rng = RandomValues(5)
    # Before Java 19, some other floats are given more digits than they need.
    reals = [0.0, -0.0, 0.1, 1e-3, 1e-4, 9999999.0, 1e7, -1.25e7, 123.456, math.inf, math.nan]
    keys = [42, 2**70, True, Char(233), [1, None, ["a", 0.5]], (Short(2),), [], *reals]
    keys += [*map(Float, reals), *(rng.whole() for _ in range(500))]
    keys += [rng.text() for _ in range(500)]
    layout = Layout(Job, {"txstorm.storm.version": jvm.version})
    stream, tasks = layout.components["source"].streams["w1"], range(1, 1010)
    grouper = make_grouper(Grouping.partial_key(), stream, tasks, (), JavaValueRules(layout), None)
    ours = [(*grouper.choose([key]), key) for key in keys]
    assert_same(ours, list(zip(Both(jvm).storm.route_partially(keys, tasks), keys, strict=True)))


def write_reading(writer, reading):
    writer.write_long(reading.value)
    writer.write_string(reading.sensor)


def read_reading(reader):
    value = reader.read_long()
    return Reading(reader.read_string(), value)


def rows_of_readings():
    one, other = Reading("hall", -(2**40)), Reading("é", 7)
    fields = [[one], [one, other], [one, None], [1, one], [[one, other, None]], [{"last": other}]]
    return [(2, {}, values) for values in fields]


CUSTOM = {"topology.kryo.register": [{"peer.Reading": "peer.Reading$Custom"}]}


def test_a_users_class_with_its_own_serializer(jvm):
    codec = Codec("peer.Reading", Reading, write_reading, read_reading)
    Both(jvm, CUSTOM, [codec]).check_both_ways(rows_of_readings())


def test_a_users_class_with_kryos_default_serializer(jvm):
    def write(writer, reading):
        writer.write_string(reading.sensor)
        writer.write_var_long(reading.value, False)

    def read(reader):
        return Reading(reader.read_string(), reader.read_var_long(False))

    conf = {"topology.kryo.register": ["peer.Reading"]}
    Both(jvm, conf, [Codec("peer.Reading", Reading, write, read)]).check_both_ways(
        rows_of_readings()
    )


def test_a_codec_is_numbered_among_all_the_registered_classes(jvm):
    key = "topology.kryo.register"
    others = ["java.util.Date", "java.util.HashMap", "java.lang.Long", "java.util.TreeMap"]

    class Registered(Topology):
        config = {key: [*CUSTOM[key], *others]}
        kryo_codecs = [Codec("peer.Reading", Reading, write_reading, read_reading)]
        source = AnyWidth.spec(config={key: ["java.util.BitSet"]})

    # Nimbus adds each component's classes to the topology's.
    both = Both(jvm, {key: [*Registered.config[key], "java.util.BitSet"]})
    both.kryo = make_kryo(Layout(Registered, {"txstorm.storm.version": jvm.version}))
    both.check_both_ways(rows_of_readings())


def test_a_class_with_no_codec_is_named_by_its_id(jvm):
    both = Both(jvm, CUSTOM)
    payloads = both.storm.serialize(storm_tuples(rows_of_readings()))
    for payload in payloads:
        with pytest.raises(KryoError, match=rf"\b{both.storm.registration_id('peer.Reading')}\b"):
            both.kryo.load_tuple(payload)


def test_a_class_sent_by_name_is_refused(jvm):
    both = Both(jvm, {"topology.fall.back.on.java.serialization": True})
    (payload,) = both.storm.serialize(storm_tuples(rows_of_readings()[:1]))
    with pytest.raises(KryoError, match=r"by name"):
        both.kryo.load_tuple(payload)


def test_storm_cannot_read_another_dialect(jvm):
    """So the tests above would notice one."""
    both = Both(jvm)
    both.kryo = Kryo("2.4.0" if release(jvm.version) >= (2, 6) else "2.8.8")
    with pytest.raises((JavaError, AssertionError)):
        both.check_both_ways([(2, {1: 2}, [1.5])])
