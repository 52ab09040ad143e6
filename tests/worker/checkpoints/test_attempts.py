"""How an attempt ends, and what ordinary spouts and bolts make of checkpoints."""

import gc
import weakref
from contextlib import suppress
from threading import Thread

import pytest
from twisted.internet.defer import Deferred
from twisted.internet.task import LoopingCall, deferLater

from support.checkpoints import (
    INTERVAL,
    Count,
    ListSink,
    ListSource,
    Relay,
    counted,
    counting,
    rows_of,
    words,
)
from support.rig import DEADLINE, UNPACED, bolt
from txstorm import BatchingBolt, Bolt, GlobalStreamId, Grouping, Spout, StatefulBolt, Topology
from txstorm.cluster.outcome import judge
from txstorm.errors import CheckpointError
from txstorm.worker import WorkerStopped
from txstorm.worker.executors.spout import MAX_ACK_CALLS

DATA = words(2, 10)
TIMEOUT = {"txstorm.checkpoint.timeout.secs": 2}
LAUNCH = "txstorm.launch.id"


def through(step, batches, config=None, source=ListSource, **source_options):
    spec = source.spec(data=DATA, **source_options)

    class Through(Topology):
        source = spec
        middle = step.spec(inputs=[source], config=config)
        count = Count.spec(inputs={middle: Grouping.fields("word")}, par=2)
        out = ListSink.spec(inputs=[count], batches=batches)

    return Through


def paced(rig, rate=4):
    return lambda _: int(rig.clock.seconds() * rate)


@pytest.mark.parametrize("how", ["raise", "survive", "fail"])
def test_a_failure_that_nothing_handles_is_never_replayed_into_state(rig, how):
    calls, batches = [], {}

    def process(self, tup):
        self.emit(tup.values)
        calls.append(1)
        if len(calls) in (7, 15):
            self.fail(tup) if how == "fail" else 1 / 0

    step = bolt(process, ["word"], exit_on_exception=how == "raise")
    rig.deal(through(step, batches, allowed=paced(rig)), 2).finish()
    assert rows_of(batches) == counted(DATA)
    assert rig.outcome == (0, "finished")
    assert rig.log.count("Going back to the last checkpoint: ") == 2


def test_five_attempts_with_no_checkpoint_end_the_run(rig):
    calls = []
    rig.deal(through(bolt(lambda self, tup: calls.append(1) or 1 / 0, ["word"]), {})).finish()
    assert len(calls) == 5
    assert "ZeroDivisionError in process (5 attempts have failed" in rig.failures[0]


def test_so_do_five_in_which_a_source_gave_nothing_until_after_a_checkpoint(rig):
    class Slow(Relay):
        def initialize(self, conf, context):
            starts.append(rig.clock.seconds())

        def process(self, tup):
            raise ZeroDivisionError

    starts = []
    rig.deal(through(Slow, {}, allowed=lambda _: rig.clock.seconds() > starts[-1] + 1.5)).finish()
    assert "5 attempts have failed in a row" in rig.failures[0]


def test_so_do_five_in_which_an_ordinary_spout_came_to_the_same_bad_record(rig):
    class Again(Spout):
        outputs = ["word"]

        def initialize(self, conf, context):
            self.words, self.due = [["a"], [None]], rig.clock.seconds()

        def next_tuple(self):
            if self.words and rig.clock.seconds() >= self.due:
                self.emit(self.words.pop(0))
                self.due += 1.5

    class Job(Topology):
        again = Again.spec()
        upper = bolt(lambda self, t: self.emit([t.values[0].upper()]), ["word"]).spec(
            inputs=[again]
        )
        count = Count.spec(inputs={upper: Grouping.fields("word")})

    rig.deal(Job).finish()
    assert "5 attempts have failed in a row" in rig.failures[0]


