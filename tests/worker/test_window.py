"""With `topology.max.spout.pending` unset, the window fits the topology."""

import itertools

import pytest

from support.rig import bolt, source, topology
from txstorm import ReliableSpout, Spout
from txstorm.worker.window import BUSY_LIMIT, TRIAL_LIMIT

# The slow bolt beside the spout, on the next worker, and beyond a worker that looks idle.
PLACEMENTS = [
    [],
    [["__acker", "s", "a"], ["z"]],
    [["s"], ["__acker", "a"], ["z"]],
]


def relay(self, tup):
    self.emit(tup.values)


def start(rig, last, *hands, first=relay, par=1, base=Spout, conf=None):
    s = source(itertools.count(), base).spec()
    a = bolt(first).spec(inputs=s)
    rig.paused = {"z"}
    conf = {"topology.transfer.buffer.size": 10_000, **(conf or {})}  # The rig cannot block.
    rig.start(topology(s=s, a=a, z=last.spec(inputs=a, par=par)), *hands, conf=conf)


def run(rig, seconds, *, period, per_period=1):
    """Let each task of `z` process so many tuples in each period, and return the most pending."""
    most = 0
    executors = [each for each in rig._executors() if each.component.name == "z"]
    for _ in range(round(seconds / period)):
        rig.advance(period, min(period, 0.1))
        for executor in executors:
            any(executor.drain(lane, per_period) for lane in executor.queue.lanes)
        most = max(most, pending(rig))
    return most


def pending(rig):
    return sum(task.pending for task in rig.workers[0]._crew.spouts[0].tasks.values())


def spout(rig):
    return rig.stats.components["s"]


def initialize(rig):
    for executor in rig._executors():
        if not executor.initialized and executor.component.name == "z":
            executor.step()


Plain = bolt(lambda self, tup: None)


@pytest.mark.parametrize(
    ("period", "timeout", "placement"),
    [(0.05, 30, 0), (0.05, 1, 1), (0.05, 1, 2), (1, 10, 1), (3, 10, 0), (3, 10, 2)],
)
def test_a_slow_bolt_is_kept_at_work_and_causes_no_timeouts(rig, period, timeout, placement):
    start(rig, Plain, *PLACEMENTS[placement], conf={"topology.message.timeout.secs": timeout})
    initialize(rig)
    seconds = max(2.4 * timeout, 10)
    run(rig, seconds, period=period)
    assert spout(rig).failed == 0
    assert spout(rig).acked >= 0.85 * seconds / period


def test_every_task_of_a_very_slow_bolt_gets_work(rig):
    start(rig, Plain, par=8)
    initialize(rig)
    run(rig, 25, period=5)
    before = spout(rig).acked
    run(rig, 50, period=5)
    assert (spout(rig).acked - before, spout(rig).failed) == (80, 0)


@pytest.mark.parametrize(
    "first",
    [
        lambda self, tup: [self.emit(tup.values) for _ in range(20)],
        lambda self, tup: tup.values.n % 20 or self.emit(tup.values),
    ],
    ids=["multiplied", "filtered"],
)
def test_it_is_the_work_that_counts_and_not_the_tuples(rig, first):
    start(rig, Plain, first=first, conf={"topology.message.timeout.secs": 10})
    initialize(rig)
    run(rig, 25, period=0.05)
    assert spout(rig).failed == 0
    assert rig.stats.components["z"].executed > 470


def test_a_fast_topology_soon_has_the_whole_window(rig):
    start(rig, Plain)
    initialize(rig)
    assert run(rig, 0.04, period=0.001, per_period=1024) == BUSY_LIMIT


def test_more_workers_have_a_larger_window(rig):
    start(rig, Plain, *PLACEMENTS[2])
    initialize(rig)
    assert run(rig, 0.06, period=0.001, per_period=1024) == 3 * 2048


def test_a_spout_with_nothing_to_emit_is_asked_less_and_less_often(rig):
    rows = []

    class Sparse(Spout):
        outputs = ["n"]

        def next_tuple(self):
            if rows:
                self.emit([rows.pop()])

    def pause_after(seconds):
        rig.advance(seconds, 0.01)
        return rig._executors()[0].step()

    s = Sparse.spec()
    rig.start(topology(s=s, z=Plain.spec(inputs=s)))
    assert [pause_after(seconds) for seconds in (0.1, 0.9, 5)] == pytest.approx([0.01, 0.05, 0.25])
    rows.append(1)
    assert [pause_after(0) for _ in range(6)] == pytest.approx(
        [0.0005, 0.001, 0.002, 0.004, 0.008, 0.01]
    )


