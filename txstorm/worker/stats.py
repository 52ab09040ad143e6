"""What a worker counts."""

from collections.abc import Callable, Iterable
from typing import Self

import msgspec
from twisted.logger import Logger

log = Logger("txstorm.worker")


def describe(value: object) -> str:
    """A repr that is fit for a log line, and cannot fail."""
    try:
        return f"{value!r:.1000}"
    except Exception:
        return f"<a {type(value).__name__} that has no repr>"


class ComponentStats(msgspec.Struct):
    """Exact counts for the tasks of one component, and its sampled latency."""

    emitted: dict[str, int] = {}  # By stream, once for each emit.
    transferred: dict[str, int] = {}  # By stream, once for each task that got a copy.
    executed: int = 0
    acked: int = 0
    failed: int = 0
    timed_out: int = 0  # These are among the failed.
    lost: int = 0  # Spout tuples that failed for good.
    unreplayed: int = 0  # Those that failed, and that the spout may yet emit again.
    replayed: int = 0  # Replays, and failed attempts that had emitted: either may repeat work.
    dismissed: int = 0  # Failed tuples that the spout says it has dealt with.
    retried: int = 0  # Further attempts that a bolt made at its tuples.
    dead_lettered: int = 0
    latency_total: float = 0  # Seconds in `process`, or from a spout's emit to its ack.
    latency_samples: int = 0

    @classmethod
    def total(cls, parts: Iterable[Self]) -> Self:
        total = cls()
        for part in parts:
            for name, mine in msgspec.structs.asdict(total).items():
                theirs = getattr(part, name)
                if isinstance(mine, dict):
                    setattr(
                        total, name, {k: mine.get(k, 0) + theirs.get(k, 0) for k in mine | theirs}
                    )
                else:
                    setattr(total, name, mine + theirs)
        return total

    @property
    def latency(self) -> float | None:
        return self.latency_total / self.latency_samples if self.latency_samples else None


class Stats(msgspec.Struct):
    """The counts of one worker, or of several."""

    components: dict[str, ComponentStats] = {}
    dropped: int = 0  # Tuples that may not have been processed, and that no spout was told of.
    errors: int = 0  # Exceptions that were survived, and that no replay makes up for.

    @classmethod
    def total(cls, parts: Iterable[Self]) -> Self:
        parts = list(parts)
        names = dict.fromkeys(name for part in parts for name in part.components)
        components = {
            name: ComponentStats.total(p.components[name] for p in parts if name in p.components)
            for name in names
        }
        return cls(components, sum(p.dropped for p in parts), sum(p.errors for p in parts))

    @property
    def overall(self) -> ComponentStats:
        return ComponentStats.total(self.components.values())


class Drops:
    """Counts every dropped tuple, and logs each cause at most once in ten seconds."""

    LOG_INTERVAL = 10

    def __init__(self, now: Callable[[], float]) -> None:
        self.count = 0
        self._now = now
        self._quiet_until: dict[str, float] = {}

    def record(self, count: int, cause: str, detail: object = "") -> None:
        """`cause` is fixed text. A `count` of 0 stands for a message whose tuples are unknown."""
        self.count += count
        if self._now() >= self._quiet_until.get(cause, 0):
            self._quiet_until[cause] = self._now() + self.LOG_INTERVAL
            log.warn(
                "Dropped {what}: {cause}{detail}",
                what=f"{count} tuple{'s' * (count != 1)}" if count else "a message",
                cause=cause,
                detail=f" ({detail})" if detail != "" else "",
            )
