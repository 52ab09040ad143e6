"""Workers that speak only Storm's protocol."""

from collections import Counter
from datetime import datetime
from threading import Event

import pytest

from support.rig import bolt, place, sink, source, topology
from support.workers import STORM, WorkersTestCase
from txstorm import GlobalStreamId, Grouping, ReliableSpout, Stream
from txstorm.topology import fields_index
from txstorm.wire.java import Float, Integer
from txstorm.wire.kryo import Codec, Kryo
from txstorm.worker.channels.channel import Channel
from txstorm.worker.routing.groupers import LoadAwareGrouper
from txstorm.worker.transfer.storm.codec import JavaValueRules
from txstorm.worker.waker import Waker

APART = [["__acker", "s"], ["z"]]


def capture(rig):
    sent = []
    rig.passes = lambda port, message: not sent.append(message)
    return sent


@pytest.mark.parametrize(
    ("version", "default_stream", "verdict_fields"),
    [("2.8.8", 6, 2), ("1.2.4", 6, 2), ("0.10.2", 5, 1)],
)
def test_every_message_is_one_kryo_tuple_with_storms_numbers_and_types(
    rig, version, default_stream, verdict_fields
):
    sent, seen = capture(rig), []
    s = source(["word"]).spec()
    r = bolt(lambda self, tup: self.emit(tup.values)).spec(inputs=s)
    conf = STORM | {"txstorm.storm.version": version}
    rig.start(
        topology(s=s, r=r, z=sink(seen).spec(inputs=r)), ["__acker"], ["r"], ["s", "z"], conf=conf
    )
    assert (seen, rig.stats.components["s"].acked) == (["word"], 1)

    tuples = {}
    for message in sent:
        task, stream, anchors, values = Kryo(version).load_tuple(message.message)
        tuples[task, message.task] = (stream, anchors, values)
    assert len(sent) == 6
    ((root, first),), ((_, second),) = tuples[3, 2][1].items(), tuples[2, 4][1].items()
    assert tuples == {
        (3, 2): (4, {root: first}, ["word"]),
        (2, 4): (default_stream, {root: second}, ["word"]),
        (3, 1): (1, {}, [root, first, 3]),
        (2, 1): (1, {}, [root, first ^ second]),
        (4, 1): (1, {}, [root, second]),
        (1, 3): (1, {}, [root, 0][:verdict_fields]),
    }
    assert list(map(type, tuples[3, 1][2])) == [int, int, Integer]


def test_a_failure_crosses_workers_and_is_replayed(rig):
    seen = []
    s = source([[1]], ReliableSpout).spec()
    z = bolt(lambda self, tup: seen.append(tup.values.n) or len(seen) > 1 or self.fail(tup))
    rig.start(topology(s=s, z=z.spec(inputs=s)), ["s"], ["z"], ["__acker"], conf=STORM)
    assert (seen, rig.stats.components["s"].acked) == ([[1], [1]], 1)


@pytest.mark.parametrize("relay_at", [0, 1])
def test_a_java_number_keeps_its_type_and_its_route_through_a_bolt(rig, relay_at):
    keys, seen = [Integer(-1), -1, Float(1.5), 1.5, [Integer(-1)]], []
    s = source(keys).spec()
    r = bolt(lambda self, tup: self.emit(tup.values)).spec(inputs=s)
    z = bolt(lambda self, tup: seen.append((self.task_id - 4, repr(tup.values.n))))
    hands = [list(hand) for hand in APART]
    hands[relay_at].append("r")
    rig.start(
        topology(s=s, r=r, z=z.spec(inputs={r: Grouping.fields("n")}, par=7)), *hands, conf=STORM
    )
    assert sorted(seen) == sorted((fields_index([key], 7), repr(key)) for key in keys)
    assert fields_index(keys[:1], 7) != fields_index(keys[1:2], 7)


@pytest.mark.parametrize("hands", [[], APART], ids=["local", "remote"])
def test_a_value_that_java_has_no_type_for_raises_in_emit(rig, hands):
    s = source([[datetime.min]]).spec()
    rig.start(topology(s=s, z=sink([]).spec(inputs=s)), *hands, conf=STORM)
    assert "field 'n' holds what a JVM worker cannot take" in rig.log
    assert "datetime" in rig.log


class Point:
    def __init__(self, x):
        self.x = x


POINT = Codec(
    "example.Point",
    Point,
    lambda out, point: out.write_int(point.x),
    lambda in_: Point(in_.read_int()),
)


@pytest.mark.parametrize("hands", [[], APART], ids=["local", "remote"])
def test_a_registered_class_arrives_as_a_copy(rig, hands):
    seen, point = [], Point(7)
    s = source([point]).spec()
    rig.start(topology(s=s, z=sink(seen).spec(inputs=s), kryo_codecs=[POINT]), *hands, conf=STORM)
    assert [(each.x, each is point) for each in seen] == [(7, False)]


