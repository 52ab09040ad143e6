"""Makes the view from the workers' histories."""

from collections.abc import Iterator, Sequence
from math import floor

from txstorm import wording
from txstorm.watch.checkpoints import last_checkpoint
from txstorm.watch.diagnosis import THROTTLED, diagnose, post_mortem, throttled_share
from txstorm.watch.history import History, Load, Totals
from txstorm.watch.scene import Scene, guide_among
from txstorm.watch.view import (
    ComponentView,
    Edge,
    Ending,
    Finding,
    Table,
    View,
    ViewLevel,
    WorkerView,
)
from txstorm.watch.watermarks import describe_holder, show_watermark
from txstorm.worker import ComponentInfo, Status

# The first are always shown, and the others once a component has any.
_USUAL_TOTALS = ("executed", "emitted", "acked", "failed", "exceptions")
_RARE_TOTALS = ("retried", "dead_lettered", "timed_out", "replayed", "dismissed", "lost", "skipped")
_HOLDER = "held back by"
_STATE_HEADINGS = ("lag", "read", "keys", "late", "watermark", _HOLDER)


def picture(histories: Sequence[History], ending: Ending | None = None) -> View:
    """With an `ending`, no history may be that of a worker that is up."""
    guide = guide_among(histories)
    view = _picture_of_nobody(histories) if guide is None else _picture(guide, histories, ending)
    if ending is not None:
        view.level, view.ending = "ended", ending
        view.headline = f"The run has ended: {ending.text}"
    return view


def _picture(guide: Status, histories: Sequence[History], ending: Ending | None) -> View:
    scene = Scene(guide, histories)
    workers = list(scene.workers.values())
    # A worker that still answers has not ended, whatever its phase: `cleanup` may hang.
    has_ended = ending is not None or {each.state for each in workers} <= {"ended", "unwatched"}
    findings = post_mortem(scene) if has_ended else diagnose(scene)
    parts = [_component(scene, part, findings, has_ended) for part in guide.components]
    rare = [name for name in _RARE_TOTALS if any(part.totals.get(name) for part in parts)]
    total_names = [*_USUAL_TOTALS, *rare]
    level: ViewLevel
    level, headline = ("ended", "The run has ended") if has_ended else _headline(scene, findings)
    edges = [edge for part in guide.components for edge in _edges(scene, part)]
    view = View(guide.topology, level, headline, findings, parts, edges, workers, total_names)
    view.checkpoint, view.state = last_checkpoint(scene, has_ended), _state_table(parts)
    return view


def _headline(scene: Scene, findings: list[Finding]) -> tuple[ViewLevel, str]:
    phases = {status.phase for status in scene.statuses.values()}
    states = {worker.state for worker in scene.workers.values()}
    if not scene.up and "frozen" not in states:
        return "error", "No worker answers: the run has ended, or they died"
    if findings and findings[0].kind != "failed":
        return findings[0].level, findings[0].title
    if "finished" in phases:
        return "note", "The input has ended, and the workers are cleaning up"
    if "ended" in states or phases & {"draining", "stopped"}:
        return "note", "The spouts are paused while a worker stops"
    if findings:
        return "note", f"Earlier: {findings[0].title}"
    if "starting" in states | phases:
        return "waiting", "Starting"
    if not all(history.is_measured for history in scene.up.values()):
        return "waiting", "Measuring"
    if "unwatched" in states:
        return "ok", "Nothing is wrong in the workers that are watched"
    return "ok", "Nothing is wrong"


def _picture_of_nobody(histories: Sequence[History]) -> View:
    workers = [
        WorkerView(each.address, each.trouble.state, str(each.trouble), [])
        for each in histories
        if each.trouble
    ]
    if any(worker.state == "starting" for worker in workers):
        return View()
    return View(level="error", headline="No worker answers", workers=workers)


