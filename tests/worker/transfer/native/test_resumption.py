"""A broken connection loses, repeats and reorders nothing, and is soon replaced."""

import random

import pytest

from support.paths import Paths
from support.rig import UNPACED, bolt, sink, source, topology

STEP = 0.05


class Relay:
    """The test feeds a spout on worker 1, whose tuples go by worker 2 to a sink on worker 1."""

    def __init__(self, rig, conf=None, tracked=False, bystanders=0):
        self.rig, self.paths = rig, Paths(rig.clock)
        self.fed, self.seen, self._feed = [], [], []
        self.ending = False

        def next_tuple(spout):
            if self._feed:
                spout.emit([self._feed.pop(0)], tup_id=object() if tracked else None)
            elif self.ending:
                spout.finish()

        s = source([], next_tuple=next_tuple).spec()
        relay = bolt(lambda self, tup: self.emit(tup.values)).spec(inputs=s)
        parts = topology(s=s, relay=relay, z=sink(self.seen).spec(inputs=relay))
        hands = ["s", "z"], ["__acker", "relay"], *[[]] * bystanders
        rig.start(parts, *hands, conf=self.paths.conf | (conf or {}))
        rig.advance(1, STEP)

    def feed(self, count, padding=0):
        rows = [(len(self.fed) + n, bytes(padding)) for n in range(count)]
        self.fed += rows
        self._feed += rows
        self.rig.settle()

    def assert_whole(self):
        overall = self.rig.stats.overall
        assert self.seen == self.fed
        assert (self.rig.stats.dropped, overall.failed) == (0, 0)


@pytest.mark.parametrize("tracked", [False, True])
@pytest.mark.parametrize("keep", [0, 1, 2])
def test_what_a_reset_loses_is_sent_again(rig, tracked, keep):
    relay = Relay(rig, tracked=tracked)
    [client] = relay.paths.to(2)
    client.stalled = True
    for _ in range(5):
        relay.feed(3)
    client.reset(keep)
    relay.feed(3)
    rig.advance(0.5, STEP)
    relay.assert_whole()
    assert relay.paths.to(2) == [client]


@pytest.mark.parametrize("ports", [(1,), (2,), (1, 2)])
@pytest.mark.parametrize("outage", [0, 0.3, 0.55, 0.75, 3.1, 20])
def test_a_half_open_link_flows_within_a_second_of_the_paths_return(rig, ports, outage):
    relay = Relay(rig)
    relay.paths.cut_off(*ports)
    relay.feed(10)
    rig.advance(outage, STEP)
    assert len(relay.paths.to(1, 2)) <= 14
    relay.paths.restore()
    rig.advance(1, STEP)
    relay.assert_whole()
    assert len(relay.paths.to(1, 2)) == 2
    assert ("No answer from 127.0.0.1:2 for 10 s" in rig.log) == (outage > 10)


@pytest.mark.parametrize("workers", [9, pytest.param(24, marks=pytest.mark.large)])
@pytest.mark.parametrize("since_last", [0.1, 0.25])
def test_among_many_a_link_may_go_half_open_just_after_its_test(rig, workers, since_last):
    relay = Relay(rig, UNPACED, bystanders=workers - 2)
    rig.advance(0.3, STEP)
    relay.feed(1)
    rig.advance(since_last, STEP)
    relay.paths.cut_off(1, 2)
    relay.feed(3)
    relay.paths.restore()
    rig.advance(1, STEP)
    relay.assert_whole()


@pytest.mark.parametrize("round_trip", [0.002, 0.1])
@pytest.mark.parametrize("skew", [0.1, 0.2])
@pytest.mark.parametrize("outage", [2.6, 2.7, 2.8])
def test_the_two_directions_may_return_a_moment_apart(rig, round_trip, skew, outage):
    relay = Relay(rig)
    relay.paths.round_trip, relay.paths.handshake_trips = round_trip, 1
    relay.paths.cut_off(1, 2)
    relay.feed(3)
    rig.advance(outage, STEP)
    relay.paths.black_holes.remove(1)
    rig.advance(skew, STEP)
    relay.paths.restore()
    rig.advance(1 + 4 * round_trip, STEP)
    relay.assert_whole()


@pytest.mark.parametrize(("round_trip", "trips"), [(0.3, 3), (0.2, 5), (0.6, 1), (1, 6)])
def test_a_half_open_link_is_replaced_across_a_long_round_trip(rig, round_trip, trips):
    relay = Relay(rig)
    relay.paths.round_trip, relay.paths.handshake_trips = round_trip, trips
    relay.paths.to(2)[0].half_open = True
    relay.feed(5)  # Within a channel's first room, so that no round trip goes on credit.
    rig.advance(1 + (trips + 4) * round_trip, STEP)
    relay.assert_whole()


@pytest.mark.parametrize("outage", [0.05, 1.5])
def test_a_drain_waits_out_a_short_outage(rig, outage):
    relay = Relay(rig)
    relay.paths.to(2)[0].drop(outage)
    relay.feed(10)
    rig.workers[0].stop()
    rig.advance(outage + 1, STEP)
    relay.assert_whole()
    assert rig.runs[rig.workers[0]].called


def test_a_link_that_is_busy_both_ways_carries_nothing_twice(rig):
    paths, seen, rows = Paths(rig.clock), [], [bytes(10_000)] * 700
    paths.rate = 1_000_000
    a, b = (source(rows, tracked=False, finish=False).spec() for _ in "ab")
    parts = topology(a=a, b=b, x=sink(seen).spec(inputs=a), y=sink(seen).spec(inputs=b))
    rig.start(parts, ["__acker", "a", "y"], ["b", "x"], conf=paths.conf)
    rig.advance(15, STEP)
    assert len(seen) == 1400
    assert sum(client.carried for client in paths.clients) < 1.05 * 1400 * 10_000


