"""Turns a streamparse topology into a txstorm one."""

import json
import pkgutil
import sys
from importlib.metadata import version
from pathlib import Path
from typing import Any

import pystorm
import streamparse
from streamparse.dsl.component import JavaComponentSpec
from streamparse.dsl.spout import JavaSpoutSpec
from streamparse.dsl.util import to_python_arg_list

from txstorm.config import COMPONENT_KEYS, KEYS
from txstorm.errors import TopologyError
from txstorm.mistakes import ErrorCollector
from txstorm.streamparse import adapters
from txstorm.streamparse.modules import Originals
from txstorm.streamparse.pipe import describe_streams, kind_of
from txstorm.streamparse.project import INSTALL, StreamparseProject
from txstorm.topology import GlobalStreamId, Grouping, JavaBolt, JavaSpout, Stream, Topology
from txstorm.topology.specs import ComponentSpec

PYSTORM = "3.1.4"  # The adapters call its private methods.

_ADAPTERS = {
    pystorm.TicklessBatchingBolt: adapters.TicklessAdapter,
    pystorm.BatchingBolt: adapters.BatchingAdapter,
    pystorm.Bolt: adapters.BoltAdapter,
    pystorm.Spout: adapters.SpoutAdapter,
}
_TOPOLOGY_KEYS = set(KEYS.values()) - COMPONENT_KEYS


def translate(
    legacy: Any, file: Path, project: StreamparseProject | None, env: str | None
) -> type[Topology]:
    if version("pystorm") != PYSTORM:
        raise TopologyError(f"txstorm needs pystorm {PYSTORM}, not {version('pystorm')}: {INSTALL}")
    originals = Originals(project.root if project else file.parent.resolve())
    folder = project.source if project and project.source.is_dir() else None
    errors, specs = ErrorCollector(), {}
    for name, value in vars(legacy).items():
        if isinstance(value, ComponentSpec):
            errors.add(TopologyError(f"{name} is txstorm's, so its Topology must be too"))
    for number, spec in enumerate(legacy.specs):
        with errors.noting():
            own = json.loads(spec.config)
            outputs = [
                Stream(stream.output_fields, name, stream.direct)
                for name, stream in spec.outputs.items()
            ]
            if isinstance(spec, JavaComponentSpec):
                cls = _java_class(spec, outputs)
            else:
                streams = describe_streams(spec, legacy.specs)
                cls = _adapt(spec, outputs, adapters.Surroundings(originals, folder, own, streams))
            # Storm ignores the topology's keys here, where txstorm would refuse them.
            config = {key: value for key, value in own.items() if key not in _TOPOLOGY_KEYS}
            specs[f"spec_{number}"] = ComponentSpec(
                cls, spec.name, _inputs(spec), _par(spec, env), config
            )
    originals.withdraw_signal_handlers()
    errors.raise_any()
    return type(legacy.__name__, (Topology,), {"config": legacy.config, **specs})


def _par(spec: Any, env: str | None) -> Any:
    if not isinstance(spec.par, dict):
        return spec.par
    if env is None:
        raise TopologyError(
            f"the par of {spec.name!r} depends on the environment: "
            f"choose one of {list(spec.par)} with -o {KEYS['streamparse_env']}=NAME"
        )
    return spec.par.get(env, 1)


def _inputs(spec: Any) -> dict[GlobalStreamId, Grouping]:
    inputs = {}
    for source, grouping in spec.inputs.items():
        kind = kind_of(grouping)
        if kind.startswith("custom"):
            raise TopologyError(
                f"{spec.name!r} uses a custom grouping, which is Java code: use a built-in one, "
                "or move to txstorm's own Grouping.custom or Grouping.partial_key"
            )
        if kind == "fields":
            ours = Grouping.fields(grouping.fields) if grouping.fields else Grouping.GLOBAL
        else:
            ours = getattr(Grouping, kind.upper())
        inputs[GlobalStreamId(source.componentId, source.streamId)] = ours
    return inputs


def _java_class(spec: Any, outputs: list[Stream]) -> type[Any]:
    java = spec.component_object.java_object
    if java is None:
        raise TopologyError(
            f"{spec.name!r} is serialized_java, which txstorm cannot submit: "
            "give its full_class_name and args_list"
        )
    attributes = {
        "full_class_name": java.full_class_name,
        "args_list": to_python_arg_list(java.args_list),
        "outputs": outputs,
    }
    base = JavaSpout if isinstance(spec, JavaSpoutSpec) else JavaBolt
    return type(spec.component_cls.__name__, (base,), attributes)


def _adapt(spec: Any, outputs: list[Stream], at: adapters.Surroundings) -> type[Any]:
    cls = _python_class(spec)
    at.originals.packages.add(cls.__module__.partition(".")[0])
    adapter = next(ours for theirs, ours in _ADAPTERS.items() if issubclass(cls, theirs))
    return type(cls.__name__, (adapter,), {"__wrapped__": cls, "outputs": outputs, "at": at})


def _python_class(spec: Any) -> Any:
    shell, cls = spec.component_object.shell, spec.component_cls
    command = f"{shell.execution_command} {shell.script}"
    *_, name = command.split()
    if not issubclass(cls, streamparse.Bolt | streamparse.Spout):
        cls = None
        program = Path(shell.execution_command).name
        if program == "streamparse_run" or "streamparse.run" in shell.script.split():
            try:
                cls = pkgutil.resolve_name(name)
            except Exception as error:
                raise TopologyError(f"{spec.name!r} cannot load {name}: {error!r}") from None
    if not (isinstance(cls, type) and issubclass(cls, tuple(_ADAPTERS))):
        raise TopologyError(
            f"{spec.name!r} runs the command {command!r}, but "
            "txstorm runs no multilang processes: write it as a Python class, or in Java"
        )
    if getattr(sys.modules.get(cls.__module__), cls.__name__, None) is not cls:
        raise TopologyError(f"{spec.name!r} needs {name} to be at the top level of its module")
    if getattr(cls, "run", None) is not pystorm.component.Component.run:
        raise TopologyError(
            f"{spec.name!r} overrides run, but txstorm has its own loop and would never call it: "
            "move what comes before the loop to initialize, and what follows to an atexit handler"
        )
    return cls
