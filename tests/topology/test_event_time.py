"""Reading times, and refusing a topology that could not tell them."""

import subprocess
import sys
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta, timezone
from decimal import Decimal

import pytest

from support.event_time import BY_USER, Events, Sums, variant
from txstorm import (
    AsOfJoin,
    Bolt,
    CountWindow,
    GlobalStreamId,
    Grouping,
    IntervalJoin,
    Session,
    Sliding,
    Topology,
    Tumbling,
)
from txstorm.errors import StateError, TopologyError
from txstorm.topology.event_time import DATETIME, NUMBER, TEXT, TimeField
from txstorm.topology.layout import Layout

NOON = datetime(2026, 3, 1, 12, 0, 0, 250_000, UTC)
MICROS = 1_772_366_400_250_000


@pytest.mark.parametrize(
    ("unit", "value", "form"),
    [
        ("s", 1_772_366_400.25, NUMBER),
        ("s", Decimal("1772366400.25"), NUMBER),
        ("s", "1772366400.25", NUMBER),
        ("ms", MICROS // 1000, NUMBER),
        ("ms", str(MICROS // 1000), NUMBER),
        ("us", MICROS, NUMBER),
        ("ns", MICROS * 1000 + 999, NUMBER),
        ("s", "2026-03-01T12:00:00.25Z", TEXT),
        ("ms", "2026-03-01 13:00:00.250+01:00", TEXT),
        ("s", NOON.astimezone(timezone(timedelta(hours=-7))), DATETIME),
    ],
)
def test_each_kind_of_time_is_read_and_written_back(unit, value, form):
    field = TimeField("ts", 0, unit)
    assert (field.read(value), field.form) == (MICROS, form)
    assert (field.read(field.write(MICROS, form)), field.form) == (MICROS, form)


@pytest.mark.parametrize(
    ("unit", "value", "advice"),
    [
        ("s", MICROS // 1000, "time_unit='ms'"),
        ("s", MICROS / 1000, "time_unit='ms'"),
        ("s", str(MICROS * 1000), "time_unit='ns'"),
        ("ms", MICROS // 10**6, "time_unit='s'"),
        ("ms", MICROS, "time_unit='us'"),
        ("ns", MICROS, "time_unit='us'"),
        ("s", NOON.replace(tzinfo=None), "no time zone"),
        ("s", "2026-03-01T12:00:00", "no time zone"),
        ("s", "2026-03-01", "no time zone"),
        ("s", datetime.max.replace(tzinfo=UTC), "year 5000"),
        ("s", "0001-01-01T00:00:00Z", "year 1000"),  # Go writes this for no time.
        ("s", "yesterday", "write it like"),
        ("s", "", "write it like"),
        ("s", None, "is missing"),
        ("s", -(10**12), "3,000 years"),
        *(("s", bad, "give a number") for bad in [True, float("nan"), "inf", [1], 10**400, b"1"]),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_time_is_never_silently_misread(unit, value, advice):
    with pytest.raises(StateError, match=f"the field 'ts' .*{advice}"):
        TimeField("ts", 0, unit).read(value)


def test_bounds_are_exact_where_floats_are_not():
    field, window = TimeField("ts", 0, "s"), Tumbling(0.1)
    for base in 0, 1_772_366_400:
        for tenth in range(100):
            end = window.first_end_after(field.read((10 * base + tenth) / 10))
            assert field.write(end, NUMBER) == (10 * base + tenth + 1) / 10


@pytest.mark.parametrize(
    "make",
    [
        lambda: Tumbling(0),
        lambda: Tumbling("60"),
        lambda: Tumbling(1e-9),
        lambda: Tumbling(1e11),
        lambda: Sliding(10, every=60),
        lambda: Sliding(60.000001, every=10),
        lambda: Session(gap=timedelta(-1)),
        lambda: CountWindow(0),
        lambda: CountWindow(3, every=4),
    ],
)
def test_a_window_that_makes_no_sense_is_refused(make):
    with pytest.raises(TopologyError):
        make()


@pytest.mark.large
def test_state_and_connectors_do_not_import_event_time():
    program = (
        "import sys, txstorm.worker.coordination.checkpoints.coordinator, txstorm.connectors;"
        "print([m for m in sys.modules if m.startswith('txstorm.') and m.endswith("
        "('windows', 'joins', 'event_time', 'timed', 'watermarks'))])"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "[]\n"


def lay_out(bolt, inputs, **specs):
    return Layout(type("Job", (Topology,), {**specs, "timed": bolt.spec(inputs=inputs)}), {})


async def awaiting(self, *arguments):
    pass


def yielding(self, *arguments):
    yield arguments


@pytest.mark.parametrize(
    ("source", "bolt", "message"),
    [
        ({"time": None}, {}, "nothing says how far event time has come"),
        ({"time": "tss"}, {}, "in 'events', time is 'tss'.*did you mean 'ts'"),
        ({"time_unit": "days"}, {}, "time_unit must be one of"),
        ({"max_delay": -1}, {}, "max_delay must be"),
        ({"idle_secs": "1"}, {}, "idle_secs must be"),
        ({"read_ahead": 0}, {}, "read_ahead must be"),
        ({}, {"time": None}, "needs one source of time"),
        ({}, {"window": Tumbling(1, wall_clock=True)}, "needs one source of time"),
        ({}, {"time": "when"}, "in 'timed', time is 'when'"),
        ({}, {"time": ["ts", "ts"]}, "one for each input"),
        ({}, {"window": 60}, "must be such as Tumbling"),
        ({}, {"window": Session(gap=1)}, "needs a method named merge"),
        ({}, {"early_secs": 1}, "needs a method named process_early"),
        ({}, {"add": awaiting}, "cannot be async"),
        ({}, {"process_window": yielding}, "process_window uses `yield`"),
    ],
)
def test_a_window_that_cannot_tell_the_time_is_refused(source, bolt, message):
    events = Events.spec(**source)
    with pytest.raises(TopologyError, match=message):
        lay_out(variant(Sums, **bolt), {events: BY_USER}, events=events)


def test_a_shuffled_input_or_a_late_one_is_refused():
    events = Events.spec()
    with pytest.raises(TopologyError, match="one key could reach several tasks"):
        lay_out(Sums, [events], events=events)
    with pytest.raises(TopologyError, match="read its default stream"):
        lay_out(Sums, {events["late"]: BY_USER}, events=events)


def test_a_window_in_a_cycle_is_refused():
    events = Events.spec()
    back = variant(Bolt, outputs=Events.outputs).spec(inputs=[GlobalStreamId("timed")])
    with pytest.raises(TopologyError, match="is in a cycle"):
        lay_out(Sums, {events: BY_USER, back: BY_USER}, events=events, back=back)


def test_units_that_are_mixed_upstream_need_the_bolt_to_choose():
    one, other = Events.spec(), Events.spec(time_unit="ms")
    both = variant(Bolt, outputs=Events.outputs).spec(inputs=[one, other])
    with pytest.raises(TopologyError, match="set time_unit"):
        lay_out(Sums, {both: BY_USER}, one=one, other=other, both=both)


class Near(IntervalJoin):
    time = "ts"
    between = (0, timedelta(minutes=1))

    def process_match(self, key, left, right):
        pass


@pytest.mark.parametrize(
    ("attributes", "right_key", "message"),
    [
        ({}, ["amount"], r"keyed by \['user'\], but .* on = {'user': 'amount'}"),
        ({}, ["user", "amount"], "a key of as many fields"),
        ({"time": None}, ["user"], "needs a source of time"),
        ({"how": "right"}, ["user"], "how must be one of"),
        ({"between": (5, 1)}, ["user"], "between must be"),
        ({"between": 5}, ["user"], "between must be"),
        ({"process_match": yielding}, ["user"], "process_match uses `yield`"),
        ({"state_ttl": 5}, ["user"], "frees its own state"),
    ],
)
def test_a_join_that_could_not_match_is_refused(attributes, right_key, message):
    left, right = Events.spec(), Events.spec()
    inputs = {left: BY_USER, right: Grouping.fields(*right_key)}
    with pytest.raises(TopologyError, match=message):
        lay_out(variant(Near, **attributes), inputs, left=left, right=right)


def test_a_join_needs_two_sides_with_keys_of_one_type():
    @dataclass
    class Named:
        user: str
        ts: int

    @dataclass
    class Numbered:
        user: int
        ts: int

    left, right = Events.spec(outputs=Named), Events.spec(outputs=Numbered)
    join = variant(AsOfJoin, time="ts", process_match=Near.process_match)
    with pytest.raises(TopologyError, match="give it two inputs"):
        lay_out(join, {left: BY_USER}, left=left)
    with pytest.raises(TopologyError, match=r"is str, but .* is int"):
        lay_out(join, {left: BY_USER, right: BY_USER}, left=left, right=right)
