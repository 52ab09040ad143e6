"""The harnesses, used as their page says."""

import asyncio
import itertools
import runpy
import time
import traceback

import pytest
from twisted.internet.defer import Deferred
from twisted.internet.task import deferLater
from twisted.internet.threads import deferToThread

from support.processes import WORDCOUNT
from support.rig import DEADLINE, bolt, sink, source, topology
from txstorm import GlobalStreamId, ReliableSpout, Spout, Stream, TicklessBatchingBolt
from txstorm.errors import EmitError
from txstorm.testing import BoltHarness, SpoutHarness, TopologyHarness, record

Relay = bolt(lambda self, tup: self.emit(tup.values))


def spout(next_tuple, **attributes):
    return type("Source", (Spout,), {"outputs": ["n"], "next_tuple": next_tuple, **attributes})


def test_a_fed_tuple_is_acked_or_failed_with_what_is_anchored_to_it():
    with BoltHarness(Relay, ["n"], DEADLINE, hold=True) as harness:
        harness.feed([1], [2], [3])
        assert (harness.emitted(), harness.acked()) == ([(1,), (2,), (3,)], [])
        harness.fail([2])
        harness.ack([3])
        assert (harness.acked(), harness.failed()) == ([(3,)], [(2,)])
        harness.advance(59.9)
        assert harness.failed() == [(2,)]
        harness.advance(0.1)
        assert harness.failed() == [(2,), (1,)]


def test_sources_and_streams_have_names():
    outputs = [Stream(["source", "stream"], "seen")]
    echo = bolt(lambda self, tup: self.emit([tup.component, tup.stream], "seen"), outputs)
    with BoltHarness(echo, {"left": ["n"], "right": [Stream(["n"], "late")]}) as harness:
        harness.feed([1])
        harness.feed([2], source="right", stream="late")
        assert harness.emitted("seen") == [("left", "default"), ("right", "late")]
        assert harness.emitted("seen")[1].source == "right"


def test_what_is_recorded_does_not_change_afterwards():
    def process(self, tup):
        self.seen.append(tup.values.n)
        self.emit([self.seen])

    with BoltHarness(bolt(process, seen=[]), ["n"]) as harness:
        harness.feed([1], [2])
        assert harness.emitted() == [([1],), ([1, 2],)]


def test_ticks_come_on_time_and_the_tests_conf_wins():
    key = "topology.tick.tuple.freq.secs"
    ticking = bolt(None, process_tick=lambda self, tup: self.emit([0]), config={key: 60})
    with BoltHarness(ticking, ["n"], {key: 0.03}) as harness:
        for count in range(1, 20):
            harness.advance(0.3)
            assert len(harness.emitted()) == 10 * count


@pytest.mark.parametrize("ending", ["advance", "finish", "drain"])
def test_batches(ending):
    class Count(TicklessBatchingBolt):
        outputs = ["count"]

        async def process_batch(self, key, tups):
            await asyncio.sleep(1)
            self.emit([len(tups)])

    with BoltHarness(Count, ["n"]) as harness:
        harness.feed([1], [2])
        harness.advance(3) if ending == "advance" else getattr(harness, ending)()
        assert (harness.emitted(), harness.acked()) == ([(2,)], [(1,), (2,)])


def divide(self, tup):
    return 1 / tup.values.n


async def divide_later(self, tup):
    await asyncio.sleep(0)
    return 1 / tup.values.n


@pytest.mark.parametrize("process", [divide, divide_later])
def test_an_exception_reaches_the_test_with_its_traceback(process):
    harness = BoltHarness(bolt(process, cleanup=lambda self: vars(self).update(clean=1)), ["n"])
    with pytest.raises(ZeroDivisionError) as raised:
        harness.feed([0])
    assert traceback.extract_tb(raised.tb)[-1].name == process.__name__
    assert "in process of Tuple(" in raised.value.__notes__[0]
    assert harness.instance.clean
    with pytest.raises(RuntimeError, match="has ended"):
        harness.feed([1])


@pytest.mark.parametrize("method", ["initialize", "end_of_input", "cleanup"])
def test_an_exception_in_any_method_does(method):
    with pytest.raises(KeyError):
        BoltHarness(bolt(None, **{method: lambda *_: {}[0]}), ["n"]).finish()


