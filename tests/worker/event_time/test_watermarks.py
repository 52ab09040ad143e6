"""When windows close, what is late, and what that costs."""

from datetime import UTC, datetime
from time import process_time

import pytest
from twisted.internet.task import deferLater

from support.checkpoints import INTERVAL, ListSink, rows_of
from support.event_time import BY_USER, Events, Sums, timed_job, variant
from txstorm import (
    AsOfJoin,
    CountWindow,
    Grouping,
    IntervalJoin,
    Session,
    Sliding,
    Spout,
    StatefulBolt,
    Topology,
    Tumbling,
)

ENDLESS = {"is_finite": False, "idle_secs": 3}
MERGING = {"merge": lambda self, one, other: one + other}


def watermark(rig, name="events"):
    return rig.stats.components[name].watermark


def test_s1_an_empty_partition_is_named_and_then_holds_nothing_back(rig):
    data, out = {"busy": [("a", 1, 1), ("a", 61, 2)], "empty": []}, {}
    rig.deal(timed_job(Sums, data, out, par=2, **ENDLESS), workers=2).run_for(2.5)
    held = watermark(rig)
    assert (held.time, held.held_by, held.held_at, held.partitions) == (None, "empty", None, 2)
    assert watermark(rig, "timed").held_by == "events"
    data["busy"].append(("a", 62, 4))
    assert not out
    rig.run_for(2)
    assert rows_of(out) == [("a", 0, 60, 1)]
    held = watermark(rig)
    assert (held.time, held.held_by, held.idle) == (62, "busy", 1)


def test_s1_quiet_input_closes_the_last_window_at_the_wall_clocks_speed(rig):
    out = {}
    rig.deal(timed_job(Sums, {"p": [("a", 56, 1)]}, out, **ENDLESS)).run_for(6.5)
    written = rig.manifest.number
    assert not out
    assert watermark(rig).time > 58
    assert watermark(rig).held_by is None
    assert written <= 3  # Nothing is written while only the watermark moves.
    rig.run_for(2)
    assert rows_of(out) == [("a", 0, 60, 1)]


def test_a_partition_that_is_behind_is_never_idle(rig):
    data, out = {"fast": [("a", 100, 1)], "stuck": [("a", 1, 2), ("a", 2, 4)]}, {}
    rig.deal(timed_job(Sums, data, out, reach=lambda _: 1, **ENDLESS)).run_for(6)
    assert (watermark(rig).time, watermark(rig).held_by, out) == (1, "stuck", {})


def test_s3_a_record_that_the_watermark_passed_while_idle_is_late_after_a_restart(rig):
    data, out, late = {"busy": [("a", 1, 1), ("a", 70, 2)], "idle": []}, {}, {}
    topology = timed_job(Sums, data, out, late, **ENDLESS)
    rig.deal(topology).run_for(4.5)
    data["idle"].append(("a", 2, 4))
    rig.deal(topology, workers=2).run_for(1.5)
    assert (rows_of(out), rows_of(late)) == ([("a", 0, 60, 1)], [("a", 2, 4)])


class Latest(AsOfJoin):
    outputs = ["amounts"]
    time = "ts"

    def process_match(self, key, left, right):
        self.emit([(left.amount, right.amount)])


def join_to_table(events, table, out):
    """Only the table goes idle."""

    class Job(Topology):
        left = Events.spec(data={"p": events}, is_finite=False)
        right = Events.spec(data=table, discovery_secs=0.5, **ENDLESS)
        join = Latest.spec(inputs={left: BY_USER, right: BY_USER})
        sink = ListSink.spec(inputs=[join], batches=out)

    return Job


def test_an_idle_table_follows_the_other_side_of_its_join_and_does_not_pass_it(rig):
    events, table, out = [("a", 9000, 1), ("a", 9001, 2)], {"p": [("a", 1, 7)]}, {}
    rig.deal(join_to_table(events, table, out)).run_for(4.5)
    assert rows_of(out) == [((1, 7),)]
    rig.run_for(2)
    table["p"] += [("a", 9001, 8), ("a", 9002, 9)]
    events.append(("a", 9002, 3))
    rig.run_for(1)
    assert rows_of(out) == [((1, 7),), ((2, 8),)]


def test_a_table_with_no_partition_yet_is_waited_for(rig):
    table, out = {}, {}
    rig.deal(join_to_table([("a", 10, 1), ("a", 11, 2)], table, out)).run_for(1.5)
    table["p"] = [("a", 1, 7), ("a", 11, 8)]
    rig.run_for(2)
    assert rows_of(out) == [((1, 7),)]


