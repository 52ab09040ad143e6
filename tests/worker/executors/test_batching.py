"""Batching bolts on the rig, with `process_batch` plain and async."""

import itertools

import pytest
from twisted.internet.defer import Deferred

from support.rig import DEADLINE, bolt, sink, source, topology
from txstorm import BatchingBolt, TicklessBatchingBolt
from txstorm.errors import TopologyError
from txstorm.topology.layout import Layout
from txstorm.worker.channels import registry as queues

ROOMY = {"topology.max.spout.pending": 1000}
TICK = "topology.tick.tuple.freq.secs"


@pytest.fixture(params=["def", "async def"])
def batcher(request):
    def make(handle, base=TicklessBatchingBolt, **attributes):
        async def awaited(self, key, tups):
            handle(self, key, tups)

        method = handle if request.param == "def" else awaited
        return type("Batcher", (base,), {"process_batch": method, "outputs": ["n"], **attributes})

    return make


def noting(batches):
    return lambda self, key, tups: batches.append([tup.values.n for tup in tups])


def parity(self, tup):
    return tup.values.n % 2


def start(rig, middle, rows=range(4), last=None, conf=ROOMY, **spout):
    verdicts = {"ack": [], "fail": []}
    s = source(
        rows,
        ack=lambda self, n: verdicts["ack"].append(n),
        fail=lambda self, n: verdicts["fail"].append(n),
        **{"finish": False, **spout},
    ).spec()
    b = middle.spec(inputs=s)
    rig.start(topology(s=s, b=b, z=(last or sink([])).spec(inputs=b)), conf=conf)
    return verdicts["ack"], verdicts["fail"]


@pytest.mark.parametrize(
    ("base", "attributes", "seconds"),
    [
        (TicklessBatchingBolt, {}, 2),
        (TicklessBatchingBolt, {"secs_between_batches": 3.5, "config": {TICK: 1}}, 3.5),
        (BatchingBolt, {"config": {TICK: 3}}, 6),
        (BatchingBolt, {"config": {TICK: 3}, "ticks_between_batches": 0}, 3),
        (BatchingBolt, {"ticks_between_batches": 4}, 5),
    ],
)
def test_batches_are_processed_and_acked_on_time(rig, batcher, base, attributes, seconds):
    batches = []
    acked, _ = start(rig, batcher(noting(batches), base, group_key=parity, **attributes))
    rig.advance(seconds - 0.25)
    assert (batches, acked) == ([], [])
    rig.advance(0.25)
    assert (batches, acked) == ([[0, 2], [1, 3]], [0, 2, 1, 3])


def test_an_emit_is_anchored_to_what_is_left_of_its_batch(rig, batcher):
    def handle(self, key, tups):
        self.ack(tups.pop())
        self.emit([key])

    last = bolt(lambda self, tup: tup.values.n and self.fail(tup))
    acked, failed = start(rig, batcher(handle, group_key=parity), range(6), last)
    rig.advance(2)
    assert (sorted(acked), sorted(failed)) == ([0, 2, 4, 5], [1, 3])


def test_an_emit_for_each_tuple_does_not_swamp_the_acker(rig, batcher, monkeypatch):
    monkeypatch.setattr(queues, "ACK_BACKLOG", 500)
    middle = batcher(lambda self, key, tups: [self.emit(tup.values) for tup in tups])
    acked, _ = start(rig, middle, range(100))
    rig.advance(2)
    assert (len(acked), rig.stats.dropped) == (100, 0)


def test_an_exception_fails_only_its_own_batch_or_tuple(rig, batcher):
    def group_key(self, tup):
        return [] if tup.values.n == 4 else tup.values.n % 2

    middle = batcher(lambda self, key, tups: 1 / key, group_key=group_key, exit_on_exception=False)
    acked, failed = start(rig, middle, range(6))
    rig.advance(2)
    assert (acked, failed) == ([1, 3, 5], [4, 0, 2])
    assert "raised ZeroDivisionError in process_batch" in rig.log
    assert rig.stats.errors == 0


