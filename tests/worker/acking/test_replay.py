"""With no deadline, a tuple is replayed if it may be lost, and never because it is slow."""

import itertools

import pytest

from support.rig import DEADLINE, bolt, place, sink, source, topology
from txstorm import Grouping, ReliableSpout, TicklessBatchingBolt
from txstorm.cluster.outcome import judge, judge_finished
from txstorm.worker.assignment import Assignment
from txstorm.worker.coordination import native_coordinator

PLACEMENTS = [[], [["__acker", "s"], ["z"]], [["s"], ["__acker"], ["z"]]]
placed = pytest.mark.parametrize("hands", PLACEMENTS, ids=len)


def holder(held, **attributes):
    return bolt(lambda self, tup: held.append((self, tup)), (), auto_ack=False, **attributes)


def start(rig, last, *hands, rows=range(3), conf=None, **attributes):
    s = source(rows, ReliableSpout, **attributes).spec()
    return rig.start(topology(s=s, z=last.spec(inputs=s)), *hands, conf=conf)


def spout(rig):
    return rig.stats.components["s"]


def fed(rows):
    """Arguments for `start`, for a spout that emits what the test adds to `rows`."""

    def next_tuple(self):
        if rows:
            self.emit([rows[0]], rows.pop(0))

    return {"next_tuple": next_tuple}


@placed
def test_a_tuple_that_waits_in_a_queue_is_alive(rig, hands):
    seen, rows = [], []
    start(rig, sink(seen), *hands, **fed(rows))
    rig.paused = {"z"}
    rows += [1, 2, 3]
    rig.advance(200, 1)
    rig.paused = set()
    rig.advance(1)
    assert (seen, spout(rig).acked, spout(rig).failed) == ([1, 2, 3], 3, 0)


def test_a_tuple_outlasts_an_outage(rig):
    held = []
    start(rig, holder(held), *PLACEMENTS[1])
    rig.passes = lambda port, message: False
    for task, tup in held:
        task.ack(tup)
    rig.advance(100, 0.5)
    rig.passes = lambda port, message: True
    assert judge_finished(rig.finish(10).stats) == (0, "finished")
    assert spout(rig).acked == 3


def test_spouts_pause_before_acks_for_an_acker_out_of_reach_overflow(rig, monkeypatch):
    monkeypatch.setattr(native_coordinator, "ACK_BACKLOG", 40)
    seen, rows = [], []
    start(rig, sink(seen), ["s", "z"], ["__acker"], **fed(rows))
    rig.passes = lambda port, message: False
    rig.advance(3, 0.1)
    rows += range(20)
    rig.advance(1, 0.1)
    rows += range(20, 40)
    rig.advance(1, 0.1)
    assert len(seen) == 20
    rig.passes = lambda port, message: True
    rig.advance(3, 0.1)
    assert (seen, spout(rig).acked) == (list(range(40)), 40)


@placed
def test_a_held_tuple_is_alive_while_more_input_may_come(rig, hands):
    start(rig, holder([]), *hands, finish=False).advance(200, 1)
    assert spout(rig).failed == 0


def test_a_window_of_five_minutes_fills_the_pending_limit_and_is_still_alive(rig):
    held = []

    def process_tick(self, tick):
        while held:
            self.ack(held.pop()[1])

    conf = {"topology.tick.tuple.freq.secs": 300, "topology.max.spout.pending": 3}
    window = holder(held, process_tick=process_tick)
    start(rig, window, *PLACEMENTS[1], rows=itertools.count(), conf=conf).advance(601, 1)
    assert (spout(rig).acked, spout(rig).failed) == (6, 0)


def test_so_is_a_batch(rig):
    class Slow(TicklessBatchingBolt):
        secs_between_batches = 300

        def process_batch(self, key, tups): ...

    start(rig, Slow, rows=itertools.count(), conf={"topology.max.spout.pending": 3})
    rig.advance(301, 1)
    assert (spout(rig).acked, spout(rig).failed) == (3, 0)