@pytest.mark.parametrize(("key", "tasks"), [(42, {5, 6}), (b"no text", None), ({1: 2}, None)])
def test_a_partial_key_with_no_fields_goes_to_two_tasks_as_from_java(rig, key, tasks):
    seen, s = set(), source([key] * 4).spec()
    z = bolt(lambda self, tup: seen.add(self.task_id - 3))
    rig.start(topology(s=s, z=z.spec(inputs={s: Grouping.partial_key()}, par=10)), conf=STORM)
    assert len(seen) == 2
    assert tasks in (None, seen)


def test_a_registered_class_is_no_key(rig):
    s = source([[{"inside": Point(7)}]]).spec()
    z = sink([]).spec(inputs={s: Grouping.fields("n")}, par=2)
    rig.start(topology(s=s, z=z, kryo_codecs=[POINT]), conf=STORM)
    assert "EmitError: Java's hash of a Point is not known here: group by" in rig.log


def idle_pair(rig, seen, **conf):
    s = source([], finish=False).spec()
    rig.start(topology(s=s, z=sink(seen).spec(inputs=s)), *APART, conf=STORM | conf)
    return rig.clients[0]


def word(text, version="2.8.8"):
    return Kryo(version).dump_tuple(2, 4, {}, [text])


@pytest.mark.parametrize("values", [["root", 1], [2**64, 1], [1, None]])
def test_an_ack_of_the_wrong_types_is_dropped(rig, values):
    idle_pair(rig, [])
    rig.clients[1].send(1, Kryo().dump_tuple(3, 1, {}, values))
    rig.advance(1)
    assert (rig.stats.dropped, rig.workers[0].failure) == (1, None)


def test_the_size_of_a_list_of_nulls_is_what_it_takes_in_memory(rig):
    client = idle_pair(rig, [])
    rig.paused = {"z"}
    value = {"nested": [None] * 4000}
    client.send(3, word(value))
    rig.advance(1)
    (channel,) = rig.workers[1]._group.queues.queue_of(3).channels
    assert min(channel.nbytes, JavaValueRules(rig.layout).pack(value, 10**6).nbytes) > 32_000


def test_the_size_of_a_value_is_no_less_than_it_takes_in_a_payload(rig):
    idle_pair(rig, [])
    rules, kryo = JavaValueRules(rig.layout), Kryo()
    texts = [each * count for each in "aé\U0001f600" for count in (0, 1, 64, 65, 10_000)]
    for value in [*texts, b"", bytes(10_000), None, True, 0.5, 0, -(2**63), 2**63, 2**200]:
        assert rules.size_of(value) > len(kryo.dumps(value))


TIGHT = {"topology.executor.receive.buffer.size": 4, "topology.executor.overflow.limit": 3}


def overrun(rig, client, count):
    for number in range(count):
        client.send(3, word(number))
        rig.advance(0.25)


def test_past_its_overflow_a_task_stops_the_reading_and_loses_nothing(rig):
    seen = []
    client = idle_pair(rig, seen, **TIGHT)
    rig.paused = {"z"}
    overrun(rig, client, 20)
    assert rig.workers[1]._group.queues.queue_of(3).backlog() == 2 + 3
    rig.paused = set()
    rig.advance(1)
    assert (seen, rig.stats.dropped) == (list(range(20)), 0)


@pytest.mark.parametrize("sending_is_blocked", [False, True])
def test_a_stuck_task_has_its_excess_dropped_only_if_workers_may_be_waiting_for_each_other(
    rig, sending_is_blocked
):
    seen = []
    client = idle_pair(rig, seen, **TIGHT)
    if sending_is_blocked:
        queues = rig.workers[1]._group.queues
        queues.transfer_queue.append(Channel(9, 0, 0, Waker(print)))
    rig.paused = {"z"}
    overrun(rig, client, 20)
    rig.advance(7)
    rig.paused = set()
    rig.advance(1)
    client.send(3, word("later"))
    rig.advance(1)
    kept = 5 if sending_is_blocked else 20
    assert (seen, rig.stats.dropped) == ([*range(kept), "later"], 20 - kept)


def test_a_drain_takes_what_a_slow_worker_upstream_still_sends(rig):
    seen = []
    s = source([1, 2], tracked=False).spec()
    r = bolt(lambda self, tup: self.emit(tup.values)).spec(inputs=s)
    rig.passes = lambda port, message: rig.paused.add("r") or True
    hands = ["__acker", "s"], ["r"], ["z"]
    rig.start(topology(s=s, r=r, z=sink(seen).spec(inputs=r)), *hands, conf=STORM)
    for worker in rig.workers:
        worker.stop()
    rig.advance(3, 0.05)
    rig.passes, rig.paused = lambda *_: True, set()
    rig.finish()
    assert (seen, rig.stats.dropped) == ([1, 2], 0)
    assert rig.clock.seconds() < 6


