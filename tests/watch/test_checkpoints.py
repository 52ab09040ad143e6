"""What watchers, and the end of a run, show of sources, state, checkpoints and recoveries."""

import gc
import weakref

import msgspec
import pytest
from prometheus_client import generate_latest
from prometheus_client.parser import text_string_to_metric_families
from twisted.logger import formatEvent

from support.checkpoints import CheckpointRig, Count, ListReader, ListSink, counting
from support.event_time import Sums, timed_job
from support.statuses import histories
from txstorm.service.log_setup import launched_observer
from txstorm.terminal.summary import progress_line, summarise
from txstorm.terminal.top_text import lay_out
from txstorm.watch.exposure import _for_watchers
from txstorm.watch.history import History
from txstorm.watch.metrics import StatusCollector
from txstorm.watch.picture import picture
from txstorm.worker import Inspector, Status

DATA = {"p": [[word] for word in "abcabcabca"]}


class Watched(CheckpointRig):
    """Its source may read `allowed` rows."""

    allowed = 4

    def begin(self, workers=1, conf=None, job=None, **options):
        job = job or counting(DATA, {}, par=1, allowed=lambda _: self.allowed, **options)
        self.deal(job, workers, conf)
        self.inspectors = {worker: Inspector(worker) for worker in self.workers}
        self.histories = {worker: History(str(worker.address), "") for worker in self.workers}
        return self

    def look(self):
        for worker, inspector in self.inspectors.items():
            sent = msgspec.json.encode(inspector.snapshot(is_last=True))
            self.histories[worker].add(msgspec.json.decode(sent, type=Status))
        return picture(list(self.histories.values()))

    def top(self):
        return [" ".join(line.text.split()) for line in lay_out(self.look())]

    def metrics(self):
        self.look()
        (history,) = self.histories.values()
        text = generate_latest(StatusCollector(history.latest)).decode()
        return {
            (sample.name.removeprefix("txstorm_"), sample.labels.get("component")): sample.value
            for family in text_string_to_metric_families(text)
            for sample in family.samples
        }


@pytest.fixture
def rig(monkeypatch):
    monkeypatch.setattr(ListReader, "size", 10)
    rig = Watched()
    yield rig
    rig.close()


def test_the_last_checkpoint_the_lag_and_the_keys(rig):
    assert "No checkpoint yet." in rig.begin().run_for(0.5).top()
    top, manifest = rig.run_for(1).top(), rig.manifest
    assert top[1].startswith(
        f"Checkpoint 2: 0 s ago, {manifest.size} bytes, paused the sources for"
    )
    at = top.index("state lag read keys")
    assert top[at + 1 : at + 3] == ["source 6 records 40%", "count 3"]
    metrics = rig.metrics()
    assert (metrics["source_lag", "source"], metrics["state_keys", "count"]) == (6, 3)
    assert metrics["checkpoint_number", None] == manifest.checkpoint
    assert metrics["checkpoint_size_bytes", None] == manifest.size
    assert 0.3 < metrics["checkpoint_age_seconds", None] <= 0.5
    assert progress_line(rig.stats, 2).startswith("2 s  [########............]  40%  source 4 |")


class Holder(Count):
    auto_ack = False

    def process(self, tup):
        self.held = [*getattr(self, "held", []), tup]


@pytest.mark.parametrize(
    ("timeout", "delay"),
    [(60, "The sources have been paused for 6 s"), (6, "The last pause timed out")],
)
def test_an_overdue_checkpoint_names_its_obstacle(rig, monkeypatch, timeout, delay):
    monkeypatch.setattr("txstorm.worker.coordination.checkpoints.participant.POLL_INTERVAL", 0.1)
    rig.begin(conf={"txstorm.checkpoint.timeout.secs": timeout}, bolt=Holder)
    assert not rig.run_for(3).look().findings
    view = rig.run_for(4.4).look()
    (finding,) = view.findings
    assert view.headline == "Checkpoints are overdue"
    assert f"{delay}: 'count' (task 2) holds 4 tuples unacked" in finding.detail
    assert (view.components[0].state == "paused") == (timeout == 60)


@pytest.mark.parametrize(
    ("role", "state", "spent", "titles"),
    [
        ("source", "running", "busy", ["'first' sets the pace"]),
        ("source", "paused", "busy", []),
        (
            None,
            "running",
            "at_limit",
            ["'first' is throttled by checkpoints, which its acks wait for"],
        ),
    ],
)
def test_a_spout_that_waits_for_a_checkpoint_is_not_blamed(role, state, spent, titles):
    both = histories({"first": [], "last": ["first"]})
    for history in both:
        for status in history._statuses:
            status.components[0].role, status.components[1].role = role, "sink"
    spout = both[0].latest.executors[0]
    spout.state = state
    setattr(spout.times, spent, 1)
    assert [finding.title for finding in picture(both).findings] == titles


