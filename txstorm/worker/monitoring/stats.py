"""What a worker counts."""

from collections.abc import Callable, Iterable
from typing import Annotated, Literal, NamedTuple, Self

import msgspec
from twisted.logger import Logger

from txstorm import wording

log = Logger("txstorm.worker")

HEALTHY_SECONDS = 60.0  # A run that takes checkpoints for this long has got over its failures.


def describe(value: object) -> str:
    """A repr that is fit for a log line, and cannot fail."""
    try:
        return f"{value!r:.1000}"
    except Exception:
        return f"<a {type(value).__name__} that has no repr>"


class Exposed(NamedTuple):
    """Marks a count of `ComponentStats` for /metrics, where it is `txstorm_NAME_total`."""

    meaning: str
    only_for: Literal["spout", "bolt", None] = None


class Watermark(msgspec.Struct, frozen=True):
    """How far event time has come at a component. Times are seconds since 1970."""

    time: float | None = None  # None until it has first moved.
    # What it waits for: a spout's partition that is furthest behind, or the component upstream of
    # a bolt. None if every partition is idle or finished.
    held_by: str | None = None
    held_at: float | None = None  # How far that has come. None if it has given no record yet.
    quiet_for: float = 0  # For how many seconds that partition has had nothing to read.
    partitions: int = 0  # Those that are not finished.
    idle: int = 0  # Of those, the ones that hold nothing back.

    def join(self, other: "Watermark") -> "Watermark":
        """That of two tasks together."""
        last = min(
            self,
            other,
            key=lambda it: (it.held_by is None, it.held_at is not None, it.held_at or 0),
        )
        return msgspec.structs.replace(
            last, partitions=self.partitions + other.partitions, idle=self.idle + other.idle
        )


class ComponentStats(msgspec.Struct):
    """Exact counts for the tasks of one component, and its sampled latency.

    To add a metric, add an `Exposed` field here, and fill it in the task's `stats` method.
    """

    emitted: dict[str, int] = {}  # By stream, once for each emit.
    transferred: dict[str, int] = {}  # By stream, once for each task that got a copy.
    executed: Annotated[int, Exposed("Tuples given to a bolt.", "bolt")] = 0
    acked: Annotated[int, Exposed("Tuples that a bolt acked, or a spout was told were acked.")] = 0
    failed: Annotated[int, Exposed("Tuples that a bolt failed, or a spout was told failed.")] = 0
    timed_out: Annotated[int, Exposed("Failed tuples that timed out.", "spout")] = 0
    lost: Annotated[int, Exposed("Failed tuples that failed for good.", "spout")] = 0
    unreplayed: int = 0  # Failed tuples that the spout may yet emit again.
    # These include a bolt's failed attempts that had emitted.
    replayed: Annotated[int, Exposed("Replays that may have repeated work.")] = 0
    dismissed: Annotated[int, Exposed("Failed tuples that a spout has dealt with.", "spout")] = 0
    retried: Annotated[int, Exposed("Further attempts that a bolt made at its tuples.", "bolt")] = 0
    dead_lettered: Annotated[int, Exposed("Tuples sent to a bolt's dead letters.", "bolt")] = 0
    skipped: Annotated[int, Exposed("A source's bad records that nothing read.", "spout")] = 0
    late: Annotated[int, Exposed("Records that came too late for their event time.")] = 0
    late_unread: int = 0  # Of those, the ones that nothing read from the stream "late".
    watermark: Watermark | None = None  # Only if the component has `time`.
    lag: int = 0  # What a source has left to read, in its own unit.
    input_size: int = 0  # The whole of a finite source's input, in that unit.
    keys: int = 0  # In a stateful bolt's state.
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
                elif name == "watermark":
                    total.watermark = mine.join(theirs) if mine and theirs else mine or theirs
                else:
                    setattr(total, name, mine + theirs)
        return total

    def as_history(self) -> Self:
        """The counts of tasks that have ended, without the levels, which their successors give."""
        return msgspec.structs.replace(self, lag=0, input_size=0, keys=0, watermark=None)

    @property
    def progress(self) -> float | None:
        """The share of a finite source's input that it has read, if its size is known."""
        return max(0, 1 - self.lag / self.input_size) if self.input_size else None

    @property
    def latency(self) -> float | None:
        return self.latency_total / self.latency_samples if self.latency_samples else None

    def __str__(self) -> str:
        """The main counts on one line, for a log."""
        return (
            f"emitted {sum(self.emitted.values()):,}, executed {self.executed:,}, "
            f"acked {self.acked:,}, failed {self.failed:,}"
        )