def test_an_exception_ends_the_worker_by_default(rig, batcher):
    batches = []
    middle = batcher(lambda self, key, tups: batches.append(key) or 1 / key, group_key=parity)
    start(rig, middle, finish=True)
    assert "ZeroDivisionError in process_batch" in rig.finish().workers[0].failure
    assert batches == [0]


def test_auto_ack_can_be_turned_off(rig, batcher):
    acked, _ = start(rig, batcher(lambda self, key, tups: self.ack(tups[1]), auto_ack=False))
    rig.advance(2)
    assert acked == [1]


def test_a_tuple_that_process_leaves_out_is_acked(rig, batcher):
    def process(self, tup):
        if tup.values.n:
            BatchingBolt.process(self, tup)

    assert start(rig, batcher(noting([]), process=process)) == ([0], [])


@pytest.mark.parametrize("tracked", [True, False])
@pytest.mark.parametrize("ending", ["input", "drain"])
def test_an_open_batch_is_processed_at_the_end(rig, batcher, tracked, ending):
    seen = []
    middle = batcher(lambda self, key, tups: self.emit([len(tups)]), secs_between_batches=20)
    start(rig, middle, last=sink(seen), tracked=tracked, finish=ending == "input")
    if ending == "drain":
        rig.workers[0].stop()
    rig.finish()
    assert (sum(seen), rig.stats.dropped) == (4, 0)


@pytest.mark.parametrize(
    ("attributes", "expected"),
    [
        ({"max_batch_size": 3}, [[0, 2, 4], [1, 3, 5]]),
        ({"max_held": 5}, [[0, 2, 4], [1, 3]]),
        ({"config": {"txstorm.queue.bytes": 1}}, [[n] for n in range(7)]),
    ],
)
def test_what_is_held_is_bounded(rig, batcher, attributes, expected):
    batches = []
    start(rig, batcher(noting(batches), group_key=parity, **attributes), range(7), tracked=False)
    assert batches == expected


def test_slow_async_batches_hold_up_the_input(rig):
    gates = []

    class Slow(TicklessBatchingBolt):
        outputs = ["n"]
        max_batch_size, concurrency = 100, 2

        async def process_batch(self, key, tups):
            gates.append(Deferred())
            await gates[-1]

    start(rig, Slow, range(5000), tracked=False)
    assert (len(gates), rig.stats.components["b"].executed) == (2, 1024)
    for gate in gates:
        gate.callback(None)
        rig.settle()
    assert rig.stats.components["b"].acked == 5000


def test_the_pending_limit_leaves_room_to_fill_the_batches(rig):
    class Spread(TicklessBatchingBolt):
        outputs = ["n"]

        def group_key(self, tup):
            return tup.values.n % 100

        def process_batch(self, key, tups):
            pass

    acked, failed = start(rig, Spread, itertools.islice(itertools.count(), 20_000), conf={})
    rig.advance(6.5, 0.1)
    assert (len(acked), failed) == (20_000, [])


def test_a_wait_longer_than_the_timeout_is_pointed_out_once(rig, batcher):
    start(rig, batcher(noting([]), secs_between_batches=30), conf=DEADLINE)
    assert rig.log.count("raise topology.message.timeout.secs") == 1


def test_a_bad_interval_is_named(rig, batcher):
    start(rig, batcher(noting([]), secs_between_batches="2"))
    assert "secs_between_batches must be a number from 0, not '2'" in rig.log


def test_an_async_group_key_is_refused(batcher):
    async def group_key(self, tup):
        pass

    s = source([]).spec()
    with pytest.raises(TopologyError, match="group_key cannot be async"):
        Layout(topology(s=s, b=batcher(noting([]), group_key=group_key).spec(inputs=s)), {})