def test_an_exception_that_a_bolt_survives_is_kept():
    with BoltHarness(bolt(divide, exit_on_exception=False), ["n"]) as harness:
        harness.feed([0], [1])
        assert (harness.failed(), harness.acked()) == ([(0,)], [(1,)])
        assert list(map(type, harness.errors)) == [ZeroDivisionError]


def test_a_spout_runs_only_when_pulled_and_replays():
    with SpoutHarness(source(itertools.count(10), ReliableSpout)) as harness:
        harness.advance(1)
        assert harness.emitted() == []
        harness.pull(2)
        harness.fail([10])
        assert harness.emitted() == [(10,), (11,), (10,)]
        harness.ack()
        assert (harness.failed(), harness.acked()) == ([0], [1, 0])


def test_calls_that_emit_nothing_count_too():
    numbers = itertools.count(1)
    with SpoutHarness(spout(lambda self: (n := next(numbers)) % 5 or self.emit([n]))) as harness:
        harness.pull(14)
        assert (harness.emitted(), next(numbers)) == ([(5,), (10,)], 15)


def test_finish_polls_a_quiet_spout_less_and_less_often():
    asked = set()

    def next_tuple(self):
        asked.add(harness.seconds)
        if harness.seconds >= 3:
            self.finish()

    harness = SpoutHarness(spout(next_tuple))
    harness.finish(within=4)
    pauses = [(earlier, later - earlier) for earlier, later in itertools.pairwise(sorted(asked))]
    assert max(pause for at, pause in pauses if at < 0.2) == pytest.approx(0.01, abs=0.001)
    assert {round(pause, 3) for at, pause in pauses if at > 2} == {0.1}


