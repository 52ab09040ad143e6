"""A topology, checked and numbered as Storm numbers it."""

import zlib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from txstorm.config import (
    COMPONENT_KEYS,
    KEYS,
    SPELLINGS,
    STORM_TIMEOUT,
    TRANSPORT_PREFIX,
    Settings,
)
from txstorm.errors import ConfigError, TopologyError
from txstorm.mistakes import ErrorCollector, suggest
from txstorm.topology import system
from txstorm.topology.batching import BatchingBolt
from txstorm.topology.class_checks import check_class, is_async, main_method
from txstorm.topology.components import Bolt, Role, Spout
from txstorm.topology.graph import find_cycles, find_stages, reachable
from txstorm.topology.groupings import Grouping, needs_python
from txstorm.topology.java import JavaComponent, JavaSpout
from txstorm.topology.specs import (
    DEAD_LETTERS,
    ComponentSpec,
    GlobalStreamId,
    Topology,
    is_timed,
    specs_of,
    value_types_of,
)
from txstorm.topology.streams import OutputStream

MAX_TASK = 32767  # A task id is a signed 16-bit number on the wire.
_SPOUTS = Spout, JavaSpout


@dataclass(eq=False)
class ComponentLayout:
    name: str
    component_class: type[Any] | None  # None for Storm's own components.
    conf: dict[str, Any] = field(repr=False)
    settings: Settings
    tasks: range
    executors: list[range]
    streams: dict[str, OutputStream]
    inputs: dict[OutputStream, Grouping] = field(default_factory=dict)
    cycle: tuple[str, ...] = ()
    stage: int = 0
    has_dead_letters: bool = False

    @property
    def is_spout(self) -> bool:
        return self.component_class is not None and issubclass(self.component_class, _SPOUTS)

    @property
    def is_bolt(self) -> bool:
        return self.component_class is not None and not self.is_spout

    @property
    def is_batching(self) -> bool:
        return self.component_class is not None and issubclass(self.component_class, BatchingBolt)

    @cached_property
    def main_method(self) -> str:
        return main_method(self.component_class or object)

    @cached_property
    def is_async(self) -> bool:
        return self.component_class is not None and is_async(self.component_class)

    @cached_property
    def concurrency(self) -> int:
        """How many calls of `process` or `next_tuple` each task may have in flight."""
        if self.component_class is None or not self.is_async or self.has_one_call_at_a_time:
            return 1
        return int(self.component_class.concurrency)

    @property
    def role(self) -> Role | None:
        """Its part in a checkpoint. An ordinary spout or bolt has none."""
        return getattr(self.component_class, "_role", None)

    @property
    def is_timed(self) -> bool:
        """Whether it has `time`, and so makes a watermark or goes by one."""
        return is_timed(self.component_class)

    @property
    def key_fields(self) -> tuple[str, ...]:
        """Those of a stateful bolt's first input. There are none with `Grouping.GLOBAL`."""
        return next((grouping.key_fields for grouping in self.inputs.values()), ())

    @property
    def has_one_call_at_a_time(self) -> bool:
        """Whether it is a stateful bolt with calls that may use any key, or go in order of time."""
        is_by_key = self.main_method == "process" and self.key_fields and not self.is_timed
        return self.role == "stateful" and not is_by_key

    @property
    def may_forget(self) -> bool:
        """Whether it is an ordinary bolt that seems to gather a result, which no checkpoint has."""
        cls: Any = self.component_class
        if self.role or not self.is_bolt or self.is_java:
            return False
        has_ticks = bool(self.settings.tick_interval) and cls.process_tick is not Bolt.process_tick
        return cls.end_of_input is not Bolt.end_of_input or (has_ticks and not self.is_batching)

    @property
    def retries(self) -> int:
        return getattr(self.component_class, "retries", 0) if self.is_bolt else 0

    @property
    def is_java(self) -> bool:
        return self.component_class is not None and issubclass(self.component_class, JavaComponent)


