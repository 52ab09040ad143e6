"""Faults that whole workers meet, in one process."""

import gc
import itertools
import os
import tracemalloc
from collections import Counter
from threading import Event, Thread

import pytest
from twisted.internet import reactor

from support import transports
from support.rig import bolt, sink, source, topology
from support.transports import until
from support.workers import STORM, TINY, WorkersTestCase, addresses, place_at, run_all
from txstorm.plugins.netty.client import Client
from txstorm.topology.layout import Layout
from txstorm.transport import TaskMessage
from txstorm.wire.frames import Backpressure
from txstorm.wire.kryo import Kryo
from txstorm.wire.reports import load_backpressure
from txstorm.worker.transfer.storm import storm_transfer
from txstorm.worker.worker import Worker

APART = ["__acker", "s"], ["z"]
Relay = bolt(lambda self, tup: self.emit(tup.values))
both_forms = pytest.mark.parametrize("conf", [{}, STORM], ids=["python", "storm"])


def fed_line(feed, seen, **attributes):
    """A spout that emits whatever is put in `feed`, and a bolt that adds it to `seen`."""
    s = source([], next_tuple=lambda spout: feed and spout.emit([feed.pop(0)])).spec()
    return topology(s=s, z=sink(seen, **attributes).spec(inputs=s))


def open_descriptors():
    return len(os.listdir("/dev/fd"))


class Assignments:
    def run_worker(self, layout, address, assignment):
        """Return the worker, and a function that stops it."""
        worker = Worker(reactor, layout, address, assignment)
        ended = run_all([worker])

        async def stop():
            worker.stop()
            await until(lambda: ended.called)

        self.addCleanup(stop)
        return worker, stop

    def layout(self, topology):
        return Layout(topology, transports.QUICK | self.conf | {"txstorm.drain.timeout.secs": 0.5})

    async def test_f03_moving_a_dead_peers_tasks_a_hundred_times_leaks_nothing(self):
        feed, seen = [], []
        layout = self.layout(fed_line(feed, seen))
        here, there, *dead = addresses(102)
        worker, _ = self.run_worker(layout, here, place_at(layout, [here, there], *APART))
        held = []
        for version, address in enumerate(dead, 2):
            self.logs.events.clear()
            worker.assign(place_at(layout, [here, address], *APART, version=version))
            await until(lambda: any(str(address) in line for line in self.logs.lines()))  # noqa: B023
            held.append(open_descriptors() + len(reactor.getDelayedCalls()))
        # A client that was left behind would hold a timer or a socket at every moment.
        assert min(held[-20:]) <= max(held[:5]) < held[0] + 5

        last = place_at(layout, [here, there], *APART, version=102)
        self.run_worker(layout, there, last)
        worker.assign(last)
        feed.append("arrives")
        await until(lambda: seen == ["arrives"])

    async def test_f06_a_task_moves_away_and_back_and_to_another_name(self):
        feed, seen = [], []
        layout = self.layout(fed_line(feed, seen))
        here, a, b = addresses(3)
        worker, _ = self.run_worker(layout, here, place_at(layout, [here, a], *APART))
        for version, address in enumerate([a, b, a, a._replace(host="localhost")], 2):
            assignment = place_at(layout, [here, address], *APART, version=version)
            worker.assign(assignment)
            _, stop = self.run_worker(layout, address, assignment)
            feed.append(version)
            await until(lambda: not feed and len(seen) == version - 1)  # noqa: B023
            await stop()
        assert (seen, worker.failure) == ([2, 3, 4, 5], None)


class PythonFormTests(Assignments, transports.TransportTestCase):
    pass


class StormFormTests(Assignments, transports.TransportTestCase):
    conf = STORM

    async def test_f10_what_a_peer_sends_the_moment_our_port_opens_is_kept(self):
        initialized, seen = Event(), []
        self.addCleanup(initialized.set)
        layout = self.layout(fed_line([], seen, initialize=lambda *_: initialized.wait()))
        there, here = addresses(2)
        client = self.context().connect("test", *here)
        client.send_batch([TaskMessage(3, Kryo().dump_tuple(2, 4, {}, [n])) for n in range(1000)])
        self.run_worker(layout, here, place_at(layout, [there, here], *APART))
        await client.when_ready()
        assert await client.close() == 0
        initialized.set()
        await until(lambda: len(seen) == 1000)
        assert seen == list(range(1000))


@both_forms
def test_f10_spouts_wait_until_their_links_are_ready(rig, conf):
    feed, seen = [1, 2], []
    rig.start(fed_line(feed, seen), *APART, conf=conf, only=[1])
    rig.advance(5)
    assert feed == [1, 2]
    rig.add_worker(2)
    rig.advance(2)
    assert (seen, rig.stats.dropped) == ([1, 2], 0)


def test_f18_flow_resumes_though_word_of_two_tasks_room_is_lost(rig):
    y, z = [], []
    s = source(range(100), finish=False, tracked=False).spec()
    parts = topology(s=s, y=sink(y).spec(inputs=s), z=sink(z).spec(inputs=s))
    rig.start(
        parts,
        ["__acker", "s"],
        ["y", "z"],
        conf={"topology.executor.receive.buffer.size": 20},
        only=[2],
    )
    rig.paused = {"y", "z"}
    rig.add_worker(1)
    rig.advance(2)
    rig.passes, rig.paused = lambda port, message: port != 1, set()
    rig.advance(0.25)
    assert 0 < len(y) == len(z) < 100
    rig.passes = lambda *_: True
    rig.advance(5)
    assert y == z == list(range(100))


