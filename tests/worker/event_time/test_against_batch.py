"""Whatever the disorder, the skew, the pace, the workers and the kills, rows equal a batch's.

This is what the peers' users miss in S2 (pace), S3 (restarts) and S12 (sessions and joins).
"""

from random import Random

import pytest

from support.checkpoints import INTERVAL, ListSink, rows_of
from support.event_time import (
    BY_USER,
    Events,
    Sums,
    by_user,
    make_events,
    paced,
    session_sums,
    sliding_sums,
    split_late,
    variant,
)
from txstorm import (
    AsOfJoin,
    Bolt,
    CountWindow,
    Grouping,
    IntervalJoin,
    Session,
    Sliding,
    StatefulBolt,
    Topology,
)
from txstorm.wording import count

MAX_DELAY = 5
LARGE_SEEDS = [pytest.param(seed, marks=pytest.mark.large) for seed in range(4)]
SEEDS = [0, *LARGE_SEEDS[1:]]


class Relay(Bolt):
    outputs = Events.outputs

    def process(self, tup):
        self.emit(tup.values)


def run(rig, seed, bolt, *sides, grouping=BY_USER, then=None):
    """Deal the topology out anew a few times, each as after a crash. Return its rows."""
    random, out, late = Random(seed), {}, {}
    options = {"max_delay": MAX_DELAY, "read_ahead": random.choice([10, 100_000])}

    def topology():
        specs, inputs = {}, {}
        for number, data in enumerate(sides):
            source = Events.spec(
                data=data, par=random.randint(1, 2), reach=paces[number], **options
            )
            specs[f"events{number}"] = source
            specs[f"relay{number}"] = relay = Relay.spec(inputs=[source], par=random.randint(1, 2))
            inputs[relay] = grouping
        late_streams = [specs[f"events{number}"]["late"] for number in range(len(sides))]
        specs["timed"] = last = bolt.spec(inputs=inputs, par=random.randint(1, 3))
        if then is not None:
            specs["then"] = last = then.spec(inputs={last: BY_USER}, par=random.randint(1, 2))
        specs["out"] = ListSink.spec(inputs=[last], batches=out)
        specs["late"] = ListSink.spec(inputs=late_streams, batches=late)
        return type("Job", (Topology,), specs)

    paces = [paced(rig, (seed, number)) for number in range(len(sides))]
    conf = {INTERVAL: random.choice([0.2, 0.5])}
    for _ in range(2):
        rig.deal(topology(), random.randint(1, 3), conf).run_for(random.uniform(0.5, 1.2))
    rig.deal(topology(), random.randint(1, 3), conf).finish()
    expected_late = sorted(row for data in sides for row in split_late(data, MAX_DELAY)[1])
    assert rows_of(late) == expected_late != []
    assert rig.outcome == (0, f"finished, with {count(len(expected_late), 'late record')}")
    return sorted((row for rows in out.values() for row in rows), key=repr)


def on_time(data):
    return split_late(data, MAX_DELAY)[0]


def same(rows):
    return sorted(rows, key=repr)


def merge(self, one, other):
    return one + other


@pytest.mark.parametrize("seed", LARGE_SEEDS)
def test_s2_tumbling_windows_and_late_records_add_up_to_what_was_read(rig, seed):
    data = make_events(seed)
    rows = run(rig, seed, Sums, data)
    assert rows == same(sliding_sums(on_time(data), 60, 60))
    read = sum(row[2] for rows in data.values() for row in rows)
    late = sum(row[2] for row in split_late(data, MAX_DELAY)[1])
    assert read == sum(row[3] for row in rows) + late


@pytest.mark.parametrize("seed", LARGE_SEEDS)
@pytest.mark.parametrize("methods", [{}, {"merge": merge}], ids=["each overlap", "panes"])
def test_s12_sliding_windows(rig, seed, methods):
    data, (length, every) = make_events(seed), [(25, 10), (30, 10), (7, 1)][seed % 3]
    rows = run(rig, seed, variant(Sums, window=Sliding(length, every), **methods), data)
    assert rows == same(sliding_sums(on_time(data), length, every))


@pytest.mark.parametrize("seed", SEEDS)
def test_s12_sessions(rig, seed):
    data, options = make_events(seed), [{"merge": merge}, {"in_order": True}][seed % 2]
    rows = run(rig, seed, variant(Sums, window=Session(gap=4), **options), data)
    assert rows == same(session_sums(on_time(data), 4))


class Lists(Sums):
    def add(self, amounts, tup):
        return [*(amounts or ()), tup.values.amount]


@pytest.mark.parametrize("seed", LARGE_SEEDS)
def test_count_windows_go_in_order_of_time_and_then_of_values(rig, seed):
    data, every = make_events(seed), [2, 5][seed % 2]
    rows = run(rig, seed, variant(Lists, window=CountWindow(5, every)), data)
    highest = max(row[1] for row in on_time(data))
    assert rows == same(
        (user, some[0][0], some[-1][0] if len(some) == 5 else highest, [n for _, n in some])
        for user, events in by_user(on_time(data))
        for some in (events[start : start + 5] for start in range(0, len(events), every))
    )


