"""Bad records: retries, dead letters, and what a spout does with a failure."""

from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context

import pytest

from support.rig import bolt, sink, source, topology
from txstorm import Bolt, ReliableSpout, TicklessBatchingBolt
from txstorm.cluster.outcome import judge_finished
from txstorm.errors import TopologyError
from txstorm.topology.layout import Layout
from txstorm.worker.acking import failed_tuples as failures

kinds = pytest.mark.parametrize("kind", ["plain", "async", "batch", "async batch"])


def worker_bolt(kind, work, **attributes):
    """A bolt of that kind which calls `work(self, tup)` for each tuple."""

    def process_batch(self, key, tups):
        for tup in tups:
            work(self, tup)

    async def process(self, tup):
        work(self, tup)

    async def async_batch(self, key, tups):
        process_batch(self, key, tups)

    base, method = {
        "plain": (Bolt, {"process": work}),
        "async": (Bolt, {"process": process}),
        "batch": (TicklessBatchingBolt, {"process_batch": process_batch}),
        "async batch": (TicklessBatchingBolt, {"process_batch": async_batch}),
    }[kind]
    return type("Work", (base,), {"outputs": ["n"], **method, **attributes})


def run(rig, rows, step, *hands, conf=None):
    """Return what `step` emits, and its dead letters."""
    seen, letters = [], []
    s = source(rows, ReliableSpout, max_fails=0).spec()
    a = step.spec(inputs=s)
    parts = {"s": s, "a": a, "z": sink(seen).spec(inputs=a)}
    if step.dead_letters:
        keep = bolt(lambda self, tup: letters.append(tup.values))
        parts["rejects"] = keep.spec(inputs=a["dead_letters"])
    rig.start(topology(**parts), *hands, conf=conf).finish()
    return seen, letters


def parse(self, tup):
    self.emit([tup.values.n])
    int(tup.values.n)


@kinds
def test_a_failed_attempt_emits_nothing_and_is_tried_again_later_each_time(rig, kind):
    times = []

    def flaky(self, tup):
        self.emit([len(times)])
        times.append(rig.clock.seconds())
        assert len(times) == 4

    seen, _ = run(rig, [1], worker_bolt(kind, flaky, retries=3))
    assert [time - times[0] for time in times] == pytest.approx([0, 0.1, 0.3, 0.7], abs=0.04)
    assert (seen, rig.stats.components["a"].retried) == ([3], 3)
    assert judge_finished(rig.stats) == (0, "finished")


def test_tuples_keep_their_order_behind_one_that_is_retried(rig):
    failing = {1, 3}

    def flaky(self, tup):
        if tup.values.n in failing:
            raise OSError(failing.remove(tup.values.n))
        self.emit(tup.values)

    assert run(rig, range(6), worker_bolt("plain", flaky, retries=1))[0] == list(range(6))


@kinds
@pytest.mark.parametrize("retries", [0, 2])
def test_a_bad_record_becomes_a_dead_letter_alone(rig, kind, retries):
    step = worker_bolt(kind, parse, retries=retries, dead_letters=True)
    seen, [letter] = run(rig, ["1", "oops", "3"], step, ["s", "a", "z"], ["__acker", "rejects"])
    assert sorted(seen) == ["1", "3"]
    error = "ValueError: invalid literal for int() with base 10: 'oops'"
    assert letter[:4] == ("s", "default", ["oops"], error)
    assert "in parse" in letter.traceback
    assert rig.stats.components["s"].acked == 3
    assert judge_finished(rig.stats) == (0, "finished, with 1 dead letter")


@kinds
@pytest.mark.parametrize("exits", [True, False])
def test_with_no_dead_letters_the_last_attempt_fails_as_any_exception_does(rig, kind, exits):
    step = worker_bolt(kind, parse, retries=1, exit_on_exception=exits)
    seen, _ = run(rig, ["oops", "2"], step)
    assert "oops" not in seen
    assert bool(rig.workers[0].failure) == exits
    if not exits:
        assert (seen, judge_finished(rig.stats).status) == (["2"], 1)


