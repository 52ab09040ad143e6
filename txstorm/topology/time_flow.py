"""How event time flows through a topology, and what would keep it from flowing.

A component is timed if it names a field in `time`. A timed spout makes a watermark, and a timed
bolt goes by the least of those that reach it. Other bolts need do nothing to pass one on, since a
watermark moves only while no tuple is on its way.
"""

from collections.abc import Mapping
from typing import Any, TypeAlias

from txstorm.errors import TopologyError
from txstorm.mistakes import suggest
from txstorm.topology.event_time import (
    EARLIEST,
    UNITS,
    TimeField,
    micros_of,
    option_of,
    to_micros,
)
from txstorm.topology.graph import reachable
from txstorm.topology.specs import DEAD_LETTERS, DEFAULT_STREAM, LATE
from txstorm.topology.streams import OutputStream

# A layout checks itself with this module, so this cannot import its classes.
Layout: TypeAlias = Any
ComponentLayout: TypeAlias = Any


class SpoutTime:
    """A timed spout's options, checked. Lengths of event time are in microseconds."""

    def __init__(self, spout: ComponentLayout) -> None:
        def option(name: str) -> Any:
            return option_of(spout.component_class or object, name, spout.conf)

        if DEFAULT_STREAM not in spout.streams:
            raise TopologyError("time needs a default stream: give outputs a list of fields")
        self.field = _find_field(option("time"), spout.streams[DEFAULT_STREAM], option("time_unit"))
        self.max_delay = micros_of(option("max_delay"), "max_delay", may_be_zero=True)
        self.max_ahead = micros_of(option("max_ahead"), "max_ahead")
        self.idle_secs = float("inf")
        if option("idle_secs") is not None:
            self.idle_secs = micros_of(option("idle_secs"), "idle_secs") / 1e6
        self.read_ahead = option("read_ahead") if spout.role else 1
        if type(self.read_ahead) is not int or self.read_ahead < 1:
            raise TopologyError(f"read_ahead must be a number of records, not {self.read_ahead!r}")


class TimeFlow:
    def __init__(self, layout: Layout) -> None:
        self._layout = layout
        self._feeders: dict[ComponentLayout, set[ComponentLayout]] = {}
        self.bolts = [part for part in layout.user_components if part.is_timed and part.is_bolt]

    def feeders(self, bolt: ComponentLayout) -> set[ComponentLayout]:
        """The timed components whose tuples reach `bolt` with no other such between."""
        if bolt not in self._feeders:
            self._feeders[bolt] = {
                one for stream in bolt.inputs for one in self._feeders_of(stream)
            }
        return self._feeders[bolt]

    def _feeders_of(self, stream: OutputStream) -> set[ComponentLayout]:
        components = self._layout.components

        def inputs_behind(output: OutputStream) -> list[OutputStream]:
            part = components[output.component]
            return list(part.inputs) if part.is_bolt and not part.is_timed else []

        streams = {stream, *reachable(stream, inputs_behind)}
        return {components[one.component] for one in streams if self._has_watermark(one)}

    def _has_watermark(self, stream: OutputStream) -> bool:
        part = self._layout.components[stream.component]
        if part.is_spout:
            return part.is_timed and stream.name == DEFAULT_STREAM
        return part.is_timed and stream.name not in (LATE, DEAD_LETTERS)

    def _spouts_of(self, bolt: ComponentLayout) -> set[str]:
        upstream = reachable(bolt, lambda part: self.feeders(part) if part.is_bolt else [])
        return {part.name for part in upstream if part.is_spout}

    def partners(self, spout: str) -> set[str]:
        """The spouts that share timed bolts with this one, however indirectly, and itself.

        There are none if no timed bolt goes by it.
        """
        groups = [self._spouts_of(bolt) for bolt in self.bolts]
        return reachable(spout, lambda name: {n for g in groups if name in g for n in g})

    def watermark(self, bolt: ComponentLayout, given: Mapping[str, float]) -> tuple[int, str]:
        """A bolt's watermark, from those of the spouts, and the feeder that has set it."""
        return min((self._passed_on(feeder, given), feeder.name) for feeder in self.feeders(bolt))

    def _passed_on(self, part: Any, given: Mapping[str, float]) -> int:
        if part.is_spout:
            return to_micros(given[part.name]) if part.name in given else EARLIEST
        return max(EARLIEST, int(part.component_class._hold_back(self.watermark(part, given)[0])))

    def fields(self, bolt: Any) -> dict[OutputStream, TimeField]:
        """Where each input has its time. The unit is that of its feeders, unless the bolt says."""
        names, unit = bolt.component_class.time, bolt.component_class.time_unit
        if not isinstance(names, list | tuple):
            names = [names] * len(bolt.inputs)
        if len(names) != len(bolt.inputs):
            raise TopologyError(f"time is {names!r}: name one field, or one for each input")
        return {
            stream: _find_field(name, stream, unit or self._unit_of(stream))
            for name, stream in zip(names, bolt.inputs, strict=True)
        }

    def _unit_of(self, stream: OutputStream) -> str:
        units = set()
        for feeder in self._feeders_of(stream):
            fields = [SpoutTime(feeder).field] if feeder.is_spout else self.fields(feeder).values()
            units |= {field.unit for field in fields}
        if len(units) > 1:
            raise TopologyError(f"{stream} may have times in any of {sorted(units)}: set time_unit")
        return units.pop() if units else "s"

    def check(self, part: ComponentLayout) -> None:
        """Refuse a timed component that could not tell the time."""
        if part.is_spout:
            SpoutTime(part)
            return
        for bolt in [part, *(one for one in self.bolts if part in self._layout.downstream_of(one))]:
            if bolt in self._layout.downstream_of(bolt):
                raise TopologyError(
                    f"event time cannot move, since {bolt.name!r} is in a cycle and so would wait "
                    "for its own results: take it out of the cycle, or remove its time"
                )
        for stream in part.inputs:
            if not self._feeders_of(stream):
                raise TopologyError(
                    f"nothing says how far event time has come on {stream}: give the source or "
                    "the spout that it comes from a time=FIELD, and read its default stream"
                )
        self.fields(part)


def _find_field(name: object, stream: OutputStream, unit: object) -> TimeField:
    if not (isinstance(unit, str) and unit in UNITS):
        raise TopologyError(f"time_unit must be one of {list(UNITS)}, not {unit!r}")
    if not isinstance(name, str):
        raise TopologyError(f"time must be the name of a field, not {name!r}")
    if name not in stream.fields:
        raise TopologyError(
            f"time is {name!r}, but {stream} has {list(stream.fields)}: "
            + suggest(name, stream.fields)
        )
    return TimeField(name, stream.fields.index(name), unit)
