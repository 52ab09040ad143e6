"""Findings of tasks that are stuck. Those of a component that have the same stack share one."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

from txstorm import wording
from txstorm.watch.view import Finding
from txstorm.worker import ExecutorStatus, Status, Stuck

_MOST_LISTED = 8

_Case = tuple[str, ExecutorStatus, Stuck]  # With the worker's address.


def stuck_tasks(statuses: Iterable[Status], has_ended: bool = False) -> Iterator[Finding]:
    groups: defaultdict[tuple[str, ...], list[_Case]] = defaultdict(list)
    for status in statuses:
        for executor in status.executors:
            for stuck in executor.stuck:
                groups[executor.component, *stuck.stack].append((status.address, executor, stuck))
    ordered = [sorted(cases, key=_task) for cases in groups.values()]
    for cases in sorted(ordered, key=lambda cases: _task(cases[0])):
        finding = _explain(cases, has_ended)
        if finding.level == "error" or not has_ended:
            yield finding


def _task(case: _Case) -> int:
    return case[2].task or 0


def _explain(cases: list[_Case], has_ended: bool) -> Finding:
    _, executor, stuck = max(cases, key=lambda case: case[2].seconds)
    name = executor.component
    who = f"{name!r} ({wording.tasks(map(_task, cases))})"
    is_, has = ("was", "had") if has_ended else ("is", "has")
    details = [
        f"Task {one.task}, on {worker}, {has} been in one call for {one.seconds:.0f} s."
        for worker, _, one in cases[:_MOST_LISTED]
    ]
    if unlisted := cases[_MOST_LISTED:]:
        details.append(f"The same goes for {wording.count(len(unlisted), 'more task')}.")
    title = f"{who} {is_} stuck{' in cleanup' if stuck.in_cleanup else ''}"
    finding = Finding("error", "stuck", name, title, " ".join(details), stack=stuck.stack)
    if stuck.holds_reactor:
        finding.detail += " It does not await, so it blocks its whole worker."
    elif executor.state == "stopping":
        finding.detail += "" if has_ended else " Its worker waits for that call before it ends."
    elif executor.state == "initializing":
        finding.level, finding.title = "warning", f"{who} is still initializing"
    elif executor.pending_limit is not None and not stuck.is_hung:
        finding.level, finding.title = "warning", f"{who} waits for its source, or is stuck"
    return finding
