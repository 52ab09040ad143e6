"""What a harness puts in the place of a topology's own spouts, sources and sinks."""

from collections import deque
from collections.abc import Sequence
from copy import deepcopy
from itertools import takewhile
from typing import Any, ClassVar, cast

from zope.interface import implementer

from txstorm.connectors import BatchId, IPartitionReader, Sink, SinkContext, Source
from txstorm.topology import ReliableSpout
from txstorm.topology.specs import (
    DEAD_LETTERS,
    DEFAULT_STREAM,
    LATE,
    ComponentSpec,
    Outputs,
    is_timed,
)

_TIME_OPTIONS = "time", "time_unit", "max_delay", "max_ahead"


def _id_of(values: Any) -> Any:
    """If `values` is no row, `emit` says what is wrong."""
    return tuple(values) if isinstance(values, list | tuple) else values


class Feeder(ReliableSpout):
    """Emits what the test feeds it, with the values as the id."""

    def __init__(self) -> None:
        self.backlog: deque[tuple[Any, str | None]] = deque()
        """The rows of a blocking harness, with their streams. They are emitted as room allows."""
        self._is_closed = False

    def next_tuple(self) -> None:
        if self.backlog:
            self.feed(*self.backlog.popleft())
        if self._is_closed:
            self.close()

    def close(self) -> None:
        """Finish, once the backlog is emitted."""
        self._is_closed = True
        if not self.backlog:
            self.finish()

    def feed(self, values: Any, stream: str | None) -> None:
        self.emit(values, _id_of(values), stream)


def feeder_spec(name: str, outputs: Outputs, max_fails: int = 0) -> ComponentSpec:
    feeder: type[Feeder] = type("Feeder", (Feeder,), {"outputs": outputs, "max_fails": max_fails})
    return feeder.spec(name)


class FedRows:
    """All that a test has fed to one source. It outlasts a crash, as a file or a topic would."""

    def __init__(self) -> None:
        self.rows: list[tuple[Any, str]] = []  # With their streams.
        self.committed = 0
        self.is_closed = False

    def add(self, values: Any, stream: str | None) -> None:
        self.rows.append((deepcopy(values), stream or DEFAULT_STREAM))

    def acked(self) -> list[Any]:
        """The values of those that a checkpoint covers."""
        return [_id_of(values) for values, _ in self.rows[: self.committed]]


class FedSource(Source):
    """Takes a `Feeder`'s place in a topology that has checkpoints."""

    fed: ClassVar[FedRows]
    judges_times = True
    """If not, each row goes on whatever its time, and only `skip_to` moves the watermark."""

    def skip_to(self, time: object) -> None:
        cast(Any, self._reading).skip_to(time)

    def partitions(self) -> list[str]:
        return ["fed"]

    def open(self, partition: str, position: int | None) -> "_FedReader":
        return _FedReader(self, position or 0)


@implementer(IPartitionReader)
class _FedReader:
    size = 0

    def __init__(self, source: FedSource, position: int) -> None:
        self._source, self._fed = source, source.fed
        self._first = self.position = position

    @property
    def lag(self) -> int:
        return len(self._fed.rows) - self.position

    @property
    def is_finished(self) -> bool:
        return self._fed.is_closed and not self.lag

    def next_batch(self, limit: int) -> list[Any]:
        self._first = self.position
        waiting = self._fed.rows[self.position : self.position + limit]
        batch = [row for row, _ in takewhile(self._fits_a_batch, waiting)]
        self.position += len(batch)
        for row, stream in takewhile(lambda each: not (batch or self._fits_a_batch(each)), waiting):
            self.position += 1
            self._source.emit(deepcopy(row), stream=stream)
        return deepcopy(batch)

    def _fits_a_batch(self, entry: tuple[Any, str]) -> bool:
        """The worker judges a batch's times, and sends its rows on the default stream."""
        return entry[1] == DEFAULT_STREAM and self._source.judges_times

    def locate(self, index: int) -> str:
        return f"fed row {self._first + index + 1}"

    def commit(self, position: int) -> None:
        self._fed.committed = position

    def close(self) -> None:
        pass


def fed_source_spec(spec: ComponentSpec, fed: FedRows, **options: Any) -> ComponentSpec:
    """A source with the streams and the event time of `spec`, a spout's or a source's."""
    cls, streams = spec.component_class, dict(spec.streams)
    if issubclass(cls, Source):
        del streams[DEAD_LETTERS]
    if is_timed(cls):
        del streams[LATE]
        options |= {name: getattr(cls, name) for name in _TIME_OPTIONS}
    attributes = {"outputs": list(streams.values()), "fed": fed, **options}
    source: type[Source] = type("FedSource", (FedSource,), attributes)
    return source.spec(spec.name, config=spec.config)


class CapturingSink(Sink):
    """Commits its rows to a dict that outlasts a crash."""

    batches: ClassVar[dict[BatchId, list[Any]]]

    def open(self, context: SinkContext) -> None:
        self._rows: list[Any] = []

    def write(self, rows: Sequence[Sequence[Any]]) -> None:
        self._rows += deepcopy([list(row) for row in rows])

    def prepare(self, is_last: bool) -> list[Any] | None:
        rows, self._rows = self._rows, []
        return rows or None

    def commit(self, batch_id: BatchId, batch: list[Any]) -> None:
        self.batches.setdefault(batch_id, batch)


def capturing_spec(spec: ComponentSpec, batches: dict[BatchId, list[Any]]) -> ComponentSpec:
    """A sink with the inputs and the parallelism of `spec`."""
    sink: type[Sink] = type("CapturingSink", (CapturingSink,), {"batches": batches})
    capturing = sink.spec(spec.name, par=spec.par)
    capturing.inputs = spec.inputs
    return capturing
