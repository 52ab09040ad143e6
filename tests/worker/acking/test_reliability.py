"""Acking, timeouts, replay, ticks and exceptions, on a fake clock."""

import pytest

from support.rig import DEADLINE, bolt, sink, source, topology
from txstorm import Grouping, ReliableSpout
from txstorm.cluster.outcome import judge_finished


def recording(rows, events, **attributes):
    return source(
        rows,
        ack=lambda self, tup_id: events.append(("ack", tup_id)),
        fail=lambda self, tup_id: events.append(("fail", tup_id)),
        **attributes,
    )


def holder(held, **attributes):
    """A bolt that leaves its tuples for the test to settle."""
    return bolt(lambda self, tup: held.append((self, tup)), auto_ack=False, **attributes)


def test_a_tuple_is_acked_only_when_its_whole_tree_is(rig):
    events, held = [], []
    s = recording([0], events).spec()
    fan = bolt(lambda self, tup: [self.emit([n]) for n in range(2)]).spec(inputs=s)
    z = holder(held).spec(inputs={fan: Grouping.ALL}, par=2)
    rig.start(topology(s=s, fan=fan, z=z), ["s", "z"], ["__acker", "fan"])
    assert len(held) == 4
    for task, tup in held:
        assert events == []
        task.ack(tup)
        task.ack(tup)
        rig.settle()
    assert events == [("ack", 0)]


@pytest.mark.parametrize("unanchor", [{"auto_anchor": False}, {"anchors": []}])
def test_an_unanchored_tuple_is_no_part_of_the_tree(rig, unanchor):
    events, held = [], []
    s = recording([0], events).spec()
    step = bolt(
        lambda self, tup: self.emit([1], anchors=self.anchors), **{"anchors": None} | unanchor
    )
    step = step.spec(inputs=s)
    rig.start(topology(s=s, step=step, z=holder(held).spec(inputs=step)))
    assert (events, len(held)) == ([("ack", 0)], 1)


@pytest.mark.parametrize("verdict", ["ack", "fail"])
def test_a_tuple_with_several_anchors_settles_every_tree(rig, verdict):
    events, inputs, held = [], [], []

    def join(self, tup):
        inputs.append(tup)
        if len(inputs) == 6:
            self.emit(["joined"], anchors=inputs)
            for each in inputs:
                self.ack(each)

    s = recording(range(3), events).spec()
    twice = bolt(lambda self, tup: [self.emit([n]) for n in range(2)]).spec(inputs=s)
    j = bolt(join, auto_ack=False).spec(inputs=twice)
    relay = bolt(lambda self, tup: self.emit(tup.values)).spec(inputs=j)
    parts = topology(s=s, twice=twice, j=j, relay=relay, z=holder(held).spec(inputs=relay))
    rig.start(parts, ["s", "twice", "j", "z"], ["__acker", "relay"])
    rig.advance(1)
    assert events == []
    getattr(held[0][0], verdict)(held[0][1])
    rig.settle()
    assert sorted(events) == [(verdict, 0), (verdict, 1), (verdict, 2)]


def test_anchoring_to_an_acked_tuple_is_an_error(rig):
    s = source([0]).spec()
    rig.start(
        topology(s=s, z=bolt(lambda self, tup: [self.ack(tup), self.emit([1])]).spec(inputs=s))
    )
    assert "already acked or failed" in rig.log


@pytest.mark.parametrize("verb", ["ack", "fail"])
def test_settling_something_that_is_no_tuple_is_an_error(rig, verb):
    s = source([0]).spec()
    rig.start(topology(s=s, z=bolt(lambda self, tup: getattr(self, verb)(None)).spec(inputs=s)))
    assert "expected a tuple that `process` was given, not None" in rig.log


def test_anchoring_to_something_that_is_no_tuple_is_an_error(rig):
    s = source([0]).spec()
    rig.start(
        topology(s=s, z=bolt(lambda self, tup: self.emit([1], anchors=[None])).spec(inputs=s))
    )
    assert "expected a tuple that `process` was given, not None" in rig.log


def test_a_timeout_comes_after_one_to_two_periods_and_a_late_ack_is_ignored(rig):
    events, held = [], []
    s = recording([0], events, finish=False).spec()
    rig.start(topology(s=s, z=holder(held).spec(inputs=s)), conf=DEADLINE)
    rig.advance(59, 1)
    assert events == []
    rig.advance(1, 1)
    held[0][0].ack(held[0][1])
    rig.settle()
    assert events == [("fail", 0)]
    assert rig.stats.overall.timed_out == 1


