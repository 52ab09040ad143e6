"""Values on their way through workers."""

import enum
from copy import deepcopy
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta

import numpy as np
import pyarrow as pa
import pydantic
import pytest

from support.rig import bolt, sink, source, topology
from txstorm import Bolt, Grouping, Spout, Topology, ValueType
from txstorm.cli.wire.values import to_json
from txstorm.errors import EmitError
from txstorm.testing import BoltHarness, TopologyHarness
from txstorm.topology.fingerprint import describe, name_differences
from txstorm.topology.layout import Layout
from txstorm.wire import java
from txstorm.wire.kryo import Codec
from txstorm.wire.native.packing import Packer
from txstorm.worker.value_rules import ValueRules

Kind = enum.StrEnum("Kind", "a")
JAVA = {"txstorm.storm.protocol": True}


@dataclass
class Reading:
    sensor: object


class Source(Spout):
    outputs = ["value"]


class Keep(Bolt):
    def initialize(self, conf, context):
        self.values = []

    def process(self, tup):
        self.values.append(tup.values.value)


def job(grouping=Grouping.ALL, par=2, **attributes):
    source = Source.spec()
    keep = Keep.spec(inputs={source: grouping}, par=par)
    return type("Job", (Topology,), {"source": source, "keep": keep, **attributes})


def deliver(topology, values, conf=None):
    """What each of the tasks gets. Half are in the spout's worker."""
    with TopologyHarness(topology, conf, workers=2, fed=["source"]) as harness:
        harness.feed("source", *([value] for value in values))
        return [keep.values for keep in harness.instances("keep")]


def test_every_kind_arrives_in_either_worker():
    values = [date.max, timedelta(1), frozenset([1]), np.float32(1), np.arange(3), 2**70, "\ud800"]
    values += [pa.record_batch({"n": [1]}), Kind.a, Reading([Reading(np.eye(2))])]
    codec = Codec("com.example.Reading", Reading, print, print)
    here, there = deliver(job(value_types=[Kind], kryo_codecs=[codec]), values)
    assert repr(here) == repr(there) == repr(values)


def test_pydantics_zone_arrives_as_utc():
    moment = pydantic.TypeAdapter(datetime).validate_python("2024-01-01T00:00:00Z")
    assert repr(deliver(job(), [moment])) == repr([[datetime(2024, 1, 1, tzinfo=UTC)]] * 2)


def test_equal_keys_meet():
    keys = [Reading(kind(number)) for kind in (int, np.int8, float) for number in range(20)]
    tasks = deliver(job(Grouping.fields("value"), 4, value_types=[Reading]), keys)
    assert all(tasks)
    assert all(task.count(key) == 3 for task in tasks for key in task)


@pytest.mark.parametrize(
    ("value", "message"),
    [
        (Reading(1), r"field 'value' holds a .*Reading.*`value_types = \[Reading\]`"),
        (np.zeros(10**8, "u1"), "its field 'value' makes too large"),
    ],
    ids=["unlisted", "large"],
)
def test_a_refusal_names_the_field_and_the_fix(value, message):
    with pytest.raises(EmitError, match=message):
        deliver(job(), [value])


def test_a_value_that_a_peer_cannot_decode_is_dropped_alone_and_explained(shell):
    job = """
        from fractions import Fraction

        class Source(Spout):
            outputs = ["value"]

            def next_tuple(self):
                self.emit_many([[Fraction(1)], [Fraction(0)], [Fraction(2)]])
                self.finish()

        class Show(Bolt):
            def process(self, tup):
                print(tup.values.value, {"numpy", "pyarrow"} & sys.modules.keys())

        class Job(Topology):
            value_types = [ValueType(Fraction, int, lambda number: Fraction(1, number))]
            source = Source.spec()
            show = Show.spec(inputs=[source])
    """
    run = shell.run("txstorm", "run", shell.topology(job), "--workers=2")
    assert run.out == "1 set()\n1/2 set()\n"
    assert run.status != 0
    assert "cannot unpack a value: ZeroDivisionError" in run.err


def test_wire_decode_shows_a_value_without_its_class():
    data = Packer([ValueType(Reading)]).pack(Reading([date.min, frozenset([1]), np.int8(2)]))
    values = [{"date": "0001-01-01"}, {"frozenset": [1]}, {"numpy": "np.int8(2)"}]
    assert to_json(Packer(keep_unlisted=True).unpack(data)) == {
        "instance": ["Reading", {"map": [["sensor", values]]}]
    }