@pytest.mark.parametrize("how", ["raise", "fail", "next_tuple"])
@pytest.mark.parametrize("is_same", [True, False])
def test_five_failures_on_one_record_end_the_run_however_far_apart(rig, monkeypatch, how, is_same):
    class Again(Spout):
        outputs = ["word"]

        def initialize(self, conf, context):
            starts.append(rig.clock.seconds())
            self.good = 1 if is_same else len(starts)
            self.words = [["a"]] * self.good

        def next_tuple(self):
            if self.words:
                self.emit(self.words.pop())
            elif len(starts) > 6:
                self.finish()
            elif self.good and rig.clock.seconds() >= starts[-1] + 0.5:
                bad, self.good = self.good, 0
                self.emit([1 / 0 if how == "next_tuple" else bad])

    def process(self, tup):
        if tup.values.word != "a":
            self.fail(tup) if how == "fail" else 1 / 0

    class Job(Topology):
        again = Again.spec()
        check = bolt(process).spec(inputs=[again], par=2)
        count = Count.spec(inputs={again: Grouping.fields("word")})

    starts = []
    monkeypatch.setattr("txstorm.worker.monitoring.stats.HEALTHY_SECONDS", 0.2)
    rig.deal(Job, conf={INTERVAL: 0.1}).finish()
    assert len(starts) == (5 if is_same else 7)
    assert ("5 attempts have failed on the same record" in "".join(rig.failures)) == is_same


def test_the_last_attempts_state_is_freed_before_the_next_is_restored(rig, request):
    class Failing(Count):
        def initialize(self, conf, context):
            alive.append(sum(state() is not None for state in states))
            states.append(weakref.ref(self.state))

        def process(self, tup):
            if len(states) == 1:
                self.fail(tup)

    states, alive, rig.collect_garbage = [], [], gc.collect
    gc.disable()
    request.addfinalizer(gc.enable)
    rig.deal(counting(DATA, {}, par=1, bolt=Failing)).finish()
    assert alive == [0, 0]


def test_a_mistake_at_the_start_ends_the_run_at_once(rig):
    rig.deal(through(bolt(None, ["word"], initialize=lambda *_: 1 / 0), {})).finish()
    assert rig.failures == ["'middle' (task 4) raised ZeroDivisionError in initialize"]


@pytest.mark.parametrize("ports", [(1,), (2,), (1, 2)])
def test_a_drain_ends_with_a_checkpoint_from_which_the_next_start_resumes(rig, ports):
    batches = {}
    rig.deal(counting(DATA, batches, allowed=paced(rig, 10)), 2).run_for(0.65)
    stopped = [rig.worker_at(port) for port in ports]
    for worker in stopped:
        worker.stop()
    rig.run_for(0.3)
    assert len(rows_of(batches)) == 12
    for worker in stopped:
        assert rig.runs[worker].called
        assert judge(worker) == (0, "stopped; the next start resumes from checkpoint 2")
        rig.restart(worker.address.port)
    rig.finish()
    assert rows_of(batches) == counted(DATA)
    assert rig.outcome == (0, "finished")


def test_a_restarted_worker_finds_the_run_finished_and_a_new_launch_starts_afresh(rig):
    batches = {}
    for launch, runs in ("a", 1), ("a", 1), ("b", 2):
        rig.deal(counting(DATA, batches), conf={LAUNCH: launch}).finish()
        assert rig.outcome == (0, "finished")
        assert rows_of(batches) == sorted(counted(DATA) * runs)


@pytest.mark.parametrize(
    ("row", "outcome"),
    [
        (["a"], "finished, and its output is whole"),
        ([object()], "finished after 1 skipped bad record: results may hold repeats or gaps"),
    ],
)
def test_a_sink_that_refuses_to_repeat_a_run_says_how_that_run_ended(rig, row, outcome):
    class Refusing(ListSink):
        def open(self, context):
            raise CheckpointError("there is output")

    rig.deal(counting({"p": [row]}, {}), conf={LAUNCH: "a"}).finish()
    for launch in "bc":
        rig.deal(counting(DATA, {}, sink=Refusing), conf={LAUNCH: launch}).finish()
        assert rig.failures == [f"'out': there is output. The last run in memory {outcome}"]
    fresh = {LAUNCH: "d", "txstorm.launch.fresh": True}
    rig.deal(counting(DATA, {}, sink=Refusing), conf=fresh).finish()
    assert rig.failures == ["'out': there is output"]


@pytest.mark.parametrize("port", [1, 2])
def test_a_stop_does_not_finish_a_run_whose_sinks_have_yet_to_commit(rig, port):
    batches, failing = {}, ListSink.with_options({"on_commit": lambda: 1 / 0})
    rig.deal(counting(DATA, batches, sink=failing), 2).run_for(0.5)
    assert rig.manifest.stage == "ended"
    rig.paused.add("out")  # It is slow to open.
    rig.deal(counting(DATA, batches), 2).run_for(0.5)
    rig.worker_at(port).stop()
    rig.worker_at(3 - port).stop()
    assert rig.run_for(1).has_ended()
    rig.paused.clear()
    rig.deal(counting(DATA, batches), 2).finish()
    assert rows_of(batches) == counted(DATA)


