"""The harnesses with `blocking=True`."""

import threading

import pytest

from support.rig import UNPACED, bolt, sink, source, topology
from txstorm import GlobalStreamId, Spout
from txstorm.errors import EmitError
from txstorm.testing import BoltHarness, SpoutHarness, TopologyHarness

SMALL = {
    "topology.executor.receive.buffer.size": 10,
    "topology.transfer.buffer.size": 10,
    **UNPACED,
}


@pytest.fixture(autouse=True)
def no_thread_is_left():
    before = set(threading.enumerate())
    yield
    for thread in set(threading.enumerate()) - before:
        thread.join(5)
        assert not thread.is_alive()


def fan_out(workers, count, blocking=True):
    """How many tuples were queued, each time that the sink took one."""
    sent, queued = [], []

    def explode(self, tup):
        for number in range(count):
            self.emit([number])
            sent.append(number)

    spout = source([0]).spec("rows")
    wide = bolt(explode).spec("wide", [spout])
    last = bolt(lambda self, tup: queued.append(len(sent) - len(queued)), ()).spec("last", [wide])
    parts = topology(spout=spout, wide=wide, last=last)
    TopologyHarness(parts, SMALL, workers=workers, blocking=blocking).finish()
    assert len(queued) == count
    return queued


def test_emit_waits_for_room():
    assert max(fan_out(1, 5000, blocking=False)) == 5000
    assert max(fan_out(1, 5000)) == 10


@pytest.mark.parametrize("workers", [1, 3])
def test_every_run_takes_the_same_turns(workers):
    first = fan_out(workers, 200)
    assert max(first) <= 20
    assert first == fan_out(workers, 200) == fan_out(workers, 200)


def test_fed_rows_wait_at_the_pending_limit():
    relay = bolt(lambda self, tup: self.emit(tup.values))
    conf = {"topology.max.spout.pending": 2}
    with BoltHarness(relay, ["n"], conf, hold=True, blocking=True) as harness:
        harness.feed([1], [2], [3], [4])
        assert harness.emitted() == [(1,), (2,)]
        harness.ack([1])
        assert harness.emitted() == [(1,), (2,), (3,)]


def test_finish_waits_for_all_that_was_fed():
    seen = []
    spout = source([]).spec("rows")
    parts = topology(spout=spout, last=sink(seen).spec("last", [spout]))
    harness = TopologyHarness(parts, SMALL, fed=["rows"], blocking=True)
    harness.feed("rows", *[[number] for number in range(100)])
    harness.finish()
    assert seen == list(range(100))


def test_one_long_call_of_a_spout_waits_at_the_limit():
    class Flood(Spout):
        outputs = ["n"]

        def next_tuple(self):
            for number in range(1000):
                self.emit([number], tup_id=number)

    with SpoutHarness(Flood, {"topology.max.spout.pending": 200}, blocking=True) as harness:
        harness.pull()
        assert len(harness.emitted()) == 200
        harness.ack()
        assert len(harness.emitted()) == 400


@pytest.mark.parametrize("workers", [1, 2])
def test_a_cycle_of_full_queues_is_a_deadlock(workers):
    def multiply(self, tup):
        for _ in range(100):
            self.emit(tup.values)

    spout = source([0]).spec("rows")
    ping = bolt(multiply).spec("ping", [spout, GlobalStreamId("pong")])
    pong = bolt(multiply).spec("pong", [ping])
    conf = {**SMALL, "txstorm.cycle.buffer.size": 20}
    parts = topology(spout=spout, ping=ping, pong=pong)
    with pytest.raises(AssertionError, match="deadlock") as caught:
        TopologyHarness(parts, conf, workers=workers, blocking=True).finish()
    assert caught.match(r"'ping' \(task \d\) waits for room in the queue of 'pong'")
    assert caught.match(r"'pong' \(task \d\) waits for room in the queue of 'ping'")


@pytest.mark.parametrize("workers", [1, 2])
def test_a_bolt_that_needs_more_than_the_pending_limit_is_a_deadlock(workers):
    def in_tens(self, tup):
        self.held = [*self.held, tup]
        if len(self.held) == 10:
            while self.held:
                self.ack(self.held.pop())

    spout = source(range(20)).spec("rows")
    tens = bolt(in_tens, (), auto_ack=False, held=()).spec("tens", [spout])
    parts = topology(spout=spout, tens=tens)

    def run(limit):
        conf = {"topology.max.spout.pending": limit}
        TopologyHarness(parts, conf, workers=workers, blocking=True).finish()

    run(10)
    with pytest.raises(AssertionError, match="deadlock") as caught:
        run(5)
    assert caught.match(r"'rows' \(task \d\) is at its pending limit")
    assert caught.match(r"'tens' \(task \d\) has yet to ack 5 ")


@pytest.mark.parametrize("error", [ValueError, KeyboardInterrupt])
def test_what_a_component_raises_reaches_the_test(error):
    def fail(self, tup):
        raise error("no")

    with pytest.raises(error, match="no"):
        BoltHarness(bolt(fail), ["n"], blocking=True).feed([1])


def test_a_bad_row_is_refused():
    with pytest.raises(EmitError, match="2 values"):
        BoltHarness(sink([]), ["n"], blocking=True).feed([1, 2])
