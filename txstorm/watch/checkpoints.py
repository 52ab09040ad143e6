"""What the workers say of their checkpoints: the last one, any that is overdue, and recoveries."""

from collections.abc import Iterator, Sequence

from txstorm import wording
from txstorm.watch.scene import Scene
from txstorm.watch.view import CheckpointView, Finding
from txstorm.worker import CheckpointStatus

# Checkpoints are overdue once two intervals and this many seconds have passed without one.
GRACE = 5.0
_MOST_OBSTACLES = 3


def last_checkpoint(scene: Scene, has_ended: bool) -> CheckpointView | None:
    """None if the topology has no checkpoints."""
    if not (known := _known(scene)):
        return None
    latest = max(known, key=lambda each: (each.last.number, each.last.time))
    last, age = latest.last, None if has_ended else latest.age
    if not last.number:
        return CheckpointView("No checkpoint was taken." if has_ended else "No checkpoint yet.")
    facts = [f"{wording.age(age)} ago"] if age is not None else []
    facts.append(wording.amount(last.size, "bytes"))
    if last.pause:
        facts.append(f"paused the sources for {wording.duration(last.pause)}")
    text = f"Checkpoint {last.number}: {', '.join(facts)}."
    if last.resumed_from:
        text += f" Resumed from checkpoint {last.resumed_from}."
    return CheckpointView(text, last.number, age, last.size, last.pause, last.resumed_from)


def _known(scene: Scene) -> list[CheckpointStatus]:
    """From the workers that answer, or if none does, from their last answers."""
    statuses = scene.statuses.values() or [each.latest for each in scene.known.values()]
    return [status.checkpoints for status in statuses if status and status.checkpoints]


def overdue(scene: Scene) -> Iterator[Finding]:
    """None is due while a worker starts, stops or is lost, nor during the end of input."""
    phases = {status.phase for status in scene.statuses.values()}
    if "running" not in phases or phases - {"running", "exhausted"}:
        return
    if any(worker.state not in ("up", "unwatched") for worker in scene.workers.values()):
        return
    known = _known(scene)
    age = min((each.age for each in known), default=0)
    if known and age >= 2 * known[0].interval + GRACE:
        detail = f"There has been none for {wording.age(age)}, so the sinks commit nothing."
        detail += f" {_explain_delay(known)}"
        yield Finding("warning", "checkpoint", "", "Checkpoints are overdue", detail)


def _explain_delay(known: Sequence[CheckpointStatus]) -> str:
    steps, paused = {each.step for each in known}, max(each.paused_for for each in known)
    obstacles = [*dict.fromkeys(each.obstacle for each in known if each.obstacle)]
    cause = "; ".join(obstacles[:_MOST_OBSTACLES])
    if paused:
        cause = cause or "the topology has yet to go quiet"
        return f"The sources have been paused for {wording.age(paused)}: {cause}."
    if "write" in steps and not cause:
        return "The store is slow to take the checkpoint's files."
    if "commit" in steps or cause:
        lead = "The checkpoint is stored" if "commit" in steps else "The last pause timed out"
        return f"{lead}: {cause or 'it is being committed'}."
    return "The log of the worker that has task 1 may say why."


def recoveries(scene: Scene) -> Iterator[Finding]:
    recovered = [each for each in _known(scene) if each.recoveries]
    if not recovered:
        return
    # All go back at about the same time, and the one that had a fault knows the real cause.
    latest = max(recovered, key=lambda each: each.recovery_time + GRACE * each.was_own_fault)
    detail = wording.sentence(latest.recovery_cause or "the attempt has ended")
    if any(status.phase == "starting" for status in scene.statuses.values()):
        yield Finding("warning", "checkpoint", "", "Going back to the last checkpoint", detail)
    else:
        count = max(each.recoveries for each in recovered)
        times = "once" if count == 1 else f"{count:,} times"
        detail += " The totals include the work that was done again."
        yield Finding("note", "failed", "", f"The run went back to a checkpoint {times}", detail)