def test_inputs_in_opposite_orders_are_joined(rig):
    waiting, joined = {}, []

    def join(self, tup):
        if (other := waiting.setdefault(tup.values.n, tup)) is not tup:
            joined.append(tup.values.n)
            self.ack(tup)
            self.ack(other)

    a, b = source(range(5000)).spec(), source(reversed(range(5000))).spec()
    z = bolt(join, auto_ack=False).spec(inputs=dict.fromkeys([a, b], Grouping.fields("n")))
    rig.start(topology(a=a, b=b, z=z)).finish()
    assert (sorted(joined), judge_finished(rig.stats).status) == (list(range(5000)), 0)


@placed
@pytest.mark.parametrize("conf", [{}, {"topology.max.spout.pending": 2}], ids=["ended", "limit"])
def test_a_stall_fails_the_held_tuples_and_names_their_bolt(rig, hands, conf):
    start(rig, holder([]), *hands, conf=conf).advance(29.5, 0.1)
    assert spout(rig).failed == 0
    rig.advance(1.5, 0.1)
    assert spout(rig).failed == (2 if conf else 3)
    assert rig.log.count("stalled on those that 'z' holds") == 1
    assert ("raise topology.max.spout.pending" in rig.log) == bool(conf)


def test_a_stall_reaches_the_spouts_of_every_worker_at_once(rig):
    s, t = source([1]).spec(), source([2]).spec()
    rig.start(topology(s=s, t=t, z=holder([]).spec(inputs=[s, t])), ["s", "__acker"], ["t", "z"])
    assert rig.finish(32).stats.overall.lost == 2


def test_a_tick_that_emits_does_not_hide_a_stall(rig):
    ticking = bolt(
        lambda self, tup, held=[]: held.append(tup),
        auto_ack=False,
        process_tick=lambda self, tick: self.emit([0]),
        config={"topology.tick.tuple.freq.secs": 1},
    )
    s = source([1]).spec()
    a = ticking.spec(inputs=s)
    rig.start(topology(s=s, a=a, z=sink([]).spec(inputs=a))).advance(31, 0.1)
    assert spout(rig).failed == 1


@placed
@pytest.mark.parametrize("conf", [{}, DEADLINE], ids=["stall", "deadline"])
def test_reset_timeout_keeps_a_tuple_alive(rig, hands, conf):
    held = []
    start(rig, holder(held), *hands, rows=[1], conf=conf)
    [(task, tup)] = held
    for _ in range(5):
        rig.advance(25, 1)
        task.reset_timeout(tup)
    assert spout(rig).failed == 0
    rig.advance(61, 1)
    assert spout(rig).failed > 0


def test_reset_timeout_reaches_every_tree_of_a_tuple(rig):
    inputs, held = [], []

    def pair(self, tup):
        inputs.append(tup)
        if len(inputs) == 2:
            self.emit([0], anchors=inputs)
            for each in inputs:
                self.ack(each)

    s = source([1, 2]).spec()
    a = bolt(pair, auto_ack=False).spec(inputs=s)
    rig.start(topology(s=s, a=a, z=holder(held).spec(inputs=a)), conf=DEADLINE).advance(45, 1)
    held[0][0].reset_timeout(held[0][1])
    rig.advance(40, 1)
    assert spout(rig).failed == 0


@pytest.mark.parametrize("tracked", [True, False])
@pytest.mark.parametrize("raises", [False, True])
def test_a_tuple_that_is_let_go_fails_at_once_and_names_its_bolt(rig, tracked, raises):
    careless = bolt(
        lambda self, tup: raises and 1 / 0, auto_ack=False, auto_fail=False, exit_on_exception=False
    )
    s = source([1], tracked=tracked).spec()
    rig.start(topology(s=s, z=careless.spec(inputs=s))).finish(1)
    assert "'z' let Tuple(" in rig.log
    assert (spout(rig).lost, rig.stats.dropped) == (tracked, not tracked)


def test_under_a_deadline_it_times_out_instead(rig):
    start(rig, bolt(lambda self, tup: None, auto_ack=False), rows=[1], conf=DEADLINE).advance(59, 1)
    assert spout(rig).failed == 0
    rig.advance(1, 1)
    assert spout(rig).timed_out == 1


