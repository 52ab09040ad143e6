"""Says what is wrong with a topology, what limits it, and who waits for whom.

Backpressure fills every queue upstream of a slow bolt, so a full queue proves nothing. What does is
where the time goes: the slow bolt is at work, and those before it are waiting for room or for acks.
"""

from collections.abc import Iterable, Iterator
from statistics import fmean
from typing import NamedTuple

from txstorm.watch.history import Load
from txstorm.watch.scene import Scene
from txstorm.watch.status import Status, Stuck
from txstorm.watch.view import Finding

# Shares of an executor's time, or of a core.
SATURATED = 0.75
BACKLOGGED = 0.5
THROTTLED = 0.25
WHOLE_CORE = 0.85

_LEVELS = ("error", "warning", "note")


class _Cause(NamedTuple):
    subject: str
    text: str


def diagnose(scene: Scene) -> list[Finding]:
    """The gravest first."""
    bottlenecks = _slow_bolts(scene)
    throttles = [*_throttles(scene, bottlenecks)]
    findings = [*_workers(scene), *_stuck(scene), *_links(scene)]
    findings += [_explain_slow_bolt(scene, loads) for loads in bottlenecks.values()]
    findings += [*_failures(scene), *throttles]
    if not findings:
        findings += _slow_spouts(scene)
    return sorted(findings, key=lambda finding: _LEVELS.index(finding.level))


def throttled_share(load: Load) -> float:
    return min(1, load.window_full + sum(load.blocked.values()))


def _workers(scene: Scene) -> Iterator[Finding]:
    for address, worker in scene.workers.items():
        holds = f" It runs {_listed(worker.components)}." if worker.components else ""
        status = scene.statuses.get(address)
        if worker.state == "down":
            detail = f"{_sentence(worker.detail)}{holds}"
            yield Finding("error", "worker", address, f"Worker {address} is down", detail)
        elif worker.state == "frozen":
            detail = f"{_sentence(worker.detail)} It is stopped or cut off, or a call blocks it."
            yield Finding("error", "worker", address, f"Worker {address} is frozen", detail + holds)
        elif status and status.failure:
            title = f"Worker {address} has failed"
            yield Finding("error", "worker", address, title, f"{status.failure}.")
        elif status and (stuck := status.stuck_reactor) and not _has_culprit(status):
            title = f"Worker {address} is frozen"
            detail = f"Its reactor has not turned for {stuck.seconds:.0f} s.{holds}"
            yield Finding("error", "worker", address, title, detail, stack=stuck.stack)


def _has_culprit(status: Status) -> bool:
    return any(each.stuck and each.stuck.holds_reactor for each in status.executors)


def _stuck(scene: Scene) -> Iterator[Finding]:
    for name in scene.components:
        stuck = [(load, load.now.stuck) for load in scene.loads_of(name) if load.now.stuck]
        if stuck:
            finding = _explain_stuck(scene, *max(stuck, key=lambda pair: pair[1].seconds))
            if len(stuck) > 1:
                finding.detail += f" {len(stuck)} of its executors are so."
            yield finding


def _explain_stuck(scene: Scene, load: Load, stuck: Stuck) -> Finding:
    name = load.component
    detail = (
        f"Task {load.now.tasks[0]}, on {load.worker}, has been in one call for "
        f"{stuck.seconds:.0f} s."
    )
    finding = Finding("error", "stuck", name, f"{name!r} is stuck", detail, stack=stuck.stack)
    if stuck.holds_reactor:
        finding.detail += " It does not await, so it blocks its whole worker."
    elif load.now.state == "initializing":
        finding.level, finding.title = "warning", f"{name!r} is still initializing"
    elif scene.components[name].kind == "spout" and not stuck.is_hung:
        finding.level, finding.title = "warning", f"{name!r} waits for its source, or is stuck"
    return finding


def _links(scene: Scene) -> Iterator[Finding]:
    for address, link in scene.broken_links():
        title = f"The link from {address} to {link.peer} is {link.state}"
        reason = link.last_failure or "it is still connecting"
        if link.state == "silent":
            reason = "it is connected, but nothing is confirmed"
        detail = f"{_sentence(reason)} Tuples waiting: {link.queued:,}."
        yield Finding("error", "link", address, title, detail, cause=link.peer)


