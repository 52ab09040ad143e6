"""Calls and threads that take their time, on workers with real threads."""

import itertools
import time
from concurrent.futures import ThreadPoolExecutor
from queue import Queue, SimpleQueue
from threading import Barrier, Event, Thread, Timer
from unittest.mock import patch

from twisted.internet import reactor
from twisted.internet.defer import Deferred
from twisted.internet.task import LoopingCall, deferLater

from support.processes import PATIENCE
from support.rig import UNPACED, bolt, sink, source, topology
from support.workers import WorkersTestCase
from txstorm import ReliableSpout
from txstorm.worker.executors import outliving
from txstorm.worker.executors import spout as spout_executor

APART = ["__acker", "s"], ["z"]


def burst(rows, **attributes):
    """A spout that emits all of `rows` from one call."""

    def next_tuple(self):
        self.in_call = True
        for index, row in enumerate(rows):
            self.emit([row], index)
        self.in_call = False
        self.finish()

    return source([], ReliableSpout, next_tuple=next_tuple, **attributes)


class LongCallsTest(WorkersTestCase):
    transport = "txstorm.plugins.local.Context"

    def spout_task(self):
        [task] = self.workers[0].group.spouts[0].tasks.values()
        return task

    async def test_slow_tasks_work_side_by_side_from_the_first_tuple(self):
        together = Barrier(4)
        for conf in {}, {"topology.message.timeout.secs": 600}:
            s = source(range(4)).spec()
            z = bolt(lambda *_: together.wait(PATIENCE)).spec(inputs=s, par=4)
            self.start(topology(s=s, z=z), *APART, conf=conf)
            self.assertEqual((await self.finish()).components["s"].acked, 4)

    async def test_one_call_keeps_to_the_limit_in_tuples_and_in_bytes(self):
        def note(bolt, tup):
            pending.append(self.spout_task().pending)

        for conf, row, most in [
            ({"topology.max.spout.pending": 200}, 0, 200),
            ({"txstorm.spout.pending.bytes": 100_000}, bytes(10_000), 10),
        ]:
            pending = []
            s = burst([row] * 3000).spec()
            self.start(topology(s=s, z=bolt(note).spec(inputs=s)), *APART, conf=UNPACED | conf)
            self.assertEqual((await self.finish()).components["s"].acked, 3000)
            self.assertLessEqual(max(pending), most)

    async def test_a_few_tuples_from_one_call_may_pass_the_limit_together(self):
        held = []

        def pair(bolt, tup):
            held.append(tup)
            if len(held) == 2:
                for each in held:
                    bolt.ack(each)

        s = burst([1, 2]).spec()
        z = bolt(pair, auto_ack=False).spec(inputs=s)
        self.start(topology(s=s, z=z), conf={"topology.max.spout.pending": 1})
        self.assertEqual((await self.finish()).components["s"].acked, 2)

    async def test_ack_is_called_inside_emit_only_when_too_many_have_gathered(self):
        for bound, inside in (2000, False), (300, True):
            calls = []
            s = burst(range(1000), ack=lambda spout, _, calls=calls: calls.append(spout.in_call))
            s = s.spec()
            with patch.object(spout_executor, "MAX_PENDING", bound):
                conf = {"topology.max.spout.pending": 10}
                self.start(topology(s=s, z=sink([]).spec(inputs=s)), conf=conf)
                await self.finish()
            self.assertEqual((len(calls), any(calls)), (1000, inside))

    async def test_a_spout_behind_a_stuck_bolt_still_hears_of_its_tuples(self):
        gate, heard = Event(), []

        def fail(spout, tup_id):
            heard.append(tup_id)
            spout.dismiss(tup_id)
            spout.finish()

        s = source(itertools.count(), fail=fail).spec()
        z = bolt(lambda *_: gate.wait(PATIENCE)).spec(inputs=s)
        conf = {"topology.message.timeout.secs": 0.1, "topology.max.spout.pending": 100}
        self.start(topology(s=s, z=z), conf=conf)
        await self.until(lambda: heard)
        gate.set()
        await self.ended
        self.assertEqual(heard[0], 0)

    async def test_a_spouts_thread_keeps_to_the_limit(self):
        held = []

        def activate(spout):
            def feed():
                for n in range(20):
                    spout.emit([n], n)
                spout.finish()

            Thread(target=feed, daemon=True).start()

        s = source([], finish=False, activate=activate).spec()
        z = bolt(lambda *both: held.append(both), auto_ack=False).spec(inputs=s)
        self.start(topology(s=s, z=z), conf={"topology.max.spout.pending": 5})
        for _ in range(4):
            await self.until(lambda: len(held) >= 5)
            self.assertEqual(len(held), 5)
            for _ in range(5):
                holder, tup = held.pop(0)
                holder.ack(tup)
        await self.finish()

    async def test_a_drain_behind_a_slow_bolt_leaves_nothing_even_of_an_endless_call(self):
        def dawdle(bolt, tup):
            time.sleep(0.02)
            seen.append(tup.values.n)

        acked = []
        for spout in source(itertools.count()), burst(itertools.count()):
            seen = []
            acked.clear()
            s = type("Noting", (spout,), {"ack": lambda _, tup_id: acked.append(tup_id)}).spec()
            with patch.object(spout_executor, "PAUSE_SHARE", 0.01):
                self.start(topology(s=s, z=bolt(dawdle).spec(inputs=s)), *APART)
                await self.until(lambda seen=seen: len(seen) > 10)
                for worker in self.workers:
                    worker.stop()
                stats = await self.finish()
            emitted = stats.components["s"].emitted["default"]
            self.assertEqual([seen, acked], [list(range(emitted))] * 2)

    async def test_a_drain_waits_for_a_tick(self):
        began, seen = Event(), []

        def process_tick(bolt, tick):
            if not began.is_set():
                began.set()
                time.sleep(0.3)  # Many rounds of probes.
                bolt.emit([1])

        s = source([], finish=False).spec()
        ticks = {"topology.tick.tuple.freq.secs": 0.01}
        a = bolt(None, process_tick=process_tick).spec(inputs=s, config=ticks)
        self.start(topology(s=s, a=a, z=sink(seen).spec(inputs=a)))
        await self.until(began.is_set)
        self.workers[0].stop()
        await self.finish()
        self.assertEqual(seen, [1])

    async def test_a_tuple_that_a_thread_works_on_is_not_stalled(self):
        def work(bolt, tups):
            time.sleep(0.8)
            bolt.ack(*tups)

        def process(bolt, tup):
            pool.submit(work, bolt, [tup])

        with ThreadPoolExecutor(1) as pool:
            for tracked in True, False:
                s = source([1], tracked=tracked).spec()
                z = bolt(process, auto_ack=False).spec(inputs=s)
                self.start(topology(s=s, z=z), conf={"txstorm.stall.secs": 0.2})
                self.assertEqual((await self.finish()).components["z"].acked, 1)

    def start_relay(self, relay, conf=None):
        """Return a list that gets what the last bolt has seen at its end of input."""
        seen, result = [], []
        s = source(range(3)).spec()
        a = relay.spec(inputs=s)
        z = sink(seen, end_of_input=lambda _: result.extend(sorted(seen))).spec(inputs=a)
        self.start(topology(s=s, a=a, z=z), conf=conf)
        return result

    async def test_the_end_of_input_waits_for_work_that_may_emit(self):
        def emit_later(bolt, n):
            time.sleep(0.05)
            bolt.emit([n])

        def consuming(make_queue):
            def initialize(bolt, conf, context):
                def consume():
                    while (n := bolt.queue.get()) is not None:
                        emit_later(bolt, n)

                bolt.queue = make_queue()
                Thread(target=consume, daemon=True).start()

            return bolt(
                lambda self, tup: self.queue.put(*tup.values),
                initialize=initialize,
                cleanup=lambda self: self.queue.put(None),
            )

        def with_a_callback(bolt, tup):
            pool.submit(time.sleep, 0.05).add_done_callback(lambda _: bolt.emit(tup.values))

        async def with_a_timer(bolt, tup):
            reactor.callLater(0.1, bolt.emit, tup.values)

        async def with_a_coroutine(bolt, tup):
            async def later():
                await deferLater(reactor, 0.1)
                bolt.emit(tup.values)

            Deferred.fromCoroutine(later())

        with ThreadPoolExecutor(1) as pool:
            for relay in [
                bolt(lambda self, tup: Thread(target=emit_later, args=[self, *tup.values]).start()),
                bolt(lambda self, tup: Timer(0.1, lambda: self.emit(tup.values)).start()),
                *map(bolt, [with_a_callback, with_a_timer, with_a_coroutine]),
                *map(consuming, [Queue, SimpleQueue]),
            ]:
                result = self.start_relay(relay)
                await self.finish()
                self.assertEqual(result, [0, 1, 2])

    async def test_what_initialize_left_running_gets_time_to_emit(self):
        def flush():
            while rows:
                relays[0].emit(rows.pop())

        async def initialize(bolt, conf, context):
            relays.append(bolt)
            bolt.flusher = LoopingCall(lambda: bolt and flush())
            bolt.flusher.start(0.1, now=False)

        async def process(bolt, tup):
            rows.append(tup.values)

        rows, relays = [], []
        relay = bolt(process, initialize=initialize, cleanup=lambda self: self.flusher.stop())
        with patch.object(outliving, "QUIET_SECONDS", 0.3):
            result = self.start_relay(relay)
            await self.finish()
        self.assertEqual(result, [0, 1, 2])

    async def test_a_timer_from_before_the_start_is_not_the_bolts(self):
        relays = []
        self.addCleanup(reactor.callLater(PATIENCE, relays.clear).cancel)
        self.start_relay(bolt(lambda self, tup: relays.append(self)), {"txstorm.stall.secs": 0.1})
        await self.finish()
        self.assertEqual(len(relays), 3)

    async def test_a_thread_that_never_ends_counts_as_a_loss_unless_initialize_started_it(self):
        def poll(bolt):
            while not over:
                time.sleep(0.01)

        def start_one(bolt, *_):
            Thread(target=poll, args=[bolt], daemon=True).start()

        over = []
        self.addCleanup(over.append, True)
        for relay, lost in (bolt(start_one), 3), (bolt(lambda *_: 0, initialize=start_one), 0):
            self.start_relay(relay, {"txstorm.stall.secs": 0.1})
            await self.ended
            self.assertEqual(self.workers[0].stats().dropped, lost)
        await self.finish()

    async def test_a_tuple_that_comes_after_its_bolts_end_of_input_counts_as_a_loss(self):
        relays = []
        s = source([0]).spec()
        a = bolt(lambda self, tup: relays.append(self)).spec(inputs=s)
        z = sink([], end_of_input=lambda _: relays[0].emit([1])).spec(inputs=a)
        self.start(topology(s=s, a=a, z=z))
        await self.ended
        self.assertEqual(self.workers[0].stats().dropped, 1)
