"""Async components on the rig, where Twisted runs their coroutines."""

import itertools
from contextvars import copy_context

import pytest
from twisted.internet.defer import CancelledError, Deferred
from twisted.internet.task import deferLater

from support.rig import bolt, sink, source, topology
from txstorm import ReliableSpout
from txstorm.worker.channels import channel as channels

ROOMY = {"topology.max.spout.pending": 1000}
TWO_WORKERS = [["__acker", "s", "z"], ["a"]]


def recording(rows, events, **attributes):
    return source(
        rows,
        ack=lambda self, n: events.append(("ack", n)),
        fail=lambda self, n: events.append(("fail", n)),
        **attributes,
    )


def chain(rig, spout, middle, last, *hands, conf=ROOMY):
    s = spout.spec()
    a = middle.spec(inputs=s)
    rig.start(topology(s=s, a=a, z=last.spec(inputs=a)), *hands, conf=conf)


def gated(gates, **attributes):
    """A bolt that relays each tuple once the test fires its gate."""

    async def process(self, tup):
        gates[tup.values.n] = Deferred()
        self.emit([(tup.values.n, await gates[tup.values.n])])

    return bolt(process, **attributes)


@pytest.mark.parametrize("hands", [[], TWO_WORKERS], ids=len)
def test_each_call_keeps_its_own_anchor(rig, hands):
    gates, events, held = {}, [], {}
    last = bolt(lambda self, tup: held.update({tup.values.n: (self, tup)}), auto_ack=False)
    chain(rig, recording(range(3), events), gated(gates), last, *hands)
    for n in 2, 0, 1:
        gates[n].callback(-n)
    rig.settle()
    assert (list(held), events) == ([(2, -2), (0, 0), (1, -1)], [])
    for key, verdict in ((1, -1), "fail"), ((2, -2), "ack"):
        getattr(held[key][0], verdict)(held[key][1])
        rig.settle()
    assert events == [("fail", 1), ("ack", 2)]


def test_raising_fails_only_that_tuple(rig):
    gates, events = {}, []
    chain(rig, recording(range(2), events), gated(gates, exit_on_exception=False), sink([]))
    gates[0].errback(KeyError("no such row"))
    gates[1].callback(None)
    rig.settle()
    assert events == [("fail", 0), ("ack", 1)]
    assert "KeyError: 'no such row'" in rig.log


def test_concurrency_limits_the_calls_in_flight(rig):
    gates = {}
    chain(rig, source(range(10)), gated(gates, concurrency=3), sink([]))
    assert list(gates) == [0, 1, 2]
    gates[1].callback(None)
    rig.settle()
    assert list(gates) == [0, 1, 2, 3]


def test_senders_take_turns_at_a_free_place(rig):
    seen = []

    async def process(self, tup):
        await deferLater(rig.clock, 1)
        seen.append(tup.component)

    near, far = source(range(20)).spec(), source(range(20)).spec()
    a = bolt(process, concurrency=1).spec(inputs=[near, far])
    rig.start(topology(near=near, far=far, a=a), ["__acker", "near", "a"], ["far"], conf=ROOMY)
    rig.advance(10)
    assert seen.count("far") == seen.count("near") == 5


def test_the_pending_limit_lets_long_calls_run_together(rig):
    async def process(self, tup):
        await deferLater(rig.clock, 5)

    chain(rig, source(itertools.count()), bolt(process, concurrency=200), sink([]), conf={})
    rig.advance(32, 0.1)
    assert rig.stats.components["s"].acked >= 5 * 200
    assert rig.stats.overall.failed == 0


def test_a_call_that_emits_into_a_full_queue_waits_at_its_next_await(rig):
    seen = []

    async def process(self, tup):
        for n in range(100):
            self.emit([n])
            await deferLater(rig.clock, 0)

    rig.paused = set()
    conf = {"topology.executor.receive.buffer.size": 5, "txstorm.queue.min.size": 5}
    feed = []
    spout = source([], next_tuple=lambda self: feed and self.emit([feed.pop()]))
    chain(rig, spout, bolt(process), sink(seen), conf=conf)
    rig.paused = {"z"}
    feed.append(0)
    rig.advance(1)
    assert rig.stats.components["a"].emitted == {"default": 5}
    rig.paused = set()
    rig.advance(1)
    assert seen == list(range(100))


def test_emitting_without_end_or_await_is_an_error(rig, monkeypatch):
    monkeypatch.setattr(channels, "SPILL_TUPLES", 100)

    async def process(self, tup):
        while True:
            self.emit([0])

    conf = {"topology.executor.receive.buffer.size": 5}
    chain(rig, source([0]), bolt(process), sink([]), conf=conf)
    assert "105 tuples wait for task 4, and `emit` cannot wait" in rig.log


def test_every_method_may_be_async_and_each_ends_before_the_next(rig):
    events, seen = [], []

    def slow(name):
        async def method(self, *arguments):
            events.append(f"{name} begins")
            await deferLater(rig.clock, 0.5)
            if name == "end_of_input":
                self.emit(["last"])
            events.append(f"{name} ends")

        return method

    names = ["initialize", "process", "flush_batches", "end_of_input", "cleanup"]
    middle = bolt(**{name: slow(name) for name in names})
    chain(rig, source([0]), middle, sink(seen))
    rig.finish().advance(1)
    assert events == [f"{name} {edge}" for name in names for edge in ("begins", "ends")]
    assert seen == ["last"]


