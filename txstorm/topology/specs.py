"""Declaring a topology: its components, their streams and their inputs."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, Union

from txstorm.errors import TopologyError
from txstorm.topology.groupings import Grouping, spell_grouping
from txstorm.topology.records import find_value_types, stream_fields
from txstorm.wire.native.classes import ValueType

if TYPE_CHECKING:  # An all-Python worker is smaller without Kryo.
    from txstorm.wire.kryo import Codec

DEFAULT_STREAM = "default"
DEAD_LETTERS = "dead_letters"
DEAD_LETTER_FIELDS = "component", "stream", "values", "error", "traceback"
LATE = "late"
LATE_FIELDS = "component", "stream", "values"  # Of a bolt's. A spout's has its default fields.


def is_timed(cls: object) -> bool:
    """Whether a component goes by event time. An ordinary one may have another use for `time`."""
    time = getattr(cls, "time", None)
    if getattr(cls, "_role", None) in ("source", "stateful"):
        return time is not None
    return isinstance(time, str) and hasattr(cls, "next_tuple")


def _check_name(name: object, what: str) -> None:
    if not isinstance(name, str) or not name or name.startswith("__"):
        raise TopologyError(f"{what} is named {name!r}: use text that does not start with '__'")


def check_config(config: object, owner: object) -> None:
    if not isinstance(config, Mapping):
        raise TopologyError(
            f"the config of {owner} is a {type(config).__name__}: "
            'write a dict, as in {"topology.debug": True}, with no comma after it'
        )


class Stream:
    """An entry in a component's `outputs`. Every emit on a `direct` stream names its task.

    `fields` is a list of names, or a class with an annotation for each.
    """

    def __init__(
        self, fields: Sequence[str] | type = (), name: str = DEFAULT_STREAM, direct: bool = False
    ) -> None:
        _check_name(name, "a stream")
        self.declared_by = fields if isinstance(fields, type) else None
        if isinstance(fields, type):
            fields = list(stream_fields(fields))
        if isinstance(fields, str) or not all(isinstance(field, str) for field in fields):
            raise TopologyError(f"stream {name!r} needs a list of field names, not {fields!r}")
        if len(set(fields)) < len(fields):
            raise TopologyError(f"stream {name!r} names a field twice: {fields!r}")
        self.fields = tuple(fields)
        self.name = name
        self.direct = direct


Outputs = Sequence[str | Stream | type] | type


@dataclass(frozen=True)
class GlobalStreamId:
    """A component's stream. Giving the component by name lets a cycle refer to a later one."""

    component: Union[str, "ComponentSpec"]
    stream: str = DEFAULT_STREAM


Input = Union["ComponentSpec", GlobalStreamId]
Inputs = Input | Sequence[Input] | Mapping[Any, Grouping]