@pytest.mark.parametrize("seed", LARGE_SEEDS)
def test_a_window_over_the_starts_of_sliding_windows_has_none_late(rig, seed):
    data = make_events(seed)
    first = variant(Sums, window=Sliding(30, 10), outputs=["user", "ts", "end", "amount"])
    rows = run(rig, seed, first, data, then=variant(Sums, window=Sliding(20, 20)))
    firsts = [(user, start, total) for user, start, _, total in sliding_sums(on_time(data), 30, 10)]
    assert rows == same(sliding_sums(firsts, 20, 20))


class Trace(StatefulBolt):
    """Emits all that it sees. A key's first tuple starts a timer, which always sets the next."""

    outputs = ["user", "time", "what"]
    time = "ts"
    state_ttl = 6

    def process(self, tup):
        user = tup.values.user
        self.state[user] = self.state.get(user, 0) + 1
        self.emit([user, self.current_time(), (tup.values.amount, self.state[user])])
        self.set_timer(user, (tup.values.ts // 50 + 1) * 50)

    def process_timer(self, key, at):
        self.emit([key, self.current_time(), self.state.get(key)])
        self.set_timer(key, at + 50)


class AsyncTrace(Trace):
    async def process(self, tup):
        super().process(tup)


class ListTrace(Trace):
    process = Bolt.process

    def process_many(self, tups):
        for tup in tups:
            Trace.process(self, tup)


@pytest.mark.parametrize("seed", SEEDS)
def test_s3_tuples_timers_and_expiry_come_in_order_of_time(rig, seed):
    data, expected = make_events(seed), []
    highest = max(row[1] for row in on_time(data))
    for user, events in by_user(on_time(data)):
        first = (events[0][0] // 50 + 1) * 50
        timers = [(at, 0) for at in range(first, highest + 51, 50)]  # One goes beyond the input.
        seen, used = 0, -100
        for at, amount in sorted(events + timers):
            if amount:
                seen, used = (seen if at < used + 6 else 0) + 1, at
                expected.append((user, float(at), (amount, seen)))
            else:
                is_kept = at < used + 6 or (at == used + 6 and at <= highest)
                expected.append((user, float(at), seen if is_kept else None))
    bolt = [Trace, AsyncTrace, ListTrace][seed % 3]
    grouping = Grouping.GLOBAL if seed % 4 == 3 else BY_USER
    assert run(rig, seed, bolt, data, grouping=grouping) == same(expected)


class Pairs:
    outputs = ["left", "right"]
    time = "ts"

    def process_match(self, key, left, right):
        assert key == (left or right).user
        self.emit([left and tuple(left), right and tuple(right)])


@pytest.mark.parametrize(
    ("seed", "how", "least", "most"),
    [
        (0, "full", -3, 6),
        pytest.param(1, "full", 0, 0, marks=pytest.mark.large),
        pytest.param(2, "inner", 2, 9, marks=pytest.mark.large),
        pytest.param(3, "full", -9, -2, marks=pytest.mark.large),
        pytest.param(4, "left", 0, 6, marks=pytest.mark.large),
        pytest.param(5, "left", -6, 0, marks=pytest.mark.large),
    ],
)
def test_s12_interval_joins(rig, seed, how, least, most):
    sides = [make_events(seed, 2), make_events(-seed - 1, 2)]
    bolt = type("Join", (Pairs, IntervalJoin), {"between": (least, most), "how": how})
    lefts, rights = map(on_time, sides)
    pairs = [(a, b) for a in lefts for b in rights if a[0] == b[0] and least <= b[1] - a[1] <= most]
    expected = list(pairs)
    if how != "inner":
        expected += [(left, None) for left in lefts if left not in {a for a, _ in pairs}]
    if how == "full":
        expected += [(None, right) for right in rights if right not in {b for _, b in pairs}]
    assert run(rig, seed, bolt, *sides) == same(expected)
    assert rig.stats.components["timed"].keys == 0


@pytest.mark.parametrize("seed", LARGE_SEEDS)
def test_s12_joins_as_of_each_event(rig, seed):
    sides, ttl = [make_events(seed, 2), make_events(-seed - 1, 2)], [None, 7][seed % 2]
    bolt = type("Join", (Pairs, AsOfJoin), {"how": "left", "state_ttl": ttl})
    lefts, rights = map(on_time, sides)

    def latest(left):
        known = [b for b in rights if b[0] == left[0] and 0 <= left[1] - b[1] < (ttl or 1e9)]
        return max(known, default=None)

    assert run(rig, seed, bolt, *sides) == same((left, latest(left)) for left in lefts)
