"""A worker's status as Prometheus metrics."""

from collections.abc import Iterator
from typing import NamedTuple, get_type_hints

from prometheus_client.metrics_core import Metric

from txstorm.worker import (
    CheckpointStatus,
    ComponentInfo,
    ComponentStats,
    ExecutorStatus,
    Phase,
    Status,
)

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"

# The fields of `ComponentStats` that are marked as `Exposed`.
_COUNTS = {
    name: hint.__metadata__[0]
    for name, hint in get_type_hints(ComponentStats, include_extras=True).items()
    if hasattr(hint, "__metadata__")
}
_FAMILIES = {
    "emitted": ("counter", "Emits, by stream."),
    "transferred": ("counter", "Copies of those emits that tasks were sent."),
    **{name: ("counter", exposed.meaning) for name, exposed in _COUNTS.items()},
    "latency_seconds": ("summary", "A sample of the time in process, or from emit to ack."),
    "queued_tuples": ("gauge", "Tuples in a bolt's receive queue."),
    "queue_fill_ratio": ("gauge", "How full the fullest part of that queue is."),
    "pending_tuples": ("gauge", "Tuples that are emitted or taken, and not yet acked or failed."),
    "window_tuples": ("gauge", "How many a spout may have pending."),
    "busy_seconds": ("counter", "Time in the component's calls."),
    "blocked_seconds": ("counter", "Time spent waiting for room in another component's queue."),
    "window_full_seconds": ("counter", "Time that a spout spent waiting for acks."),
    "stuck_seconds": ("gauge", "How long it has been stuck in one call, or 0."),
    "exceptions": ("counter", "Exceptions that a task raised, by method."),
    "source_lag": ("gauge", "How much a source has left to read, in its unit."),
    "source_input_size": ("gauge", "The whole of a finite source's input, in that unit."),
    "state_keys": ("gauge", "Keys in a stateful bolt's state."),
    "watermark_timestamp_seconds": ("gauge", "How far event time has come."),
    "idle_partitions": ("gauge", "A source's partitions that no longer hold its watermark back."),
    "checkpoint_number": ("gauge", "That of the last checkpoint, or 0."),
    "checkpoint_age_seconds": ("gauge", "Time since it, or since the attempt began."),
    "checkpoint_size_bytes": ("gauge", "What a recovery from it would read."),
    "checkpoint_pause_seconds": ("gauge", "For how long it paused the sources."),
    "recoveries": ("counter", "How often the worker has gone back to a checkpoint."),
    "link_up": ("gauge", "Whether another worker is linked and answering."),
    "link_queued_tuples": ("gauge", "Tuples that wait to go to it."),
    "link_last_failure_timestamp_seconds": ("gauge", "When that link last failed."),
    "certificate_remaining_seconds": ("gauge", "Time until a key store or trust store expires."),
    "worker_phase": ("gauge", "1 for the phase that the worker is in."),
    "worker_dropped": ("counter", "Tuples that were dropped, and that no spout was told of."),
    "worker_errors": ("counter", "Survived exceptions that no replay makes up for."),
    "worker_cpu_seconds": ("counter", "The processor time of the worker."),
    "worker_start_time_seconds": ("gauge", "When it started."),
}

_Sample = tuple[str, float, dict[str, str]]


