from collections import Counter, defaultdict

import pytest

from support import vectors
from support.rig import bolt, sink, source, topology
from support.values import EXTREMES, exact
from txstorm import Grouping, Stream
from txstorm.errors import EmitError
from txstorm.topology import fields_index
from txstorm.topology.streams import OutputStream
from txstorm.worker.routing.groupers import make_grouper
from txstorm.worker.value_rules import ValueRules

RULES = ValueRules(always_serialize=False)
LOCAL, REMOTE = [["__acker", "s", "z"]], [["__acker", "s"], ["z"]]
placements = pytest.mark.parametrize("hands", [LOCAL, REMOTE], ids=["local", "remote"])


def spread(rig, grouping, rows):
    """What each of a bolt's three tasks receives."""
    seen = defaultdict(list)
    s = source(rows).spec()
    z = bolt(lambda self, tup: seen[self.task_id].append(tup.values.n))
    rig.start(topology(s=s, z=z.spec(inputs={s: grouping}, par=3)), *REMOTE).finish()
    return [seen[task] for task in rig.layout.components["z"].tasks]


@pytest.mark.parametrize("grouping", ["SHUFFLE", "NONE", "LOCAL_OR_SHUFFLE"])
def test_shuffles_are_even(rig, grouping):
    shares = spread(rig, getattr(Grouping, grouping), range(30))
    assert sorted(shares) == [list(range(start, 30, 3)) for start in range(3)]


def test_local_or_shuffle_prefers_local_tasks():
    stream = OutputStream("s", "default", 1, ("n",), False)
    grouper = make_grouper(Grouping.LOCAL_OR_SHUFFLE, stream, range(1, 5), {2, 4, 9}, RULES, None)
    assert Counter(task for _ in range(10) for task in grouper.choose([0])) == {2: 5, 4: 5}


def test_all_copies_to_every_task(rig):
    assert spread(rig, Grouping.ALL, [1, 2]) == [[1, 2]] * 3
    assert rig.stats.components["s"].emitted == {"default": 2}
    assert rig.stats.components["s"].transferred == {"default": 6}


def test_global_picks_the_lowest_task(rig):
    assert spread(rig, Grouping.GLOBAL, [1, 2]) == [[1, 2], [], []]


def test_fields_picks_storms_task(rig):
    keys = [f"wörd{number}😀" for number in range(20)] + list(range(-5, 5))
    shares = spread(rig, Grouping.fields("n"), keys)
    assert shares == [[key for key in keys if fields_index([key], 3) == at] for at in range(3)]


def test_equal_keys_meet(rig):
    assert sorted(map(len, spread(rig, Grouping.fields("n"), [1, 1.0, True]))) == [0, 0, 3]


def test_partial_key_shares_a_hot_key_between_two_tasks(rig):
    assert sorted(map(len, spread(rig, Grouping.partial_key("n"), ["hot"] * 10))) == [0, 5, 5]


@pytest.mark.parametrize("case", vectors.load("partial_key"))
def test_partial_key_vectors(case):
    stream = OutputStream("s", "default", 1, tuple(case["stream_fields"]), False)
    grouper = make_grouper(
        Grouping.partial_key(case["fields"] or []), stream, case["targets"], (), RULES, None
    )
    rows = [[vectors.java_value(value) for value in row] for row in case["tuples"]]
    assert [task for row in rows for task in grouper.choose(row)] == case["chosen"]


def test_a_custom_grouping_may_name_a_task_by_an_equal_number(rig):
    seen, s = [], source(range(3)).spec()
    z = sink(seen).spec(inputs={s: Grouping.custom(lambda _, tasks: [float(tasks[0])])})
    rig.start(topology(s=s, z=z)).finish()
    assert seen == [0, 1, 2]


def test_a_custom_grouping_picks_any_number_of_tasks(rig):
    grouping = Grouping.custom(lambda values, tasks: tasks[: values.n])
    assert spread(rig, grouping, [0, 1, 3]) == [[1, 3], [3], [3]]


def test_named_and_direct_streams(rig):
    seen = []

    def route(self, tup):
        last = self.context.tasks_of("z")[-1]
        seen.append(
            self.emit(["to you"], stream="aimed", direct_task=float(last), need_task_ids=True)
        )
        self.emit([1, 2], stream="pairs")
        self.emit([], stream="unheard")

    outputs = [
        Stream(["text"], "aimed", direct=True),
        Stream(["a", "b"], "pairs"),
        Stream([], "unheard"),
    ]
    s = source([0]).spec()
    r = bolt(route, outputs, initialize=lambda self, _, context: setattr(self, "context", context))
    r = r.spec(inputs=s)
    z = bolt(
        lambda self, tup: seen.append(
            (self.task_id, tup.component, tup.stream, tup.task, tup.values._asdict())
        )
    )
    inputs = {r["aimed"]: Grouping.DIRECT, r["pairs"]: Grouping.GLOBAL}
    rig.start(topology(s=s, r=r, z=z.spec(inputs=inputs, par=2))).finish()
    assert seen == [
        [5],
        (4, "r", "pairs", 2, {"a": 1, "b": 2}),
        (5, "r", "aimed", 2, {"text": "to you"}),
    ]
    assert rig.stats.components["r"].transferred == {"aimed": 1, "pairs": 1, "unheard": 0}