def test_an_async_spout_sleeps_on_the_fake_clock():
    async def next_tuple(self):
        await asyncio.sleep(5)
        self.emit([asyncio.get_running_loop().time() // 1])

    with SpoutHarness(spout(next_tuple)) as harness:
        harness.pull(2)
        harness.advance(20)
        assert harness.emitted() == [(5,), (10,)]


def loop_for_ever(self):
    while True:
        self.emit([0])


async def await_for_ever(self):
    while True:
        self.emit([0])
        await asyncio.sleep(0)


@pytest.mark.parametrize("next_tuple", [lambda self: self.emit([0]), loop_for_ever, await_for_ever])
def test_an_endless_spout_fails_finish_instead_of_hanging_it(next_tuple):
    harness = SpoutHarness(spout(next_tuple), limit=500)
    with pytest.raises(AssertionError, match=r"over 500 tuples .* 'Source'"):
        harness.finish()


def test_nor_can_a_silent_a_sleeping_or_a_spinning_one_hang_it(monkeypatch):
    async def spin(self):
        while True:
            await asyncio.sleep(0)

    monkeypatch.setattr(record, "BLOCKING_SECONDS", 0.05)
    with pytest.raises(AssertionError, match="has blocked for over"):
        SpoutHarness(spout(lambda self: time.sleep(0.01))).finish()
    monkeypatch.undo()
    with pytest.raises(AssertionError, match="'Source' has not called finish"):
        SpoutHarness(spout(lambda self: None)).finish(within=5)
    with pytest.raises(AssertionError, match="does a coroutine spin"):
        SpoutHarness(spout(spin)).pull()


def test_one_call_may_emit_more_than_any_queue_holds():
    seen = []
    s = source([]).spec()
    burst = bolt(lambda self, tup: [self.emit([n]) for n in range(3000)]).spec(inputs=s)
    job = topology(s=s, burst=burst, z=sink(seen).spec(inputs=burst))
    conf = {"topology.executor.receive.buffer.size": 1, "topology.transfer.buffer.size": 1}
    with TopologyHarness(job, conf, workers=4, fed=["s"]) as harness:
        harness.feed("s", [0])
        assert (seen, harness.acked("s")) == (list(range(3000)), [(0,)])


def test_a_long_cycle_runs_to_its_end():
    s = source([500]).spec()
    down = bolt(lambda self, tup: tup.values.n and self.emit([tup.values.n - 1]))
    harness = TopologyHarness(topology(s=s, down=down.spec(inputs=[s, GlobalStreamId("down")])))
    harness.finish()
    assert (len(harness.acked("down")), harness.acked("s")) == (501, [0])


@pytest.mark.parametrize("workers", [1, 3])
def test_the_word_count(workers, capsys):
    job = runpy.run_path(str(WORDCOUNT))["WordCount"]
    with TopologyHarness(job, workers=workers, fed=["lines"]) as harness:
        harness.feed("lines", ["a b c d"], ["a"])
        first, second = (set(count.counts) for count in harness.instances("count"))
        assert first ^ second == set("abcd")
        assert len(harness.acked("lines")) == 2
        harness.finish()
    assert capsys.readouterr().out == "a 2\nb 1\nc 1\nd 1\n"
    assert harness.stats.components["count"].executed == 5


def test_a_fed_spout_replays_as_the_real_one_would():
    s = source([], ReliableSpout, max_fails=2).spec()
    job = topology(s=s, z=bolt(lambda self, tup: self.fail(tup)).spec(inputs=s))
    with TopologyHarness(job, fed=["s"]) as harness:
        harness.feed("s", [7])
        harness.advance(1)
        assert harness.failed("z") == harness.failed("s") == [(7,)] * 3


def test_asyncio_and_twisted_share_the_clock_and_need_no_threads():
    async def process(self, tup):
        from twisted.internet import reactor

        await deferLater(reactor, 1)
        await asyncio.sleep(2)
        try:
            await asyncio.wait_for(asyncio.Event().wait(), 4)
        except TimeoutError:
            self.emit([await asyncio.to_thread(abs, -1) + await deferToThread(abs, -2)])

    with BoltHarness(bolt(process), ["n"]) as harness:
        harness.feed([0])
        harness.advance(6.999)
        assert harness.emitted() == []
        harness.advance(0.001)
        assert (harness.emitted(), harness.seconds) == ([(3,)], 7)


def test_the_test_can_answer_what_a_bolt_awaits():
    answer = Deferred()

    async def process(self, tup):
        self.emit([await answer])

    with BoltHarness(bolt(process), ["n"]) as harness:
        harness.feed([0])
        answer.callback("yes")
        harness.advance()
        assert harness.emitted() == [("yes",)]


def test_a_slow_async_initialize_is_waited_for_but_not_for_ever():
    async def initialize(self, conf, context):
        await asyncio.sleep(conf["delay"])

    slow = bolt(divide_later, initialize=initialize)
    with BoltHarness(slow, ["n"], {"delay": 3}) as harness:
        assert harness.seconds == 3
    with pytest.raises(AssertionError, match="`initialize` has not returned in 2 s"):
        BoltHarness(slow, ["n"], {"delay": 3, "topology.message.timeout.secs": 2})


def test_harnesses_do_not_meet():
    with BoltHarness(Relay, ["n"]) as first, BoltHarness(Relay, ["n"]) as second:
        first.feed([1])
        assert (first.emitted(), second.emitted()) == ([(1,)], [])


@pytest.mark.parametrize(
    ("mistake", "error", "words"),
    [
        (lambda h: h.feed("s", "word"), EmitError, "put the values in a list"),
        (lambda h: h.feed("s", None), EmitError, "put the values in a list"),
        (lambda h: h.feed("s", [1, 2]), EmitError, r"its fields are \['n'\]"),
        (lambda h: h.feed("z", [1]), ValueError, "listed in `fed`"),
        (lambda h: h.pull("s"), ValueError, "own spouts"),
        (lambda h: h.acked("zz"), ValueError, r"only \['s', 'z'\]"),
        (lambda h: h.emitted("z", "x"), ValueError, r"only \['default'\]"),
        (lambda h: h.advance(-1), ValueError, "cannot advance"),
    ],
)
def test_mistakes_are_named(mistake, error, words):
    s = source([]).spec()
    job = topology(s=s, z=Relay.spec(inputs=s))
    with TopologyHarness(job, fed=["s"]) as harness, pytest.raises(error, match=words):
        mistake(harness)