def test_s2_one_future_time_is_late_itself_and_leaves_the_rest_alone(rig):
    out = {}
    rig.deal(timed_job(Sums, {"p": [("a", 1, 1), ("a", 9 * 10**9, 2), ("a", 2, 4)]}, out)).finish()
    assert rows_of(out) == [("a", 0, 60, 5)]
    assert rig.outcome.status == 3
    assert "after 1 dropped late record" in rig.outcome.text
    assert "p, row 0: its time, 2255-03-14T16:00:00Z, is over max_ahead" in str(rig.log)


def test_a_bad_time_is_a_dead_letter_that_names_its_field(rig):
    rows, letters = [("a", 1, 1), ("a", 2, 1), ("a", None, 2), ("a", 17 * 10**11, 4)], {}

    class Job(Topology):
        events = Events.spec(data={"p": rows})
        bad = ListSink.spec(inputs=[events["dead_letters"]], batches=letters)

    rig.deal(Job).finish()
    missing, in_ms = sorted(row[3] for batch in letters.values() for row in batch)
    assert missing.startswith("p, row 1: the time in the field 'ts' is missing")
    assert in_ms.endswith("set time_unit='ms'")


class Echo(StatefulBolt):
    outputs = ["amount"]

    def process(self, tup):
        self.emit([tup.values.amount])


@pytest.mark.parametrize("base", [Sums, Echo])
def test_a_bolt_with_its_own_time_has_late_tuples_and_bad_ones(rig, base):
    rows, late, letters = [("a", 100, 100)], {}, {}

    class Job(Topology):
        events = Events.spec(data={"p": rows}, is_finite=False)
        timed = variant(base, time="amount", dead_letters=True).spec(inputs={events: BY_USER})
        late_sink = ListSink.spec(inputs=[timed["late"]], batches=late)
        bad = ListSink.spec(inputs=[timed["dead_letters"]], batches=letters)

    rig.deal(Job).run_for(1.5)
    rows += [("a", 101, 5), ("a", 102, "soon")]
    rig.run_for(1)
    assert rows_of(late) == [("events", "default", ["a", 101, 5])]
    assert ["the field 'amount' is 'soon'" in letter[3] for letter in rows_of(letters)] == [True]
    assert rig.stats.components["timed"].late == 1


@pytest.mark.parametrize("in_order", [False, True])
def test_an_ordinary_spout_gives_times(rig, in_order):
    acked, out, late = [], {}, {}

    class Ordinary(Spout):
        outputs = Events.outputs
        time = "ts"
        max_delay = 5
        idle_secs = 1
        has_emitted = False

        def next_tuple(self):
            if not self.has_emitted:
                self.has_emitted = True
                self.emit(["a", 58, 1], tup_id=0)
                self.emit_many([["a", 66, 2], ["a", 60, 4]], tup_ids=[1, 2])

        def ack(self, tup_id):
            acked.append(tup_id)

    class Job(Topology):
        events = Ordinary.spec()
        timed = variant(Sums, in_order=in_order).spec(inputs={events: BY_USER})
        sink = ListSink.spec(inputs=[timed], batches=out)
        late_sink = ListSink.spec(inputs=[events["late"]], batches=late)

    rig.deal(Job).run_for(1.5)
    assert (rows_of(out), rows_of(late)) == ([("a", 0, 60, 1)], [("a", 60, 4)])
    assert (sorted(acked), watermark(rig).time) == ([0, 1, 2], 61)
    assert watermark(rig.run_for(4)).time >= 62


@pytest.mark.parametrize(
    ("unit", "time", "start"),
    [
        ("ms", 1_700_000_041_500, 1_700_000_040_000),
        ("s", "2026-03-01T13:00:01+01:00", "2026-03-01T12:00:00Z"),
        ("s", datetime(2026, 3, 1, 12, 0, 1, tzinfo=UTC), datetime(2026, 3, 1, 12, tzinfo=UTC)),
    ],
)
def test_bounds_are_of_the_times_kind_also_after_a_restart(rig, unit, time, start):
    data, out = {"p": [("a", time, 1), ("a", time, 2)]}, {}
    rig.deal(timed_job(Sums, data, out, time_unit=unit, reach=lambda _: 1)).run_for(1.5)
    assert rig.manifest.checkpoint
    del data["p"][1]
    rig.deal(timed_job(Sums, data, out, time_unit=unit, par=2)).finish()
    assert [(row[1], type(row[2])) for row in rows_of(out)] == [(start, type(start))]