def test_an_emit_that_comes_after_the_last_checkpoint_puts_the_result_in_doubt(rig):
    class Tardy(Relay):
        def emit_late(self):
            with suppress(WorkerStopped):
                self.emit(["late"])

        def cleanup(self):
            thread = Thread(target=self.emit_late)
            thread.start()
            thread.join()

    status, text = rig.deal(through(Tardy, {})).finish().outcome
    assert (status, "after 1 dropped tuple" in text) == (3, True)


def test_fresh_discards_the_checkpoint_only_once_in_a_launch(rig):
    rig.deal(counting(DATA, {}, allowed=lambda _: 3), conf={LAUNCH: "a"}).run_for(1.5)
    batches, fresh = {}, {LAUNCH: "b", "txstorm.launch.fresh": True}
    rig.deal(counting(DATA, batches, allowed=lambda _: 5), conf=fresh).run_for(1.5)
    rig.deal(counting(DATA, batches), conf=fresh).finish()
    assert rows_of(batches) == counted(DATA)


def test_batches_are_cut_at_each_checkpoint(rig):
    class Batches(BatchingBolt):
        outputs = ["word"]
        ticks_between_batches = 1000

        def process_batch(self, key, tups):
            self.emit_many(tup.values for tup in tups)

    batches = {}
    rig.deal(through(Batches, batches, allowed=lambda _: 4)).run_for(1.5)
    assert len(rows_of(batches)) == 8
    rig.deal(through(Batches, batches)).finish()
    assert (rows_of(batches), rig.outcome.status) == (counted(DATA), 0)


def test_a_cycle_is_drained_too(rig):
    class Round(Bolt):
        outputs = ["word"]

        def process(self, tup):
            if len(tup.values.word) < 4:
                self.emit([tup.values.word + "."])

    def topology(allowed):
        class Cyclic(Topology):
            source = ListSource.spec(data=DATA, allowed=allowed)
            again = Round.spec(inputs=[source, GlobalStreamId("again")], par=2)
            out = ListSink.spec(inputs=[again], batches=batches)

        return Cyclic

    batches = {}
    rig.deal(topology(paced(rig)), 2).run_for(1.9).deal(topology(lambda _: 10), 2).finish()
    rows = [row for rows in DATA.values() for row in rows]
    assert rows_of(batches) == sorted((word + "." * n,) for (word,) in rows for n in (1, 2, 3))


def test_three_pauses_that_time_out_fail_the_run_and_name_the_cause(rig):
    held = []
    hoard = bolt(lambda self, tup: held.append(tup), ["word"], auto_ack=False)
    rig.deal(through(hoard, {}, is_finite=False), conf=TIMEOUT).finish()
    assert rig.log.count("Giving up a checkpoint") == 2
    assert "'middle' (task 4) holds 20 tuples unacked" in rig.failures[0]
    assert not rig.manifest.checkpoint


@pytest.mark.parametrize("workers", [1, 2])
def test_a_pause_goes_on_while_a_bolt_that_has_slowed_down_works_off_its_queue(rig, workers):
    async def process(self, tup):
        await deferLater(rig.clock, 0.5)
        self.emit(tup.values)

    batches, step = {}, bolt(process, ["word"], concurrency=1)
    rig.deal(through(step, batches, is_finite=False), workers, TIMEOUT | UNPACED).run_for(11)
    assert rows_of(batches) == [row for row in counted(DATA) if row[1] > 0]
    assert "Giving up" not in rig.log


def test_an_emit_between_the_quiet_and_the_packing_is_packed_too(rig):
    """The sink emits for the bolt upstream, as that bolt's own thread could at that moment."""
    instances, batches, strays = [], {}, [["stray"]]

    class Upstream(Relay):
        def initialize(self, conf, context):
            instances.append(self)

    class Meddler(ListSink):
        def prepare(self, is_last):
            if strays:
                instances[0].emit(strays.pop())
            return super().prepare(is_last)

    class Job(Topology):
        source = ListSource.spec(data={"p": [["a"]]}, is_finite=False)
        relay = Upstream.spec(inputs=[source])
        tally = Count.spec(inputs={relay: Grouping.fields("word")})
        out = Meddler.spec(inputs=[tally], batches=batches)

    rig.deal(Job).run_for(1.5)
    assert rows_of(batches) == [("a", 1), ("stray", 1)]