@kinds
def test_each_attempt_and_the_dead_letter_get_the_values_as_they_came(rig, kind):
    got = []

    def spoil(self, tup):
        got.append(tup.values.n.pop("id"))
        tup.values.n["unsendable"] = object()
        raise ValueError

    _, [letter] = run(rig, [{"id": 7}], worker_bolt(kind, spoil, retries=2, dead_letters=True))
    assert (got, letter.values) == ([7, 7, 7], [{"id": 7}])


def test_a_held_emit_is_copied_when_it_is_made(rig):
    def reuse(self, tup):
        row = [[1]]
        self.emit(row)
        row[0].append(2)
        self.emit(row)
        row[0] = None

    assert run(rig, [0], worker_bolt("plain", reuse, retries=1))[0] == [[1], [1, 2]]


def test_an_attempt_that_emits_too_much_to_hold_and_then_fails_may_have_repeated_work(rig):
    tries = []

    def flood(self, tup):
        tries.append(self.emit([bytes(2000)]))
        assert len(tries) == 2

    conf = {"txstorm.queue.bytes": 1000}
    seen, _ = run(rig, [0], worker_bolt("plain", flood, retries=1), conf=conf)
    assert (len(seen), judge_finished(rig.stats).status) == (2, 3)


def test_a_bolt_that_acks_by_hand_has_its_emits_anchored(rig):
    def relay(self, tup):
        self.emit(tup.values)
        self.ack(tup)

    s = source([1]).spec()
    a = bolt(relay, auto_ack=False, retries=1).spec(inputs=s)
    rig.start(topology(s=s, a=a, z=bolt(lambda self, tup: self.fail(tup)).spec(inputs=a))).finish()
    assert rig.stats.components["s"].failed == 1


def test_an_emit_of_a_batch_stands_once_its_anchor_is_acked(rig):
    def relay(self, tup):
        self.emit(tup.values, anchors=[tup])
        int(tup.values.n)
        self.ack(tup)

    seen, _ = run(rig, ["1", "oops", "3"], worker_bolt("batch", relay, dead_letters=True))
    assert (seen, judge_finished(rig.stats).status) == (["1", "3"], 0)


def on_a_thread(function, *arguments, **keywords):
    with ThreadPoolExecutor(1) as pool:
        pool.submit(function, *arguments, **keywords).result()


def test_an_ack_from_another_thread_does_not_overtake_a_held_emit(rig):
    def relay(self, tup):
        self.emit(tup.values)
        on_a_thread(self.ack, tup)

    s = source([1]).spec()
    a = bolt(relay, auto_ack=False, retries=1).spec(inputs=s)
    rig.start(topology(s=s, a=a, z=bolt(lambda self, tup: self.fail(tup)).spec(inputs=a))).finish()
    assert rig.stats.components["s"].failed == 1


@pytest.mark.parametrize(("anchored", "outcome"), [(True, (1, 0)), (False, (2, 3))])
def test_another_threads_emit_is_held_by_its_anchor_or_else_may_be_repeated(rig, anchored, outcome):
    tries = []

    def flaky(self, tup):
        tries.append(on_a_thread(self.emit, [0], anchors=[tup] * anchored))
        assert len(tries) == 2

    seen, _ = run(rig, [0], worker_bolt("plain", flaky, retries=1))
    assert (len(seen), judge_finished(rig.stats).status) == outcome


def test_an_emit_that_outlives_a_failed_attempt_may_be_repeated(rig):
    contexts = []

    def flaky(self, tup):
        contexts.append(copy_context())
        assert len(contexts) == 2
        contexts[0].run(self.emit, [0])

    seen, _ = run(rig, [0], worker_bolt("async", flaky, retries=1))
    assert (seen, judge_finished(rig.stats).status) == ([0], 3)


def test_a_tuple_too_large_for_a_dead_letter_fails(rig):
    step = worker_bolt("plain", parse, dead_letters=True, exit_on_exception=False)
    _, letters = run(rig, ["x" * 64_900], step, conf={"txstorm.messaging.max.frame.bytes": 65536})
    assert (letters, judge_finished(rig.stats).status) == ([], 1)
    assert "It cannot be a dead letter" in rig.log


