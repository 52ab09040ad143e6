"""Says what is wrong with a topology, what limits it, and who waits for whom.

Backpressure fills every queue upstream of a slow bolt, so a full queue proves nothing. What does is
where the time goes: the slow bolt is at work, and those before it are waiting for room or for acks.
"""

from collections.abc import Iterator
from statistics import fmean
from typing import NamedTuple

from msgspec.structs import replace

from txstorm import wording
from txstorm.watch.checkpoints import overdue, recoveries
from txstorm.watch.failures import failures
from txstorm.watch.history import Load
from txstorm.watch.scene import Scene
from txstorm.watch.stuck import stuck_tasks
from txstorm.watch.view import Finding
from txstorm.watch.watermarks import held_watermarks
from txstorm.worker import Status

# Shares of an executor's time, or of a core.
SATURATED = 0.75
BACKLOGGED = 0.5
THROTTLED = 0.25
WHOLE_CORE = 0.85
UNEVEN = 3  # A task stands out if it has this many times the others' time, or their tuples.

_NOTICEABLE = 0.001  # Seconds. A sample of shorter calls is mostly noise.
_LEVELS = ("error", "warning", "note")


class _Cause(NamedTuple):
    subject: str
    text: str


def diagnose(scene: Scene) -> list[Finding]:
    """The gravest first."""
    bottlenecks, failed = _slow_bolts(scene), [*recoveries(scene), *failures(scene)]
    findings = [*_workers(scene), *stuck_tasks(scene.statuses.values()), *_links(scene)]
    findings += [finding for finding in failed if finding.kind != "failed"]
    findings += overdue(scene)
    findings += [_explain_slow_bolt(scene, loads) for loads in bottlenecks.values()]
    findings += [*_throttles(scene, bottlenecks), *held_watermarks(scene)]
    past = [finding for finding in failed if finding.kind == "failed"]
    return _gravest_first([*findings, *past, *(() if findings else _slow_spouts(scene))])


def post_mortem(scene: Scene) -> list[Finding]:
    """What went wrong in a run that has ended."""
    statuses = [history.total for history in scene.known.values() if history.total]
    findings = [_failure_of(status) for status in statuses if status.failure]
    findings += stuck_tasks(statuses, has_ended=True)
    findings += [replace(finding, level="warning") for finding in failures(scene)]
    findings += recoveries(scene)
    final = {status.address for status in statuses if status.is_last}
    for address, worker in scene.workers.items():
        if address not in final and worker.state != "unwatched":
            title = f"Worker {address} gave no final totals"
            part = "counted up to its last answer" if address in scene.known else "missing"
            findings.append(Finding("note", "worker", address, title, f"Its part is {part}."))
    return _gravest_first(findings)


def _gravest_first(findings: list[Finding]) -> list[Finding]:
    return sorted(findings, key=lambda finding: _LEVELS.index(finding.level))


def throttled_share(load: Load) -> float:
    return min(1, load.at_limit + sum(load.blocked.values()))


def _workers(scene: Scene) -> Iterator[Finding]:
    for address, worker in scene.workers.items():
        holds = f" It runs {wording.listed(worker.components)}." if worker.components else ""
        status, title = scene.statuses.get(address), f"Worker {address} is {worker.state}"
        if worker.state in ("down", "frozen"):
            detail = wording.sentence(worker.detail)
            if worker.state == "frozen":
                detail += " It is stopped or cut off, or a call blocks it."
            yield Finding("error", "worker", address, title, detail + holds)
        elif status and status.failure:
            yield _failure_of(status)
        elif status and (stuck := status.stuck_reactor) and not _has_culprit(status):
            title = f"Worker {address} is frozen"
            detail = f"Its reactor has not turned for {stuck.seconds:.0f} s.{holds}"
            yield Finding("error", "worker", address, title, detail, stack=stuck.stack)


def _failure_of(status: Status) -> Finding:
    title = f"Worker {status.address} has failed"
    return Finding("error", "worker", status.address, title, f"{status.failure}.")


def _has_culprit(status: Status) -> bool:
    return any(stuck.holds_reactor for each in status.executors for stuck in each.stuck)


def _links(scene: Scene) -> Iterator[Finding]:
    for address, link in scene.broken_links():
        title = f"The link from {address} to {link.peer} is {link.state}"
        reason = link.last_failure or "it is still connecting"
        if link.state == "silent":
            reason = "it is connected, but nothing is confirmed"
        detail = f"{wording.sentence(reason)} Tuples waiting: {link.queued:,}."
        yield Finding("error", "link", address, title, detail, cause=link.peer)


