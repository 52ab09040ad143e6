"""The harnesses with stateful bolts, sources and sinks."""

import asyncio

import pytest

from support.checkpoints import INTERVAL, Count, ListSink, ListSource, counting, rows_of
from support.event_time import Sums, timed_job, variant
from support.rig import bolt, source, topology
from txstorm import Grouping, IntervalJoin, StatefulBolt, Stream, Tumbling
from txstorm.testing import BoltHarness, SpoutHarness, TopologyHarness


class Awaiting(Count):
    async def process(self, tup):
        await asyncio.sleep(0)
        super().process(tup)


def fed_counting(bolt=Count, **options):
    return TopologyHarness(
        counting({}, None, bolt=bolt), fed=["source"], captured=["out"], **options
    )


@pytest.mark.parametrize(
    ("bolt", "options"), [(Count, {}), (Awaiting, {"workers": 3}), (Count, {"blocking": True})]
)
def test_fed_rows_count_once_through_crashes_and_rescaling(bolt, options):
    with fed_counting(bolt, **options) as harness:
        harness.feed("source", ["a"], ["b"])
        harness.crash()  # With no checkpoint yet.
        assert harness.committed("out") == harness.acked("source") == []
        harness.checkpoint()
        harness.feed("source", ["a"])
        harness.crash(workers=2, par={"count": 5, "out": 1})
        assert len(harness.instances("count")) == 5
        assert harness.state("count") == {"a": 2, "b": 1}
        assert sorted(harness.committed("out")) == [("a", 1), ("b", 1)]
        assert harness.acked("source") == [("a",), ("b",)]
        harness.finish()
        rows = sorted((row.word, row.count) for row in harness.committed("out"))
        assert rows == [("a", -2), ("a", 1), ("a", 2), ("b", -1), ("b", 1)]
        assert harness.outcome == (0, "finished")
        assert len(harness.acked("source")) == 3


def test_a_fed_ordinary_spout_leaves_no_doubt_and_its_own_does():
    words = source("ab", outputs=["word", Stream(["word"], "more")]).spec()
    by_word = dict.fromkeys([words, words["more"]], Grouping.fields("word"))
    job = topology(words=words, count=Count.spec(inputs=by_word))
    fed, own = TopologyHarness(job, fed=["words"]), TopologyHarness(job)
    fed.feed("words", ["a"], ["b"], stream="more")
    fed.feed("words", ["a"])
    for harness in fed, own:
        harness.crash()
        harness.finish()
    assert fed.state("count") == {"a": 2, "b": 1}
    assert (fed.outcome.status, own.outcome.status) == (0, 3)


def test_checkpoints_come_by_themselves_only_if_their_interval_is_set():
    for conf, expected in ({}, []), ({INTERVAL: 1}, [("a", 1)]):
        with fed_counting(conf=conf, workers=2) as harness:
            harness.feed("source", ["a"])
            harness.advance(1.5)
            assert harness.committed("out") == expected


def test_a_drain_ends_with_a_checkpoint():
    with fed_counting(workers=2) as harness:
        harness.feed("source", ["a"])
        harness.drain()
        assert harness.committed("out") == [("a", 1)]
        with pytest.raises(RuntimeError, match="finish"):
            harness.outcome  # noqa: B018


def test_a_crash_calls_no_cleanup_and_keeps_timers_and_the_time():
    cleaned = []

    class Remind(StatefulBolt):
        outputs = ["key", "at"]

        def process(self, tup):
            self.set_timer(tuple(tup.values), self.current_time() + 5)

        def process_timer(self, key, at):
            self.emit([key, harness.seconds])

        def cleanup(self):
            cleaned.append(self)

    with BoltHarness(Remind, ["a", "b"], key=["a", "b"]) as harness:
        harness.feed([1, 2])
        harness.advance(3)
        harness.checkpoint()
        harness.crash()
        harness.advance(3)
        assert harness.emitted() == [((1, 2), 5)]
    assert cleaned == [harness.instance]


def test_code_that_does_not_fit_the_checkpoint_is_refused():
    with BoltHarness(Count, ["word"], key="word") as harness:
        harness.feed(["a"])
        harness.checkpoint()
        with pytest.raises(AssertionError, match="Write its migrate method"):
            harness.crash(type("Later", (Count,), {"state_version": 2}))


def test_a_source_goes_back_to_its_position():
    data, committed = {"p": [["a"], ["b"], ["c"]]}, {}
    options = {"data": data, "committed": committed, "allowed": lambda position: position + 1}
    with SpoutHarness(ListSource, options=options) as harness:
        harness.pull()
        harness.checkpoint()
        harness.pull()
        harness.crash()
        assert committed == {"p": 1}
        harness.finish()
        assert [row.word for row in harness.emitted()] == ["a", "b", "b", "c"]