def test_a_retry_and_a_dead_letter_get_the_value_as_it_came():
    class Spoils(Bolt):
        retries, dead_letters = 1, True

        def process(self, tup):
            tup.values.value.sensor += 1
            raise ValueError(tup.values.value.sensor.tolist())

    with BoltHarness(Spoils, ["value"], value_types=[Reading]) as harness:
        harness.feed([Reading(np.arange(2))])
        harness.advance(1)
        (letter,) = harness.emitted("dead_letters")
        assert (letter.values[0].sensor.tolist(), letter.error) == ([0, 1], "ValueError: [1, 2]")
        harness.errors.clear()


def test_workers_whose_classes_differ_say_how():
    def facts(*listed):
        return describe(Layout(job(value_types=listed), {}), lambda _: []).facts

    ours = facts(Reading, Kind, ValueType(complex, str, complex))
    assert ours == facts(ValueType(complex, str, complex), Kind, Reading)
    other = enum.StrEnum("Kind", "a b")
    assert name_differences(ours, facts(Reading, other, ValueType(complex, str, complex)), "B") == (
        "the value type 'Kind' has ['a'] here, but ['a', 'b'] at B"
    )


def test_beside_java_a_value_arrives_in_its_java_form_in_either_worker():
    values = [np.float64(1), np.int32(2), [np.str_("a")], frozenset([3])]
    here, there = deliver(job(), values, JAVA)
    assert repr(here) == repr(there) == repr([1.0, java.Integer(2), ["a"], {3}])


@pytest.mark.parametrize(
    "value", [date.max, np.arange(2), np.complex64(1), pa.record_batch({"n": [1]}), Kind.a]
)
def test_beside_java_the_rest_are_refused(value):
    with pytest.raises(EmitError, match=f"Java has no type for a .*{type(value).__name__}.*Codec"):
        deliver(job(value_types=[Kind]), [[frozenset(), value]], JAVA)


@pytest.mark.parametrize("length", [1, 16, 17])
def test_a_list_is_each_receivers_own_and_counts_for_its_size(length):
    row = ["é" * 10_000, 2**70, "\ud800", None] * 5
    del row[length:]
    here, there = deliver(job(), [row])
    assert here == there == [row]
    assert here[0] is not row
    rules = ValueRules(always_serialize=False)
    assert rules.size_of(rules.pack(row, 10**6)) > len(rules.packer.pack(row))


FLAT = [None, True, -33, 127, 128, 2**16, -(2**63), 0.5, "a" * 31, "a" * 32, "a" * 255, date.min]
FLAT += [datetime(200, 1, 1, microsecond=300, fold=1), datetime.max.replace(tzinfo=UTC)]


@pytest.mark.parametrize("par", [1, 2])
@pytest.mark.parametrize(
    "value",
    [
        *[[item] for item in [*FLAT, 2**63, "a" * 256, "é", [1]]],
        [],
        [0] * 16,
        {},
        dict(enumerate(FLAT * 2)),
        {"a": {}},
    ],
    ids=lambda value: ascii(value)[:20],
)
def test_a_container_that_stays_in_its_worker_is_copied_and_counts_as_if_packed(rig, value, par):
    seen, sizes, own = [], [], deepcopy(value)

    def process(self, tup):
        self.emit([own])
        own.clear()
        channels = rig.workers[0].group.queues.channels()
        sizes.extend(channel.nbytes for channel in channels if channel.waiting())

    s = source([0], tracked=False).spec()
    emitter = bolt(process).spec(inputs=s)
    z = sink(seen).spec(inputs={emitter: Grouping.ALL}, par=par)
    rig.start(topology(s=s, emitter=emitter, z=z)).advance(0.25)
    rules = ValueRules(always_serialize=False)
    assert sizes == [32 + rules.size_of(rules.pack(value, 10**6))] * par
    assert repr(seen) == repr([value] * par)
    assert len(set(map(id, seen))) == par


@pytest.mark.parametrize("grouping", [Grouping.ALL, Grouping.SHUFFLE])
def test_a_bolts_dates_and_scalars_arrive_in_either_worker(grouping):
    class Emits(Bolt):
        outputs = ["value"]

        def process(self, tup):
            self.emit_many([value] for value in FLAT for _ in range(2))

    spout = Source.spec()
    emits = Emits.spec(inputs=[spout])
    parts = topology(source=spout, emits=emits, keep=Keep.spec(inputs={emits: grouping}, par=2))
    for got in deliver(parts, [0]):
        assert repr(got[:: 2 if grouping is Grouping.ALL else 1]) == repr(FLAT)