def test_the_window_follows_a_bolt_that_slows_down_and_recovers(rig):
    start(rig, Plain)
    initialize(rig)
    run(rig, 10, period=0.1, per_period=8)
    run(rig, 60, period=0.1)
    assert run(rig, 10, period=0.1) <= 40
    assert run(rig, 10, period=0.1, per_period=20) > 300
    assert spout(rig).failed == 0


def test_a_bolt_that_suddenly_slows_costs_replays_but_no_tuple(rig):
    start(rig, Plain, base=ReliableSpout, conf={"topology.message.timeout.secs": 10})
    initialize(rig)
    run(rig, 0.04, period=0.001, per_period=1024)
    run(rig, 120, period=0.1, per_period=10)
    failed = spout(rig).failed
    run(rig, 30, period=0.1, per_period=10)
    assert 0 < spout(rig).failed == failed < 2 * BUSY_LIMIT
    assert spout(rig).lost == 0


def batcher(size=None, keeps=lambda tup: False, **attributes):
    def process(self, tup):
        if not keeps(tup):
            self.batch.append(tup)
        if len(self.batch) == size:
            process_tick(self, None)

    def process_tick(self, tick):
        while self.batch:
            self.ack(self.batch.pop())

    return bolt(process, auto_ack=False, batch=[], process_tick=process_tick, **attributes)


@pytest.mark.parametrize(("tick", "placement"), [(3, 2), (20, 0)])
def test_a_bolt_that_holds_tuples_until_a_tick_makes_progress(rig, tick, placement):
    start(rig, batcher(), *PLACEMENTS[placement], conf={"topology.tick.tuple.freq.secs": tick})
    rig.paused = set()
    rig.advance(2 * tick + 0.5, 0.1)
    assert spout(rig).failed == 0
    assert spout(rig).acked > TRIAL_LIMIT


@pytest.mark.parametrize("hands", PLACEMENTS, ids=len)
def test_a_bolt_that_waits_for_a_full_batch_gets_one(rig, hands):
    start(rig, batcher(size=1000), *hands)
    initialize(rig)
    run(rig, 3.5, period=0.1, per_period=1024)
    assert spout(rig).acked >= 1000


def test_tuples_that_are_never_acked_do_not_close_the_window(rig):
    start(rig, batcher(size=1, keeps=lambda tup: tup.values.n % 100 == 0))
    initialize(rig)
    run(rig, 100, period=0.1, per_period=20)
    assert spout(rig).timed_out > 0
    assert spout(rig).acked > 0.9 * 100 * 200


def test_a_bolt_that_hands_tuples_to_a_slow_thread_settles_down(rig):
    queued = []
    start(rig, bolt(lambda self, tup: queued.append((self, tup)), auto_ack=False))
    rig.paused = set()
    for _ in range(900):
        rig.advance(0.1, 0.1)
        holder, tup = queued.pop(0)
        holder.ack(tup)
    assert spout(rig).failed == 0


def test_the_window_opens_while_it_replays(rig):
    class Burst(ReliableSpout):
        outputs = ["n"]

        def next_tuple(self):
            for number in range(500):
                self.emit([number], tup_id=number)
            self.finish()

    s = Burst.spec()
    rig.paused = {"z"}
    rig.start(topology(s=s, z=Plain.spec(inputs=s)), conf={"topology.message.timeout.secs": 5})
    initialize(rig)
    while not spout(rig).failed:
        rig.advance(0.1, 0.1)
    run(rig, 2, period=0.1, per_period=10_000)
    assert spout(rig).acked == 500


@pytest.mark.parametrize("tick", [None, 5])
def test_a_batcher_is_fed_while_another_spout_keeps_a_shared_bolt_busy(rig, tick):
    s, other = source(itertools.count()).spec(), source(itertools.count()).spec()
    holder = batcher(size=None if tick else 100, config={"topology.tick.tuple.freq.secs": tick})
    other.config["topology.max.spout.pending"] = 50
    rig.paused = {"z"}
    rig.start(topology(s=s, t=other, a=holder.spec(inputs=s), z=Plain.spec(inputs=[s, other])))
    initialize(rig)
    run(rig, 21, period=0.1, per_period=30)
    assert (spout(rig).acked > 1500, spout(rig).failed) == (True, 0)


def test_a_batcher_is_back_to_full_speed_after_a_stall(rig):
    start(rig, batcher(size=200))
    initialize(rig)
    run(rig, 10, period=0.1, per_period=5)
    rig.advance(25, 0.5)
    run(rig, 20, period=0.1, per_period=5)
    before = spout(rig).acked
    run(rig, 40, period=0.1, per_period=5)
    assert spout(rig).acked - before >= 1800