@pytest.mark.parametrize("idle", range(20))
def test_recovery_does_not_depend_on_when_the_last_heartbeat_was(rig, idle):
    relay = Relay(rig)
    rig.advance(idle / 10, STEP)
    relay.paths.to(2)[0].half_open = True
    relay.feed(1)
    rig.advance(0.85, STEP)
    relay.assert_whole()


def test_a_sender_that_waits_for_credit_on_a_half_open_link_gets_it(rig):
    relay = Relay(rig, {"topology.executor.receive.buffer.size": 20})
    rig.paused = {"relay"}
    relay.feed(50)
    rig.advance(1, STEP)
    relay.paths.to(1)[0].half_open = True
    rig.paused = set()
    rig.advance(1, STEP)
    relay.assert_whole()


def test_a_link_that_goes_half_open_while_idle_is_replaced(rig):
    relay = Relay(rig)
    [client] = relay.paths.to(2)
    client.half_open = True
    rig.advance(3, STEP)
    assert [other.half_open for other in relay.paths.to(2)] == [False]
    [peer] = rig.workers[0].destinations()
    assert peer.last_failure.cause == "it went silent"


def test_what_a_stalled_connection_delivers_late_is_not_repeated(rig):
    relay = Relay(rig)
    [client] = relay.paths.to(2)
    client.stalled = True
    relay.feed(10)
    rig.advance(1, STEP)
    assert client.closed
    client.resume()
    relay.feed(10)
    rig.advance(1, STEP)
    relay.assert_whole()


@pytest.mark.parametrize("receivers", [1, 3])
def test_a_busy_link_is_kept_and_carries_nothing_twice(rig, receivers):
    relay = Relay(rig, {"topology.worker.receiver.thread.count": receivers})
    [client] = relay.paths.to(2)
    relay.paths.rate = 1_000_000
    relay.feed(300, padding=10_000)
    rig.advance(8, STEP)
    relay.assert_whole()
    assert relay.paths.to(2) == [client]
    assert client.carried < 3_100_000


def test_a_tuple_that_takes_seconds_to_cross_gets_there(rig):
    relay = Relay(rig)
    relay.paths.rate = 1_000_000
    relay.feed(1, padding=3_000_000)
    rig.advance(30, STEP)
    relay.assert_whole()


def test_a_slow_consumer_is_not_taken_for_a_broken_link(rig):
    relay = Relay(rig, {"topology.executor.receive.buffer.size": 20})
    rig.paused = {"relay"}
    relay.feed(100)
    rig.advance(30, STEP)
    assert len(relay.paths.clients) == 2


def test_the_sender_keeps_no_more_than_its_credit(rig):
    relay = Relay(rig, {"txstorm.queue.bytes": 1_000_000})
    [client] = relay.paths.to(2)
    relay.paths.cut_off(2)
    for _ in range(12):
        relay.feed(1, padding=100_000)
    rig.advance(5, STEP)
    assert 100_000 < client.carried < 650_000
    relay.paths.restore()
    rig.advance(2, STEP)
    relay.assert_whole()


def test_idle_workers_say_little(rig):
    relay = Relay(rig)
    before = sum(client.carried for client in relay.paths.clients)
    rig.advance(20, STEP)
    assert 0 < sum(client.carried for client in relay.paths.clients) - before < 20 * 500


def test_a_dead_processs_late_messages_do_not_unseat_its_successor(rig):
    relay = Relay(rig)
    [client] = relay.paths.to(1)
    client.stalled = True
    rig.advance(0.3, STEP)
    relay.feed(1)
    rig.advance(0.3, STEP)
    rig.kill(rig.workers[1])
    rig.add_worker(2)
    rig.advance(1, STEP)
    relay.feed(1)
    client.resume()
    relay.feed(1)
    rig.advance(1, STEP)
    assert (relay.seen, rig.stats.dropped) == (relay.fed[1:], 1)


def test_tuples_wait_for_the_successor_of_a_worker_that_died_unheard(rig):
    relay = Relay(rig)
    relay.paths.cut_off(1, 2)
    rig.kill(rig.workers[1])
    rig.advance(3, STEP)
    relay.feed(10)
    rig.add_worker(2)
    relay.paths.restore()
    rig.advance(1, STEP)
    relay.assert_whole()


@pytest.mark.parametrize("seed", range(12))
def test_any_faults_up_to_the_end_of_input_change_nothing(rig, seed):
    draw = random.Random(seed)
    conf = {
        "topology.executor.receive.buffer.size": draw.choice([8, 1000]),
        "topology.worker.receiver.thread.count": draw.choice([1, 2]),
    }
    relay = Relay(rig, conf, tracked=seed % 2)
    relay.paths.round_trip, relay.paths.handshake_trips = draw.choice([0, 0.01, 0.1]), 1
    for turn in range(4000):
        if all(run.called for run in rig.runs.values()):
            break
        relay.ending = turn >= 150
        relay.feed(0 if relay.ending else draw.randrange(3))
        client = draw.choice(relay.paths.clients[-6:])
        match draw.randrange(30):
            case 0:
                client.half_open = True
            case 1 | 2:
                client.stalled = True
            case 3 | 4:
                client.reset(keep=draw.randrange(4))
            case 5 | 6 | 7:
                draw.choice(relay.paths.clients).resume()
            case 8:
                relay.paths.cut_off(client.port)
            case 9 | 10 | 11 | 12:
                relay.paths.restore()
        rig.advance(STEP, STEP)
    assert [worker.phase.name for worker in rig.workers] == ["FINISHED"] * 2
    relay.assert_whole()
