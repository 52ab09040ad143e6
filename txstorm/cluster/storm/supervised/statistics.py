"""A worker's counts in the shape that Storm's UI shows: by window, then by stream."""

from collections import deque
from collections.abc import Callable, Mapping
from typing import Any

from msgspec.structs import astuple

from txstorm.cluster.storm.thrift import storm
from txstorm.topology.layout import Layout
from txstorm.topology.streams import OutputStream
from txstorm.worker import StreamStats, Worker

ALL_TIME = ":all-time"
WINDOWS = (600, 10800, 86400)
STEPS = 60  # A window slides by this part of its length at a time.

ByStream = Mapping[OutputStream, StreamStats]
ByExecutor = Mapping[range, ByStream]
"""Each executor's counts since the worker started."""


class Totals:
    """Counts since the worker started. Its own begin again at each recovery from a checkpoint."""

    def __init__(self, worker: Worker) -> None:
        self._worker, self._group = worker, worker.group
        self._earlier: ByExecutor = {}
        if worker.recovery is not None:
            worker.recovery.observers.append(self._follow_attempt)

    def _follow_attempt(self, ended: object) -> None:
        """Let go of the old executors now, or their state would stay beside the restored state."""
        self._earlier, self._group = self.read(), self._worker.group

    def read(self) -> ByExecutor:
        counts = self._group.stream_stats()
        for tasks, by_stream in self._earlier.items():
            for stream, earlier in by_stream.items():
                counts[tasks][stream] = StreamStats.total([earlier, counts[tasks][stream]])
        return counts


class Windows:
    """Keeps old counts, so that a window is a subtraction and tuples pay nothing for it."""

    def __init__(self, layout: Layout, read_counts: Callable[[], ByExecutor], now: float) -> None:
        self._layout = layout
        self._read_counts = read_counts
        self._history: dict[int, deque[tuple[float, ByExecutor]]] = {
            window: deque([(now, {})]) for window in WINDOWS
        }

    def slide(self, now: float) -> None:
        """Call it every few seconds."""
        for window, history in self._history.items():
            if now >= history[-1][0] + window / STEPS:
                history.append((now, self._read_counts()))
            while len(history) > 1 and history[1][0] <= now - window:
                history.popleft()

    def render(self) -> dict[Any, Any]:
        """An `ExecutorStats` for each `ExecutorInfo`."""
        starts = {str(window): history[0][1] for window, history in self._history.items()}
        starts[ALL_TIME] = {}
        return {
            storm.ExecutorInfo(tasks[0], tasks[-1]): self._render_executor(
                tasks, totals, {window: start.get(tasks, {}) for window, start in starts.items()}
            )
            for tasks, totals in self._read_counts().items()
        }

    def _render_executor(
        self, tasks: range, totals: ByStream, starts: Mapping[str, ByStream]
    ) -> Any:
        component = self._layout.component_of[tasks[0]]
        outputs = {stream: stream.name for stream in totals if stream.component == component.name}
        inputs = {
            stream: storm.GlobalStreamId(stream.component, stream.name)
            for stream in totals
            if stream in component.inputs
        }
        overall = StreamStats.total(totals.values())
        stream_stats = {window: _since(totals, start) for window, start in starts.items()}

        def count(name: str, keys: Mapping[OutputStream, Any]) -> dict[str, dict[Any, int]]:
            return {
                window: {key: getattr(part[stream], name) for stream, key in keys.items()}
                for window, part in stream_stats.items()
            }

        def mean(name: str, keys: Mapping[OutputStream, Any]) -> dict[str, dict[Any, float]]:
            """A stream that has no sample in the window borrows from the nearest that has."""
            return {
                window: {
                    key: _mean_ms(name, part[stream], totals[stream], overall)
                    for stream, key in keys.items()
                }
                for window, part in stream_stats.items()
            }

        if component.is_spout:
            spout = storm.SpoutStats(
                count("acked", outputs), count("failed", outputs), mean("ack", outputs)
            )
            specific = storm.ExecutorSpecificStats(spout=spout)
        else:
            bolt = storm.BoltStats(
                *(count("acked", inputs), count("failed", inputs), mean("ack", inputs)),
                *(count("executed", inputs), mean("execute", inputs)),
            )
            specific = storm.ExecutorSpecificStats(bolt=bolt)
        sent = count("emitted", outputs), count("transferred", outputs)
        return storm.ExecutorStats(*sent, specific, rate=1.0)


def _since(totals: ByStream, start: ByStream) -> ByStream:
    return {stream: totals[stream].since(start.get(stream, StreamStats())) for stream in totals}


def _mean_ms(name: str, *choices: StreamStats) -> float:
    for counts in choices:
        if samples := getattr(counts, f"{name}_samples"):
            return float(1000 * getattr(counts, f"{name}_seconds") / samples)
    return 0.0


def expire_windows(heartbeat: Any, now: float) -> bool:
    """Empty the windows that lie wholly after a worker's last heartbeat. Say if any changed."""
    expired = [str(window) for window in WINDOWS if now >= heartbeat.time_secs + window]
    changed = False
    for stats in heartbeat.executor_stats.values():
        specific = stats.specific.spout or stats.specific.bolt
        for by_window in stats.emitted, stats.transferred, *astuple(specific):
            for window in expired:
                changed = changed or bool(by_window[window])
                by_window[window] = {}
    return changed