@pytest.mark.parametrize(
    ("attributes", "message"),
    [
        ({"dead_letters": True}, "nothing reads the dead letters of 'z'"),
        ({"dead_letters": "yes"}, "dead_letters must be True or False"),
        ({"retries": -1}, "retries must be a whole number from 0"),
        ({"retries": 1, "backoff_secs": "1"}, "backoff_secs must be a number"),
    ],
)
def test_a_topology_is_refused(attributes, message):
    s = source([]).spec()
    with pytest.raises(TopologyError, match=message):
        Layout(topology(s=s, z=sink([], **attributes).spec(inputs=s)), {})


def rejecting(rig, spout, seen, times=1000):
    """Start `spout` before a bolt that notes when it gets "bad", and fails it so many times."""

    def process(self, tup):
        if tup.values.n == "bad":
            seen.append(round(rig.clock.seconds(), 1))
            if len(seen) <= times:
                self.fail(tup)

    s = spout.spec()
    return rig.start(topology(s=s, z=bolt(process).spec(inputs=s)))


def as_async(spout):
    """The same spout, with each method that it defines as `async def`."""

    def wrap(method):
        async def call(*arguments):
            method(*arguments)

        return call

    names = {"next_tuple", *{"fail", "give_up"} & vars(spout).keys()}
    return type("Async", (spout,), {name: wrap(getattr(spout, name)) for name in names})


spouts = pytest.mark.parametrize("style", [lambda spout: spout, as_async], ids=["def", "async def"])


@spouts
@pytest.mark.parametrize("dismisses", [False, True])
def test_a_reliable_spout_backs_off_and_then_gives_up(rig, style, dismisses):
    seen, given_up = [], []

    def give_up(self, tup_id, values):
        given_up.append((tup_id, values.n))
        if dismisses:
            self.dismiss(tup_id)

    spout = source(["good", "bad"], ReliableSpout, max_fails=4, give_up=give_up)
    stats = rejecting(rig, style(spout), seen).finish(8).stats
    assert (seen, given_up) == ([0, 0, 1, 3, 7], [(1, "bad")])
    assert judge_finished(stats).text == (
        "finished after 4 replays, with 1 dismissed tuple: results may hold repeats or gaps"
        if dismisses
        else "failed: 1 tuple failed for good"
    )


@spouts
def test_a_dismissed_tuple_is_not_lost(rig, style):
    spout = source(["bad", "good", "bad"], fail=lambda self, tup_id: self.dismiss(tup_id))
    stats = rejecting(rig, style(spout), []).finish().stats
    assert judge_finished(stats) == (0, "finished, with 2 dismissed tuples")


@spouts
def test_a_finished_spout_replays_when_it_chooses(rig, style):
    seen = []
    spout = source(["bad"], fail=lambda self, tup_id: self.replay(tup_id, 120))
    rejecting(rig, style(spout), seen, times=1).advance(120, 1)
    assert (seen, rig.finish().stats.overall.lost) == ([0, 120], 0)


@spouts
def test_a_finished_spout_is_asked_for_the_replay_that_it_put_off(rig, style):
    seen, due = [], [0]

    def next_tuple(self):
        if due and rig.clock.seconds() >= due[0]:
            self.emit(["bad"], due.clear() or "id")
        else:
            self.finish()

    spout = source([], next_tuple=next_tuple, fail=lambda self, tup_id: due.append(2))
    stats = rejecting(rig, style(spout), seen, times=1).finish().stats
    assert (seen, judge_finished(stats).status) == ([0, 2], 3)


def test_a_spout_that_emits_and_finishes_in_one_call_is_never_asked_again(rig):
    seen = []

    def next_tuple(self):
        self.emit(["bad"], 1)
        self.finish()

    spout = source([], next_tuple=next_tuple, fail=lambda self, tup_id: None)
    stats = rejecting(rig, spout, seen).finish(11).stats
    assert (len(seen), judge_finished(stats).status) == (1, 1)
    assert "must call replay(tup_id), or dismiss(tup_id)" in rig.log


