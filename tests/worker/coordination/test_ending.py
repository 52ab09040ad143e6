"""Starting, the end of input, and draining, on a fake clock."""

import pytest

from support.rig import bolt, sink, source, topology
from txstorm import GlobalStreamId, Stream
from txstorm.wire.native.control import Phase


def summing(events):
    """Emits its total at the end of input."""

    def process(self, tup):
        self.total += tup.values.n

    def end_of_input(self):
        events.append((self.component_name, self.total))
        self.emit([self.total])

    def cleanup(self):
        events.append("cleanup")

    return bolt(process, total=0, end_of_input=end_of_input, cleanup=cleanup)


@pytest.mark.parametrize("tracked", [True, False])
def test_input_ends_from_upstream_to_downstream_and_then_comes_cleanup(rig, tracked):
    events = []
    s = source(range(10), tracked=tracked).spec()
    c = summing(events).spec(inputs=s)
    b = summing(events).spec(inputs=c)
    a = summing(events).spec(inputs=[b, s])
    rig.start(topology(s=s, a=a, b=b, c=c), ["a", "c"], ["__acker"], ["s", "b"]).finish()
    assert events == [("c", 45), ("b", 45), ("a", 90), *["cleanup"] * 3]
    assert {worker.phase for worker in rig.workers} == {Phase.FINISHED}


def test_input_does_not_end_while_an_untracked_tuple_waits_anywhere(rig):
    events = []
    s = source([7], tracked=False).spec()
    relay = bolt(lambda self, tup: self.emit(tup.values)).spec(inputs=s)
    rig.passes = lambda port, message: rig.paused.update(["relay"] * (message.task == 2)) or True
    rig.start(
        topology(s=s, relay=relay, z=summing(events).spec(inputs=relay)),
        ["s", "z", "__acker"],
        ["relay"],
    )
    rig.advance(5, 0.05)
    assert events == []
    rig.passes, rig.paused = lambda *_: True, set()
    rig.finish()
    assert events == [("z", 7), "cleanup"]


def test_input_does_not_end_until_every_spout_task_has_finished(rig):
    events = []
    early, endless = source([1]).spec(), source([], finish=False).spec()
    rig.start(topology(early=early, endless=endless, z=summing(events).spec(inputs=early)))
    rig.advance(5, 0.05)
    assert events == []


def test_a_cycle_runs_dry_before_its_members_end_together(rig):
    events = []

    def count_down(self, tup):
        self.emit([tup.values.n - 1], stream="default" if tup.values.n else "out")

    def end_of_input(self):
        events.append(self.component_name)
        self.emit([100], stream="out")

    s = source([20], tracked=False).spec()
    step = bolt(count_down, ["n", Stream(["n"], "out")], end_of_input=end_of_input)
    a = step.spec(inputs=[s, GlobalStreamId("b")])
    b = step.spec(inputs=a)
    z = summing(events).spec(inputs=[a["out"], b["out"]])
    rig.start(topology(s=s, a=a, b=b, z=z), ["__acker", "s", "a"], ["b", "z"]).finish()
    assert events == ["a", "b", ("z", 199), "cleanup"]


def test_held_batches_are_flushed_through_a_chain_without_waiting_for_a_timeout(rig):
    def flush_batches(self):
        held, self.held = self.held, ()
        if held:
            self.emit([sum(tup.values.n for tup in held)], anchors=held)
        for tup in held:
            self.ack(tup)

    batching = bolt(
        lambda self, tup: setattr(self, "held", (*self.held, tup)),
        held=(),
        auto_ack=False,
        flush_batches=flush_batches,
    )
    seen = []
    s = source(range(10)).spec()
    a = batching.spec(inputs=s)
    b = batching.spec(inputs=a)
    rig.start(
        topology(s=s, a=a, b=b, z=sink(seen).spec(inputs=b)), ["__acker", "s", "b"], ["a", "z"]
    )
    assert (rig.finish().stats.components["s"].acked, sum(seen)) == (10, 45)


def test_a_bolt_that_emits_on_every_tick_does_not_keep_the_topology_alive(rig):
    seen = []
    s = source([1]).spec()
    ticking = bolt(lambda *_: None, process_tick=lambda self, tup: self.emit([0]))
    a = ticking.spec(inputs=s, config={"topology.tick.tuple.freq.secs": 0.001})
    rig.start(topology(s=s, a=a, z=sink(seen).spec(inputs=a))).finish()
    assert rig.stats.components["a"].emitted == {"default": len(seen)}