class CheckpointStats(msgspec.Struct, frozen=True):
    """How the run stood at the last checkpoint that a worker knows of."""

    number: int = 0  # It is 0 until the first.
    time: float = 0  # Unix time. While nothing changes, it moves on and the number stays.
    size: int = 0  # The bytes that a recovery would read.
    pause: float = 0  # For how many seconds the sources stood still.
    counts: dict[str, int] = {}  # `Stats.mishaps`, over all workers and attempts.
    doubts: list[str] = []
    resumed_from: int = 0  # The checkpoint at which this attempt began, or 0 for the input's start.

    def shows_progress(self, number: int, time: float, has_ordinary_spouts: bool) -> bool:
        """Whether the run has got further since `time`, when it was at checkpoint `number`.

        An ordinary spout may send the same input in each attempt, up to the same bad record. Its
        checkpoints then prove nothing, and neither do those of an idle run, until time has passed.
        """
        is_further = self.number > number and not has_ordinary_spouts
        return is_further or self.time >= time + HEALTHY_SECONDS


class Stats(msgspec.Struct):
    """The counts of one worker, or of several."""

    components: dict[str, ComponentStats] = {}
    dropped: int = 0  # Tuples that may not have been processed, and that no spout was told of.
    errors: int = 0  # Exceptions that were survived, and that no replay makes up for.
    restarts: int = 0  # Workers that ended or moved in mid-run. Several may know of the same one.
    checkpoint: CheckpointStats | None = None  # If there is one, the rest are the last attempt's.

    @classmethod
    def total(cls, parts: Iterable[Self]) -> Self:
        parts = list(parts)
        names = dict.fromkeys(name for part in parts for name in part.components)
        components = {
            name: ComponentStats.total(p.components[name] for p in parts if name in p.components)
            for name in names
        }
        dropped, errors = sum(p.dropped for p in parts), sum(p.errors for p in parts)
        checkpoints = [part.checkpoint for part in parts if part.checkpoint]
        latest = max(checkpoints, key=lambda each: (each.number, each.time), default=None)
        return cls(components, dropped, errors, max((p.restarts for p in parts), default=0), latest)

    @property
    def mishaps(self) -> dict[str, int]:
        """The counts by which a finished run is judged. Checkpoints store them by these names."""
        overall = self.overall
        names = (
            "lost",
            "unreplayed",
            "dead_lettered",
            "dismissed",
            "timed_out",
            "replayed",
            "skipped",
            "late",
            "late_unread",
        )
        return {name: getattr(overall, name) for name in names} | {"errors": self.errors}

    @property
    def overall(self) -> ComponentStats:
        return ComponentStats.total(self.components.values())


class LogThrottle:
    """Lets each kind of warning through at most once in ten seconds."""

    INTERVAL = 10

    def __init__(self, now: Callable[[], float]) -> None:
        self._now = now
        self._quiet_until: dict[str, float] = {}

    def allows(self, kind: str = "") -> bool:
        allowed = self._now() >= self._quiet_until.get(kind, 0)
        if allowed:
            self._quiet_until[kind] = self._now() + self.INTERVAL
        return allowed


class Drops:
    """Counts and logs every dropped tuple, and whatever else may have cost the run some work."""

    def __init__(self, now: Callable[[], float]) -> None:
        self.count = 0
        self.on_drop: Callable[[str], object] | None = None
        """If set, it is told of each drop, on any thread, in place of the count and the log."""
        self.losses = 0
        """How often a spout's tuple may have been lost, with nothing to tell the spout so."""
        self.restarts = 0
        """Of other workers, that this one has seen."""
        self.restarts_heard = 0
        """The most that another worker knows of."""
        self._throttle = LogThrottle(now)

    def record(self, count: int, cause: str, detail: object = "", component: str = "") -> None:
        """`cause` is fixed text. A `count` of 0 stands for a message whose tuples are unknown.

        Storm's UI shows the drop as an error of `component`, if the tuples were meant for one.
        """
        what = wording.count(count, "tuple") if count else "a message"
        detail = f" ({detail})" if detail != "" else ""
        if count and self.on_drop is not None:
            self.on_drop(f"{what} dropped: {cause}{detail}")
            return
        self.count += count
        if self._throttle.allows(cause + component):
            log.warn(
                "Dropped {what}: {cause}{detail}",
                what=what,
                cause=cause,
                detail=detail,
                **{"component": component} if component else {},
            )

    def lose(self, count: int, cause: str, detail: object = "", component: str = "") -> None:
        """Record dropped tuples that a spout may be waiting for."""
        self.losses += 1
        self.record(count, cause, detail, component)

    def note_restart(self) -> None:
        self.losses += 1
        self.restarts += 1

    @property
    def known_restarts(self) -> int:
        return max(self.restarts, self.restarts_heard)
