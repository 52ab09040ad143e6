"""Refuses a topology whose checkpoints could not hold its answer."""

from typing import Any

from txstorm.config import KEYS
from txstorm.errors import TopologyError
from txstorm.mistakes import ErrorCollector
from txstorm.topology.groupings import name_grouping


def check_checkpointed(layout: Any, errors: ErrorCollector) -> None:
    """`layout` is a `Layout` whose bolts have their inputs."""
    parts = [part for part in layout.user_components if part.role]
    if layout.has_jvms:
        java = layout.java_components
        cause = f"{java[0]!r} is a Java component" if java else f"{KEYS['storm_protocol']} is on"
        errors.add(
            TopologyError(
                f"{parts[0].name!r} needs checkpoints, but {cause}, and Storm's protocol cannot "
                "pause a topology: use only Python components, or only ordinary spouts and bolts"
            )
        )
    sinks = []  # Those whose options are sound, before any source.
    for part in sorted(parts, key=lambda part: part.role == "source"):
        with errors.noting(f"in {part.name!r}, "):
            part.component_class.describe(part.conf)  # This reads a connector's settings.
            for stream, grouping in part.inputs.items() if part.role == "sink" else ():
                sink = part.component_class.configured(part.conf)
                sink.check_input(stream.fields, grouping, len(part.tasks))
                sinks.append(sink)
            for sink in sinks if part.role == "source" else ():
                part.component_class.configured(part.conf).check_sink(sink)
        with errors.noting():
            if part.role == "stateful":
                _check_keys(part)
                part.component_class._check_place(part)
            elif part.role == "sink":
                _check_fields(part)
    if timed := [part for part in layout.user_components if part.is_timed]:
        from txstorm.topology.time_flow import TimeFlow

        # A bolt takes its unit from upstream, so each mistake there would be found again.
        with errors.noting():
            for part in sorted(timed, key=lambda part: part.is_bolt):
                try:
                    TimeFlow(layout).check(part)
                except TopologyError as error:
                    raise TopologyError(f"in {part.name!r}, {error}") from None


def _check_keys(bolt: Any) -> None:
    for stream, grouping in bolt.inputs.items():
        if grouping.kind not in ("fields", "global"):
            raise TopologyError(
                f"{bolt.name!r} keeps state by key, but takes {stream} by "
                f"{name_grouping(grouping)}, so one key could reach several tasks: "
                "use Grouping.fields(...) or Grouping.GLOBAL"
            )
        if len(grouping.key_fields) != len(bolt.key_fields):
            raise TopologyError(
                f"{bolt.name!r} keys {stream} by {list(grouping.key_fields)}, but its first input "
                f"by {list(bolt.key_fields)}: give each input a key of as many fields"
            )


def _check_fields(sink: Any) -> None:
    first, *others = sink.inputs or [None]
    for other in others:
        if first and other.fields != first.fields:
            raise TopologyError(
                f"the sink {sink.name!r} reads {first}, with {list(first.fields)}, and {other}, "
                f"with {list(other.fields)}: give each a sink of its own"
            )