def _slow_bolts(scene: Scene) -> dict[str, list[Load]]:
    """The executors that cannot keep up, by component."""
    waiting_spouts = {load.component for load in scene.loads if load.at_limit >= THROTTLED}
    awaited = {name for spout in waiting_spouts for name in scene.downstream_of(spout)}
    slow: dict[str, list[Load]] = {}
    for name, part in scene.components.items():
        for load in scene.loads_of(name) if part.kind == "bolt" else ():
            # A small pending limit leaves no queue, even at the bolt that it is waiting for.
            is_needed = load.backlogged >= BACKLOGGED or name in awaited
            if load.busy >= SATURATED and is_needed and not load.now.stuck:
                slow.setdefault(name, []).append(load)
    # A bolt that outruns a later one is not the limit, however hard it works.
    behind = {name for name in slow if any(load.backlogged >= BACKLOGGED for load in slow[name])}
    after = {name: scene.downstream_of(name) for name in slow}
    return {
        name: loads
        for name, loads in slow.items()
        if not any(name not in after[later] for later in after[name] & behind)
        if name in behind or not behind
    }


def _explain_slow_bolt(scene: Scene, slow: list[Load]) -> Finding:
    worst = max(slow, key=lambda load: load.busy)
    name, loads = worst.component, scene.loads_of(worst.component)
    if uneven := _explain_uneven_tasks(loads, slow):
        advice = uneven
    elif (scene.workers[worst.worker].cpu or 0) >= WHOLE_CORE:
        advice = "Its worker uses a whole core, so spread the work over more workers."
    elif scene.components[name].runs_on == "reactor":
        advice = "Raise its concurrency, and see that it awaits and never blocks."
    else:
        advice = "Raise its par, or make it faster."
    queued = sum(load.now.queued for load in loads)
    detail = f"It is busy {worst.busy:.0%} of the time, with {queued:,} queued. {advice}"
    return Finding("warning", "bottleneck", name, f"{name!r} is the bottleneck", detail)


def _explain_uneven_tasks(loads: list[Load], slow: list[Load]) -> str | None:
    """Name the tasks that take most of a bolt's time, if their calls or their input say why."""
    busy = {task: share for load in loads for task, share in load.busy_by_task.items()}
    most = max(share for load in slow for share in load.busy_by_task.values())
    hot = [task for task in busy if busy[task] >= most / 2]
    cold = [task for task in busy if task not in hot]
    if not cold or fmean(busy[task] for task in cold) * UNEVEN > most:
        return None
    who = f"Most of that time goes to {wording.tasks(hot)}"
    counts = {task: its for load in loads for task, its in load.now.by_task.items()}
    latency = {task: its.latency for task, its in counts.items() if its.latency is not None}
    theirs, others = ([latency[task] for task in each if task in latency] for each in (hot, cold))
    if theirs and others and fmean(theirs) >= max(UNEVEN * fmean(others), _NOTICEABLE):
        return (
            f"{who}, where a tuple takes {wording.duration(fmean(theirs))}, against "
            f"{wording.duration(fmean(others))} in the other tasks."
        )
    executed = {task: count for load in loads for task, count in load.executed_by_task.items()}
    taken, usual = (fmean(executed.get(task, 0) for task in each) for each in (hot, cold))
    if taken >= UNEVEN * max(1, usual):
        return f"{who}, with far more tuples than the other tasks: look for a hot key."
    # Tasks that share a thread take turns, so a few long calls may only seem uneven.
    is_alone = all(load in slow or load.busy < SATURATED / 2 for load in loads) and loads != slow
    return f"{who}." if is_alone else None


def _slow_spouts(scene: Scene) -> Iterator[Finding]:
    for name, part in scene.components.items():
        loads = [load for load in scene.loads_of(name) if load.now.state != "paused"]
        busy = max((load.busy for load in loads if load.emitted), default=0)
        if part.kind == "spout" and busy >= SATURATED:
            doing = "reading" if part.role == "source" else "in next_tuple"
            detail = f"It is {doing} {busy:.0%} of the time, and the bolts keep up with it."
            yield Finding("note", "bottleneck", name, f"{name!r} sets the pace", detail)