def test_timeouts_can_be_turned_off(rig):
    events, held = [], []
    s = recording([0], events).spec()
    conf = {"topology.enable.message.timeouts": False}
    rig.start(topology(s=s, z=holder(held).spec(inputs=s)), conf=conf).advance(200, 10)
    held[0][0].ack(held[0][1])
    rig.settle()
    assert events == [("ack", 0)]


def test_a_spout_that_was_blocked_takes_its_acks_before_its_timeouts(rig):
    events, held = [], []
    s = recording(range(3000), events).spec()
    conf = {"topology.max.spout.pending": 3000, **DEADLINE}
    rig.start(topology(s=s, z=holder(held).spec(inputs=s)), conf=conf).advance(31, 1)
    rig.paused = {"s"}
    for task, tup in held:
        task.ack(tup)
    rig.advance(100, 10)
    rig.paused = set()
    rig.settle()
    assert events == [("ack", number) for number in range(3000)]


def test_pending_tuples_are_limited(rig):
    held, limit = [], 3
    conf = {"topology.max.spout.pending": limit}
    s = source(range(5000)).spec()
    rig.start(topology(s=s, z=holder(held).spec(inputs=s)), conf=conf)
    assert len(held) == limit
    held[0][0].ack(held[0][1])
    rig.settle()
    assert len(held) == limit + 1


def test_without_ackers_a_tuple_is_acked_at_once(rig):
    events, held = [], []
    s = recording(range(2), events).spec()
    rig.start(topology(s=s, z=holder(held).spec(inputs=s)), conf={"topology.acker.executors": 0})
    assert events == [("ack", 0), ("ack", 1)]


def failing(seen, times):
    def process(self, tup):
        seen.append(list(tup.values.n))
        tup.values.n.append("changed")
        if len(seen) <= times:
            self.fail(tup)

    return bolt(process)


@pytest.mark.parametrize(("failures", "status"), [(3, 3), (4, 1)])
def test_a_reliable_spout_replays_three_times_even_after_it_has_finished(rig, failures, status):
    seen = []
    s = source([["original"]], ReliableSpout).spec()
    rig.start(topology(s=s, z=failing(seen, failures).spec(inputs=s))).finish()
    assert seen == [["original"]] * 4
    assert judge_finished(rig.stats).status == status
    assert ("Tuple 0 of 's' failed for good" in rig.log) == (status == 1)


def test_a_reliable_spout_needs_ids(rig):
    rig.start(topology(s=source([1], ReliableSpout, tracked=False).spec()))
    assert "give emit a tup_id" in rig.log


@pytest.mark.parametrize(
    ("attributes", "status"),
    [
        ({}, 1),
        ({"fail": lambda self, tup_id: None}, 1),
        ({"fail": lambda self, tup_id: self.emit([[]], tup_id)}, 3),
        ({"tracked": False}, 3),
    ],
    ids=["no fail method", "ignores it", "replays it", "untracked"],
)
def test_a_failure_is_never_a_success(rig, attributes, status):
    s = source([[]], **attributes).spec()
    rig.start(topology(s=s, z=failing([], 1).spec(inputs=s))).finish(11)
    assert judge_finished(rig.stats).status == status


def test_a_timeout_that_is_replayed_leaves_the_run_in_doubt(rig):
    seen = []
    s = source([0], ReliableSpout).spec()
    z = bolt(lambda self, tup: self.ack(tup) if seen else seen.append(tup), auto_ack=False)
    rig.start(topology(s=s, z=z.spec(inputs=s)), conf=DEADLINE).advance(60, 1)
    assert judge_finished(rig.finish().stats) == (
        3,
        "finished after 1 timeout, 1 replay: results may hold repeats or gaps",
    )


def test_an_exception_ends_the_worker_with_the_tuple_and_the_users_traceback(rig):
    seen, cleaned = [], []

    def explode(self, tup):
        seen.append(1 / tup.values.n)

    s = source([1, 0, 2]).spec()
    z = bolt(
        explode, cleanup=lambda self: cleaned.append(1), end_of_input=lambda self: seen.clear()
    )
    rig.start(topology(s=s, z=z.spec(inputs=s))).finish()
    assert rig.workers[0].failure == "'z' (task 3) raised ZeroDivisionError in process"
    assert (seen, cleaned) == ([1.0], [1])
    assert "values=Values(n=0)" in rig.log
    assert [line.split()[-1] for line in rig.log.splitlines() if "File" in line] == ["explode"]


