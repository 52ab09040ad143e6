"""Real workers, with real threads and links, whose trouble is known."""

import threading
import time

from twisted.internet import reactor
from twisted.internet.defer import Deferred
from twisted.internet.task import deferLater

from support.rig import bolt, topology
from support.workers import STORM, WorkersTestCase, addresses, place_at, run_all
from txstorm import GlobalStreamId, Grouping, Spout
from txstorm.topology.layout import Layout
from txstorm.watch.endpoints import errors, hindrances
from txstorm.watch.history import History
from txstorm.watch.picture import picture
from txstorm.wire.native.control import Phase
from txstorm.worker.snapshot import Inspector
from txstorm.worker.worker import Worker

SMALL = {
    "topology.executor.receive.buffer.size": 16,
    "topology.transfer.buffer.size": 8,
    "txstorm.drain.timeout.secs": 0.3,
}
HANDS = ["source", "last", "__acker"], ["first"], ["middle"]
FOUR_TASKS = {"topology.tasks": 4}


def note_index(self, conf, context):
    self.index = context.task_index


def spout(next_tuple):
    return type("Source", (Spout,), {"outputs": ["n"], "next_tuple": next_tuple})


def flood(self):
    self.emit([1])


def tracked_flood(self):
    self.emit([1], tup_id=1)


async def async_flood(self):
    self.emit([1])


def relay(self, tup):
    self.emit(tup.values)


async def async_relay(self, tup):
    self.emit(tup.values)


def slow(self, tup):
    time.sleep(0.01)
    self.emit(tup.values)


def chain(source=flood, first=relay, middle=relay, last=lambda self, tup: None, **attributes):
    return topology(
        source=(source := spout(source).spec()),
        first=(first := bolt(first).spec(inputs=source)),
        middle=(middle := bolt(middle, **attributes).spec(inputs=first)),
        last=bolt(last).spec(inputs=middle),
    )


def held_up_by(name, *others):
    return [("throttled", other, name) for other in others]


SLOW_MIDDLE = [("bottleneck", "middle", None), *held_up_by("middle", "source", "first")]