def _failures(scene: Scene) -> Iterator[Finding]:
    for name, part in scene.components.items():
        loads = scene.loads_of(name)
        timed_out = sum(load.timed_out for load in loads)
        failed = sum(load.failed for load in loads)
        if timed_out:
            title = f"Tuples of {name!r} are timing out"
            yield Finding("warning", "failing", name, title, f"{timed_out:,.1f} a second.")
        elif failed and part.kind == "bolt":
            title = f"{name!r} is failing tuples"
            yield Finding("warning", "failing", name, title, f"{failed:,.1f} a second.")
    for address, history in scene.up.items():
        if dropped := history.rate_of("dropped"):
            title = f"Worker {address} is dropping tuples"
            detail = f"{dropped:,.1f} a second. Its log says why."
            yield Finding("warning", "failing", address, title, detail)


def _slow_bolts(scene: Scene) -> dict[str, list[Load]]:
    """The executors that cannot keep up, by component."""
    waiting_spouts = {load.component for load in scene.loads if load.window_full >= THROTTLED}
    awaited = {name for spout in waiting_spouts for name in scene.downstream_of(spout)}
    slow: dict[str, list[Load]] = {}
    for name, part in scene.components.items():
        for load in scene.loads_of(name) if part.kind == "bolt" else ():
            # A small window leaves no queue, even at the bolt that it is waiting for.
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
    others = [load.busy for load in loads if load not in slow]
    if others and max(others) < SATURATED / 2:
        advice = f"Task {worst.now.tasks[0]} does far more than others: look for a hot key."
    elif (scene.workers[worst.worker].cpu or 0) >= WHOLE_CORE:
        advice = "Its worker uses a whole core, so spread the work over more workers."
    elif scene.components[name].runs_on == "reactor":
        advice = "Raise its concurrency, and see that it awaits and never blocks."
    else:
        advice = "Raise its par, or make it faster."
    queued = sum(load.now.queued for load in loads)
    detail = f"It is busy {worst.busy:.0%} of the time, with {queued:,} queued. {advice}"
    return Finding("warning", "bottleneck", name, f"{name!r} is the bottleneck", detail)


def _slow_spouts(scene: Scene) -> Iterator[Finding]:
    for name, part in scene.components.items():
        busy = max((load.busy for load in scene.loads_of(name) if load.emitted), default=0)
        if part.kind == "spout" and busy >= SATURATED:
            detail = f"It is in next_tuple {busy:.0%} of the time, and the bolts keep up with it."
            yield Finding("note", "bottleneck", name, f"{name!r} sets the pace", detail)


def _throttles(scene: Scene, bottlenecks: dict[str, list[Load]]) -> Iterator[Finding]:
    for name in scene.components:
        loads = scene.loads_of(name)
        if not loads or max(map(throttled_share, loads)) < THROTTLED:
            continue
        load = max(loads, key=throttled_share)
        if load.window_full >= sum(load.blocked.values()):
            cause = _cause_of_full_window(scene, load, bottlenecks)
            wait = f"for acks, with its window of {load.now.window:,} full"
        else:
            task = _blocker(load)
            cause = _cause_of_full_lane(scene, load, task)
            wait = f"for room in the queue of {scene.component_of[task]!r}"
        title = f"{name!r} is throttled by {cause.text}"
        detail = f"It waits {throttled_share(load):.0%} of the time {wait}."
        yield Finding("note", "throttled", name, title, detail, cause.subject)


def _blocker(load: Load) -> int:
    return max(load.blocked, key=load.blocked.__getitem__)


def _cause_of_full_lane(scene: Scene, load: Load, task: int) -> _Cause:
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
    return max(loads, key=lambda load: (load.now.stuck is not None, load.busy))


def _cause_of_full_window(scene: Scene, spout: Load, bottlenecks: dict[str, list[Load]]) -> _Cause:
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
        return _cause_of_full_lane(scene, blocked[0], _blocker(blocked[0]))
    for bolt in (name for name in scene.components if name in bolts):
        held = scene.loads_of(bolt)
        if 2 * sum(load.now.pending for load in held) > spout.now.pending > 0:
            is_resting = fmean(load.busy for load in held) < THROTTLED
            if is_resting and scene.components[bolt].runs_on == "thread":
                return _Cause(bolt, f"{bolt!r}, which holds tuples without acking them")
    return _Cause(spout.component, "its own window")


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


def _listed(names: Iterable[str], most: int = 5) -> str:
    quoted = [repr(name) for name in names]
    rest = f" and {len(quoted) - most} more" if len(quoted) > most else ""
    return ", ".join(quoted[:most]) + rest


def _sentence(text: str) -> str:
    return f"{text[:1].upper()}{text[1:]}."