class FullQueueTests(WorkersTestCase):
    async def test_f18_flow_resumes_though_the_end_of_two_tasks_flags_is_missed(self):
        self.patch(storm_transfer.StormTransfer, "beat_interval", 0.05)
        self.patch(storm_transfer, "REPORT_INTERVAL", 0.2)
        gate, seen, missed, hear = Event(), [], [], Client.hear
        self.addCleanup(gate.set)
        flags, deaf = set(), Event()

        def hear_unless_deaf(client, frame):
            if not deaf.is_set():
                hear(client, frame)
                flags.update(client.backpressured)
            elif isinstance(frame, Backpressure):
                missed.append(list(load_backpressure(frame.payload, "2.8.8").full))

        self.patch(Client, "hear", hear_unless_deaf)
        a, b = (source(range(5000), tracked=False).spec() for _ in "ab")
        held = bolt(lambda _, tup: gate.wait() and seen.append(tup.values.n))
        parts = topology(a=a, b=b, y=held.spec(inputs=a), z=held.spec(inputs=b))
        conf = STORM | dict.fromkeys(TINY, 50) | {"txstorm.drain.timeout.secs": 1}
        self.start(parts, ["__acker", "a", "b"], ["y", "z"], conf=conf)
        await until(lambda: flags == {4, 5})
        deaf.set()
        gate.set()
        await until(lambda: [] in missed)
        assert len(seen) < 10_000
        deaf.clear()
        await until(lambda: len(seen) == 10_000)
        for worker in self.workers:
            worker.stop()
        await self.finish()
        assert Counter(seen) == dict.fromkeys(range(5000), 2)

    async def test_f20_no_placement_of_a_chain_deadlocks_with_queues_of_one(self):
        names = ["s", "a", "b", "z"]
        for ackers, sides in itertools.product([0, 1], itertools.product([0, 1], repeat=3)):
            seen = []
            s = source(range(20)).spec()
            a = bolt(lambda self, tup: [self.emit(tup.values) for _ in range(3)]).spec(inputs=s)
            b = Relay.spec(inputs=a, par=2)
            hands = [["__acker"], []]
            for name, side in zip(names, (0, *sides), strict=True):
                hands[side].append(name)
            parts = topology(s=s, a=a, b=b, z=sink(seen).spec(inputs=[b, s]))
            conf = TINY | {"topology.acker.executors": ackers, "txstorm.queue.bytes": 1}
            self.start(parts, *filter(None, hands), conf=conf)
            await self.finish()
            self.assertEqual(Counter(seen), dict.fromkeys(range(20), 4))


class ThreadTests(WorkersTestCase):
    async def test_f23_eight_threads_emit_at_once(self):
        seen = []

        def fan_out(bolt, tup):
            def emit(thread):
                for number in range(2000):
                    bolt.emit([(thread, number)], anchors=[tup])

            threads = [Thread(target=emit, args=[thread]) for thread in range(8)]
            [thread.start() for thread in threads]
            [thread.join() for thread in threads]

        s = source([0]).spec()
        a = bolt(fan_out).spec(inputs=s)
        y, z = sink([]).spec(inputs=a), sink(seen).spec(inputs=a)
        self.start(
            topology(s=s, a=a, y=y, z=z),
            ["s", "a", "y"],
            ["__acker", "z"],
            conf=dict.fromkeys(TINY, 500),
        )
        stats = await self.finish()
        for thread in range(8):
            self.assertEqual([number for by, number in seen if by == thread], list(range(2000)))
        self.assertEqual(stats.components["a"].transferred, {"default": 32000})
        self.assertEqual((stats.components["y"].executed, stats.components["s"].acked), (16000, 1))


@both_forms
def test_f21_a_worker_with_tuples_for_a_dead_peer_ends_within_the_grace_and_counts_them(rig, conf):
    feed = []
    rig.start(fed_line(feed, []), *APART, conf=conf)
    rig.advance(1)
    worker, peer = rig.workers
    rig.kill(peer)
    rig.advance(0.25)
    feed += range(10)
    rig.advance(0.25)
    worker.stop()
    rig.advance(3, 0.05)
    assert (rig.runs[worker].called, worker.stats().dropped) == (True, 10)
    assert "Dropped 10 tuples" in rig.log


def test_f26_days_of_unacked_ticks_take_no_memory(rig):
    ticks = itertools.count()
    s = source([], finish=False).spec()
    z = sink([], process_tick=lambda *_: next(ticks), auto_ack=False)
    rig.start(topology(s=s, z=z.spec(inputs=s)), conf={"topology.tick.tuple.freq.secs": 60})

    def memory_after_a_day():
        rig.advance(86400, step=60)
        gc.collect()
        return tracemalloc.get_traced_memory()[0]

    tracemalloc.start()
    try:
        first, _, last = [memory_after_a_day() for _ in range(3)]
    finally:
        tracemalloc.stop()
    assert next(ticks) == 3 * 1440
    assert last - first < 8 * 2 * 1440  # Less than a pointer for each tick.