@placements
@pytest.mark.parametrize(
    ("values", "options", "complaint"),
    [
        ([1], {"stream": "aimed"}, "no direct_task, but the stream is direct"),
        ([1], {"direct_task": 4}, "task 4, which subscribes with another grouping"),
        ([1], {"stream": "aimed", "direct_task": 1}, "task 1, which does not subscribe"),
        ([1], {"stream": "nope"}, "stream 'nope', but its outputs declare only"),
        ([1], {"stream": "__ack_ack"}, "but its outputs declare only"),
        ([1, 2], {}, r"2 values, but its fields are \['n'\]"),
        ("a", {}, "put the values in a list"),
        ([[object()]], {}, "'r' emitted.* field 'n' holds a builtins.object"),
        ([b"x" * 65536], {}, "field 'n' makes too large"),
        ([1], {"stream": "custom"}, "chose 99"),
    ],
)
def test_a_bad_emit_raises_and_sends_nothing(rig, hands, values, options, complaint):
    seen, errors = [], []

    def try_emit(self, tup):
        with pytest.raises(EmitError, match=complaint):
            self.emit(values, **options)
        errors.append(tup)

    s = source([0]).spec()
    outputs = ["n", Stream(["n"], "aimed", direct=True), Stream(["n"], "custom")]
    r = bolt(try_emit, outputs).spec(inputs=s)
    inputs = {
        r: Grouping.SHUFFLE,
        r["aimed"]: Grouping.DIRECT,
        r["custom"]: Grouping.custom(lambda *_: [4, 99]),
    }
    hands = [[*hands[0], "r"], *hands[1:]]
    conf = {"txstorm.messaging.max.frame.bytes": 65536}
    rig.start(topology(s=s, r=r, z=sink(seen).spec(inputs=inputs)), *hands, conf=conf).finish()
    assert (len(errors), seen, rig.stats.components["s"].acked) == (1, [], 1)


def test_the_largest_tuples_that_emit_takes_cross_a_link(rig):
    seen, rows = [], [b"x" * 64_950] * 3
    s = source(rows).spec()
    conf = {"txstorm.messaging.max.frame.bytes": 65536}
    rig.start(topology(s=s, z=sink(seen).spec(inputs=s)), *REMOTE, conf=conf).finish()
    assert seen == rows


@placements
def test_values_arrive_the_same_wherever_the_bolt_is(rig, hands):
    seen = []
    s = source(EXTREMES).spec()
    rig.start(topology(s=s, z=sink(seen).spec(inputs=s)), *hands).finish()
    assert exact(seen) == exact(EXTREMES)


@placements
def test_no_task_sees_anothers_change_to_a_value(rig, hands):
    seen = []

    def next_tuple(self):
        values = [{"list": []}]
        self.emit(values)
        values[0]["list"].append("spout")
        values[0] = None
        self.finish()

    def process(self, tup):
        tup.values.n["list"].append(self.task_id)
        seen.append(tup.values.n)

    s = source([], next_tuple=next_tuple).spec()
    rig.start(topology(s=s, z=bolt(process).spec(inputs={s: Grouping.ALL}, par=2)), *hands).finish()
    assert seen == [{"list": [3]}, {"list": [4]}]


@pytest.mark.parametrize("serialize", [False, True])
def test_local_tuples_are_serialised_only_on_request(rig, serialize):
    seen, text = [], b"bytes pass by reference"
    s = source([text]).spec()
    conf = {"topology.testing.always.try.serialize": serialize}
    rig.start(topology(s=s, z=sink(seen).spec(inputs=s)), conf=conf).finish()
    assert seen == [text]
    assert (seen[0] is text) != serialize


def test_a_row_arrives_the_same_whichever_way_it_is_emitted(rig):
    """Compiled, only a plain list or tuple of text and numbers takes the shortcut."""

    class Row(list):
        pass

    def relay(self, tup):
        for kind in list, tuple, Row:
            self.emit(kind([tup.values.n]))

    values, seen = ["", "a", "é", "a" * 300, 0, 2**70, -0.5], []
    s = source(values).spec()
    a = bolt(relay).spec(inputs=s)
    z = bolt(lambda self, tup: seen.append((repr(tup.values), tup.nbytes, tup.root, tup.task)))
    rig.start(topology(s=s, a=a, z=z.spec(inputs=a))).finish()
    assert len(seen) == 3 * len(values)
    assert seen[0::3] == seen[1::3] == seen[2::3]