def test_slow_ticks_do_not_pile_up(rig):
    ticks = []

    async def process_tick(self, tup):
        ticks.append(rig.clock.seconds())
        await deferLater(rig.clock, 2.5)

    middle = gated({}, process_tick=process_tick, config={"topology.tick.tuple.freq.secs": 1})
    chain(rig, source([], finish=False), middle, sink([]))
    rig.advance(8)
    assert ticks == [1, 4, 7]


def test_stopping_cancels_what_the_drain_has_left_and_then_cleans_up(rig):
    events = []

    async def process(self, tup):
        try:
            await Deferred()
        except CancelledError:
            events.append("cancelled")
            raise

    middle = bolt(process, cleanup=lambda self: events.append("cleanup"))
    spout = source([0], finish=False, tracked=False)
    chain(rig, spout, middle, sink([]), conf={"txstorm.drain.timeout.secs": 1})
    rig.workers[0].stop()
    rig.finish()
    assert (events, rig.workers[0].failure) == (["cancelled", "cleanup"], None)
    assert rig.stats.dropped > 0


def test_a_hung_call_is_reported_with_its_stack(rig):
    async def wait_for_nothing():
        await Deferred()

    async def process(self, tup):
        await wait_for_nothing()

    chain(rig, source([0], tracked=False), bolt(process), sink([]))
    rig.advance(32, 1)
    assert "'a' (task 2) may be hung" in rig.log
    assert "in wait_for_nothing" in rig.log


def test_a_pause_of_the_whole_process_is_no_hang(rig):
    chain(rig, source([0], tracked=False), gated({}), sink([]))
    rig.advance(1)
    rig.clock.advance(3600)
    rig.advance(15, 1)
    assert "may be hung" not in rig.log
    rig.advance(15, 1)
    assert "may be hung" in rig.log


def endless_spout(rig, **attributes):
    async def next_tuple(self):
        for n in itertools.count():
            self.emit([n], tup_id=n)
            await deferLater(rig.clock, 0.01)

    return source([], next_tuple=next_tuple, **attributes)


def test_a_next_tuple_that_never_returns_keeps_to_the_limit_and_hears_acks(rig):
    gates, acked = {}, []
    spout = endless_spout(rig, ack=lambda self, n: acked.append(n))
    chain(rig, spout, gated(gates), sink([]), conf={"topology.max.spout.pending": 3})
    rig.advance(1, 0.01)
    gates[1].callback(None)
    rig.advance(1, 0.01)
    assert (list(gates), acked) == ([0, 1, 2, 3], [1])


def test_such_a_spout_drains(rig):
    async def process(self, tup):
        await deferLater(rig.clock, 0.1)

    chain(rig, endless_spout(rig), bolt(process), sink([]), conf={})
    rig.advance(3, 0.01)
    rig.workers[0].stop()
    rig.finish()
    spout = rig.stats.components["s"]
    assert spout.acked == spout.emitted["default"] > 250
    assert (rig.workers[0].failure, rig.stats.dropped) == (None, 0)


def test_an_async_fail_may_replay_after_the_end_of_input(rig):
    seen = []

    async def next_tuple(self):
        self.emit(["once"], tup_id=1)
        self.finish()

    async def fail(self, tup_id):
        await deferLater(rig.clock, 1)
        ReliableSpout.fail(self, tup_id)
        await deferLater(rig.clock, 1)

    def process(self, tup):
        seen.append(tup.values.n)
        if len(seen) == 1:
            self.fail(tup)

    spout = source([], ReliableSpout, next_tuple=next_tuple, fail=fail)
    chain(rig, spout, bolt(process), sink([]), conf={})
    rig.finish()
    assert (seen, rig.stats.overall.unreplayed) == (["once", "once"], 0)


def test_a_next_tuple_that_holds_up_the_end_of_input_is_reported(rig):
    async def next_tuple(self):
        self.finish()
        await Deferred()

    chain(rig, source([], next_tuple=next_tuple), gated({}), sink([]))
    rig.advance(32, 1)
    assert "may be hung" in rig.log
    assert "in next_tuple" in rig.log


def test_a_call_does_not_inherit_the_anchors_of_the_one_that_woke_the_reactor(rig):
    contexts, roots = [], []

    async def process(self, tup):
        contexts.append(copy_context())
        await Deferred()

    middle = bolt(
        process,
        process_tick=lambda self, tup: self.emit([0]),
        config={"topology.tick.tuple.freq.secs": 1},
    )
    last = bolt(lambda self, tup: roots.append(tup.root))
    chain(rig, source([0], finish=False), middle, last)
    contexts[0].run(rig.advance, 1)  # As asyncio's reactor runs its timers.
    assert roots == [0]


@pytest.mark.parametrize("error", [GeneratorExit, SystemExit, KeyboardInterrupt])
def test_any_exception_ends_its_call_and_the_worker(rig, error):
    async def process(self, tup):
        await deferLater(rig.clock, 0.1)
        raise error

    s = source([1]).spec()
    rig.start(topology(s=s, z=bolt(process).spec(inputs=s))).finish(1)
    assert rig.workers[0].failure == f"'z' (task 3) raised {error.__name__} in process"