def _component(
    scene: Scene, part: ComponentInfo, findings: list[Finding], has_ended: bool
) -> ComponentView:
    loads = scene.loads_of(part.name)
    state = "ended" if has_ended else _state(scene, part.name, loads, findings)
    view = ComponentView(part.name, part.kind, part.runs_on, len(part.tasks), state)
    view.role, view.lag_unit = part.role, part.lag_unit
    if totals := scene.totals.get(part.name):
        view.totals, view.latency = _totals(part, totals), totals.counts.latency
        if part.role == "source":
            view.lag, view.progress = totals.counts.lag, totals.counts.progress
        elif part.role == "stateful":
            view.keys = totals.counts.keys
        view.watermark = totals.counts.watermark
    if not loads:
        return view
    view.emitted = sum(load.emitted for load in loads)
    if samples := sum(load.latency_samples for load in loads):
        view.latency = sum(load.latency_total for load in loads) / samples
    view.busy = max(load.busy for load in loads)
    view.throttled = max(map(throttled_share, loads))
    if part.role == "source":  # Its tuples are not tracked.
        return view
    view.acked = sum(load.acked for load in loads)
    view.failed = sum(load.failed for load in loads)
    view.pending = sum(load.now.pending for load in loads)
    if part.kind == "spout":
        view.pending_limit = sum(load.now.pending_limit or 0 for load in loads)
    else:
        view.received = sum(sum(load.received) for load in loads)
        view.queued = sum(load.now.queued for load in loads)
        view.fill = max(load.now.fill for load in loads)
    return view


def _totals(part: ComponentInfo, totals: Totals) -> dict[str, int]:
    counts = totals.counts
    named = {name: getattr(counts, name) for name in ("acked", "failed", "late", *_RARE_TOTALS)}
    named["emitted"] = sum(counts.emitted.values())
    named["exceptions"] = sum(raised.count for raised in totals.raised)
    if part.role == "source":
        del named["acked"], named["failed"]
    return named if part.kind == "spout" else {"executed": counts.executed} | named


def _state_table(parts: list[ComponentView]) -> Table:
    """A column that no component has is left out."""
    cells = {part.name: its for part in parts if (its := dict(_state_cells(part)))}
    headings = [name for name in _STATE_HEADINGS if any(name in its for its in cells.values())]
    rows = [[name, *(its.get(each, "") for each in headings)] for name, its in cells.items()]
    return Table(headings, rows, prose=[_HOLDER])


def _state_cells(part: ComponentView) -> Iterator[tuple[str, str]]:
    if part.lag is not None:
        yield "lag", wording.amount(part.lag, part.lag_unit or "")
    if part.progress is not None:
        yield "read", f"{floor(100 * part.progress)}%"
    if part.keys is not None:
        yield "keys", f"{part.keys:,}"
    if part.watermark is not None:
        yield "late", f"{part.totals['late']:,}"
        yield "watermark", show_watermark(part.watermark.time)
        if part.state != "ended":
            yield _HOLDER, describe_holder(part.watermark, part.kind == "spout")


def _state(scene: Scene, name: str, loads: list[Load], findings: list[Finding]) -> str:
    hosts = {scene.workers[address].state for address in scene.workers_of(name)}
    states = {load.now.state for load in loads}
    if outage := hosts & {"down", "frozen"}:
        return min(outage)
    if not loads:
        return min(hosts, default="unwatched")
    if "initializing" in states:
        return "initializing"
    for finding in findings:
        if finding.subject == name and finding.kind != "failed":
            is_slow_spout = (finding.kind, finding.level) == ("bottleneck", "note")
            return "pacing" if is_slow_spout else finding.kind
    if "running" not in states:
        return max(states)
    return "running" if any(load.emitted or any(load.received) for load in loads) else "idle"


def _edges(scene: Scene, target: ComponentInfo) -> Iterator[Edge]:
    loads, totals = scene.loads_of(target.name), scene.totals.get(target.name)
    for index, each in enumerate(target.inputs):
        rate = sum(load.received[index] for load in loads) if loads else None
        is_full = any(
            sum(load.blocked.get(task, 0) for task in target.tasks) >= THROTTLED
            for load in scene.loads_of(each.component)
        )
        total = totals.received[index] if totals else None
        yield Edge(each.component, target.name, each.stream, each.grouping, rate, is_full, total)