def test_a_spout_that_raises_when_it_is_asked_again_still_has_its_end_of_input(rig):
    calls = iter([lambda self: self.emit(["bad"], 1), lambda self: self.finish()])
    spout = source([], next_tuple=lambda self: next(calls)(self), fail=lambda self, tup_id: None)
    rejecting(rig, spout, []).finish(11)
    assert (rig.workers[0].failure, rig.log.count("raised StopIteration")) == (None, 1)


@pytest.mark.parametrize("rows", [["bad", "good", "good"], ["bad", "good", "bad", "good"]])
def test_an_id_that_is_used_again_hides_no_loss(rig, rows):
    left = [[row, number] for number, row in enumerate(rows)]

    def next_tuple(self):
        self.emit(left.pop(0), "file.txt") if left else self.finish()

    spout = source([], next_tuple=next_tuple, fail=lambda self, tup_id: None, outputs=["n", "line"])
    spout.config = {"topology.max.spout.pending": 1}
    stats = rejecting(rig, spout, []).finish(11).stats
    assert (stats.overall.lost, stats.overall.replayed) == (rows.count("bad"), 0)


def test_tuples_that_share_an_id_are_each_replayed(rig):
    seen, tries = [], []

    def next_tuple(self):
        for n in range(3):
            self.emit([n], "same")
        self.finish()

    def process(self, tup):
        tries.append(tup.values.n)
        self.fail(tup) if len(tries) <= 3 else seen.append(tup.values.n)

    s = source([], ReliableSpout, next_tuple=next_tuple).spec()
    rig.start(topology(s=s, z=bolt(process).spec(inputs=s))).finish()
    assert sorted(seen) == [0, 1, 2]


@spouts
def test_tuples_that_share_an_id_are_each_dismissed_as_they_are_given_up(rig, style):
    def next_tuple(self):
        for _ in range(20):
            self.emit(["bad"], "same")
        self.finish()

    def give_up(self, tup_id, values):
        self.dismiss(tup_id)

    spout = source([], ReliableSpout, next_tuple=next_tuple, give_up=give_up, max_fails=0)
    stats = rejecting(rig, style(spout), []).finish().stats
    assert judge_finished(stats) == (0, "finished, with 20 dismissed tuples")


class Offset(int):
    def __repr__(self):
        raise RuntimeError


@pytest.mark.parametrize("make_id", [Offset, lambda n: 10**5000 + n, lambda n: [n], lambda n: -n])
def test_an_id_is_found_by_an_equal_one(rig, make_id):
    seen, failed = [], []

    def next_tuple(self):
        if len(failed) == 2:
            self.replay(make_id(1))
            self.dismiss(make_id(2))
            failed.append(self.finish())
        elif not seen:
            self.emit([1], make_id(1))
            self.emit([2], make_id(2))

    def process(self, tup):
        seen.append(tup.values.n)
        if len(seen) <= 2:
            self.fail(tup)

    s = source([], next_tuple=next_tuple, fail=lambda self, tup_id: failed.append(0)).spec()
    s.config["topology.max.spout.pending"] = 1
    rig.start(topology(s=s, z=bolt(process).spec(inputs=s))).finish()
    assert (seen, rig.stats.overall.dismissed, rig.stats.overall.lost) == ([1, 2, 1], 1, 0)


def test_failures_that_a_spout_ignores_are_bounded(rig, monkeypatch):
    monkeypatch.setattr(failures, "MAX_FAILED", 5)
    spout = source(["bad"] * 8, finish=False, fail=lambda self, tup_id: None)
    overall = rejecting(rig, spout, []).stats.overall
    assert (overall.lost, overall.unreplayed, rig.workers[0].failure) == (3, 5, None)


@pytest.mark.parametrize("verb", ["replay", "dismiss"])
def test_only_a_failed_tuple_can_be_replayed_or_dismissed(rig, verb):
    rejecting(rig, source(["good"], ack=lambda self, tup_id: getattr(self, verb)(tup_id)), [])
    assert f"'s' cannot {verb} 0: no tuple with that id has failed" in rig.log