def test_an_offset_moves_the_bounds_also_before_1970(rig):
    data, out = {"p": [("a", -56, 1), ("a", 4, 2), ("a", 5, 4)]}, {}
    bolt = variant(Sums, window=Tumbling(60, offset=5))
    rig.deal(timed_job(bolt, data, out, grouping=Grouping.GLOBAL)).finish()
    assert rows_of(out) == [(None, -115, -55, 1), (None, -55, 5, 2), (None, 5, 65, 4)]


@pytest.mark.parametrize("methods", [{}, MERGING])
def test_overlapping_windows_share_no_accumulator(rig, methods):
    def add(self, items, tup):
        if items is None:
            return tup.values.amount
        items += tup.values.amount
        return items

    if methods:
        methods = {"merge": lambda self, one, other: one.extend(other) or one}
    data, out = {"p": [("a", 10, [1]), ("a", 11, [2]), ("a", 20, [3])]}, {}
    bolt = variant(Sums, window=Sliding(20, every=10), add=add, **methods)
    rig.deal(timed_job(bolt, data, out)).finish()
    assert [row[3] for row in rows_of(out)] == [[1, 2], [1, 2, 3], [3]]


def test_a_sliding_window_does_not_look_for_panes_that_have_no_tuples(rig):
    """Looking would take 25 million steps."""
    out, began = {}, process_time()
    bolt = variant(Sums, window=Sliding(5000, every=1), **MERGING)
    rig.deal(timed_job(bolt, {"p": [("a", 0, 1)]}, out)).finish()
    assert rows_of(out) == [("a", end - 5000, end, 1) for end in range(1, 5001)]
    assert process_time() - began < 1


def test_a_failed_add_is_undone_in_every_window(rig):
    calls = []

    def add(self, total, tup):
        calls.append(tup)
        if len(calls) == 4:
            raise OSError("once")
        return Sums.add(self, total, tup)

    out, bolt = {}, variant(Sums, window=Sliding(20, every=10), add=add, retries=1)
    rig.deal(timed_job(bolt, {"p": [("a", 10, 1), ("a", 11, 2)]}, out)).finish()
    assert rows_of(out) == [("a", 0, 20, 3), ("a", 10, 30, 3)]


@pytest.mark.large
@pytest.mark.parametrize(
    ("window", "totals"),
    [
        (Tumbling(2, wall_clock=True), [3, 4]),
        (Sliding(2, every=1, wall_clock=True), [3, 3, 4, 4]),
        (Session(gap=1, wall_clock=True), [3, 4]),
        (CountWindow(2, within=1, wall_clock=True), [3, 4]),
        (CountWindow(3, wall_clock=True), [7]),
    ],
    ids=str,
)
def test_windows_by_the_wall_clock(rig, window, totals):
    rows, out = [("a", None, 1), ("a", None, 2)], {}
    bolt = variant(Sums, time=None, window=window, **MERGING)
    topology = timed_job(bolt, {"p": rows}, out, time=None, is_finite=False)
    rig.deal(topology).run_for(1.5).deal(topology).run_for(0.7)
    rows.append(("a", None, 4))
    rig.run_for(3.2)
    assert [row[3] for row in rows_of(out)] == totals


@pytest.mark.large
@pytest.mark.parametrize(
    ("window", "early"),
    [
        (Tumbling(60), [(0, 60, -3), (0, 60, -1)]),
        (Sliding(60, every=30), [(-30, 30, -1), (0, 60, -3), (0, 60, -1), (30, 90, -2)]),
        (Session(gap=60), [(1, 61, -1), (1, 91, -3)]),
    ],
    ids=str,
)
def test_early_results_show_the_windows_that_have_changed(rig, window, early):
    def process_early(self, key, window, total):
        self.process_window(key, window, -total)

    rows, out = [("a", 1, 1)], {}
    bolt = variant(Sums, window=window, early_secs=0.5, process_early=process_early, **MERGING)
    rig.deal(timed_job(bolt, {"p": rows}, out, is_finite=False, max_delay=30)).run_for(1.5)
    rows.append(("a", 31, 2))
    rig.run_for(2)
    assert [row[1:] for row in rows_of(out)] == early


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"window": Tumbling(30)}, "its window is Tumbling(30), and was Tumbling(60)"),
        ({"time": "amount"}, "its time is amount, and was ts"),
        ({"window": Tumbling(30), "state_version": 2, "migrate": print}, "its window is"),
    ],
)
def test_a_changed_window_is_refused(rig, change, message):
    data = {"p": [("a", 1, 1)]}
    rig.deal(timed_job(Sums, data, {}, is_finite=False)).run_for(1.5)
    rig.deal(timed_job(variant(Sums, **change), data, {}, is_finite=False)).finish()
    assert message in rig.failures[0]