def test_a_pause_in_which_each_packing_is_spoilt_is_given_up_in_time(rig):
    class Meddler(ListSink):
        def prepare(self, is_last):
            rig.clock.rightNow += 0.3
            instances[0].emit(["stray"])

    instances = []

    class Job(Topology):
        source = ListSource.spec(data={"p": []}, is_finite=False)
        relay = bolt(None, ["word"], initialize=lambda self, *_: instances.append(self)).spec(
            inputs=[source]
        )
        out = Meddler.spec(inputs=[relay], batches={})

    rig.deal(Job, conf=TIMEOUT).finish()
    assert "tuples keep coming" in rig.failures[0]


@pytest.mark.parametrize(("auto_ack", "status"), [(True, 3), (False, 0)])
def test_a_bolt_may_have_left_acked_tuples_with_a_thread_that_runs_for_ever(rig, auto_ack, status):
    class Flusher(Relay):
        def initialize(self, conf, context):
            self.flusher = LoopingCall(lambda: self)
            self.flusher.clock = rig.clock
            self.flusher.start(0.1)

        def process(self, tup):
            super().process(tup)
            self.ack(tup)

    Flusher.auto_ack = auto_ack
    rig.deal(through(Flusher, {}, allowed=lambda _: 3)).run_for(1.5)
    assert rig.deal(through(Flusher, {})).finish().outcome.status == status


def test_an_ordinary_bolt_that_may_have_forgotten_puts_the_result_in_doubt_for_good(rig):
    step = type("Sum", (Relay,), {"end_of_input": lambda self: None})
    rig.deal(through(step, {}, allowed=lambda _: 3)).run_for(1.5)
    rig.deal(through(step, {}, allowed=lambda _: 3)).run_for(1.5)
    status, text = rig.deal(through(step, {})).finish().outcome
    assert status == 3
    assert "a recovery, in which 'middle' forgot its input" in text


def greet(self, conf, context):
    self.emit(["hello"])


@pytest.mark.parametrize("who", ["middle", "source"])
@pytest.mark.parametrize(("crash_at", "hellos", "status"), [(0.5, 1, 0), (1.5, 2, 3)])
def test_what_initialize_emits_again_puts_the_result_in_doubt(rig, who, crash_at, hellos, status):
    step = type("Greeter", (Relay,), {"initialize": greet}) if who == "middle" else Relay
    batches, options = {}, {"initialize": greet} if who == "source" else {}
    source = type("Words", (ListSource,), options)
    rig.deal(through(step, batches, source=source, allowed=lambda _: 3), 2).run_for(crash_at)
    outcome = rig.deal(through(step, batches, source=source), 2).finish().outcome
    assert (("hello", -hellos) in rows_of(batches), outcome.status) == (True, status)
    assert ("after 1 repeated emit from initialize" in outcome.text) == bool(status)
    assert rig.log.count(f"{who!r} emitted in initialize") == hellos - 1


def test_a_bolt_whose_state_says_that_initialize_has_emitted_is_exact(rig):
    class Once(StatefulBolt):
        outputs = ["word"]

        def initialize(self, conf, context):
            if not self.state:
                self.state["greeted"] = True
                self.emit(["hello"])

        def process(self, tup):
            pass

    def job(allowed):
        class Job(Topology):
            source = ListSource.spec(data=DATA, allowed=lambda _: allowed)
            once = Once.spec(inputs={source: Grouping.GLOBAL})
            out = ListSink.spec(inputs=[once], batches=batches)

        return Job

    batches = {}
    rig.deal(job(3)).run_for(1.5).deal(job(10)).finish()
    assert (rows_of(batches), rig.outcome) == ([("hello",)], (0, "finished"))


def test_a_row_that_no_tuple_can_hold_is_a_bad_record_and_the_count_outlasts_a_crash(rig):
    data, batches = {"p": [["a"], [object()], ["b"], ["c"]]}, {}
    rig.deal(counting(data, batches, allowed=lambda _: 3)).run_for(1.5)
    rig.deal(counting(data, batches)).finish()
    assert rows_of(batches) == counted({"p": [["a"], ["b"], ["c"]]})
    assert "'source' skipped a bad record: p, row " in rig.log
    assert rig.outcome.status == 3
    assert "after 1 skipped bad record" in rig.outcome.text


