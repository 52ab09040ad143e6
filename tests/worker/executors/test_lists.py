"""Lists at a time: `process_many` and `emit_many`."""

import asyncio
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from itertools import count
from threading import Event

import pytest
from hypothesis import given
from hypothesis import strategies as st

from support.rig import UNPACED, Rig, bolt, sink, source, topology
from txstorm import BatchingBolt, Bolt, GlobalStreamId, Grouping, ReliableSpout, Spout, Stream
from txstorm.errors import EmitError, TopologyError
from txstorm.testing import BoltHarness, SpoutHarness, TopologyHarness
from txstorm.topology.layout import Layout

kinds = pytest.mark.parametrize("kind", ["plain", "async"])


def list_bolt(work, kind="plain", **attributes):
    async def awaiting(self, tups):
        await asyncio.sleep(0)
        work(self, tups)

    method = work if kind == "plain" else awaiting
    return type("Many", (Bolt,), {"process_many": method, "outputs": ["n"], **attributes})


def copy(self, tups):
    self.emit_many(tup.values for tup in tups)


@kinds
def test_a_call_gets_what_is_waiting_and_waits_for_no_more(kind):
    lists = []
    step = list_bolt(lambda self, tups: lists.append([tup.values.n for tup in tups]), kind)
    with BoltHarness(step, ["n"]) as harness:
        harness.feed([1], [2], [3])
        harness.feed([4])
        assert (lists, harness.seconds) == ([[1, 2, 3], [4]], 0)
        harness.feed(*([n] for n in range(2500)))
        assert [len(each) for each in lists[2:]] == [1024, 1024, 452]
        assert len(harness.acked()) == 2504


@kinds
def test_each_emit_is_anchored_to_the_whole_list(kind):
    with BoltHarness(list_bolt(copy, kind), ["n"], hold=True) as harness:
        harness.feed([1], [2], [3])
        harness.feed([4], [5])
        harness.ack([1], [2], [4])
        assert harness.acked() == []
        harness.ack([3])
        harness.fail([5])
        assert sorted(harness.acked()) == [(1,), (2,), (3,)]
        assert sorted(harness.failed()) == [(4,), (5,)]


def test_anchors_may_be_given_for_each_tuple():
    def each(self, tups):
        for tup in tups:
            self.emit_many([tup.values] * 2, anchors=[tup])

    with BoltHarness(list_bolt(each), ["n"], hold=True) as harness:
        harness.feed([1], [2])
        harness.fail([1])
        harness.ack([2], [2])
        assert (harness.acked(), harness.failed()) == ([(2,)], [(1,)])


def test_a_tuple_that_is_settled_is_no_anchor_for_later_emits():
    def rows(self, tups):
        for tup in tups:
            if tup.values.n == "bad":
                self.fail(tup)
                self.emit(["noted"])
            elif tup.values.n == "skip":
                self.ack(tup)
            else:
                yield tup.values

    def work(self, tups):
        self.ack(tups[0])
        self.emit_many(rows(self, tups[1:]))

    with BoltHarness(list_bolt(work), ["n"], hold=True) as harness:
        harness.feed(["first"], ["bad"], ["good"])
        assert (harness.acked(), harness.failed()) == ([("first",)], [("bad",)])
        harness.ack(["good"])
        assert len(harness.acked()) == 1
        harness.ack(["noted"])
        assert harness.acked() == [("first",), ("good",)]


def test_tuples_and_values_that_a_bolt_keeps_stay_as_they_were():
    tuples, values = [], []

    def keep_some(self, tups):
        tuples.extend(tups[::3])
        values.extend(tup.values for tup in tups[1::3])

    with BoltHarness(list_bolt(keep_some), ["n"]) as harness:
        for start in range(0, 30, 6):
            harness.feed(*([n] for n in range(start, start + 6)))
    assert [tup.values.n for tup in tuples] == list(range(0, 30, 3))
    assert values == [(n,) for n in range(1, 30, 3)]


@pytest.mark.parametrize("retries", [0, 1])
def test_one_list_may_serve_as_every_row(retries):
    def rows():
        row = [0]
        for row[0] in range(3):
            yield row

    step = list_bolt(lambda self, tups: self.emit_many(rows()), retries=retries)
    s, seen = source([1]).spec(), []
    a = step.spec(inputs=s)
    TopologyHarness(topology(s=s, a=a, z=sink(seen).spec(inputs=a))).finish()
    assert seen == [0, 1, 2]