class StatusCollector(NamedTuple):
    status: Status

    def collect(self) -> Iterator[Metric]:
        families = {
            name: Metric(f"txstorm_{name}", meaning, kind)
            for name, (kind, meaning) in _FAMILIES.items()
        }
        common = {"topology": self.status.topology, "worker": self.status.address}
        for name, value, labels in self._samples():
            family = name if name in families else name.rpartition("_")[0]
            families[family].add_sample(f"txstorm_{name}", common | labels, value)
        yield from families.values()

    def _samples(self) -> Iterator[_Sample]:
        status = self.status
        names = {task: part.name for part in status.components for task in part.tasks}
        parts = {part.name: part for part in status.components}
        for executor in status.executors:
            own = {"component": executor.component, "task": str(executor.tasks[0])}
            of_state = _state_samples(executor.counts, parts[executor.component])
            for name, value, labels in *_executor_samples(executor, names), *of_state:
                yield name, value, own | labels
        if status.checkpoints:
            yield from _checkpoint_samples(status.checkpoints)
        for link in status.links:
            peer = {"peer": link.peer}
            yield "link_up", link.state == "up", peer
            yield "link_queued_tuples", link.queued, peer
            if link.failed_seconds_ago is not None:
                when = status.now - link.failed_seconds_ago
                yield "link_last_failure_timestamp_seconds", round(when, 3), peer
        for file, end in status.certificate_expiries.items():
            yield "certificate_remaining_seconds", round(end - status.now), {"file": file}
        for phase in (phase.name.lower() for phase in Phase):
            yield "worker_phase", phase == status.phase, {"phase": phase}
        yield "worker_dropped_total", status.dropped, {}
        yield "worker_errors_total", status.errors, {}
        yield "worker_cpu_seconds_total", status.cpu_seconds, {}
        yield "worker_start_time_seconds", status.started, {}


def _checkpoint_samples(checkpoints: CheckpointStatus) -> Iterator[_Sample]:
    yield "checkpoint_number", checkpoints.last.number, {}
    yield "checkpoint_age_seconds", round(checkpoints.age, 3), {}
    yield "checkpoint_size_bytes", checkpoints.last.size, {}
    yield "checkpoint_pause_seconds", checkpoints.last.pause, {}
    yield "recoveries_total", checkpoints.recoveries, {}


def _state_samples(counts: ComponentStats, part: ComponentInfo) -> Iterator[_Sample]:
    if part.role == "source":
        unit = {"unit": part.lag_unit or ""}
        yield "source_lag", counts.lag, unit
        if counts.input_size:
            yield "source_input_size", counts.input_size, unit
        yield "dead_lettered_total", counts.dead_lettered, {}
    elif part.role == "stateful":
        yield "state_keys", counts.keys, {}
    if watermark := counts.watermark:
        if watermark.time is not None:
            yield "watermark_timestamp_seconds", watermark.time, {}
        if part.kind == "spout":
            yield "idle_partitions", watermark.idle, {}


def _executor_samples(executor: ExecutorStatus, names: dict[int, str]) -> Iterator[_Sample]:
    counts, times = executor.counts, executor.times
    for stream, emitted in counts.emitted.items():
        yield "emitted_total", emitted, {"stream": stream}
        yield "transferred_total", counts.transferred[stream], {"stream": stream}
    kind = "bolt" if executor.pending_limit is None else "spout"
    for name, exposed in _COUNTS.items():
        if exposed.only_for in (None, kind):
            yield f"{name}_total", getattr(counts, name), {}
    yield "latency_seconds_sum", counts.latency_total, {}
    yield "latency_seconds_count", counts.latency_samples, {}
    yield "pending_tuples", executor.pending, {}
    stuck = {each.task: each.seconds for each in executor.stuck}
    for task in executor.tasks:
        yield "busy_seconds_total", times.busy_by_task.get(task, 0), {"task": str(task)}
        yield "stuck_seconds", stuck.get(task, 0), {"task": str(task)}
    for raised in executor.raised:
        yield "exceptions_total", raised.count, {"task": str(raised.task), "method": raised.method}
    for blocker in sorted({names[task] for task in times.blocked}):
        seconds = sum(time for task, time in times.blocked.items() if names[task] == blocker)
        yield "blocked_seconds_total", seconds, {"by": blocker}
    if executor.pending_limit is None:
        yield "queued_tuples", executor.queued, {}
        yield "queue_fill_ratio", executor.fill, {}
    else:
        yield "window_tuples", executor.pending_limit, {}
        yield "window_full_seconds_total", times.at_limit, {}
