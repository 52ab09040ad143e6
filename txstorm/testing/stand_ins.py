"""What a harness puts in the place of a topology's own spouts, sources and sinks."""

from collections import deque
from collections.abc import Sequence
from copy import deepcopy
from itertools import takewhile
from typing import Any, ClassVar

from zope.interface import implementer

from txstorm.connectors import BatchId, IPartitionReader, Sink, SinkContext, Source
from txstorm.topology import ReliableSpout
from txstorm.topology.specs import DEAD_LETTERS, DEFAULT_STREAM, ComponentSpec, Outputs, Stream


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
        rows = [row for row, _ in takewhile(lambda each: each[1] == DEFAULT_STREAM, waiting)]
        self.position += len(rows)
        if waiting and not rows:  # A batch is for the default stream.
            self.position += 1
            self._source.emit(waiting[0][0], stream=waiting[0][1])
        return deepcopy(rows)

    def locate(self, index: int) -> str:
        return f"fed row {self._first + index + 1}"

    def commit(self, position: int) -> None:
        self._fed.committed = position

    def close(self) -> None:
        pass


def fed_source_spec(spec: ComponentSpec, fed: FedRows) -> ComponentSpec:
    """A source with the streams of `spec`, which is a spout's or a source's."""
    is_source = issubclass(spec.component_class, Source)
    outputs: list[Stream] = [
        stream for name, stream in spec.streams.items() if not (is_source and name == DEAD_LETTERS)
    ]
    source: type[Source] = type("FedSource", (FedSource,), {"outputs": outputs, "fed": fed})
    return source.spec(spec.name)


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
