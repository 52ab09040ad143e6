"""Makes the view from the workers' histories."""

from collections.abc import Iterator, Sequence

from txstorm.watch.diagnosis import THROTTLED, diagnose, throttled_share
from txstorm.watch.history import History, Load
from txstorm.watch.scene import Scene, guide_among
from txstorm.watch.status import Component
from txstorm.watch.view import ComponentView, Edge, Finding, View, WorkerView


def picture(histories: Sequence[History]) -> View:
    guide = guide_among(histories)
    if guide is None:
        return _picture_of_nobody(histories)
    scene = Scene(guide, histories)
    findings = diagnose(scene)
    view = View(
        guide.topology,
        findings=findings,
        components=[_component(scene, part, findings) for part in guide.components],
        edges=[edge for part in guide.components for edge in _edges(scene, part)],
        workers=list(scene.workers.values()),
    )
    phases = {status.phase for status in scene.statuses.values()}
    states = {worker.state for worker in view.workers}
    if states <= {"ended", "unwatched"} or "finished" in phases:
        view.level, view.headline = "ended", "The run has ended"
    elif not scene.up and "frozen" not in states:
        view.level, view.headline = "error", "No worker answers: the run has ended, or they died"
    elif findings:
        view.level, view.headline = findings[0].level, findings[0].title
    elif "ended" in states or phases & {"draining", "stopped"}:
        view.level, view.headline = "note", "The spouts are paused while a worker stops"
    elif "starting" in states | phases:
        view.headline = "Starting"
    elif not all(history.is_measured for history in scene.up.values()):
        view.headline = "Measuring"
    elif "unwatched" in states:
        view.level, view.headline = "ok", "Nothing is wrong in the workers that are watched"
    else:
        view.level, view.headline = "ok", "Nothing is wrong"
    return view


def _picture_of_nobody(histories: Sequence[History]) -> View:
    workers = [
        WorkerView(each.address, each.trouble.state, str(each.trouble), [])
        for each in histories
        if each.trouble
    ]
    if any(worker.state == "starting" for worker in workers):
        return View()
    return View(level="error", headline="No worker answers", workers=workers)


def _component(scene: Scene, part: Component, findings: list[Finding]) -> ComponentView:
    loads = scene.loads_of(part.name)
    state = _state(scene, part.name, loads, findings)
    view = ComponentView(part.name, part.kind, part.runs_on, len(part.tasks), state)
    if not loads:
        return view
    view.emitted = sum(load.emitted for load in loads)
    view.acked = sum(load.acked for load in loads)
    view.failed = sum(load.failed for load in loads)
    if samples := sum(load.latency_samples for load in loads):
        view.latency = sum(load.latency_total for load in loads) / samples
    view.busy = max(load.busy for load in loads)
    view.throttled = max(map(throttled_share, loads))
    view.pending = sum(load.now.pending for load in loads)
    if part.kind == "spout":
        view.window = sum(load.now.window or 0 for load in loads)
    else:
        view.received = sum(sum(load.received) for load in loads)
        view.queued = sum(load.now.queued for load in loads)
        view.fill = max(load.now.fill for load in loads)
    return view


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
        if finding.subject == name:
            is_slow_spout = (finding.kind, finding.level) == ("bottleneck", "note")
            return "pacing" if is_slow_spout else finding.kind
    if "running" not in states:
        return max(states)
    return "running" if any(load.emitted or any(load.received) for load in loads) else "idle"


def _edges(scene: Scene, target: Component) -> Iterator[Edge]:
    loads = scene.loads_of(target.name)
    for index, each in enumerate(target.inputs):
        rate = sum(load.received[index] for load in loads) if loads else None
        is_full = any(
            sum(load.blocked.get(task, 0) for task in target.tasks) >= THROTTLED
            for load in scene.loads_of(each.component)
        )
        yield Edge(each.component, target.name, each.stream, each.grouping, rate, is_full)