class Layout:
    """Every component with its tasks, streams and inputs. All workers compute the same one."""

    def __init__(self, topology: type[Topology], conf: Mapping[str, Any]) -> None:
        self.conf = {**topology.config, **conf}
        specs = specs_of(topology)
        if self.conf.get(KEYS["message_timeout"]) is None and _needs_deadline(specs, self.conf):
            self.conf[KEYS["message_timeout"]] = STORM_TIMEOUT
        self._errors = ErrorCollector()
        # Defaults stand in for settings that are wrong, so that the rest can be checked.
        self.settings, self._sound_conf = Settings(), dict[str, Any]()
        with self._errors.noting():
            self.settings, self._sound_conf = Settings.from_conf(self.conf), self.conf
        self.kryo_codecs = topology.kryo_codecs
        with self._errors.noting():
            self.value_types = value_types_of(topology, specs.values())
        self._bolt_streams, self._acker_streams = system.ack_streams(self.settings.storm_release)
        self.components: dict[str, ComponentLayout] = {}
        self.component_of: dict[int, ComponentLayout] = {}
        for name in _java_sorted([*specs, *self._system_components()]):
            if name in specs:
                self._add_user_component(name, specs[name])
            else:
                self._add_system_component(name)
        if not self.spouts:
            self._note(f"{topology.__name__} has no spout: add `name = MySpout.spec()`")
        for name, spec in specs.items():
            self._subscribe(self.components[name], spec)
        self._check_direct_streams()
        self._check_dead_letters()
        if self.is_checkpointed:
            from txstorm.topology.checkpoint_checks import check_checkpointed

            check_checkpointed(self, self._errors)
        self._errors.raise_any()
        self._order(specs)
        self._subscribe_to_acks()

    @property
    def executors(self) -> list[range]:
        return [tasks for component in self.components.values() for tasks in component.executors]

    @property
    def user_components(self) -> list[ComponentLayout]:
        return [part for part in self.components.values() if part.component_class is not None]

    @property
    def spouts(self) -> list[ComponentLayout]:
        return [component for component in self.components.values() if component.is_spout]

    @property
    def ordinary_spouts(self) -> list[str]:
        """Those that cannot go back to a position, as a source can."""
        return [spout.name for spout in self.spouts if not spout.role]

    @property
    def java_components(self) -> list[str]:
        return [name for name, component in self.components.items() if component.is_java]

    @property
    def python_components(self) -> list[str]:
        return [component.name for component in self.user_components if not component.is_java]

    @property
    def has_jvms(self) -> bool:
        """Whether a peer may be a JVM, so that workers must speak only Storm's protocol."""
        return bool(self.java_components) or self.settings.storm_protocol

    @property
    def is_checkpointed(self) -> bool:
        return any(component.role for component in self.components.values())

    @property
    def reactor_options(self) -> list[str]:
        """twistd's options. The asyncio reactor is slower, so only async components get it."""
        return ["--reactor=asyncio"] * any(part.is_async for part in self.components.values())

    @property
    def stage_count(self) -> int:
        return 1 + max(component.stage for component in self.components.values())

    @property
    def numbering(self) -> int:
        """Differs between workers that would misread each other's task and stream numbers."""
        shape = []
        for part in self.components.values():
            streams = [(name, stream.fields) for name, stream in part.streams.items()]
            shape.append((part.name, part.tasks, streams))
        return zlib.crc32(ascii(shape).encode())

    def subscribers(self, stream: OutputStream) -> list[ComponentLayout]:
        return [component for component in self.components.values() if stream in component.inputs]

    def downstream_of(self, source: ComponentLayout) -> set[ComponentLayout]:
        """The bolts that the tuples of `source` can lead to."""
        return reachable(source, self._bolts_reading)

    def _bolts_reading(self, source: ComponentLayout) -> list[ComponentLayout]:
        streams = source.streams.values()
        return [part for stream in streams for part in self.subscribers(stream) if part.is_bolt]

    def _note(self, mistake: str) -> None:
        self._errors.add(TopologyError(mistake))

    def _system_components(self) -> dict[str, tuple[int, system.Streams]]:
        settings = self.settings
        ackers = settings.workers if settings.ackers is None else settings.ackers
        components = {
            system.ACKER: (ackers, self._acker_streams | self._event_log_streams()),
            system.SYSTEM: (0, system.SYSTEM_STREAMS),
        }
        if self._event_log_streams():
            components[system.EVENT_LOGGER] = (settings.event_loggers, {})
        return components

    def _event_log_streams(self) -> system.Streams:
        logs_events = self.settings.event_loggers and self.settings.storm_release >= (1,)
        return system.EVENT_LOG_STREAMS if logs_events else {}

    def _feedback_streams(self, name: str) -> system.Streams:
        if not self.settings.has_feedback:
            return {}
        return system.FEEDBACK_TICK_STREAMS if name == system.SYSTEM else system.FEEDBACK_STREAMS

    def _add_system_component(self, name: str) -> None:
        count, fields = self._system_components()[name]
        tasks = self._next_tasks(count)
        streams = _number_streams(name, fields | self._feedback_streams(name), self._acker_streams)
        executors = _split(tasks, count)
        self._add(ComponentLayout(name, None, self.conf, self.settings, tasks, executors, streams))

    def _add_user_component(self, name: str, spec: ComponentSpec) -> None:
        cls = spec.component_class
        with self._errors.noting():
            check_class(cls)
        transports = {key for key in spec.config if str(key).startswith(TRANSPORT_PREFIX)}
        ours = spec.config.keys() & {*KEYS.values(), *SPELLINGS, *transports}
        for key in sorted(ours - COMPONENT_KEYS):
            self._errors.add(
                ConfigError(f"{key} applies to the whole topology: move it out of {name!r}")
            )
        conf, settings = {**self.conf, **spec.config}, self.settings
        with self._errors.noting(f"in the config of {name!r}, "):
            settings = Settings.from_conf(self._sound_conf | spec.config)
        count = settings.tasks or spec.par
        tasks = self._next_tasks(min(count, settings.max_task_parallelism or count))
        fields = {stream.name: stream.fields for stream in spec.streams.values()}
        fields |= system.SPOUT_STREAMS if issubclass(cls, _SPOUTS) else self._bolt_streams
        fields |= self._feedback_streams(name)
        direct = [stream.name for stream in spec.streams.values() if stream.direct]
        streams = _number_streams(name, fields | self._event_log_streams(), direct)
        for stream in spec.streams.values():
            streams[stream.name].declared_by = stream.declared_by
        executors = _split(tasks, min(spec.par, len(tasks)))
        self._add(ComponentLayout(name, cls, conf, settings, tasks, executors, streams))
        self.components[name].has_dead_letters = spec.has_dead_letters

    def _next_tasks(self, count: int) -> range:
        first = len(self.component_of) + 1
        if first + count - 1 > MAX_TASK:
            raise TopologyError(f"the topology has over {MAX_TASK} tasks: lower its parallelism")
        return range(first, first + count)

    def _add(self, component: ComponentLayout) -> None:
        self.components[component.name] = component
        self.component_of |= dict.fromkeys(component.tasks, component)

    def _subscribe(self, bolt: ComponentLayout, spec: ComponentSpec) -> None:
        if bolt.is_bolt and not spec.inputs:
            self._note(f"the bolt {bolt.name!r} has no input: give its spec inputs=[...]")
        for source, grouping in spec.inputs.items():
            with self._errors.noting():
                stream = self._find_stream(bolt, source)
                grouping = grouping or (Grouping.DIRECT if stream.direct else Grouping.SHUFFLE)
                self._check_grouping(bolt, stream, grouping)
                bolt.inputs[stream] = grouping

    def _find_stream(self, bolt: ComponentLayout, source: GlobalStreamId) -> OutputStream:
        name = source.component if isinstance(source.component, str) else source.component.name
        if name not in self.components:
            known = [other for other in self.components if not other.startswith("__")]
            advice = suggest(name, known, f"use one of {known}") if name else "make it an attribute"
            raise TopologyError(
                f"{bolt.name!r} reads from {source.component!r}, which is not in the topology: "
                + advice
            )
        streams = self.components[name].streams
        declared = [stream for stream in streams if not stream.startswith("__")]
        if not declared:
            raise TopologyError(
                f"{bolt.name!r} reads from {name!r}, which declares no outputs: "
                "give its class outputs = [...], with the names of its fields"
            )
        if source.stream not in declared:
            advice = suggest(source.stream, declared, f"name one, as in {name}[{declared[0]!r}]")
            raise TopologyError(
                f"{bolt.name!r} reads stream {source.stream!r} of {name!r}, "
                f"whose outputs declare only {declared}: {advice}"
            )
        return streams[source.stream]

    def _check_grouping(
        self, bolt: ComponentLayout, stream: OutputStream, grouping: Grouping
    ) -> None:
        if not stream.fields and grouping.kind in ("fields", "partial_key"):
            raise TopologyError(
                f"{bolt.name!r} groups by key, but {stream} has no fields: use Grouping.SHUFFLE"
            )
        for key in grouping.key_fields:
            if key not in stream.fields:
                self._note(
                    f"{bolt.name!r} groups by {key!r}, but {stream} has {list(stream.fields)}: "
                    + suggest(key, stream.fields)
                )
        if self.components[stream.component].is_java and needs_python(grouping):
            self._note(
                f"{bolt.name!r} groups {stream} in a way that its Java sender cannot: "
                "use a built-in grouping, and partial_key only with no fields"
            )

    def _check_direct_streams(self) -> None:
        """Each emit on a direct stream names a direct reader, so any other would get nothing."""
        reads = [(bolt, *read) for bolt in self.components.values() for read in bolt.inputs.items()]
        aimed = {stream for _, stream, how in reads if stream.direct or how.kind == "direct"}
        for bolt, stream, grouping in reads:
            has_choice = self.components[stream.component].is_java and not stream.direct
            if stream in aimed and grouping.kind != "direct" and not has_choice:
                self._note(
                    f"{bolt.name!r} would get nothing from {stream}, which is direct: "
                    "use Grouping.DIRECT, or another stream"
                )

    def _check_dead_letters(self) -> None:
        """A dead letter counts as handled, so it must not vanish."""
        for bolt in self.components.values():
            if bolt.has_dead_letters and not self.subscribers(bolt.streams[DEAD_LETTERS]):
                self._note(
                    f"nothing reads the dead letters of {bolt.name!r}, so they would be lost: "
                    f'give a bolt inputs=[{bolt.name}["{DEAD_LETTERS}"]]'
                )

    def _order(self, names: Iterable[str]) -> None:
        sources = {
            name: {stream.component for stream in self.components[name].inputs} for name in names
        }
        cycles = find_cycles(sources)
        for name, stage in find_stages(sources, cycles).items():
            self.components[name].cycle = cycles.get(name, ())
            self.components[name].stage = stage

    def _subscribe_to_acks(self) -> None:
        acker = self.components[system.ACKER]
        for component in self.user_components:
            for name in system.SPOUT_STREAMS if component.is_spout else self._bolt_streams:
                acker.inputs[component.streams[name]] = Grouping.fields("id")
        for spout in self.spouts:
            spout.inputs |= {acker.streams[name]: Grouping.DIRECT for name in self._acker_streams}


def _needs_deadline(specs: Mapping[str, ComponentSpec], conf: Mapping[str, Any]) -> bool:
    """A JVM's link drops tuples unseen, and code written for Storm may count on timeouts."""
    classes = [spec.component_class for spec in specs.values()]
    return conf.get(KEYS["storm_protocol"]) is True or any(
        issubclass(cls, JavaComponent) or hasattr(cls, "_expects_timeouts") for cls in classes
    )


def _java_sorted(names: Iterable[str]) -> list[str]:
    return sorted(names, key=lambda name: name.encode("utf-16-be", "surrogatepass"))


def _number_streams(
    component: str, fields: system.Streams, direct: Iterable[str]
) -> dict[str, OutputStream]:
    fields = fields | system.COMMON_STREAMS
    return {
        name: OutputStream(component, name, number, fields[name], name in direct)
        for number, name in enumerate(_java_sorted(fields), 1)
    }


def _split(tasks: range, parts: int) -> list[range]:
    """Cut `tasks` as evenly as possible, the longer parts first."""
    executors = []
    for remaining in range(parts, 0, -1):
        size = -(-len(tasks) // remaining)
        executors.append(tasks[:size])
        tasks = tasks[size:]
    return executors