def test_the_list_is_the_bolts_to_change():
    with BoltHarness(list_bolt(lambda self, tups: tups.clear()), ["n"]) as harness:
        harness.feed([1], [2])
        assert harness.acked() == [(1,), (2,)]


@kinds
@pytest.mark.parametrize("retries", [0, 2])
def test_a_bad_tuple_takes_no_neighbour_along(kind, retries):
    def parse(self, tups):
        self.emit_many([int(tup.values.n)] for tup in tups)

    step = list_bolt(parse, kind, retries=retries, dead_letters=True)
    with BoltHarness(step, ["n"]) as harness:
        harness.feed(["1"], ["oops"], ["3"])
        harness.advance(1)
        assert harness.emitted() == [(1,), (3,)]
        assert [letter.values for letter in harness.emitted("dead_letters")] == [["oops"]]
        assert (len(harness.acked()), harness.stats.components["Many"].replayed) == (3, 0)


@kinds
def test_with_no_retries_an_exception_fails_the_list(kind):
    step = list_bolt(lambda self, tups: 1 / 0, kind, exit_on_exception=False)
    with BoltHarness(step, ["n"]) as harness:
        harness.feed([1], [2])
        assert harness.failed() == [(1,), (2,)]
        assert "in process_many" in harness.errors[0].__notes__[0]


@pytest.mark.parametrize(
    "grouping",
    [
        Grouping.fields("n"),
        Grouping.ALL,
        Grouping.GLOBAL,
        Grouping.custom(lambda values, tasks: tasks[values.n % 2]),
    ],
)
def test_rows_go_where_single_emits_would(grouping):
    def placed(work):
        seen = Counter()
        s = source(range(40)).spec()
        a = list_bolt(work).spec(inputs=s)
        keep = bolt(lambda self, tup: seen.update([(self.task_id, tup.values.n)]), ())
        parts = topology(s=s, a=a, z=keep.spec(inputs={a: grouping}, par=3))
        TopologyHarness(parts, workers=2).finish()
        return seen

    def singly(self, tups):
        for tup in tups:
            self.emit(tup.values)

    assert placed(copy) == placed(singly)
    assert {n for _, n in placed(copy)} == set(range(40))


def test_rows_may_go_to_one_task_of_a_named_stream():
    def initialize(self, conf, context):
        self.target = context.tasks_of("z")[1]

    def work(self, tups):
        self.emit_many((tup.values for tup in tups), "chosen", direct_task=self.target)

    seen = Counter()
    s = source(range(5)).spec()
    outputs = [Stream(["n"], name="chosen", direct=True)]
    a = list_bolt(work, initialize=initialize, outputs=outputs).spec(inputs=s)
    keep = bolt(lambda self, tup: seen.update([self.task_id]), ())
    z = keep.spec(inputs={a["chosen"]: Grouping.DIRECT}, par=2)
    harness = TopologyHarness(topology(s=s, a=a, z=z))
    target = harness.instances("a")[0].target
    harness.finish()
    assert seen == {target: 5}


@given(
    st.lists(
        st.tuples(st.booleans(), st.integers(0, 3), st.integers(1, 3)), min_size=1, max_size=3
    ),
    st.integers(1, 3),
    st.integers(0, 9),
)
def test_no_spout_hears_of_a_tuple_before_all_that_came_of_it(stages, workers, unacked):
    """Bolts of both kinds, each with its own fan-out and tasks, share and merge their trees."""

    def stage(takes_lists, fan_out):
        def many(self, tups):
            self.emit_many(tup.values for tup in tups for _ in range(fan_out))

        return list_bolt(many) if takes_lists else bolt(lambda self, tup: many(self, [tup]))

    held = []
    last = source([]).spec()
    parts = {"s": last}
    for number, (takes_lists, fan_out, par) in enumerate(stages):
        last = parts[f"b{number}"] = stage(takes_lists, fan_out).spec(inputs=last, par=par)
    parts["z"] = bolt(lambda self, tup: held.append(tup), (), auto_ack=False).spec(inputs=last)
    with TopologyHarness(topology(**parts), workers=workers, fed=["s"]) as harness:
        harness.feed("s", *([n] for n in range(10)))
        [keeper] = harness.instances("z")
        late = [tup for tup in held if tup.values.n == unacked][:1]
        for tup in held:
            if tup not in late:
                keeper.ack(tup)
        harness.advance(0.1)
        assert ((unacked,) in harness.acked("s")) == (not late)
        for tup in late:
            keeper.ack(tup)
        harness.advance(0.1)
        assert sorted(harness.acked("s")) == [(n,) for n in range(10)]


