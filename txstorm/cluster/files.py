"""Reads what users write, topology files and settings, and judges those settings."""

import re
import sys
from collections.abc import Mapping
from pathlib import Path
from types import ModuleType
from typing import Any

from txstorm.cluster.topology_source import find_source
from txstorm.config import KEYS, SECRET_SOURCES, has_secret, is_secret, with_storm_spellings
from txstorm.errors import ConfigError, TopologyError
from txstorm.streamparse.project import StreamparseProject
from txstorm.topology import Topology
from txstorm.topology.layout import Layout
from txstorm.topology.specs import check_config

# How shells and templates name a value that they will fill in.
_PLACEHOLDER = re.compile(r"\$\{.+\}|\$\(.+\)|\{\{.+\}\}|^\$[A-Z_][A-Z0-9_]*$|^%[A-Z_][A-Z0-9_]*%$")
_STORES = "keystore", "truststore", "client_keystore", "client_truststore"
_FIRST_RETRY_MS = 5  # Among workers that start together, a peer that refuses is about to listen.


def read_yaml(path: Path) -> Any:
    from txstorm.cluster import strict_yaml  # A worker under a Supervisor reads none.

    try:
        return strict_yaml.load(path.read_bytes())
    except OSError as error:
        raise ConfigError(f"cannot read {path}: {error.strerror}") from None
    except ValueError as error:
        raise ConfigError(f"{path} is not valid YAML: {error}") from None


def read_conf(path: Path) -> dict[str, Any]:
    conf = read_yaml(path)
    if not isinstance(conf, dict | None):
        raise ConfigError(f"{path} must hold lines such as `topology.debug: true`")
    _refuse_nesting(conf or {}, str(path))
    return conf or {}


def merge_conf(*layers: Mapping[str, Any]) -> dict[str, Any]:
    """Merge settings, the weakest first, and refuse any that would not mean what was intended."""
    conf = {key: value for layer in layers for key, value in layer.items()}
    _refuse_nesting(conf, "the configuration")
    for key, value in conf.items():
        if isinstance(value, str) and is_secret(str(key)) and _PLACEHOLDER.search(value):
            raise ConfigError(
                f"{key} looks like a variable, and txstorm expands none: set {key}.env to the "
                f"variable's name, or {key}.file to a file that holds the secret"
            )
    return with_storm_spellings(conf)


def _refuse_nesting(conf: Mapping[str, Any], where: str) -> None:
    for key, value in conf.items():
        is_a_root = key in ("storm", "topology", "txstorm")
        if isinstance(value, dict) and (is_a_root or _hides_a_setting(key, value)):
            raise ConfigError(f"{where} nests keys under {key!r}: write each in full, with dots")


def _hides_a_setting(key: str, nested: Mapping[object, object]) -> bool:
    starts = tuple(f"{key}.{inner}." for inner in nested)
    return any(f"{setting}.".startswith(starts) for setting in KEYS.values())


def unused_settings(conf: Mapping[str, Any]) -> list[str]:
    """A warning for each that will have no effect."""
    warnings = []
    if has_secret(conf) and not conf.get(KEYS["authentication"]):
        warnings.append(
            f"{KEYS['secret']} is set, but no peer is asked for it: "
            f"set {KEYS['authentication']} to true"
        )
    stores = [KEYS[name] for name in _STORES if conf.get(KEYS[name])]
    if stores and not conf.get(KEYS["tls"]):
        warnings.append(
            f"{stores[0]} is set, but links are not encrypted: set {KEYS['tls']} to true"
        )
    for source, key in SECRET_SOURCES.items():
        if conf.get(source) and conf.get(key):
            warnings.append(f"{key} is not used, because {source} is set")
    return warnings


def quick_redial(chosen: Mapping[str, Any]) -> dict[str, int]:
    """The setting to add, unless someone has `chosen` how links are retried."""
    is_chosen = any(chosen.get(KEYS[name]) is not None for name in ("min_wait_ms", "max_retries"))
    return {} if is_chosen else {KEYS["min_wait_ms"]: _FIRST_RETRY_MS}


def load_layout(
    name: str, overrides: Mapping[str, Any], files: Mapping[str, Any] | None = None
) -> Layout:
    path, topology = load_topology(name, {**(files or {}), **overrides})
    return lay_out(path, topology, overrides, files or {})


def lay_out(
    path: Path, topology: type[Topology], overrides: Mapping[str, Any], files: Mapping[str, Any]
) -> Layout:
    """As in Storm, configuration `files` are weaker than the topology, and `overrides` stronger."""
    named = {KEYS["topology_name"]: path.stem}
    return Layout(topology, merge_conf(named, files, topology.config, overrides))


def file_of(topology: type[Topology]) -> Path:
    """Check a class that is given in place of a file, and return the path that names it."""
    if not (isinstance(topology, type) and issubclass(topology, Topology)):
        raise TopologyError(f"pass a subclass of txstorm.Topology, not {topology!r}")
    check_config(topology.config, topology.__name__)
    module = sys.modules.get(topology.__module__)
    return Path(getattr(module, "__file__", None) or topology.__name__)


def load_topology(
    name: str, conf: Mapping[str, Any], folder: Path = Path()
) -> tuple[Path, type[Topology]]:
    """Load `FILE.py` or `package.module`, followed by `:Class` if it has several topologies."""
    source = find_source(name, folder)
    path = source.path
    if project := StreamparseProject.find(path, conf):
        source = source.as_script()
    source.add_to_path()
    if project:
        project.add_to_path()
    topology = _find_topology(source.import_it(), source.class_name)
    if not issubclass(topology, Topology):
        from txstorm.streamparse.translation import translate  # It needs the `streamparse` extra.

        env = project.env if project else conf.get(KEYS["streamparse_env"])
        topology = translate(topology, path, project, env)
    check_config(topology.config, topology.__name__)
    if project:
        config = {**project.options, **topology.config}
        topology = type(topology.__name__, (topology,), {"config": config})
    return path, topology


def _find_topology(module: ModuleType, class_name: str) -> type[Any]:
    bases = Topology, getattr(sys.modules.get("streamparse"), "Topology", Topology)
    found = {
        name: value
        for name, value in vars(module).items()
        if isinstance(value, type) and issubclass(value, bases) and value not in bases
    }
    if class_name:
        choices = {found[class_name]} if class_name in found else set()
    else:
        choices = set(found.values()) - {base for cls in found.values() for base in cls.__mro__[1:]}
    if len(choices) == 1:
        return choices.pop()
    if not found:
        raise TopologyError(f"{module.__file__} has no subclass of txstorm.Topology")
    raise TopologyError(
        f"{module.__file__} has the topologies {', '.join(found)}: name one, as FILE.py:Class"
    )