def queue_job(acked, batches):
    class Queue(Spout):
        """Sends again whatever was not acked."""

        outputs = ["word"]

        def initialize(self, conf, context):
            self.unsent = [n for n in range(30) if n not in acked][::-1]

        def next_tuple(self):
            if self.unsent:
                self.emit(["a"], tup_id=self.unsent.pop())
            elif Job.finishes:
                self.finish()

        def ack(self, tup_id):
            acked.append(tup_id)

    class Job(Topology):
        queue = Queue.spec()
        count = Count.spec(inputs={queue: Grouping.fields("word")})
        out = ListSink.spec(inputs=[count], batches=batches)
        finishes = False

    return Job


def test_an_ordinary_spout_hears_an_ack_only_once_a_checkpoint_covers_it(rig):
    acked, batches = [], {}
    topology = queue_job(acked, batches)
    rig.deal(topology, 2).run_for(0.9)
    assert (rig.stats.components["queue"].acked, acked) == (30, [])
    topology.finishes = True
    status, text = rig.deal(topology, 2).finish().outcome
    assert sorted(acked) == list(range(30))
    assert rows_of(batches) == counted({"p": [["a"]] * 30})
    assert status == 3
    assert "the ordinary spout 'queue' started afresh" in text


def test_a_spout_that_is_stuck_in_ack_does_not_hold_up_a_checkpoint(rig):
    class Stuck(Spout):
        outputs = ["word"]

        def next_tuple(self):
            if not rig.paused:
                self.emit(["a"], tup_id=1)
                rig.paused.add("stuck")

    batches = {}

    class Job(Topology):
        stuck = Stuck.spec()
        out = ListSink.spec(inputs=[stuck], batches=batches)

    rig.deal(Job).run_for(2)
    assert (rig.stats.components["stuck"].acked, rows_of(batches)) == (0, [("a",)])


def test_a_checkpoint_starts_only_so_many_calls_of_an_async_ack(rig):
    class Queue(Spout):
        outputs = ["word"]

        async def next_tuple(self):
            self.emit_many([["a"]] * total, tup_ids=range(total))
            self.finish()

        async def ack(self, tup_id):
            calls.append(Deferred())
            await calls[-1]

    class Job(Topology):
        queue = Queue.spec()
        count = Count.spec(inputs={queue: Grouping.fields("word")})

    calls, total = [], MAX_ACK_CALLS + 10
    rig.deal(Job).run_for(0.5)
    assert len(calls) == MAX_ACK_CALLS
    for call in calls[:]:
        call.callback(None)
    assert not rig.run_for(0.5).has_ended()
    for call in calls[MAX_ACK_CALLS:]:
        call.callback(None)
    assert (rig.finish().outcome.status, len(calls)) == (0, total)


@pytest.mark.parametrize("finishes", [True, False], ids=["the end of input", "a drain"])
def test_the_last_acks_of_an_async_spout_are_waited_for(rig, finishes):
    class Queue(Spout):
        outputs = ["word"]

        async def next_tuple(self):
            if unsent:
                self.emit(["a"], tup_id=unsent.pop())
            elif finishes:
                self.finish()

        async def ack(self, tup_id):
            await deferLater(rig.clock, 1)
            acked.append(tup_id)

    class Job(Topology):
        queue = Queue.spec()
        count = Count.spec(inputs={queue: Grouping.fields("word")})

    unsent, acked = [1, 2, 3], []
    rig.deal(Job).run_for(0.5)
    if not finishes:
        rig.workers[0].stop()
    rig.finish(within=2)
    assert sorted(acked) == [1, 2, 3]


def test_a_spout_at_its_pending_limit_brings_the_checkpoint_forward(rig):
    acked = []
    rig.deal(queue_job(acked, {}), 2, {"topology.max.spout.pending": 2}).run_for(0.9)
    assert sorted(acked) == list(range(30))


def test_a_tuple_that_is_let_go_does_not_hold_up_checkpoints_for_storms_deadline(rig):
    def process(self, tup):
        calls.append(1)
        if len(calls) > 1:
            self.emit(tup.values)
            self.ack(tup)

    calls, batches, step = [], {}, bolt(process, ["word"], auto_ack=False)
    rig.deal(through(step, batches), conf=TIMEOUT | DEADLINE).finish(within=5)
    assert (rows_of(batches), rig.outcome.status) == (counted(DATA), 0)