def all_at_once(rows):
    def next_tuple(self):
        self.emit_many(([row] for row in rows), count())
        self.finish()

    return source([], ReliableSpout, next_tuple=next_tuple)


@pytest.mark.parametrize("workers", [1, 3])
def test_a_tuple_that_always_fails_further_on_is_given_up_alone(workers):
    def judge(self, tup):
        if tup.values.n == 7:
            self.fail(tup)

    s = source([], ReliableSpout).spec()
    a = list_bolt(copy).spec(inputs=s)
    b = list_bolt(copy).spec(inputs=a)
    parts = topology(s=s, a=a, b=b, z=bolt(judge, ()).spec(inputs=b))
    with TopologyHarness(parts, workers=workers, fed=["s"]) as harness:
        harness.feed("s", *([n] for n in range(20)))
        harness.advance(10)
        assert sorted(harness.acked("s")) == [(n,) for n in range(20) if n != 7]


def test_in_a_cycle_trees_end_while_input_goes_on():
    async def process_many(self, tups):
        await asyncio.sleep(1)
        lengths.append(len(tups))
        self.emit_many([tup.values.n - 1] for tup in tups if tup.values.n)

    lengths = []
    s = source([]).spec()
    step = list_bolt(process_many, concurrency=1)
    back = bolt(lambda self, tup: self.emit(tup.values)).spec(inputs=[s, GlobalStreamId("a")])
    parts = topology(s=s, back=back, a=step.spec(inputs=back))
    with TopologyHarness(parts, UNPACED, fed=["s"]) as harness:
        for _ in range(30):
            harness.feed("s", [2], [2])
            harness.advance(1)
        assert len(harness.acked("s")) >= 6
        assert max(lengths) > 6  # Lists still grow.


def test_a_thread_that_outlives_the_call_cannot_anchor_to_its_list():
    def rows():
        started.set()
        assert returned.wait(60)
        yield ["late"]

    def work(self, tups):
        emits.append(pool.submit(copy_context().run, self.emit_many, rows()))
        assert started.wait(60)

    emits, started, returned = [], Event(), Event()
    with ThreadPoolExecutor() as pool, BoltHarness(list_bolt(work), ["n"]) as harness:
        harness.feed([1], [2])
        returned.set()
        with pytest.raises(EmitError, match="already acked"):
            emits[0].result()


def test_a_lists_roots_cross_to_another_worker_once_in_a_segment(rig: Rig):
    def bytes_sent(port, message):
        sent.append(len(message.message))
        return True

    sent, seen, rig.passes = [], [], bytes_sent
    s = all_at_once(range(1000)).spec()
    a = list_bolt(copy).spec(inputs=s)
    parts = topology(s=s, a=a, z=sink(seen).spec(inputs=a))
    rig.start(parts, ["s", "a", "__acker"], ["z"], conf=UNPACED).finish()
    assert (seen, rig.stats.components["s"].acked) == (list(range(1000)), 1000)
    assert sum(sent) < 200_000  # The roots alone would be 8 MB.


