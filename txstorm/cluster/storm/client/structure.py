"""A layout as Storm's Thrift topology. Nimbus adds the ackers and system streams itself."""

import json
from typing import Any

from txstorm.cluster.storm.thrift import storm
from txstorm.config import KEYS
from txstorm.topology import Grouping
from txstorm.topology.layout import ComponentLayout, Layout
from txstorm.wire.java import Integer

_PARTIAL_KEY = "org.apache.storm.grouping.PartialKeyGrouping"
_ARGUMENTS: dict[type, str] = {
    str: "string_arg",
    int: "long_arg",
    Integer: "int_arg",
    float: "double_arg",
    bool: "bool_arg",
    bytes: "binary_arg",
}


def to_thrift(layout: Layout, confs: dict[str, dict[str, Any]]) -> Any:
    """`confs` has each component's own settings."""
    topology = storm.StormTopology(spouts={}, bolts={}, state_spouts={})
    for name, conf in confs.items():
        component = layout.components[name]
        group = topology.spouts if component.is_spout else topology.bolts
        group[name] = storm.Component(_code(component), _common(component, conf))
    return topology


def has_both_languages(topology: Any) -> bool:
    components = topology.spouts | topology.bolts
    codes = [component.code for name, component in components.items() if not name.startswith("__")]
    languages = {bool(code.shell and code.shell.execution_command == "txstorm") for code in codes}
    return len(languages) == 2


def _code(component: ComponentLayout) -> Any:
    cls: Any = component.component_class
    if not component.is_java:  # Nothing runs this: the worker loads the topology's file.
        return storm.ComponentObject(shell=storm.ShellComponent("txstorm", cls.__qualname__))
    return storm.ComponentObject(java_object=java_object(cls))


def java_object(cls: Any) -> Any:
    arguments = [storm.JavaObjectArg(**{_ARGUMENTS[type(value)]: value}) for value in cls.args_list]
    return storm.JavaObject(cls.full_class_name, arguments)


def _common(component: ComponentLayout, conf: dict[str, Any]) -> Any:
    return storm.ComponentCommon(
        inputs={
            storm.GlobalStreamId(stream.component, stream.name): _grouping(grouping)
            for stream, grouping in component.inputs.items()
            if not stream.name.startswith("__")
        },
        streams={
            name: storm.StreamInfo(list(stream.fields), stream.direct)
            for name, stream in component.streams.items()
            if not name.startswith("__")
        },
        parallelism_hint=len(component.executors),
        json_conf=json.dumps(conf | {KEYS["tasks"]: len(component.tasks)}),
    )


def _grouping(grouping: Grouping) -> Any:
    """Only the sender's worker acts on it, so Python's own need only a name."""
    match grouping.kind:
        case "fields" | "global":
            return storm.Grouping(fields=list(grouping.key_fields))
        case "partial_key":
            return storm.Grouping(custom_object=storm.JavaObject(_PARTIAL_KEY, []))
        case "custom":
            return storm.Grouping(custom_object=storm.JavaObject("txstorm.Grouping.custom", []))
        case kind:
            return storm.Grouping(**{kind: storm.Empty()})
