"""Totals for a whole run: across a component's executors, and across a worker's restarts."""

from collections.abc import Callable, Hashable, Iterable, Sequence
from itertools import zip_longest
from typing import NamedTuple, Self

from msgspec.structs import replace

from txstorm.worker import ComponentStats, ExecutorStatus, Raised, Status


class Totals(NamedTuple):
    counts: ComponentStats
    received: list[int]  # For each of the component's inputs.
    raised: list[Raised]  # For each task and method.

    @classmethod
    def of(cls, executors: Sequence[ExecutorStatus]) -> Self:
        received = zip_longest(*(each.received for each in executors), fillvalue=0)
        raised = (one for each in executors for one in each.raised)
        return cls(
            ComponentStats.total(each.counts for each in executors),
            list(map(sum, received)),
            merge_raised(raised, lambda one: (one.task, one.method)),
        )


def merge_raised(raised: Iterable[Raised], key: Callable[[Raised], Hashable]) -> list[Raised]:
    """For each key, the last exception, with the count of them all."""
    merged: dict[Hashable, Raised] = {}
    for one in sorted(raised, key=lambda one: one.time):
        earlier = merged.get(key(one))
        merged[key(one)] = replace(one, count=one.count + earlier.count) if earlier else one
    return list(merged.values())


def carry_over(earlier: Status, later: Status) -> Status:
    """`later`, with the totals of the process that it replaced added to its own."""
    executors = {each.tasks[0]: replace(each, stuck=[]) for each in earlier.executors}
    for each in later.executors:
        totals = Totals.of([old, each] if (old := executors.get(each.tasks[0])) else [each])
        executors[each.tasks[0]] = replace(each, **totals._asdict())
    return replace(
        later,
        executors=list(executors.values()),
        dropped=earlier.dropped + later.dropped,
        errors=earlier.errors + later.errors,
    )