def test_a_real_sink_commits_each_row_once():
    batches = {}
    with BoltHarness(ListSink, ["word"], options={"batches": batches}) as harness:
        harness.feed(["a"])
        harness.checkpoint()
        harness.feed(["b"])
        harness.crash()
        assert rows_of(batches) == [("a",)]
        harness.finish()
    assert rows_of(batches) == [("a",), ("b",)]


def test_a_checkpoint_names_what_holds_it_up():
    with BoltHarness(Count, ["word"], hold=True) as harness:
        harness.feed(["a"])
        with pytest.raises(AssertionError, match="holds 1 tuple unacked"):
            harness.checkpoint(within=0.1)


@pytest.mark.parametrize("workers", [1, 3])
@pytest.mark.parametrize(
    ("process", "error", "text"),
    [
        (lambda self, tup: 1 / 0, ZeroDivisionError, "division"),
        (lambda self, tup: self.fail(tup), AssertionError, "go back to its last checkpoint: 1 tup"),
    ],
)
def test_what_would_cause_a_recovery_is_raised(workers, process, error, text):
    failing = type("Failing", (Count,), {"process": process})
    with fed_counting(failing, workers=workers) as harness, pytest.raises(error, match=text):
        harness.feed("source", ["a"])


def test_mistakes_are_named():
    with pytest.raises(AssertionError, match="fed row 2"), fed_counting() as harness:
        harness.feed("source", ["a"], ["b", "c"])
    with pytest.raises(ValueError, match=r"`captured` must be a list of names from \['out'\]"):
        TopologyHarness(counting({}, None), captured=["count"])
    with pytest.raises(ValueError, match="the par of 'count'"), fed_counting() as harness:
        harness.crash(par={"count": 0})
    with BoltHarness(bolt(lambda self, tup: None), ["n"]) as plain:
        for method in plain.checkpoint, plain.crash, plain.state:
            with pytest.raises(ValueError, match=r"(?i)stateful"):
                method()


def test_a_fed_source_keeps_its_event_time_and_windows_outlast_a_crash():
    job = timed_job(Sums, {}, None, late={}, par=2, max_delay=5)
    with TopologyHarness(job, workers=2, fed=["events"], captured=["sink", "late_sink"]) as harness:
        harness.feed("events", ["a", 10, 1], ["a", 64, 2], ["a", 59, 4], ["a", 58, 8])
        harness.checkpoint()
        assert (harness.committed("sink"), harness.committed("late_sink")) == ([], [("a", 58, 8)])
        harness.crash(par={"timed": 3})
        harness.advance_watermark(60)
        assert harness.committed("sink") == [("a", 0, 60, 5)]
        harness.crash()
        harness.advance_watermark(0)
        harness.feed("events", ["a", 59, 16])
        harness.finish()
        assert harness.committed("sink") == [("a", 0, 60, 5), ("a", 60, 120, 2)]
        assert harness.outcome == (0, "finished, with 2 late records")


def test_a_join_waits_for_the_watermarks_of_both_sides():
    class Paid(IntervalJoin):
        outputs = ["placed", "paid"]
        time = ["placed", "paid"]
        between = (0, 60)
        how = "left"

        def process_match(self, key, order, payment):
            self.emit([order.placed, payment and payment.paid])

    fields = {"orders": ["id", "placed"], "payments": ["id", "paid"]}
    with BoltHarness(Paid, fields, key="id") as harness:
        harness.feed([1, "2030-01-01T12:00:30Z"], source="payments")
        harness.feed([1, "2030-01-01T12:00:00Z"], [2, "2030-01-01T12:00:10Z"])
        harness.advance_watermark("2030-01-01T13:00:00Z", source="orders")
        assert harness.emitted() == []
        harness.advance_watermark("2030-01-01T13:00:00Z")
        assert [row.paid for row in harness.emitted()] == ["2030-01-01T12:00:30Z", None]


def test_windows_by_the_wall_clock_follow_the_fake_one():
    sums = variant(Sums, time=None, window=Tumbling(5, wall_clock=True))
    with BoltHarness(sums, ["amount"]) as harness:
        harness.feed([1], [2])
        harness.advance(5)
        assert harness.emitted() == [(None, 0, 5, 3)]
        with pytest.raises(ValueError, match="only a fed source with `time`"):
            harness.advance_watermark(5)
