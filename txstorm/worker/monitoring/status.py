"""What a worker says of itself. Counts and seconds are totals since its process started."""

from typing import Literal

from msgspec import Struct, field

from txstorm.worker.monitoring.error_history import Raised
from txstorm.worker.monitoring.stats import CheckpointStats, ComponentStats


class InputInfo(Struct):
    component: str
    stream: str
    grouping: str


class ComponentInfo(Struct):
    name: str
    kind: Literal["spout", "bolt"]
    runs_on: Literal["thread", "reactor", "jvm"]
    tasks: list[int]
    inputs: list[InputInfo]
    role: Literal["source", "sink", "stateful"] | None = None
    lag_unit: str | None = None  # A source's.


class Place(Struct):
    """One worker of the assignment."""

    address: str
    tasks: list[int]
    watch_address: str | None = None  # If it follows from the settings.


class Times(Struct):
    """How an executor has spent the seconds for which it was sampled."""

    sampled: float = 0
    busy: float = 0
    busy_by_task: dict[int, float] = {}
    at_limit: float = field(default=0, name="window_full")
    blocked: dict[int, float] = {}  # By the task whose channel was full.
    backlogged: float = 0  # With tuples waiting for it. This overlaps the others.


class Stuck(Struct):
    seconds: float
    stack: list[str]
    is_hung: bool  # It has lasted `txstorm.hang.secs`, and is no mere wait for a start or a source.
    holds_reactor: bool = False
    task: int | None = None  # None for a reactor that no component is seen to block.
    in_cleanup: bool = False


class TaskCounts(Struct):
    executed: int = 0
    latency: float | None = None


class ExecutorStatus(Struct):
    component: str
    tasks: list[int]
    state: Literal["initializing", "running", "paused", "finished", "stopping", "stopped"]
    counts: ComponentStats
    received: list[int]  # For each of the component's inputs.
    times: Times
    queued: int = 0
    fill: float = 0  # How full its fullest channel is, from 0 to 1.
    pending: int = 0  # A spout's tracked tuples in flight, or what a bolt has taken and not acked.
    pending_limit: int | None = field(default=None, name="window")
    by_task: dict[int, TaskCounts] = {}
    stuck: list[Stuck] = []
    raised: list[Raised] = []


class LinkStatus(Struct):
    peer: str
    state: Literal["up", "silent", "down"]
    queued: int = 0
    last_failure: str | None = None
    failed_seconds_ago: float | None = None


class CheckpointStatus(Struct):
    last: CheckpointStats
    age: float  # Seconds since the last checkpoint, or since the attempt began if that is later.
    interval: float
    # These three are of the checkpoint that is under way.
    step: str | None = None  # "pause", "pack", "write" or "commit".
    paused_for: float = 0
    obstacle: str | None = None  # What it waits for in this worker, or was given up for.
    recoveries: int = 0  # How often this process has gone back to a checkpoint.
    recovery_cause: str | None = None
    recovery_time: float = 0  # Unix time.
    was_own_fault: bool = False  # If not, the worker only followed another back.


class Status(Struct, kw_only=True):
    topology: str
    address: str
    pid: int
    started: float  # Unix time.
    uptime: float
    cpu_seconds: float
    phase: str
    is_last: bool = False  # The worker has ended, so its totals are final.
    failure: str | None = None
    dropped: int = 0
    errors: int = 0
    stuck_reactor: Stuck | None = None
    checkpoints: CheckpointStatus | None = None  # None if the topology has none.
    executors: list[ExecutorStatus]
    links: list[LinkStatus]
    certificate_expiries: dict[str, float] = {}  # Unix time, by the file.
    components: list[ComponentInfo]  # In the order that tuples flow through them.
    assignment_version: int
    workers: list[Place]

    @property
    def now(self) -> float:
        """The Unix time at which it was taken."""
        return self.started + self.uptime