@pytest.mark.large
@pytest.mark.parametrize("window", [Tumbling(60), Session(gap=60)], ids=str)
def test_accumulators_are_migrated(rig, window):
    data, out = {"p": [("a", 1, 1), ("a", 2, 2)]}, {}
    bolt = variant(Sums, window=window, **MERGING)
    rig.deal(timed_job(bolt, data, out, reach=lambda _: 1)).run_for(1.5)
    bolt = variant(bolt, state_version=2, migrate=lambda self, key, total, version: 100 * total)
    rig.deal(timed_job(bolt, data, out)).finish()
    assert [row[3] for row in rows_of(out)] == [102]


def test_the_partition_that_is_furthest_behind_is_read_first(rig):
    times = []

    def add(self, total, tup):
        times.append(tup.values.ts)

    data = {name: [("a", start + n, 1) for n in range(3)] for name, start in [("b", 9), ("a", 0)]}
    rig.deal(timed_job(variant(Sums, add=add), data, {})).finish()
    assert times == [9, 0, 1, 2, 10, 11]


@pytest.mark.large
@pytest.mark.parametrize("par", [1, 2])
def test_a_partition_far_ahead_waits_for_the_rest(rig, par):
    data, out = {"slow": [("a", 0, 1)] * 2, "far": [("a", n, 1) for n in range(60, 6060)]}, {}
    reach = {"slow": 1, "far": 1}
    rig.deal(timed_job(Sums, data, out, par=par, reach=reach.get, read_ahead=100)).run_for(1.5)
    reach["far"] = 6000
    rig.run_for(2)
    assert 100 < rig.stats.components["timed"].executed < 1200
    reach["slow"] = 2
    rig.finish()
    assert sum(row[3] for row in rows_of(out)) == 6002


@pytest.mark.large
def test_a_slow_bolt_may_take_longer_to_catch_up_than_a_pause_may(rig):
    class Slow(Echo):
        time = "ts"

        async def process(self, tup):
            await deferLater(rig.clock, 0.1)
            super().process(tup)

    data, out = {"p": [("a", n, n) for n in range(25)]}, {}
    conf = {"txstorm.checkpoint.timeout.secs": 0.5}
    rig.deal(timed_job(Slow, data, out), workers=2, conf=conf).finish()
    assert (rig.outcome.status, rows_of(out)) == (0, [(n,) for n in range(25)])
    assert "Giving up" not in str(rig.log)


class Near(IntervalJoin):
    time = "ts"
    between = (-3, 3)

    def process_match(self, key, left, right):
        pass


@pytest.mark.large
@pytest.mark.parametrize(
    "bolt",
    [
        Sums,
        variant(Sums, window=Sliding(60, every=20), **MERGING),
        variant(Sums, window=Session(gap=5), **MERGING),
        variant(Sums, window=CountWindow(9, within=5)),
        Near,
    ],
    ids=["tumbling", "sliding", "session", "count", "join"],
)
def test_ten_times_the_span_takes_no_more_memory_or_disk(rig, bolt):
    """Each key has four events, and is never seen again."""
    rows, peaks = [], []

    class Job(Topology):
        left = Events.spec(data={"p": rows}, is_finite=False)
        right = Events.spec(data={"p": rows}, is_finite=False)
        timed = bolt.spec(inputs={left: BY_USER, right: BY_USER})

    rig.deal(Job, conf={INTERVAL: 0.05}).run_for(0.01)
    (task,) = rig.workers[0].group.bolts[0].tasks.values()
    for _ in range(700):
        rows += [(n // 4, n, 1) for n in range(len(rows), len(rows) + 12)]
        rig.run_for(0.05)
        entries = sum(map(len, task.state.tables.values()))
        queued = sum(queue.size for queue in task.state.queues.values())
        peaks.append((entries + queued, sum(map(len, rig.store.files.values()))))
    for column in zip(*peaks, strict=True):
        assert 0 < max(column) <= 1.3 * max(column[:70])
