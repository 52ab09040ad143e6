"""Whole workers with their real threads, several to a process, on the local transport."""

import itertools
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from threading import Event, Thread

from twisted.logger import capturedLogs, formatEvent

from support.rig import bolt, sink, source, topology
from support.workers import TINY, WorkersTestCase
from txstorm import GlobalStreamId, Grouping, Stream
from txstorm.config import WAIT_STRATEGIES

Relay = bolt(lambda self, tup: self.emit(tup.values))


class WorkersTest(WorkersTestCase):
    transport = "txstorm.plugins.local.Context"

    async def test_a_slow_bolt_slows_the_spout_with_acking_on_or_off(self):
        def dawdle(bolt, tup):
            time.sleep(0.001)
            leads.append(self.workers[0].stats().components["s"].emitted["default"] - tup.values.n)

        for tracked, hands in itertools.product(
            [True, False], [[], [["__acker", "s", "z"], ["a"]]]
        ):
            leads = []
            s = source(range(200), tracked=tracked).spec()
            a = Relay.spec(inputs=s)
            parts = topology(s=s, a=a, z=bolt(dawdle).spec(inputs=a))
            self.start(parts, *hands, conf=dict.fromkeys(TINY, 10))
            await self.finish()
            self.assertEqual(len(leads), 200)
            # Each hop holds 10, and across a link 5 more. Each task has one tuple in hand.
            self.assertLessEqual(max(leads), 2 * (15 if hands else 10) + 3)

    async def test_tuples_and_acks_leave_while_their_component_blocks(self):
        arrived, acked = Event(), Event()

        def emit_then_block(bolt, tup):
            if tup.values.n == 1:
                bolt.emit([1])
                assert arrived.wait(60)
                assert acked.wait(60)

        s = source([0, 1], ack=lambda _, tup_id: acked.set()).spec()
        a = bolt(emit_then_block).spec(inputs=s)
        z = bolt(lambda *_: arrived.set()).spec(inputs=a)
        conf = {"topology.disruptor.wait.timeout.millis": 600_000}
        self.start(topology(s=s, a=a, z=z), ["s", "a"], ["__acker", "z"], conf=conf)
        self.assertEqual((await self.finish()).components["s"].acked, 2)

    async def test_another_threads_emit_is_not_anchored_to_the_input(self):
        def emit_from_a_thread(bolt, tup):
            thread = Thread(target=bolt.emit, args=[[1]])
            thread.start()
            thread.join()

        roots = []
        s = source([0]).spec()
        a = bolt(emit_from_a_thread).spec(inputs=s)
        self.start(topology(s=s, a=a, z=bolt(lambda _, tup: roots.append(tup.root)).spec(inputs=a)))
        await self.finish()
        self.assertEqual(roots, [0])

    async def test_every_wait_strategy_lets_the_other_threads_run(self):
        for strategy in sorted(set(WAIT_STRATEGIES.values())):
            seen = []
            s = source(range(100)).spec()
            z = sink(seen).spec(inputs=s, par=2, config={"topology.tasks": 4})
            conf = TINY | {"topology.disruptor.wait.strategy": strategy}
            self.start(topology(s=s, z=z), ["s"], ["__acker", "z"], conf=conf)
            await self.finish()
            self.assertEqual(sorted(seen), list(range(100)))

    def cycle(self, rows, process, seen, **options):
        s = source(rows, tracked=False).spec()
        a = bolt(process, ["n", Stream(["n"], "out")])
        a = a.spec(inputs={s: Grouping.SHUFFLE, GlobalStreamId("c"): Grouping.GLOBAL}, **options)
        b = Relay.spec(inputs=a)
        return topology(s=s, a=a, b=b, c=Relay.spec(inputs=b), z=sink(seen).spec(inputs=a["out"]))

    async def test_a_cycle_stays_live_and_bounded_with_queues_of_one(self):
        def count_down(bolt, tup):
            bolt.emit([tup.values.n - 1], stream="default" if tup.values.n else "out")

        for hands in [], [["__acker", "s", "a", "c"], ["b", "z"]]:
            seen = []
            conf = TINY | {"txstorm.cycle.buffer.size": 200}
            self.start(self.cycle([4] * 500, count_down, seen, par=2), *hands, conf=conf)
            await self.finish()
            self.assertEqual(len(seen), 500)

    async def test_large_tuples_do_not_jam_a_cycle(self):
        def go_round_once(bolt, tup):
            bolt.emit([tup.values.n[1:]], stream="default" if tup.values.n[0] else "out")

        s = source([[True, False, b"x" * 2**22]] * 200, tracked=False).spec()
        a = bolt(go_round_once, ["n", Stream(["n"], "out")]).spec(inputs=[s, GlobalStreamId("a")])
        self.start(topology(s=s, a=a), conf={"txstorm.queue.bytes": 2**25})
        self.assertEqual((await self.finish()).components["a"].emitted["out"], 200)

    async def test_an_emit_that_a_thread_pool_swallows_is_counted(self):
        def submit(bolt, tup):
            with ThreadPoolExecutor() as pool:
                pool.submit(bolt.emit, ["too", "many"])

        s = source([0]).spec()
        self.start(topology(s=s, z=bolt(submit).spec(inputs=s)))
        self.assertEqual((await self.finish()).errors, 1)

    async def test_a_cycle_may_multiply_within_its_bounds(self):
        def branch(bolt, tup):
            for _ in range(2):
                bolt.emit([tup.values.n - 1], stream="default" if tup.values.n else "out")

        seen = []
        self.start(self.cycle([8], branch, seen), ["__acker", "s", "a"], ["b", "c", "z"], conf=TINY)
        await self.finish()
        self.assertEqual(len(seen), 2**9)

    async def test_a_cycle_that_multiplies_for_ever_fails_by_name(self):
        def double(bolt, tup):
            bolt.emit([0])
            bolt.emit([0])

        conf = {"txstorm.cycle.buffer.size": 100, "txstorm.cycle.stall.secs": 0.1}
        with capturedLogs() as events:
            self.start(self.cycle([0], double, []), conf=conf)
            await self.ended
        self.assertIn("raised CycleOverflow", self.workers[0].failure)
        self.assertIn("the cycle of 'a', 'b', 'c' makes tuples", "".join(map(formatEvent, events)))

    async def test_stopping_unwinds_a_spout_that_never_returns(self):
        events = []

        def emit_for_ever(spout):
            while True:
                spout.emit([0])

        s = source([], next_tuple=emit_for_ever, cleanup=lambda _: events.append("cleanup")).spec()
        self.start(
            topology(s=s, z=sink(events).spec(inputs=s)),
            conf=TINY | {"txstorm.drain.timeout.secs": 0.5},
        )
        await self.until(lambda: events)
        self.workers[0].stop()
        await self.ended
        await self.until(lambda: not self.workers[0].group.still_running())
        self.assertEqual((events.count("cleanup"), self.workers[0].failure), (1, None))

    async def test_stopping_gives_up_on_a_bolt_that_never_returns(self):
        entered, gate = Event(), Event()
        self.addCleanup(gate.set)
        s = source([0]).spec()
        z = bolt(lambda *_: entered.set() or gate.wait()).spec(inputs=s)
        self.start(topology(s=s, z=z), conf={"txstorm.drain.timeout.secs": 0.3})
        await self.until(entered.is_set)
        with capturedLogs() as events:
            self.workers[0].stop()
            await self.ended
        self.assertIn("'z' (task 3) did not return within", "".join(map(formatEvent, events)))

    async def test_a_component_that_exits_fails_its_worker(self):
        s = source([0]).spec()
        self.start(topology(s=s, z=bolt(lambda *_: sys.exit(0)).spec(inputs=s)))
        await self.ended
        self.assertIn("raised SystemExit", self.workers[0].failure)
