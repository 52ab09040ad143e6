from threading import Timer

import pytest

from support.rig import source, topology
from txstorm import BatchingBolt, Bolt, JavaSpout, Spout, TicklessBatchingBolt
from txstorm.check.timeouts import find_timeouts
from txstorm.topology.layout import Layout

TIMEOUT, TICK = "topology.message.timeout.secs", "topology.tick.tuple.freq.secs"


def findings(cls, tick=None, conf=None, spout=None, between=None):
    specs = {"s": spout or source([]).spec()}
    if between:
        specs["m"] = between.spec(inputs=specs["s"])
    specs["b"] = cls.spec(inputs=specs.get("m", specs["s"]), config={TICK: tick})
    return list(find_timeouts(Layout(topology(**specs), {TIMEOUT: 30, **(conf or {})})))


class Window(Bolt):
    auto_ack = False

    def process(self, tup):
        self.held.append(tup)

    def process_tick(self, tup):
        self.flush()

    def flush(self):
        while self.held:
            self.ack(self.held.pop())


class Looping(Bolt):
    def initialize(self, conf, context):
        self.auto_ack = False

    def process_tick(self, tup):
        for tup in self.held:
            self.done(tup)

    def done(self, tup):
        self.ack(tup)


class Batches(BatchingBolt):
    ticks_between_batches = 2


class Filtered(Batches):
    def process(self, tup):
        if tup.values.n:
            super().process(tup)


class EveryTick(Batches):
    def process_tick(self, tup):
        self.process_batches()


class ManyTicks(BatchingBolt):
    ticks_between_batches = 29


class Timed(TicklessBatchingBolt):
    def initialize(self, conf, context):
        self.secs_between_batches = 30


@pytest.mark.parametrize(
    ("cls", "tick", "key"),
    [
        (Window, 30, TICK),
        (Looping, 30, TICK),
        (Batches, 10, "ticks_between_batches"),
        (Filtered, 10, "ticks_between_batches"),
        (EveryTick, 30, TICK),
        (ManyTicks, None, "ticks_between_batches"),
        (Timed, 1, "secs_between_batches"),
    ],
)
def test_a_hold_that_reaches_the_timeout(cls, tick, key):
    (finding,) = findings(cls, tick)
    assert finding.startswith("'b' holds a tuple for up to 30 s")
    assert f"time out after 30 s: lower {key}, raise" in finding
    assert findings(cls, tick, {TIMEOUT: 31}) == []


class Resetting(Window):
    def process(self, tup):
        self.reset_timeout(tup)


class Reporting(Bolt):
    auto_ack = False

    def process(self, tup):
        self.done(tup)

    def process_tick(self, tup):
        self.done(tup)

    def done(self, tup):
        self.ack(tup)


class Automatic(Window):
    auto_ack = True


class OnATimer(Window):
    def process(self, tup):
        Timer(1, self.flush).start()


class AcksOnArrival(Batches):
    def process(self, tup):
        self.ack(tup)
        super().process(tup)


class OneByOne(Batches):
    max_batch_size = 1


class Punctuated(Batches):
    def group_key(self, tup):
        if tup.stream == "end":
            self.process_batches()


class Configured(Timed):
    def initialize(self, conf, context):
        self.secs_between_batches = conf["seconds"]


RIGHT = Resetting, Reporting, Automatic, OnATimer, AcksOnArrival, OneByOne, Punctuated, Configured


@pytest.mark.parametrize("cls", [*RIGHT, TicklessBatchingBolt])
def test_code_that_may_be_right_raises_no_alarm(cls):
    assert findings(cls, 300) == []


@pytest.mark.parametrize(
    "conf", [{"topology.acker.executors": 0}, {"topology.enable.message.timeouts": False}]
)
def test_nothing_times_out(conf):
    assert findings(Window, 300, conf) == []


class Untracked(Spout):
    outputs = ["n"]

    def next_tuple(self):
        self.emit([1])


class Anchoring(Bolt):
    outputs = ["n"]
    auto_anchor = False

    def process(self, tup):
        self.emit([1], anchors=[tup])


class Unanchored(Bolt):
    outputs = ["n"]
    auto_anchor = False

    def process(self, tup):
        self.emit([1])


def test_only_a_spout_that_waits_for_the_bolt_counts():
    assert findings(Window, 300, spout=JavaSpout.spec(full_class_name="a.B", outputs=["n"]))
    assert findings(Window, 300, between=Anchoring)
    assert not findings(Window, 300, between=Unanchored)
    assert not findings(Window, 300, spout=Untracked.spec())


def test_the_shortest_timeout_upstream_counts():
    slow, quick, apart = (source([]).spec(config={TIMEOUT: secs}) for secs in (600, 60, 1))
    window = Window.spec(inputs=[slow, quick], config={TICK: 300, TIMEOUT: 900})
    (finding,) = find_timeouts(Layout(topology(slow=slow, quick=quick, apart=apart, w=window), {}))
    assert "those of 'quick' time out after 60 s" in finding