def test_a_slow_store_is_named(rig):
    rig.begin().run_for(0.5)
    rig.on_event = lambda port: rig.frozen.add(port)
    (finding,) = rig.run_for(7).look().findings
    assert finding.detail.endswith("The store is slow to take the checkpoint's files.")


def failing_at(row, times):
    failures = iter(range(times))

    class Failing(Count):
        def process(self, tup):
            if sum(self.state.values()) == row and next(failures, None) is not None:
                raise ValueError("not now")
            super().process(tup)

    return Failing


def test_counts_go_on_through_a_recovery_and_levels_do_not_add_up(rig):
    rig.begin(bolt=failing_at(6, times=1)).run_for(1.5).look()
    state = weakref.ref(rig.workers[0].group)
    rig.allowed = 8
    view = rig.run_for(0.2).look()
    assert view.headline == "Going back to the last checkpoint"
    view = rig.run_for(1).look()
    source, _, count, _ = view.components
    assert (source.totals["emitted"], source.lag, count.keys, count.pending) == (12, 2, 3, 0)
    assert [edge.total for edge in view.edges][:2] == [12, count.totals["executed"]]
    (recovery,) = [each for each in view.findings if "went back" in each.title]
    assert recovery.detail.startswith("'count' (task 2) raised ValueError in process.")
    assert view.checkpoint.text.endswith("Resumed from checkpoint 2.")
    metrics = rig.metrics()
    assert (metrics["recoveries_total", None], metrics["executed_total", "relay"]) == (1, 12)
    assert summarise(rig.stats, rig.layout).splitlines()[-1].endswith("resumed from checkpoint 2.")
    rig._events.clear()
    gc.collect()
    assert state() is None


def test_a_recovery_is_explained_by_the_worker_that_had_the_fault(rig):
    view = rig.begin(workers=3, bolt=failing_at(2, times=1)).run_for(1.5).look()
    (recovery,) = [each for each in view.findings if "went back" in each.title]
    assert recovery.title.endswith("once")
    assert recovery.detail.startswith("'count' (task 4) raised ValueError in process.")


def test_a_port_for_other_machines_does_not_quote_the_tuple_that_caused_a_recovery(rig):
    rejecting = type("Rejecting", (Count,), {"process": lambda self, tup: self.fail(tup)})
    (worker,) = rig.begin(bolt=rejecting).run_for(0.3).workers
    for is_public in False, True:
        status = _for_watchers(rig.inspectors[worker].snapshot(is_last=True), worker, is_public)
        assert status.checkpoints.recovery_cause.startswith("1 tuple dropped: ")
        assert ("word=" in status.checkpoints.recovery_cause) != is_public


def test_the_summary_has_no_unused_stream_and_no_acks_for_a_source(rig):
    rig.allowed = 10
    rig.begin(sink=ListSink).finish()
    _, source, relay, *rest = summarise(rig.stats, rig.layout).splitlines()
    assert source.split() == ["source", "default", "10", "10"]
    assert (relay.split()[0], len(rest)) == ("relay", 2)


def test_five_attempts_log_one_traceback_and_a_resumption_is_news(rig, capsys):
    rig.begin(bolt=failing_at(6, times=5)).run_for(1.5)
    rig.allowed = 10
    assert "5 attempts have failed" in rig.finish().failures[0]
    assert rig.log.count("ValueError: not now") == 1
    launched_observer()(next(event for event in rig._events if "Resuming" in formatEvent(event)))
    assert capsys.readouterr().err == "txstorm: resuming from checkpoint 2 in memory\n"


@pytest.mark.parametrize("workers", [1, 2])
def test_top_names_the_partition_that_holds_the_watermark_until_it_is_idle(rig, workers):
    data = {"busy": [("a", 130, 1), ("a", 5, 1)], "slow": [("a", 70, 1)]}
    job = timed_job(Sums, data, {}, par=2, is_finite=False, idle_secs=8)
    rig.polling = True
    view = rig.begin(workers, job=job).run_for(6.5).look()
    assert [finding.title for finding in view.findings] == [
        "The watermark of 'events' is held back by partition 'slow'",
        "'events' left out late records",
    ]
    top = rig.top()
    assert "events 0 records 100% 1 1970-01-01T00:01:10Z partition 'slow', quiet for 6 s" in top
    assert "timed 2 0 1970-01-01T00:01:10Z events" in top
    if workers == 1:
        metrics = rig.metrics()
        assert metrics["watermark_timestamp_seconds", "timed"] == 70
    view = rig.run_for(3).look()
    assert view.state.rows[0][-1] == "nothing: all are idle"
    assert "held back" not in view.headline