def test_lists_are_cut_so_that_trees_do_not_pile_up():
    trees = []
    s = source([]).spec()
    a = list_bolt(lambda self, tups: self.emit([0])).spec(inputs=s)
    b = list_bolt(lambda self, tups: self.emit([0])).spec(inputs=a)
    z = bolt(lambda self, tup: trees.append(1 + len(tup.more_roots) // 8), ()).spec(inputs=b)
    with TopologyHarness(topology(s=s, a=a, b=b, z=z), fed=["s"]) as harness:
        harness.feed("s", *([n] for n in range(5000)))
        assert sum(trees) == len(harness.acked("s")) == 5000
        assert max(trees) < 2048


@pytest.mark.parametrize(("fan_out", "longest"), [(1, 1024), (5, 256), (100, 64)])
def test_a_bolt_that_emits_more_gets_fewer_tracked_tuples_at_once(fan_out, longest):
    def multiply(self, tups):
        lengths.append(len(tups))
        self.emit_many([[0]] * fan_out * len(tups), anchors=[])

    lengths = []
    with BoltHarness(list_bolt(multiply), ["n"], limit=10**6) as harness:
        harness.feed(*[[0]] * 100)
        harness.feed(*[[0]] * (longest + 1))
        assert lengths[1:] == [longest, 1]


def test_the_emits_of_one_list_stay_together_in_the_next():
    lengths = []
    s = source([]).spec()
    a = list_bolt(copy).spec(inputs=s)
    z = list_bolt(lambda self, tups: lengths.append(len(tups))).spec(inputs=a)
    with TopologyHarness(topology(s=s, a=a, z=z), fed=["s"]) as harness:
        harness.feed("s", *([n] for n in range(2048)))
        assert lengths == [1024, 1024]


@pytest.mark.parametrize(("fixed", "each", "longest"), [(0.3, 0, 1024), (0, 0.05, 20)])
def test_lists_grow_to_a_seconds_work(rig, fixed, each, longest):
    def slow(self, tups):
        lengths.append(len(tups))
        rig.clock.rightNow += fixed + each * len(tups)

    def fill_the_channel(self):
        if len(lengths) < 20:
            self.emit_many([[0]] * (channel.capacity - channel.waiting()))

    lengths = [0] * 20
    s = source([], next_tuple=fill_the_channel).spec()
    rig.start(topology(s=s, a=list_bolt(slow).spec(inputs=s)))
    [channel] = rig.workers[0].group.bolts[0].queue.channels
    lengths.clear()
    rig.advance(1, 0.01)
    assert (lengths[0], lengths[-1]) == (2, pytest.approx(longest, abs=1))


def test_async_calls_hold_no_more_than_a_queues_bytes():
    async def process_many(self, tups):
        calls.append(len(tups))
        await asyncio.sleep(10)

    calls = []
    step = type("Many", (Bolt,), {"process_many": process_many})
    with BoltHarness(step, ["n"], {"txstorm.queue.bytes": 100_000}, blocking=True) as harness:
        harness.feed(*[[bytes(30_000)]] * 50)
        assert 4 <= sum(calls) <= 8
        harness.advance(200)
        assert sum(calls) == len(harness.acked()) == 50


def test_a_spout_gives_each_row_the_next_id():
    with SpoutHarness(all_at_once("abc")) as harness:
        harness.pull()
        harness.fail(["b"])
        assert harness.emitted() == [("a",), ("b",), ("c",), ("b",)]
        harness.ack()
        assert sorted(harness.acked()) == [0, 1, 2]


def test_a_spouts_endless_rows_wait_at_the_pending_limit():
    held = []
    s = all_at_once(count()).spec()
    z = bolt(lambda self, tup: held.append(tup), (), auto_ack=False).spec(inputs=s)
    conf = {"topology.max.spout.pending": 500}
    with TopologyHarness(topology(s=s, z=z), conf, blocking=True) as harness:
        harness.pull("s")
        assert len(held) == 500


@pytest.mark.parametrize(
    ("rows", "ids", "message"),
    [
        ([[1], [2]], [7], r"no id for \[2\]: tup_ids needs one for each row"),
        ([[1], "two"], None, "a str: put the values in a list"),
        ([[1], [2, 3]], None, "2 values"),
    ],
)
def test_a_bad_row_is_refused_after_those_before_it_are_sent(rows, ids, message):
    def next_tuple(self):
        with pytest.raises(EmitError, match=message):
            self.emit_many(rows, ids)

    with SpoutHarness(source([], Spout, next_tuple=next_tuple)) as harness:
        harness.pull()
        assert harness.emitted() == [(1,)]


@pytest.mark.parametrize(
    ("base", "other"), [(bolt(lambda self, tup: None), "process"), (BatchingBolt, "process_batch")]
)
def test_a_bolt_with_two_main_methods_is_refused(base, other):
    s = source([]).spec()
    both = type("Both", (base,), {"process_many": copy})
    with pytest.raises(TopologyError, match=f"Both has both process_many and {other},"):
        Layout(topology(s=s, a=both.spec(inputs=s)), {})