def test_a_surviving_bolt_fails_the_tuple_and_goes_on(rig):
    events = []
    s = recording([1, 0, 2], events).spec()
    z = bolt(lambda self, tup: 1 / tup.values.n, exit_on_exception=False)
    rig.start(topology(s=s, z=z.spec(inputs=s))).finish(11)
    assert sorted(events) == [("ack", 0), ("ack", 2), ("fail", 1)]
    assert rig.workers[0].failure is None


@pytest.mark.parametrize("method", ["initialize", "flush_batches", "end_of_input", "cleanup"])
def test_an_exception_that_no_tuple_can_answer_for_always_ends_the_worker(rig, method):
    s = source([1]).spec()
    z = sink([], exit_on_exception=False, **{method: lambda *_: 1 / 0})
    rig.start(topology(s=s, z=z.spec(inputs=s))).finish()
    assert rig.workers[0].failure.endswith(f"ZeroDivisionError in {method}")


def test_an_exception_that_a_spout_survives_leaves_the_run_in_doubt(rig):
    rig.start(
        topology(s=source([1], exit_on_exception=False, ack=lambda *_: 1 / 0).spec())
    ).finish()
    assert judge_finished(rig.stats).text.startswith("finished after 1 exception")


def test_ticks_come_to_the_bolts_that_ask(rig):
    ticks = []

    def tick(self, tup):
        ticks.append(
            (self.component_name, rig.clock.seconds(), tup.component, tup.stream, tup.task)
        )
        self.ack(tup)

    s = source([], finish=False).spec()
    asking = {"topology.tick.tuple.freq.secs": 2}
    ticking = sink([], process_tick=tick)
    rig.start(topology(s=s, a=ticking.spec(inputs=s, config=asking), b=ticking.spec(inputs=s)))
    rig.advance(5)
    assert ticks == [("a", 2, "__system", "__tick", -1), ("a", 4, "__system", "__tick", -1)]


@pytest.mark.parametrize(("rate", "samples"), [(0, 0), (0.25, 25), (1, 100)])
def test_counts_are_exact_and_latencies_are_sampled(rig, rate, samples):
    def take_a_millisecond(self, tup):
        rig.clock.rightNow += 0.001

    s = source(range(100)).spec()
    conf = {"topology.stats.sample.rate": rate}
    rig.start(topology(s=s, z=bolt(take_a_millisecond).spec(inputs=s)), conf=conf).finish()
    spout, z = rig.stats.components.values()
    assert (spout.emitted, spout.acked, z.executed, z.acked) == ({"default": 100}, 100, 100, 100)
    assert spout.latency_samples == z.latency_samples == samples
    assert z.latency == (pytest.approx(0.001) if samples else None)


def test_debug_logs_each_step_with_users_text_as_text(rig):
    s = source(["{x}\nforged"]).spec()
    rig.start(topology(s=s, z=sink([]).spec(inputs=s)), conf={"topology.debug": True}).finish()
    assert "'s' task 2: emitting 0 on 'default' to [3] ['{x}\\nforged']" in rig.log
    assert "'z' task 3: processing Tuple(" in rig.log
    assert "'s' task 2: acked 0" in rig.log


def test_a_replay_is_recognised_by_an_id_that_has_changed(rig):
    def next_tuple(self):
        self.emit([[]], {"tries": 0})
        self.finish()

    def fail(self, tup_id):
        tup_id["tries"] += 1
        self.emit([[]], tup_id)

    s = source([], next_tuple=next_tuple, fail=fail).spec()
    rig.start(topology(s=s, z=failing([], 2).spec(inputs=s))).finish()
    assert (judge_finished(rig.stats).status, rig.stats.components["s"].failed) == (3, 2)


def test_an_exception_after_the_ack_leaves_the_run_in_doubt_even_if_the_tuple_has_no_repr(rig):
    s = source([10**5000]).spec()
    z = bolt(lambda self, tup: self.ack(tup) or 1 / 0, exit_on_exception=False)
    rig.start(topology(s=s, z=z.spec(inputs=s))).finish()
    assert (judge_finished(rig.stats).status, rig.workers[0].failure) == (3, None)


@pytest.mark.parametrize("acked", [True, False])
def test_the_end_of_input_waits_for_held_untracked_tuples_until_a_timeout(rig, acked):
    held = []
    s = source([0], tracked=False).spec()
    rig.start(topology(s=s, z=holder(held).spec(inputs=s))).advance(28, 1)
    assert not rig.runs[rig.workers[0]].called
    if acked:
        held[0][0].ack(held[0][1])
    assert rig.finish().stats.dropped == (0 if acked else 1)