def test_an_address_whose_task_moves_away_gets_nothing_more_for_it(rig):
    s = source([], finish=False).spec()
    parts = topology(s=s, y=sink([]).spec(inputs=s), z=sink([]).spec(inputs=s))
    rig.start(parts, ["__acker", "s"], ["y"], ["z"], conf=STORM, only=[1])
    (to_y,) = [client for client in rig.clients if client.port == 2]
    to_y.send(3, word("was waiting for a link"))
    rig.assignment = place(rig.layout, ["__acker", "s"], ["z"], ["y"])
    rig.workers[0].assign(rig.assignment)
    successor = rig.add_worker(2)
    rig.advance(1)
    assert (rig.workers[0].stats().dropped, successor.stats().dropped) == (1, 0)


def test_a_drain_waits_for_pending_tuples(rig):
    held = []
    s = source([1]).spec()
    z = bolt(lambda self, tup: held.append((self, tup)), auto_ack=False).spec(inputs=s)
    rig.start(topology(s=s, z=z), *APART, conf=STORM)
    worker = rig.workers[0]
    worker.stop()
    rig.advance(3, 0.05)
    assert not rig.runs[worker].called
    held[0][0].ack(held[0][1])
    rig.advance(1.5, 0.05)
    assert (rig.runs[worker].called, worker.stats().components["s"].acked) == (True, 1)


def test_a_loaded_task_gets_a_smaller_share_of_a_shuffle():
    loads = {2: 0.5, 3: 1.0, 4: float("nan")}
    grouper = LoadAwareGrouper(range(1, 5), loads)
    shares = Counter(task for _ in range(1520) for task in grouper.choose([]))
    assert shares == pytest.approx({1: 1000, 2: 500, 3: 10, 4: 10}, abs=2)
    loads.clear()
    assert Counter(task for _ in range(40) for task in grouper.choose([])) == dict.fromkeys(
        shares, 10
    )


class OverTcpTest(WorkersTestCase):
    def start(self, topology, *hands, conf):
        super().start(topology, *hands, conf=STORM | {"txstorm.drain.timeout.secs": 3} | conf)

    async def stop(self):
        for worker in self.workers:
            worker.stop()
        await self.ended
        self.assertEqual([(w.failure, w.stats().dropped) for w in self.workers], [(None, 0)] * 2)

    async def test_a_full_task_is_flagged_alone_and_its_neighbour_goes_on(self):
        gate, slow, quick = Event(), [], []
        self.addCleanup(gate.set)
        a, b = (source(range(20_000), tracked=False).spec() for _ in "ab")
        y = bolt(lambda _, tup: gate.wait() and slow.append(tup.values.n)).spec(inputs=a)
        conf = {"topology.executor.receive.buffer.size": 100, "topology.transfer.buffer.size": 100}
        self.start(
            topology(a=a, b=b, y=y, z=sink(quick).spec(inputs=b)),
            ["__acker", "a", "b"],
            ["y", "z"],
            conf=conf,
        )
        (peer,) = self.workers[0].destinations()
        await self.until(lambda: len(quick) == 20_000 and peer.connection.backpressured == {4})
        self.assertLess(self.workers[0].stats().components["a"].emitted["default"], 20_000)
        await self.until(lambda: self.workers[0]._transfer._runtime.loads.get(4) == 1)
        gate.set()
        await self.until(lambda: len(slow) == 20_000)
        await self.stop()
        self.assertEqual(slow, quick)
        self.assertEqual(quick, list(range(20_000)))

    async def test_a_cycle_across_workers_stays_live_with_small_queues(self):
        def count_down(bolt, tup):
            bolt.emit([tup.values.n - 1], stream="default" if tup.values.n else "out")

        seen = []
        s = source([3] * 1000).spec()
        a = bolt(count_down, ["n", Stream(["n"], "out")]).spec(inputs=[s, GlobalStreamId("b")])
        b = bolt(lambda bolt, tup: bolt.emit(tup.values)).spec(inputs=a)
        parts = topology(s=s, a=a, b=b, z=sink(seen).spec(inputs=a["out"]))
        conf = {"topology.executor.receive.buffer.size": 16, "topology.transfer.buffer.size": 4}
        self.start(parts, ["__acker", "s", "a"], ["b", "z"], conf=conf)
        await self.until(lambda: self.workers[0].stats().components["s"].acked == 1000)
        await self.stop()
        self.assertEqual(len(seen), 1000)