def test_ticks_go_on_for_a_bolt_that_holds_tuples(rig):
    held, ticks = [], []

    def ack_at_the_third(self, tick):
        ticks.append(tick)
        if len(ticks) == 3:
            self.ack(held[0])

    s = source([1]).spec()
    z = bolt(lambda _, tup: held.append(tup), auto_ack=False, process_tick=ack_at_the_third)
    rig.start(topology(s=s, z=z.spec(inputs=s, config={"topology.tick.tuple.freq.secs": 1})))
    assert (rig.finish().stats.components["s"].acked, len(ticks)) == (1, 3)


def test_cleanup_cannot_emit(rig):
    s = source([]).spec()
    rig.start(
        topology(s=s, z=bolt(None, cleanup=lambda self: self.emit([1])).spec(inputs=s))
    ).finish()
    assert "emitted in cleanup: do it in end_of_input" in rig.log


def test_spouts_start_only_when_every_worker_is_connected_and_initialized(rig):
    events = []
    s = source([], initialize=lambda *_: events.append("started"), next_tuple=lambda _: None).spec()
    rig.paused = {"z"}
    rig.start(topology(s=s, z=sink([]).spec(inputs=s)), ["__acker", "s"], ["z"], only=[1]).advance(
        3
    )
    rig.add_worker(2)
    rig.advance(3)
    assert events == []
    rig.paused = set()
    rig.settle()
    assert events == ["started"]


class Endless:
    """A spout on worker 1 that emits what the test feeds it, and a bolt on worker 2."""

    def __init__(self, rig, tracked=False):
        self.feed, self.seen, self.events = [], [], []

        def next_tuple(spout):
            if self.feed:
                spout.emit(
                    [self.feed[0]], self.feed.pop(0) if tracked else self.feed.pop(0) and None
                )

        def note(event):
            return lambda component: self.events.append(event)

        s = source([], next_tuple=next_tuple, activate=note("on"), deactivate=note("off")).spec()
        z = sink(self.seen, cleanup=note("cleanup"), end_of_input=note("end")).spec(inputs=s)
        conf = {"topology.max.spout.pending": 100}
        rig.start(topology(s=s, z=z), ["__acker", "s"], ["z"], conf=conf)


@pytest.mark.parametrize("tracked", [True, False])
def test_a_drain_waits_for_what_is_in_flight(rig, tracked):
    run = Endless(rig, tracked)
    rig.paused = {"z"}
    run.feed += [1, 2, 3]
    rig.advance(1)
    for worker in rig.workers:
        worker.stop()
    rig.settle()
    run.feed.append(4)
    rig.advance(3, 0.05)
    assert {worker.phase for worker in rig.workers} == {Phase.DRAINING}
    rig.paused = set()
    rig.finish()
    assert (run.seen, run.events, rig.stats.dropped) == ([1, 2, 3], ["on", "off", "cleanup"], 0)


def test_a_drain_has_a_deadline_and_counts_what_it_leaves(rig):
    run = Endless(rig)
    rig.paused = {"z"}
    run.feed += [1, 2]
    rig.advance(1)
    worker = rig.workers[1]
    worker.stop()
    rig.advance(6.9, 0.05)
    assert not rig.runs[worker].called
    rig.advance(0.3, 0.05)
    assert rig.runs[worker].called
    assert worker.stats().dropped == 2


def test_a_drain_does_not_wait_long_for_a_dead_peer(rig):
    run = Endless(rig)
    rig.kill(rig.workers[1])
    run.feed.append(1)
    rig.advance(1)
    rig.workers[0].stop()
    rig.finish()
    assert rig.clock.seconds() < 3.5
    assert rig.stats.dropped == 1


def test_a_worker_that_is_stopped_and_started_again_loses_nothing(rig):
    run = Endless(rig)
    run.feed += [1, 2]
    rig.advance(1)
    rig.workers[1].stop()
    rig.advance(1, 0.01)
    run.feed += [3, 4]
    rig.advance(100, 1)
    rig.add_worker(2)
    rig.advance(2)
    assert (run.seen, run.events) == ([1, 2, 3, 4], ["on", "off", "cleanup", "on"])
    assert rig.stats.dropped == 0
