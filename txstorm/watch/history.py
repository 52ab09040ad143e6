"""One worker's recent statuses, and the rates between them."""

from collections import deque
from dataclasses import dataclass
from typing import Literal

from txstorm.watch.status import ExecutorStatus, Status

WINDOW = 5.0  # Seconds that a rate covers.


@dataclass(frozen=True, eq=False)
class Load:
    """What an executor has done lately: rates for each second, and shares of its time."""

    worker: str
    now: ExecutorStatus
    received: list[float]
    emitted: float
    acked: float
    failed: float
    timed_out: float
    latency_total: float
    latency_samples: int
    busy: float
    backlogged: float
    window_full: float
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
        self._statuses: deque[Status] = deque()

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
            statuses.clear()
        statuses.append(status)
        while len(statuses) > 2 and status.uptime - statuses[1].uptime >= WINDOW:
            statuses.popleft()
        self.address, self.trouble = status.address, None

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
        timed_out=rate("timed_out"),
        # A slow stream may have had no tuple timed lately, and then the whole run's mean stands in.
        latency_total=new.counts.latency_total - (old.counts.latency_total if samples else 0),
        latency_samples=samples or new.counts.latency_samples,
        busy=share(old.times.busy, new.times.busy),
        backlogged=share(old.times.backlogged, new.times.backlogged),
        window_full=share(old.times.window_full, new.times.window_full),
        blocked={
            task: share(old.times.blocked.get(task, 0), time)
            for task, time in new.times.blocked.items()
        },
    )


def _ratio(amount: float, whole: float) -> float:
    return amount / whole if whole > 0 else 0