def restart(rig, port, kill=True):
    worker = next(each for each in rig.workers if each.address.port == port)
    if kill:
        rig.kill(worker)
    else:
        worker.stop()
    rig.advance(1, 0.05)
    if not kill:
        rig.workers.remove(worker)
    rig.add_worker(port)


@pytest.mark.parametrize("port", [2, 3], ids=["its acker", "its bolt"])
def test_a_dead_workers_tuples_are_replayed_within_seconds(rig, port):
    held = []
    start(rig, holder(held), *PLACEMENTS[2], finish=False).advance(1)
    restart(rig, port)
    rig.advance(3.5, 0.1)
    assert sorted(tup.values.n for _, tup in held) == [0, 0, 1, 1, 2, 2]
    rig.advance(10, 0.1)
    assert (len(held), spout(rig).replayed) == (6, 3)


def test_a_tuple_that_survives_a_death_is_not_replayed(rig):
    held, other = [], []
    s = source([1], ReliableSpout, finish=False).spec()
    job = topology(s=s, y=sink(other).spec(inputs=s), z=holder(held).spec(inputs=s))
    rig.start(job, ["s", "__acker", "z"], ["y"]).advance(1)
    restart(rig, 2)
    rig.advance(1, 0.1)
    held[0][0].ack(held[0][1])
    rig.advance(5, 0.1)
    assert (other, spout(rig).acked, spout(rig).failed) == ([1], 1, 0)


def test_deaths_do_not_use_up_a_tuples_replays(rig):
    held = []
    start(rig, holder(held), *PLACEMENTS[1], rows=[1], finish=False, max_fails=1).advance(1)
    for _ in range(4):
        restart(rig, 2)
        rig.advance(3.5, 0.1)
    assert (len(held), spout(rig).lost) == (5, 0)


def test_a_tuple_that_cannot_be_decoded_is_replayed(rig):
    seen, rows = [], []
    start(rig, sink(seen), *PLACEMENTS[1], **fed(rows))

    def spoil_once(port, message):
        if b"\x93\x01\x02\x03" in message.message:
            rig.passes = lambda port, message: True
            spoilt = message.message.replace(b"\x93\x01\x02\x03", b"\xd5\x7f\x00\x00")
            rig.clients[0].send(message.task, spoilt)
            return False
        return True

    rig.passes = spoil_once
    rows.append([1, 2, 3])
    rig.advance(3, 0.1)
    assert (seen, rig.stats.dropped, spout(rig).replayed) == ([[1, 2, 3]], 1, 1)


@pytest.mark.parametrize("kill", [True, False], ids=["killed", "drained"])
def test_after_a_restart_every_worker_doubts_the_result(rig, kill):
    start(rig, sink([]), *PLACEMENTS[2], finish=False).advance(1)
    restart(rig, 3, kill)
    rig.advance(1)
    for task in rig.workers[0].group.spouts[0].tasks.values():
        task.finish()
    doubt = 3, "finished after 1 restart: results may hold repeats or gaps"
    assert [judge(worker) for worker in rig.finish().workers] == [doubt] * 3


def test_a_worker_that_is_added_costs_no_tuple(rig):
    seen, rows = [], []

    def next_tuple(self):
        if rows:
            self.emit([rows.pop(0)])

    s = source([], next_tuple=next_tuple).spec()
    job = topology(s=s, y=sink([]).spec(inputs=s), z=sink(seen).spec(inputs=s))
    first, second = rig.start(job, ["s", "__acker"], ["y", "z"]).workers
    rig.advance(1)
    rig.paused = {"z"}
    rows += range(10)
    rig.advance(0.2, 0.1)
    rig.assignment = Assignment(2, place(rig.layout, ["s", "__acker"], ["y"], ["z"]).executors)
    rig.add_worker(3)
    for worker in first, second:
        worker.assign(rig.assignment)
        rows += range(10)
        rig.advance(0.5, 0.1)
    rig.paused = set()
    rig.advance(1, 0.01)
    assert judge(second) == (1, "failed: version 2 of the assignment moves its tasks")
    rig.add_worker(2)
    rig.advance(2, 0.1)
    assert (seen, rig.stats.dropped) == ([*range(10)] * 3, 0)
