"""How much may be in flight: a queue follows its bolt's speed, and the pending limit is a bound."""

import itertools

import pytest

from support.rig import DEADLINE, UNPACED, bolt, sink, source, topology
from txstorm import ReliableSpout, Spout
from txstorm.worker.acking.pending_limit import PROBE_LIMIT


def channels_to(rig, name):
    channels = [channel for worker in rig.workers for channel in worker.group.queues.channels()]
    return [channel for channel in channels if channel.task in rig.layout.components[name].tasks]


def spout(rig):
    return rig.stats.components["s"]


@pytest.mark.parametrize("hands", [[], [["__acker", "s"], ["a", "z"]]], ids=len)
def test_a_queue_holds_a_tenth_of_a_second_of_its_bolts_work(rig, hands):
    rows = []

    def work(self, tup):
        rig.clock.rightNow += tup.values.n

    def next_tuple(self):
        while rows:
            self.emit([rows.pop()])

    def capacities_after(seconds, count):
        rows.extend([seconds] * count)
        rig.advance(0.5, 0.1)
        return {channel.capacity for channel in channels_to(rig, "a")}

    s = source([], next_tuple=next_tuple).spec()
    a = bolt(work).spec(inputs=s)
    rig.start(topology(s=s, a=a, z=sink([]).spec(inputs=a)), *hands)
    assert capacities_after(0, 0) == {2}
    assert capacities_after(0, 20) == {20}  # However quick they were, there were only so many.
    assert capacities_after(2**-10, 500) == {102}
    assert capacities_after(0.05, 10) == {2}


def test_an_async_bolt_that_is_held_up_gets_as_short_a_queue(rig):
    async def relay(self, tup):
        self.emit(tup.values)

    s = source(range(300)).spec()
    a = bolt(relay).spec(inputs=s)
    rig.paused = {"z"}
    rig.start(topology(s=s, a=a, z=sink([]).spec(inputs=a)), only=[])
    rig.add_worker(1)
    slow = next(each for each in rig._executors() if each.component.name == "z")
    slow.step()
    for _ in range(100):
        rig.advance(0.05, 0.05)
        slow.queue.channels[0].resize(2)
        slow.drain(slow.queue.channels[0], 1)
        slow.queue.channels[0].resize(2)
    assert [channel.capacity <= 4 for channel in channels_to(rig, "a")] == [True]
    assert rig.stats.components["a"].executed > 90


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
    rig.start(topology(s=s, z=sink([]).spec(inputs=s)))
    assert [pause_after(seconds) for seconds in (0.1, 0.9, 5)] == pytest.approx([0.01, 0.05, 0.25])
    rows.append(1)
    assert [pause_after(0) for _ in range(7)] == pytest.approx(
        [0.00025, 0.0005, 0.001, 0.002, 0.004, 0.008, 0.01]
    )


def start_holding(rig, rows, conf, par=1):
    """Start an endless spout, and return the list of tuples that its bolt has yet to ack."""
    held = []
    s = source(rows, ReliableSpout).spec()
    z = bolt(lambda self, tup: held.append((self, tup)), auto_ack=False).spec(inputs=s, par=par)
    rig.start(topology(s=s, z=z), conf=UNPACED | conf)
    return held


def ack(held, count):
    for task, tup in held[:count]:
        task.ack(tup)
    del held[:count]


def test_pending_tuples_are_limited_in_bytes(rig):
    held = start_holding(rig, itertools.repeat(bytes(2**20)), {})
    assert len(held) == 64
    ack(held, 10)
    rig.settle()
    assert (len(held), spout(rig).acked) == (64, 10)


@pytest.mark.parametrize(("period", "count"), [(0.1, 1), (0.1, 50), (1, 1)])
def test_under_a_deadline_a_slow_bolt_is_kept_at_work_with_no_timeouts(rig, period, count):
    held = start_holding(rig, itertools.count(), DEADLINE)
    for _ in range(round(90 / period)):
        rig.advance(period, 0.1)
        ack(held, count)
    assert spout(rig).failed == 0
    assert spout(rig).acked > 0.95 * count * 90 / period


def test_under_a_deadline_every_task_has_work_from_the_start(rig):
    held = start_holding(rig, itertools.count(), DEADLINE, par=8)
    assert len({task for task, _ in held}) == 8


def test_under_a_deadline_a_bolt_that_waits_for_a_full_batch_gets_one_after_another(rig):
    held = start_holding(rig, itertools.count(), DEADLINE)
    rig.advance(6, 0.1)
    assert len(held) == PROBE_LIMIT
    for _ in range(5):
        ack(held, 1000)
        rig.settle()
    assert spout(rig).acked == 5000


def test_under_a_deadline_a_bolt_that_suddenly_slows_costs_replays_but_no_tuple(rig):
    held = start_holding(rig, itertools.count(), {"topology.message.timeout.secs": 8})

    def work(seconds, count):
        for _ in range(seconds * 10):
            rig.advance(0.1, 0.1)
            ack(held, count)

    work(3, 300)
    work(60, 20)
    failed = spout(rig).failed
    work(20, 20)
    assert (spout(rig).failed, spout(rig).lost) == (failed, 0)
    assert failed > 0