def _throttles(scene: Scene, bottlenecks: dict[str, list[Load]]) -> Iterator[Finding]:
    for name in scene.components:
        load = max(scene.loads_of(name), key=throttled_share, default=None)
        if load is None or throttled_share(load) < THROTTLED:
            continue
        if load.at_limit >= sum(load.blocked.values()):
            cause = _cause_of_full_limit(scene, load, bottlenecks)
            wait = f"for acks, at its pending limit with {load.now.pending:,} in flight"
        else:
            task = _blocker(load)
            cause = _cause_of_full_channel(scene, load, task)
            wait = f"for room in the queue of {scene.component_of[task]!r}"
        title = f"{name!r} is throttled by {cause.text}"
        detail = f"It waits {throttled_share(load):.0%} of the time {wait}."
        yield Finding("note", "throttled", name, title, detail, cause.subject)


def _blocker(load: Load) -> int:
    return max(load.blocked, key=load.blocked.__getitem__)


def _cause_of_full_channel(scene: Scene, load: Load, task: int) -> _Cause:
    """Follow the waits downstream, to the first executor that is not mostly waiting itself."""
    passed = {load}
    while True:
        if outage := _outage(scene, {load.worker}, {scene.worker_of[task]}):
            return outage
        blocker = scene.load_of.get(task)
        if blocker is None or blocker in passed or blocker.now.stuck:
            return _component(scene.component_of[task])
        if sum(blocker.blocked.values()) < THROTTLED:
            if blocker.backlogged < BACKLOGGED and blocker.worker != load.worker:
                return _link(load.worker, blocker.worker)  # The tuples wait at the sender's end.
            return _component(_busiest_in_cycle(scene, blocker).component)
        passed.add(blocker)
        load, task = blocker, _blocker(blocker)


def _busiest_in_cycle(scene: Scene, member: Load) -> Load:
    """While any member of a cycle is behind, the others take no new input."""
    name = member.component
    cycle = {other for other in scene.downstream_of(name) if name in scene.downstream_of(other)}
    loads = [member, *(load for load in scene.loads if load.component in cycle)]
    return max(loads, key=lambda load: (bool(load.now.stuck), load.busy))


def _cause_of_full_limit(scene: Scene, spout: Load, bottlenecks: dict[str, list[Load]]) -> _Cause:
    bolts = scene.downstream_of(spout.component)
    loads = [load for load in scene.loads if load.component in bolts]
    ackers = {at for task, at in scene.worker_of.items() if task not in scene.component_of}
    involved = {spout.worker, *ackers, *(at for bolt in bolts for at in scene.workers_of(bolt))}
    if stuck := [load for load in loads if load.now.stuck]:
        return _component(stuck[0].component)
    if outage := _outage(scene, involved, involved):
        return outage
    if slow := [load for load in loads if load in bottlenecks.get(load.component, ())]:
        return _component(max(slow, key=lambda load: load.now.queued).component)
    if blocked := [load for load in loads if sum(load.blocked.values()) >= THROTTLED]:
        return _cause_of_full_channel(scene, blocked[0], _blocker(blocked[0]))
    for bolt in (name for name in scene.components if name in bolts):
        held = scene.loads_of(bolt)
        if 2 * sum(load.now.pending for load in held) > spout.now.pending > 0:
            is_resting = fmean(load.busy for load in held) < THROTTLED
            if is_resting and scene.components[bolt].runs_on == "thread":
                return _Cause(bolt, f"{bolt!r}, which holds tuples without acking them")
    has_checkpoints = any(part.role for part in scene.components.values())
    if has_checkpoints and 2 * spout.now.pending < (spout.now.pending_limit or 0):
        return _Cause("", "checkpoints, which its acks wait for")
    return _Cause(spout.component, "its own pending limit")


def _outage(scene: Scene, senders: set[str], receivers: set[str]) -> _Cause | None:
    for address in sorted(receivers):
        status = scene.statuses.get(address)
        is_out = scene.workers[address].state not in ("up", "unwatched")
        if is_out or (status and status.stuck_reactor):
            return _Cause(address, f"worker {address}")
    for address, link in scene.broken_links():
        if address in senders and link.peer in receivers:
            return _link(address, link.peer)
    return None


def _component(name: str) -> _Cause:
    return _Cause(name, repr(name))


def _link(sender: str, receiver: str) -> _Cause:
    return _Cause(receiver, f"the link from {sender} to {receiver}")
