"""Runs one bolt or spout inside a test function."""

from collections.abc import Mapping, Sequence
from typing import Any, Generic, Literal, TypeVar

from txstorm.testing.harness import LIMIT, BaseHarness, check_class
from txstorm.testing.record import feeder_spec
from txstorm.topology import Bolt, Spout, Topology, Tuple, ValueType
from txstorm.topology.records import Record
from txstorm.topology.specs import DEFAULT_STREAM, ComponentSpec, Outputs

__tracebackhide__ = True

_Component = TypeVar("_Component")
_Bolt = TypeVar("_Bolt", bound=Bolt)
_Spout = TypeVar("_Spout", bound=Spout)
_SOURCE, _SINK = "source", "sink"


class Sink(Bolt):
    """Acks what it gets."""

    def process(self, tup: Tuple) -> None:
        pass


class HoldingSink(Bolt):
    """Keeps what it gets, for the test to ack or fail."""

    auto_ack = False

    def __init__(self) -> None:
        self.held: list[Tuple] = []

    def process(self, tup: Tuple) -> None:
        self.held.append(tup)

    def take(self, rows: Sequence[Sequence[Any]]) -> list[Tuple]:
        """The oldest tuple with each of `rows` as its values, or with no rows, all."""
        left, taken = list(self.held), []
        for row in rows:
            values = [tup.values for tup in left]
            if tuple(row) not in values:
                raise ValueError(f"{row!r} is not among the tuples that are held: {values}")
            taken.append(left.pop(values.index(tuple(row))))
        taken, self.held = (taken, left) if rows else (left, [])
        return taken


class _ComponentHarness(BaseHarness, Generic[_Component]):
    """One task of the component, and a sink that reads all of its streams."""

    def __init__(
        self,
        spec: ComponentSpec,
        sources: Sequence[ComponentSpec],
        conf: Mapping[str, Any] | None,
        hold: bool,
        limit: int,
        blocking: bool,
        value_types: Sequence[type | ValueType],
    ) -> None:
        self._name = str(spec.name)
        self._spouts = [str(spout.name) for spout in sources or [spec]]
        spec.config = {key: value for key, value in spec.config.items() if key not in (conf or {})}
        specs = [spec, *sources]
        if spec.streams:
            sink = HoldingSink if hold else Sink
            specs.append(sink.spec(_SINK, [spec[stream] for stream in spec.streams]))
        parts = {f"part{n}": each for n, each in enumerate(specs)}
        topology = type("Test", (Topology,), {"value_types": value_types, **parts})
        super().__init__(topology, conf, 1, limit, blocking)
        self.instance: _Component = min(self._record.instances[self._name].items())[1]
        """The component, initialized."""

    def emitted(self, stream: str = DEFAULT_STREAM) -> list[Any]:
        """The values of each emit so far, as named tuples."""
        return self._emitted(self._name, stream)

    def acked(self) -> list[Any]:
        """The ids of the spout tuples that have been acked. A fed tuple's id is its values."""
        return [tup_id for spout in self._spouts for tup_id in self._record.acked[spout]]

    def failed(self) -> list[Any]:
        """The same for those that have failed or timed out."""
        return [tup_id for spout in self._spouts for tup_id in self._record.failed[spout]]

    def ack(self, *rows: Sequence[Any]) -> None:
        """Ack, as the next bolt would, the emitted tuples with these values. With none, all."""
        self._settle(rows, "ack")

    def fail(self, *rows: Sequence[Any]) -> None:
        """Fail them instead."""
        self._settle(rows, "fail")

    def _settle(self, rows: Sequence[Sequence[Any]], verdict: Literal["ack", "fail"]) -> None:
        sink = next(iter(self._record.instances[_SINK].values()), None)
        if not isinstance(sink, HoldingSink):
            raise ValueError("no emitted tuples are held: that needs outputs, and hold=True")
        tups = sink.take(rows)
        with self._running():
            for tup in tups:
                getattr(sink, verdict)(tup)


class BoltHarness(_ComponentHarness[_Bolt]):
    """One bolt, whose input has `fields`. What it emits is acked at once, unless `hold` is set.

    `fields` is written like `outputs`. For several sources, map each one's name to its fields.
    """

    def __init__(
        self,
        bolt: type[_Bolt],
        fields: Outputs | Mapping[str, Outputs],
        conf: Mapping[str, Any] | None = None,
        *,
        hold: bool = False,
        limit: int = LIMIT,
        blocking: bool = False,
        value_types: Sequence[type | ValueType] = (),
    ) -> None:
        check_class(bolt, Bolt)
        by_source = fields if isinstance(fields, Mapping) else {_SOURCE: fields}
        sources = [feeder_spec(name, outputs) for name, outputs in by_source.items()]
        inputs = [source[stream] for source in sources for stream in source.streams]
        super().__init__(
            bolt.spec(bolt.__name__, inputs, par=1),
            sources,
            conf,
            hold,
            limit,
            blocking,
            value_types,
        )

    def feed(
        self, *rows: Sequence[Any] | Record, stream: str | None = None, source: str | None = None
    ) -> None:
        """Send the bolt a tracked tuple for each of `rows`, by default from the first source."""
        self._feed(source or self._spouts[0], rows, stream)


class SpoutHarness(_ComponentHarness[_Spout]):
    """One spout. What it emits is held for `ack` or `fail`, unless `hold` is unset."""

    def __init__(
        self,
        spout: type[_Spout],
        conf: Mapping[str, Any] | None = None,
        *,
        hold: bool = True,
        limit: int = LIMIT,
        blocking: bool = False,
        value_types: Sequence[type | ValueType] = (),
    ) -> None:
        check_class(spout, Spout)
        super().__init__(
            spout.spec(spout.__name__, par=1), [], conf, hold, limit, blocking, value_types
        )

    def pull(self, calls: int = 1) -> None:
        """Let `next_tuple` be called so many more times."""
        self._pull(self._name, calls)
