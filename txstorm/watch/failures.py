"""Findings of exceptions, and of tuples that failed, timed out or were dropped.

These come from totals and not from rates, so each stays on show for the rest of the run. It is a
warning while the trouble goes on, and afterwards a note in the past tense.
"""

from collections.abc import Iterator
from math import inf

from txstorm import wording
from txstorm.topology.specs import DEAD_LETTERS, LATE
from txstorm.watch.history import Totals, merge_raised
from txstorm.watch.scene import Scene
from txstorm.watch.view import Finding
from txstorm.worker import ComponentStats, Raised

RECENT = 60.0  # Seconds.
_TAKE_TUPLES = ("process", "process_many", "process_batch")


def failures(scene: Scene) -> Iterator[Finding]:
    for name, totals in scene.totals.items():
        by_method = sorted(merge_raised(totals.raised, _method), key=_method)
        yield from (_exceptions(scene, name, totals, last) for last in by_method)
        if scene.components[name].kind == "spout":
            yield from _spout_failures(scene, name, totals.counts)
        elif totals.counts.failed and not any(one.method in _TAKE_TUPLES for one in by_method):
            titles = f"{name!r} is failing tuples", f"{name!r} has failed tuples"
            yield _finding(name, _is_failing(scene, name), titles, _fates(totals.counts))
        yield from _left_out(scene, name, totals.counts)
        if replayed := totals.counts.replayed:  # Only a note, since the fault is another's.
            detail = f"{wording.count(replayed, 'replay')} in all."
            yield Finding("note", "failed", name, f"{name!r} may have repeated work", detail)
    for address, history in scene.known.items():
        if history.total and (dropped := history.total.dropped):
            titles = f"Worker {address} is dropping tuples", f"Worker {address} has dropped tuples"
            goes_on = address in scene.up and history.since_growth("dropped") < RECENT
            yield _finding(address, goes_on, titles, f"{dropped:,} in all. Its log says why.")


def _method(raised: Raised) -> str:
    return raised.method


def _finding(subject: str, goes_on: bool, titles: tuple[str, str], detail: str) -> Finding:
    if goes_on:
        return Finding("warning", "failing", subject, titles[0], detail)
    return Finding("note", "failed", subject, titles[1], detail)


def _exceptions(scene: Scene, name: str, totals: Totals, last: Raised) -> Finding:
    tasks = {one.task for one in totals.raised if one.method == last.method}
    status = scene.statuses.get(scene.worker_of.get(last.task, ""))
    ago = max(0, status.now - last.time) if status else inf
    # A tick or a batch may come less often than every minute, and raise each time.
    goes_on = ago < max(RECENT, 2 * (last.gap or 0))
    detail = f"{wording.count(last.count, 'exception')} in {wording.tasks(tasks)}."
    if status:
        detail += f" The last was {wording.age(ago)} ago."
    if last.method in _TAKE_TUPLES:
        goes_on = goes_on or _is_failing(scene, name)
        detail += f" {_fates(totals.counts)}"
    what = f"{last.type} in {last.method}"
    titles = f"{name!r} is raising {what}", f"{name!r} raised {what}"
    finding = _finding(name, goes_on, titles, detail)
    finding.error = f"{last.type}: {last.message}" if last.message else last.type
    finding.stack = last.stack
    return finding


def _is_failing(scene: Scene, bolt: str) -> bool:
    """Whether it has failed a tuple lately, or has acked none since it last failed one."""
    for load in scene.loads_of(bolt):
        history, task, counts = scene.up[load.worker], load.now.tasks[0], load.now.counts
        failed, acked = history.since_growth("failed", task), history.since_growth("acked", task)
        if failed < RECENT or failed < acked or (counts.failed and not counts.acked):
            return True
    return False


def _fates(counts: ComponentStats) -> str:
    text = f"Of {wording.count(counts.executed, 'tuple')}, it has failed {counts.failed:,}"
    if counts.dead_lettered:
        text += f" and sent {counts.dead_lettered:,} to its dead letters"
    return f"{text}. Retries: {counts.retried:,}." if counts.retried else f"{text}."


def _spout_failures(scene: Scene, name: str, counts: ComponentStats) -> Iterator[Finding]:
    for total, present, past in (
        ("lost", "are failing for good", "have failed for good"),
        ("timed_out", "are timing out", "have timed out"),
    ):
        if number := getattr(counts, total):
            titles = f"Tuples of {name!r} {present}", f"Tuples of {name!r} {past}"
            yield _finding(name, _is_growing(scene, name, total), titles, f"{number:,} in all.")


def _left_out(scene: Scene, name: str, counts: ComponentStats) -> Iterator[Finding]:
    """Records that went to a stream which nothing reads."""
    for total, kind, stream in ("skipped", "bad", DEAD_LETTERS), ("late_unread", "late", LATE):
        if number := getattr(counts, total):
            titles = f"{name!r} is leaving out {kind} records", f"{name!r} left out {kind} records"
            detail = f"{number:,} in all. To keep them, give a sink its stream {stream!r}."
            yield _finding(name, _is_growing(scene, name, total), titles, detail)


def _is_growing(scene: Scene, name: str, total: str) -> bool:
    return any(
        scene.up[load.worker].since_growth(total, load.now.tasks[0]) < RECENT
        for load in scene.loads_of(name)
    )
