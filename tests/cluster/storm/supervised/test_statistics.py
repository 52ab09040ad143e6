import gc
import weakref
from contextlib import closing

from support.checkpoints import INTERVAL, CheckpointRig, counting, words
from support.rig import bolt, sink, source, topology
from txstorm import Stream
from txstorm.cluster.storm.supervised.statistics import Totals, Windows, expire_windows
from txstorm.cluster.storm.thrift import pack, storm, unpack
from txstorm.topology.layout import Layout
from txstorm.worker.monitoring.stream_stats import StreamStats


def render(layout, windows):
    """By component, and through the bytes that Nimbus reads."""
    beat = storm.ClusterWorkerHeartbeat("id", windows.render(), 0, 0)
    stats = unpack(storm.ClusterWorkerHeartbeat, pack(beat)).executor_stats
    return {layout.component_of[info.task_start].name: one for info, one in stats.items()}


def by_source(statistic):
    return {f"{key.component}:{key.stream}": n for key, n in statistic[":all-time"].items()}


def test_counts_are_exact_for_each_stream(rig):
    def sort(self, tup):
        self.emit(tup.values, stream="odd" if tup.values.n % 2 else "even")

    def judge(self, tup):
        (self.fail if tup.stream == "odd" and tup.values.n < 4 else self.ack)(tup)

    spout = source(range(7), finish=False).spec()
    streams = [Stream(["n"], name) for name in ("odd", "even")]
    sorter = bolt(sort, streams).spec(inputs=spout, config={"topology.tasks": 3})
    last = bolt(judge, (), auto_ack=False).spec(inputs=[sorter["odd"], sorter["even"]])
    rig.start(topology(s=spout, sorter=sorter, last=last, more=sink([]).spec(inputs=sorter["odd"])))
    rig.advance(2)
    stats = render(rig.layout, Windows(rig.layout, rig.workers[0].stream_stats, 0))

    assert stats.keys() == {"__acker", "s", "sorter", "last", "more"}
    assert stats["s"].specific.spout.acked[":all-time"] == {"default": 5}
    assert stats["s"].specific.spout.failed["600"] == {"default": 2}
    assert stats["sorter"].emitted["10800"] == {"odd": 3, "even": 4}
    assert stats["sorter"].transferred["86400"] == {"odd": 6, "even": 4}
    assert by_source(stats["sorter"].specific.bolt.executed) == {"s:default": 7}
    judged = stats["last"].specific.bolt
    assert by_source(judged.executed) == {"sorter:odd": 3, "sorter:even": 4}
    assert by_source(judged.acked) == {"sorter:odd": 1, "sorter:even": 4}
    assert by_source(judged.failed) == {"sorter:odd": 2, "sorter:even": 0}
    assert {one.rate for one in stats.values()} == {1.0}


def test_the_three_latencies_are_told_apart(rig):
    held = []

    def hold(self, tup):
        rig.clock.rightNow += 0.25
        held.append((self, tup))

    rig.clock.advance(1)
    spout = source([1], finish=False).spec()
    rig.start(topology(s=spout, b=bolt(hold, (), auto_ack=False).spec(inputs=spout)))
    rig.advance(2)
    ((instance, tup),) = held
    instance.ack(tup)
    rig.settle()
    stats = render(rig.layout, Windows(rig.layout, rig.workers[0].stream_stats, 0))
    assert by_source(stats["b"].specific.bolt.execute_ms_avg) == {"s:default": 250}
    assert by_source(stats["b"].specific.bolt.process_ms_avg) == {"s:default": 2250}
    assert stats["s"].specific.spout.complete_ms_avg["600"] == {"default": 2250}


def steady_spout(seconds, quiet_after):
    """One emit a second, and one sample of 5 ms at the start."""
    layout = Layout(topology(s=source([]).spec()), {})
    spout, counts = layout.components["s"], StreamStats()
    counts.time_ack(0.005)
    windows = Windows(
        layout, lambda: {spout.tasks: {spout.streams["default"]: StreamStats.total([counts])}}, 0
    )
    for now in range(5, seconds + 1, 5):
        counts.emitted += 5 * (now <= quiet_after)
        windows.slide(now)
    return layout, windows


def emitted(stats):
    return {window: counts.get("default") for window, counts in stats.emitted.items()}


def test_windows_slide_and_keep_a_bounded_history():
    layout, windows = steady_spout(100_800, quiet_after=100_800)
    stats = render(layout, windows)["s"]
    assert emitted(stats) == {"600": 600, "10800": 10800, "86400": 86400, ":all-time": 100_800}
    assert stats.specific.spout.complete_ms_avg["600"] == {"default": 5}
    assert [len(history) for history in windows._history.values()] == [61] * 3


def test_a_window_empties_when_the_work_stops():
    stats = render(*steady_spout(1000, quiet_after=300))["s"]
    assert emitted(stats) == {"600": 0, "10800": 300, "86400": 300, ":all-time": 300}


def test_a_finished_workers_windows_expire_once():
    beat = storm.ClusterWorkerHeartbeat("id", steady_spout(10, 10)[1].render(), 1000, 10)
    assert [expire_windows(beat, now) for now in (1599, 1600, 1601)] == [False, True, False]
    (stats,) = beat.executor_stats.values()
    assert emitted(stats) == {"600": None, "10800": 10, "86400": 10, ":all-time": 10}


def test_counts_go_on_from_where_an_attempt_left_them():
    with closing(CheckpointRig()) as rig:
        rig.polling = True
        rig.deal(counting(words(2, 10), {}, is_finite=False), 2, {INTERVAL: 0.1}).run_for(0.5)
        worker = rig.worker_at(1)
        windows, group = Windows(rig.layout, Totals(worker).read, 0), worker.group
        before = render(rig.layout, windows)
        windows.slide(600)
        rig.restart(2)
        rig.run_for(2)
        windows.slide(1200)
        after = render(rig.layout, windows)["source"].emitted
    assert worker.group is not group
    assert after[":all-time"] == before["source"].emitted[":all-time"]
    assert (after[":all-time"]["default"], after["600"]["default"]) == (10, 0)


def test_each_attempt_is_counted_and_let_go_without_a_reading():
    with closing(CheckpointRig()) as rig:
        rig.polling = True
        rig.deal(counting(words(2, 10), {}, is_finite=False), 2, {INTERVAL: 100}).run_for(0.5)
        worker = rig.worker_at(1)
        totals, first = Totals(worker), weakref.ref(worker.group)
        for _ in range(2):
            rig.restart(2)
            rig.run_for(2)
        rig._events.clear()
        gc.collect()
        assert first() is None
        counts = render(rig.layout, Windows(rig.layout, totals.read, 0))
    assert counts["source"].emitted[":all-time"]["default"] == 30