class ComponentSpec:
    """A component's place in a topology, made by `Spout.spec` or `Bolt.spec`."""

    def __init__(
        self,
        component_class: type[Any],
        name: str | None,
        inputs: Inputs,
        par: int | None,
        config: Mapping[str, Any] | None,
    ) -> None:
        self.component_class = component_class
        self.name = name
        self.par: int = component_class.par if par is None else par
        check_config(component_class.config, component_class.__name__)
        check_config(config or {}, self)
        self.config: dict[str, Any] = {**component_class.config, **(config or {})}
        is_bolt = hasattr(component_class, "auto_fail")  # Only a bolt can have it.
        self.has_dead_letters = is_bolt and getattr(component_class, "dead_letters", False) is True
        self.streams = self._read_outputs(component_class.outputs)
        self.inputs = self._read_inputs(inputs)
        if type(self.par) is not int or self.par < 1:
            raise TopologyError(f"{self}: par must be a whole number from 1, not {self.par!r}")

    def __set_name__(self, owner: type, attribute: str) -> None:
        self.name = self.name or attribute

    def __getitem__(self, stream: str) -> GlobalStreamId:
        if not isinstance(stream, str):  # A wrong name is reported with the other mistakes.
            raise TopologyError(f"{self} has no stream {stream!r}: give the name of one")
        return GlobalStreamId(self, stream)

    def __repr__(self) -> str:
        return f"{self.component_class.__name__}.spec()"

    def _read_outputs(self, outputs: object) -> dict[str, Stream]:
        outputs = [outputs] if isinstance(outputs, type) else outputs
        if not isinstance(outputs, list | tuple):
            raise TopologyError(
                f"{self}: outputs must be a list of field names or of Streams, or a class"
            )
        outputs = [Stream(output) if isinstance(output, type) else output for output in outputs]
        streams = [output for output in outputs if isinstance(output, Stream)]
        if fields := [output for output in outputs if not isinstance(output, Stream)]:
            streams.append(Stream(fields))
        if self.has_dead_letters or getattr(self.component_class, "_role", None) == "source":
            streams.append(Stream(DEAD_LETTER_FIELDS, DEAD_LETTERS))
        if is_timed(self.component_class):
            streams.append(self._late_stream(streams))
        by_name = {stream.name: stream for stream in streams}
        if len(by_name) < len(streams):
            raise TopologyError(f"{self}: outputs declares the same stream twice")
        return by_name

    def _late_stream(self, streams: list[Stream]) -> Stream:
        if any(stream.name == LATE for stream in streams):
            raise TopologyError(f"{self} has time, and so a stream {LATE!r}: rename its own")
        default = next((stream for stream in streams if stream.name == DEFAULT_STREAM), None)
        if default is None or not hasattr(self.component_class, "next_tuple"):
            return Stream(LATE_FIELDS, LATE)
        return Stream(default.declared_by or default.fields, LATE)

    def _read_inputs(self, inputs: Inputs) -> dict[GlobalStreamId, Grouping | None]:
        """A grouping of None is chosen later, to suit the stream."""
        if isinstance(inputs, Mapping):
            for grouping in inputs.values():
                if not isinstance(grouping, Grouping):
                    raise TopologyError(
                        f"{self}: each value of inputs must be a Grouping, not {grouping!r}: "
                        f"did you mean {spell_grouping(grouping)}?"
                    )
            return {self._stream_id(source): grouping for source, grouping in inputs.items()}
        sources = inputs if isinstance(inputs, list | tuple) else [inputs]
        return {self._stream_id(source): None for source in sources}

    def _stream_id(self, source: object) -> GlobalStreamId:
        if isinstance(source, ComponentSpec):
            return GlobalStreamId(source)
        if isinstance(source, GlobalStreamId):
            return source
        raise TopologyError(
            f"{self}: the input {source!r} must be a spec, spec['stream'] or a GlobalStreamId"
        )


class Topology:
    """Subclass it, with one attribute for each component: `name = SomeBolt.spec(...)`."""

    config: ClassVar[Mapping[str, Any]] = {}
    """Settings for the whole topology. They override `--config`, and `-o` overrides them."""
    value_types: ClassVar[Sequence[type | ValueType]] = ()
    """The classes that tuples may hold, beside those in a typed stream's fields."""
    kryo_codecs: ClassVar[Sequence["Codec"]] = ()
    """How to write and read the Java classes in `topology.kryo.register`."""


def specs_of(topology: type[Topology]) -> dict[str, ComponentSpec]:
    """The components of `topology` by name, inherited ones included."""
    specs: dict[str, ComponentSpec] = {}
    attributes = {name: getattr(topology, name) for name in dir(topology)}
    placed = [spec for spec in attributes.values() if isinstance(spec, ComponentSpec)]
    for attribute, spec in attributes.items():
        if isinstance(spec, ComponentSpec):
            spec.__set_name__(topology, attribute)  # In case it was set after the class body.
            _check_name(spec.name, "a component")
            if specs.setdefault(str(spec.name), spec) is not spec:
                raise TopologyError(f"two components are named {spec.name!r}: rename one")
        elif isinstance(spec, list | tuple) and any(
            isinstance(each, ComponentSpec) and each not in placed for each in spec
        ):
            raise TopologyError(
                f"{attribute} is a {type(spec).__name__} of specs: give each an attribute of its "
                "own, with no comma after it"
            )
        elif type(spec).__module__.startswith("streamparse.dsl."):
            raise TopologyError(f"{attribute} is streamparse's: import its base class from txstorm")
        elif isinstance(spec, type) and hasattr(spec, "spec") and attribute != spec.__name__:
            raise TopologyError(f"{attribute} is a class: write {spec.__name__}.spec(...)")
    return specs


def value_types_of(topology: type[Topology], specs: Iterable[ComponentSpec]) -> list[ValueType]:
    """Every class that the topology's own code names for its tuples."""
    hints = [codec.python_type for codec in topology.kryo_codecs]
    for stream in (stream for spec in specs for stream in spec.streams.values()):
        if stream.declared_by is not None:
            hints += stream_fields(stream.declared_by).values()
    return find_value_types(topology.value_types, hints)
