"""One worker's recent statuses, the rates between them, and totals that outlast a restart."""

from collections import deque
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass
from itertools import zip_longest
from math import inf
from typing import Literal, NamedTuple, Self

from msgspec.structs import replace

from txstorm.worker import ComponentStats, ExecutorStatus, Raised, Status

RATE_SECONDS = 5.0  # Seconds that a rate covers.
_TIMED = ("acked", "failed", "timed_out", "lost", "skipped", "late_unread")  # For `since_growth`.


@dataclass(frozen=True, eq=False)
class Load:
    """What an executor has done lately: rates for each second, and shares of its time."""

    worker: str
    now: ExecutorStatus
    received: list[float]
    emitted: float
    acked: float
    failed: float
    latency_total: float
    latency_samples: int
    busy: float
    busy_by_task: dict[int, float]
    executed_by_task: dict[int, int]  # Tuples, and not a rate.
    backlogged: float
    at_limit: float
    blocked: dict[int, float]

    @property
    def component(self) -> str:
        return self.now.component


class NoStatus(Exception):
    """Why a worker gave none, and the state that this suggests."""

    def __init__(self, state: Literal["starting", "frozen", "down"], reason: str) -> None:
        super().__init__(reason)
        self.state = state


class History:
    def __init__(self, address: str, source: str | None) -> None:
        self.address = address
        """The worker's in the assignment, or else `source` until it has answered."""
        self.source = source
        self.trouble: NoStatus | None = NoStatus("starting", "it has yet to answer")
        self.restarts = 0
        self.total: Status | None = None
        """The latest status, with the totals of the worker's earlier processes added."""
        self._earlier: Status | None = None
        self._statuses: deque[Status] = deque()
        self._grew_at: dict[tuple[str, int | None], float] = {}

    @property
    def latest(self) -> Status | None:
        return self._statuses[-1] if self._statuses else None

    @property
    def is_measured(self) -> bool:
        return len(self._statuses) > 1

    def add(self, status: Status) -> None:
        statuses = self._statuses
        if statuses and (statuses[-1].pid, statuses[-1].started) != (status.pid, status.started):
            self.restarts += 1
            is_same_run = is_alike(statuses[-1], status) and statuses[-1].phase != "finished"
            self._earlier = self.total if is_same_run else None
            self._grew_at.clear()
            statuses.clear()
        if statuses:
            self._note_growth(statuses[-1], status)
        self.total = _carry_over(self._earlier, status) if self._earlier else status
        statuses.append(status)
        while len(statuses) > 2 and status.uptime - statuses[1].uptime >= RATE_SECONDS:
            statuses.popleft()
        self.address, self.trouble = status.address, None

    def _note_growth(self, old: Status, new: Status) -> None:
        if new.dropped > old.dropped:
            self._grew_at["dropped", None] = new.uptime
        for before, after in zip(old.executors, new.executors, strict=False):
            for count in _TIMED:
                if getattr(after.counts, count) > getattr(before.counts, count):
                    self._grew_at[count, after.tasks[0]] = new.uptime

    def since_growth(self, count: str, first_task: int | None = None) -> float:
        """Seconds since a count of the worker or of one executor was seen to grow, or inf."""
        return self._statuses[-1].uptime - self._grew_at.get((count, first_task), -inf)

    def was_broken(self, peer: str) -> bool:
        """Whether that link was not up at either of the last two looks. One may be a blip."""
        return self.is_measured and all(
            any(link.peer == peer and link.state != "up" for link in self._statuses[back].links)
            for back in (-2, -1)
        )

    def rate_of(self, total: str) -> float:
        """How fast one of the worker's own totals grows."""
        first, last = self._statuses[0], self._statuses[-1]
        return _ratio(getattr(last, total) - getattr(first, total), last.uptime - first.uptime)

    def loads(self) -> list[Load]:
        first, last = self._statuses[0], self._statuses[-1]
        pairs = zip(first.executors, last.executors, strict=False)
        return [_load(last.address, old, new, last.uptime - first.uptime) for old, new in pairs]


def is_alike(one: Status, other: Status) -> bool:
    return (one.topology, one.components) == (other.topology, other.components)


def _load(worker: str, old: ExecutorStatus, new: ExecutorStatus, seconds: float) -> Load:
    def rate(count: str) -> float:
        return _ratio(getattr(new.counts, count) - getattr(old.counts, count), seconds)

    def share(before: float, after: float) -> float:
        return min(1, _ratio(after - before, new.times.sampled - old.times.sampled))

    samples = new.counts.latency_samples - old.counts.latency_samples
    emitted = sum(new.counts.emitted.values()) - sum(old.counts.emitted.values())
    return Load(
        worker,
        new,
        received=[_ratio(b - a, seconds) for a, b in zip(old.received, new.received, strict=False)],
        emitted=_ratio(emitted, seconds),
        acked=rate("acked"),
        failed=rate("failed"),
        # A slow stream may have had no tuple timed lately, and then the whole run's mean stands in.
        latency_total=new.counts.latency_total - (old.counts.latency_total if samples else 0),
        latency_samples=samples or new.counts.latency_samples,
        busy=share(old.times.busy, new.times.busy),
        busy_by_task={
            task: share(old.times.busy_by_task.get(task, 0), new.times.busy_by_task.get(task, 0))
            for task in new.tasks
        },
        executed_by_task={
            task: counts.executed - old.by_task[task].executed
            for task, counts in new.by_task.items()
        },
        backlogged=share(old.times.backlogged, new.times.backlogged),
        at_limit=share(old.times.at_limit, new.times.at_limit),
        blocked={
            task: share(old.times.blocked.get(task, 0), time)
            for task, time in new.times.blocked.items()
        },
    )


def _ratio(amount: float, whole: float) -> float:
    return amount / whole if whole > 0 else 0


class Totals(NamedTuple):
    """For a whole run: across a component's executors, or across a worker's restarts."""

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


def _carry_over(earlier: Status, later: Status) -> Status:
    """`later`, with the totals of the process that it replaced added to its own."""
    executors = {
        each.tasks[0]: replace(each, counts=each.counts.as_history(), stuck=[])
        for each in earlier.executors
    }
    for each in later.executors:
        totals = Totals.of([old, each] if (old := executors.get(each.tasks[0])) else [each])
        executors[each.tasks[0]] = replace(each, **totals._asdict())
    return replace(
        later,
        executors=list(executors.values()),
        dropped=earlier.dropped + later.dropped,
        errors=earlier.errors + later.errors,
    )
