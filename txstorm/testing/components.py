"""Runs one bolt or spout inside a test function."""

from collections.abc import Mapping, Sequence
from typing import Any, Generic, Literal, TypeVar, cast

from txstorm.testing.harness import LIMIT, BaseHarness, check_class, needs_checkpoints
from txstorm.testing.stand_ins import feeder_spec
from txstorm.topology import Bolt, Grouping, Spout, Topology, Tuple, ValueType
from txstorm.topology.layout import Layout
from txstorm.topology.records import Record
from txstorm.topology.specs import DEFAULT_STREAM, ComponentSpec, Outputs, Stream, is_timed

__tracebackhide__ = True

_Component = TypeVar("_Component")
_Bolt = TypeVar("_Bolt", bound=Bolt)
_Spout = TypeVar("_Spout", bound=Spout)
_Key = str | Sequence[str]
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


def _time_options(bolt: Any, number: int) -> dict[str, Any]:
    """Those of the source of a bolt's input. The bolt is left to judge each row's time."""
    if not is_timed(bolt):
        return {}
    names = bolt.time if isinstance(bolt.time, list | tuple) else [bolt.time]
    time = names[number % len(names)] if names else None  # The layout checks their number.
    return {"time": time, "time_unit": bolt.time_unit or "s", "judges_times": False}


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
        self._sources, self._value_types = sources, value_types
        self._sink = HoldingSink if hold else Sink
        super().__init__(self._surround(spec), conf, 1, limit, blocking)

    def _surround(self, spec: ComponentSpec) -> type[Topology]:
        specs = {"tested": spec}
        if spec.streams:
            specs["sink"] = self._sink.spec(_SINK, [spec[stream] for stream in spec.streams])
        return type("Test", (Topology,), {"value_types": self._value_types, **specs})

    def _lay_out(self, topology: Any, workers: int) -> Layout:
        spec = topology.tested
        spec.config = {key: value for key, value in spec.config.items() if key not in self._conf}
        for number, source in enumerate(self._sources):
            if needs_checkpoints(spec):
                source = self._fed_source(source, **_time_options(spec.component_class, number))
            setattr(topology, f"source{number}", source)
        return super()._lay_out(topology, workers)

    @property
    def instance(self) -> _Component:
        """The component, initialized."""
        return cast(_Component, min(self._record.instances[self._name].items())[1])

    def emitted(self, stream: str = DEFAULT_STREAM) -> list[Any]:
        """The values of each emit so far, as named tuples."""
        return self._emitted(self._name, stream)

    def acked(self) -> list[Any]:
        """The ids of the spout tuples that have been acked. A fed tuple's id is its values."""
        return [tup_id for spout in self._spouts for tup_id in self._acked(spout)]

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
    `key` names the field or fields by which a stateful bolt's input is grouped, and may be such a
    map too. `options` are a sink's.
    """

    def __init__(
        self,
        bolt: type[_Bolt],
        fields: Outputs | Mapping[str, Outputs],
        conf: Mapping[str, Any] | None = None,
        *,
        key: _Key | Mapping[str, _Key] = (),
        options: Mapping[str, Any] | None = None,
        hold: bool = False,
        limit: int = LIMIT,
        blocking: bool = False,
        value_types: Sequence[type | ValueType] = (),
    ) -> None:
        check_class(bolt, Bolt)
        by_source = fields if isinstance(fields, Mapping) else {_SOURCE: fields}
        keys = key if isinstance(key, Mapping) else dict.fromkeys(by_source, key)
        if keys.keys() != by_source.keys():
            raise ValueError(f"`key` must have an entry for each of {list(by_source)}: {key!r}")
        sources = [feeder_spec(name, outputs) for name, outputs in by_source.items()]
        self._inputs = {
            source[name]: _grouping(stream, keys[str(source.name)])
            for source in sources
            for name, stream in source.streams.items()
        }
        self._options = options or {}
        spec = self._spec(bolt, bolt.__name__)
        super().__init__(spec, sources, conf, hold, limit, blocking, value_types)

    def _spec(self, bolt: type[Bolt], name: str) -> ComponentSpec:
        self._bolt = bolt
        return bolt.spec(name, self._inputs, par=1, **self._options)

    def feed(
        self, *rows: Sequence[Any] | Record, stream: str | None = None, source: str | None = None
    ) -> None:
        """Send the bolt a tuple for each of `rows`, by default from the first source."""
        self._feed(source or self._spouts[0], rows, stream)

    def state(self) -> dict[Any, Any]:
        """A copy of a stateful bolt's state."""
        return self._state(self._name)

    def crash(self, bolt: type[Bolt] | None = None) -> None:
        """Lose the worker, and go on from the last checkpoint, perhaps with another class.

        The rows that were fed since then come again.
        """
        check_class(bolt := bolt or self._bolt, Bolt)
        self._crash(self._lay_out(self._surround(self._spec(bolt, self._name)), 1))


def _grouping(stream: Stream, key: _Key) -> Grouping:
    if stream.direct:
        return Grouping.DIRECT
    return Grouping.fields(*[key] if isinstance(key, str) else key) if key else Grouping.GLOBAL


class SpoutHarness(_ComponentHarness[_Spout]):
    """One spout. What it emits is held for `ack` or `fail`, unless `hold` is unset.

    `options` are a source's. Nothing acks a source's rows, so they are never held.
    """

    def __init__(
        self,
        spout: type[_Spout],
        conf: Mapping[str, Any] | None = None,
        *,
        options: Mapping[str, Any] | None = None,
        hold: bool = True,
        limit: int = LIMIT,
        blocking: bool = False,
        value_types: Sequence[type | ValueType] = (),
    ) -> None:
        check_class(spout, Spout)
        self._spec = spec = spout.spec(spout.__name__, par=1, **options or {})
        hold = hold and not needs_checkpoints(spec)
        super().__init__(spec, [], conf, hold, limit, blocking, value_types)

    def pull(self, calls: int = 1) -> None:
        """Let `next_tuple` be called so many more times. A source reads a batch in each."""
        self._pull(self._name, calls)

    def crash(self) -> None:
        """Lose the worker, and open a source again at the last checkpoint's positions."""
        self._crash(self._lay_out(self._surround(self._spec), 1))
