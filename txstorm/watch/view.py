"""The picture of a whole topology, which `txstorm top` and the page only draw."""

from typing import Literal

from msgspec import Struct, field

from txstorm.worker import LinkStatus, Watermark

Level = Literal["error", "warning", "note"]
ViewLevel = Literal[Level, "ok", "waiting", "ended"]
Kind = Literal[
    "worker",
    "link",
    "stuck",
    "failing",
    "failed",
    "bottleneck",
    "throttled",
    "checkpoint",
    "watermark",
]
WorkerState = Literal["up", "starting", "frozen", "down", "ended", "unwatched"]


class Finding(Struct):
    level: Level
    kind: Kind
    subject: str  # A component, a worker's address, or nothing for the whole topology.
    title: str
    detail: str = ""
    cause: str | None = None  # What a throttled component waits for in the end, or a link's peer.
    error: str | None = None  # The last exception's type and message.
    stack: list[str] = []


class ComponentView(Struct):
    name: str
    kind: str
    runs_on: str
    tasks: int
    state: str
    # These are None if none of its executors is seen, or if its kind has no such thing.
    received: float | None = None
    emitted: float | None = None
    acked: float | None = None
    failed: float | None = None
    latency: float | None = None
    busy: float | None = None  # That of its busiest executor.
    throttled: float | None = None
    queued: int | None = None
    fill: float | None = None
    pending: int | None = None
    pending_limit: int | None = field(default=None, name="window")
    totals: dict[str, int] = {}  # Since the run began.
    role: str | None = None  # "source", "sink" or "stateful".
    lag: int | None = None
    lag_unit: str | None = None
    progress: float | None = None  # The share of a finite source's input that it has read.
    keys: int | None = None
    watermark: Watermark | None = None


class Edge(Struct):
    source: str
    target: str
    stream: str
    grouping: str
    rate: float | None
    is_full: bool  # Its source is held up by its target's queue.
    total: int | None = None


class WorkerView(Struct):
    address: str
    state: WorkerState
    detail: str  # Its phase if it is up, or else why it is not.
    components: list[str]
    pid: int | None = None
    uptime: float | None = None
    cpu: float | None = None
    restarts: int = 0
    links: list[LinkStatus] = []


class CheckpointView(Struct):
    """The last checkpoint."""

    text: str
    number: int = 0  # It is 0 until the first.
    age: float | None = None
    size: int = 0
    pause: float = 0
    resumed_from: int = 0


class Table(Struct):
    """Its cells are text already. Each row starts with a component's name, which has no heading."""

    headings: list[str] = []
    rows: list[list[str]] = []
    prose: list[str] = []  # The headings of the columns that hold no figures.


class Ending(Struct):
    """How a `txstorm run` ended."""

    status: int | None  # Its exit status, if that is known.
    text: str
    time: float  # Unix time.


class View(Struct):
    topology: str = ""
    level: ViewLevel = "waiting"
    headline: str = "Waiting for the workers"
    findings: list[Finding] = []
    components: list[ComponentView] = []
    edges: list[Edge] = []
    workers: list[WorkerView] = []
    total_names: list[str] = []  # Those of the components' totals that are worth a column.
    checkpoint: CheckpointView | None = None  # None if the topology has no checkpoints.
    state: Table = field(default_factory=Table)  # Of sources, state and event time.
    ending: Ending | None = None  # No other view follows one that has this.