class DiagnosisTests(WorkersTestCase):
    async def diagnosed(self, expected, also=lambda view: True):
        """Wait until exactly these are found, over long enough for many samples."""
        inspectors = [Inspector(worker) for worker in self.workers]
        histories = [History(str(worker.address), "test") for worker in self.workers]
        deadline = time.monotonic() + self.timeout / 2
        await self.until(lambda: all(worker.group.is_initialized() for worker in self.workers))
        while True:
            self.statuses = [inspector.snapshot() for inspector in inspectors]
            for history, status in zip(histories, self.statuses, strict=True):
                history.add(status)
            view = picture(histories)
            found = [(each.kind, each.subject, each.cause) for each in view.findings]
            sampled = min(status.executors[0].times.sampled for status in self.statuses)
            if sampled > 0.3 and found == expected and also(view):
                return view
            self.assertLess(time.monotonic(), deadline, view)
            await deferLater(reactor, 0.05)

    def tearDown(self):
        for worker in self.workers:
            worker.fail("the test is over")
            worker.stop()
        return self.ended.addCallback(lambda _: deferLater(reactor, 0.02))  # As long as any bolt's.

    async def test_a_slow_bolt_in_the_middle_and_not_the_full_queue_before_it(self):
        def has_the_pace_of_slow(view):
            middle = view.components[2]
            return 0 < middle.received <= 101 and (middle.latency or 0) >= 0.01

        self.start(chain(middle=slow), *HANDS, conf=SMALL)
        view = await self.diagnosed(SLOW_MIDDLE, has_the_pace_of_slow)
        self.assertEqual(view.headline, "'middle' is the bottleneck")
        self.assertIn("for room in the queue of 'first'", view.findings[1].detail)
        self.assertEqual([edge.is_full for edge in view.edges], [True, True, False])

    async def test_the_same_in_storms_protocol(self):
        self.start(chain(middle=slow), *HANDS, conf=SMALL | STORM)
        await self.diagnosed(SLOW_MIDDLE, lambda view: view.components[2].fill > 0.4)

    async def test_a_spout_that_waits_for_acks_while_no_queue_is_full(self):
        self.start(
            chain(tracked_flood, middle=slow), *HANDS, conf={"topology.max.spout.pending": 4}
        )
        await self.diagnosed(
            [SLOW_MIDDLE[0], *held_up_by("middle", "source")],
            lambda view: "at its pending limit with 4 in flight" in view.findings[1].detail,
        )

    async def test_async_components(self):
        async def awaiting(self, tup):
            await deferLater(reactor, 0.02)

        self.start(chain(async_flood, async_relay, awaiting, concurrency=2), *HANDS, conf=SMALL)
        await self.diagnosed(SLOW_MIDDLE, lambda view: "concurrency" in view.findings[0].detail)

    async def test_an_async_bolt_that_blocks_and_not_the_one_that_it_starves(self):
        async def blocking(self, tup):
            time.sleep(0.01)
            self.emit(tup.values)

        async def starved(self, tup):
            await deferLater(reactor, 0)

        self.start(chain(first=blocking, middle=starved, concurrency=1), conf=SMALL)
        await self.diagnosed([("bottleneck", "first", None), *held_up_by("first", "source")])

    async def test_a_hot_key(self):
        source = spout(flood).spec()
        keyed = bolt(slow).spec(inputs={source: Grouping.fields("n")}, par=3)
        self.start(topology(source=source, keyed=keyed), conf=SMALL)
        expected = [("bottleneck", "keyed", None), *held_up_by("keyed", "source")]
        await self.diagnosed(expected, lambda view: "hot key" in view.findings[0].detail)

    def four_tasks_on_one_executor(self, process):
        """Return the ids of the tasks."""
        source = spout(flood).spec()
        shared = bolt(process, initialize=note_index).spec(inputs=source, config=FOUR_TASKS)
        self.start(topology(source=source, shared=shared), conf=SMALL | {"txstorm.hang.secs": 0.5})
        return self.workers[0].layout.components["shared"].tasks

    async def test_a_slow_task_is_named_and_not_the_first_of_its_executor(self):
        tasks = self.four_tasks_on_one_executor(
            lambda self, tup: time.sleep(0.01) if self.index == 2 else None
        )
        blame = f"Most of that time goes to task {tasks[2]}, where a tuple takes"
        expected = [("bottleneck", "shared", None), *held_up_by("shared", "source")]
        await self.diagnosed(expected, lambda view: blame in view.findings[0].detail)

    async def test_a_stuck_task_is_named_and_not_the_first_of_its_executor(self):
        released = threading.Event()
        tasks = self.four_tasks_on_one_executor(
            lambda self, tup: released.wait() if self.index == 2 else None
        )
        try:
            expected = [("stuck", "shared", None), *held_up_by("shared", "source")]
            view = await self.diagnosed(expected, lambda _: errors(self.statuses[0]))
        finally:
            released.set()
        self.assertEqual(view.headline, f"'shared' (task {tasks[2]}) is stuck")
        self.assertIn(f"(task {tasks[2]})", errors(self.statuses[0])[0])

    async def test_each_stuck_task_is_shown_with_its_stack(self):
        async def call_service():
            await Deferred()

        async def take_lock():
            await Deferred()

        async def process(self, tup):
            if self.index:
                await (call_service if self.index == 2 else take_lock)()

        _, one, two, three = self.four_tasks_on_one_executor(process)
        expected = [("stuck", "shared", None)] * 2 + held_up_by("shared", "source")
        view = await self.diagnosed(expected, lambda _: len(errors(self.statuses[0])) == 3)
        self.assertEqual(
            [(each.title, each.stack[-1].split()[-1]) for each in view.findings[:2]],
            [
                (f"'shared' (tasks {one} and {three}) is stuck", "take_lock"),
                (f"'shared' (task {two}) is stuck", "call_service"),
            ],
        )

    async def test_a_cleanup_that_hangs_is_no_end(self):
        released = threading.Event()

        def cleanup(self):
            released.wait()

        job = chain(lambda self: self.finish(), cleanup=cleanup)
        self.start(job, conf=SMALL | {"txstorm.hang.secs": 0.5})
        try:
            await self.until(lambda: self.workers[0].phase is Phase.FINISHED)
            view = await self.diagnosed([("stuck", "middle", None)])
        finally:
            released.set()
        self.assertEqual(view.headline, "'middle' (task 4) is stuck in cleanup")
        states = [part.state for part in view.components]
        self.assertEqual(states, ["stopped", "stopped", "stuck", "stopped"])

    async def test_a_slow_member_of_a_cycle(self):
        source = spout(flood).spec()
        first = bolt(relay).spec(inputs=[source, GlobalStreamId("middle", "default")])
        middle = bolt(lambda self, tup: time.sleep(0.01)).spec(inputs=first)
        self.start(topology(source=source, first=first, middle=middle), conf=SMALL)
        await self.diagnosed([SLOW_MIDDLE[0], *held_up_by("middle", "source")])

    async def test_a_slow_spout(self):
        def next_tuple(self):
            time.sleep(0.02)
            self.emit([1])

        self.start(chain(next_tuple), *HANDS)
        view = await self.diagnosed([("bottleneck", "source", None)])
        self.assertEqual((view.level, view.headline), ("note", "'source' sets the pace"))

    async def test_nothing_wrong(self):
        def trickle(self):
            if time.monotonic() > getattr(self, "due", 0):
                self.due = time.monotonic() + 0.05
                self.emit([1], tup_id=1)

        self.start(chain(trickle), *HANDS, conf={"topology.max.spout.pending": 100})
        view = await self.diagnosed([], lambda view: view.components[0].acked)
        self.assertEqual((view.level, view.headline), ("ok", "Nothing is wrong"))
        self.assertEqual([link.last_failure for w in view.workers for link in w.links], [None] * 6)

    async def test_a_bolt_that_holds_its_tuples(self):
        held = []
        job = chain(tracked_flood, middle=lambda self, tup: held.append(tup), auto_ack=False)
        self.start(job, *HANDS, conf={"topology.max.spout.pending": 5})
        view = await self.diagnosed(held_up_by("middle", "source"))
        self.assertIn("holds tuples without acking them", view.headline)

    async def stuck(self, process):
        self.start(chain(middle=process), *HANDS, conf=SMALL | {"txstorm.hang.secs": 0.5})
        expected = [("stuck", "middle", None), *SLOW_MIDDLE[1:]]
        view = await self.diagnosed(expected, lambda _: errors(self.statuses[2]))
        self.assertIn("'middle' (task 4) has been in one call", errors(self.statuses[2])[0])
        self.assertEqual([errors(status) for status in self.statuses[:2]], [[], []])
        self.assertNotIn("hunter2", repr(self.statuses))
        return [frame.rpartition(" in ")[2] for frame in view.findings[0].stack]

    async def test_a_stuck_thread(self):
        released = threading.Event()

        def log_in(password):
            released.wait()

        def process(self, tup):
            log_in("hunter2")

        try:
            self.assertEqual((await self.stuck(process))[:2], ["process", "log_in"])
        finally:
            released.set()

    async def test_a_stuck_coroutine(self):
        async def log_in(password):
            await Deferred()

        async def process(self, tup):
            await log_in("hunter2")

        self.assertEqual(await self.stuck(process), ["process", "log_in"])

    async def test_a_broken_link(self):
        where = addresses(2)
        self.workers = []
        for address in where:
            conf = SMALL | {
                "storm.messaging.netty.authentication": True,
                "storm.zookeeper.topology.auth.payload": f"secret{address.port}",
            }
            layout = Layout(chain(), conf)
            assignment = place_at(layout, where, HANDS[0], ["first", "middle"])
            self.workers.append(Worker(reactor, layout, address, assignment))
        self.ended = run_all(self.workers)
        one, other = map(str, where)
        await self.diagnosed(
            [("link", one, other), ("link", other, one)],
            lambda view: "storm.zookeeper.topology.auth.payload" in view.findings[0].detail,
        )
        self.assertEqual(errors(self.statuses[0]), [])
        self.assertEqual(hindrances(self.statuses[0]), [f"its link to {other} is down"])
        self.assertNotIn(f"secret{where[0].port}", repr(self.statuses))
