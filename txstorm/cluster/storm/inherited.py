"""Tells the settings that someone chose from those that every Storm cluster passes on.

A worker is given the cluster's settings and the topology's as one mapping, in which Storm's
defaults would hide ours. So `submit` records in the manifest which keys the user chose, and both
it and the worker leave the others out.
"""

from collections.abc import Container, Mapping
from typing import Any

from txstorm.config import KEYS, SECRET_SOURCES
from txstorm.topology import Topology
from txstorm.topology.java import JavaComponent
from txstorm.topology.specs import specs_of

# Storm's defaults. Any other value is the choice of the cluster's administrator, and stands.
_STORMS_DEFAULTS = {KEYS["flush_timeout_ms"]: 600_000, KEYS["min_wait_ms"]: 100}
# A cluster must have some timeout, so no value of the cluster's shows that one is wanted.
_TIMEOUT = KEYS["message_timeout"]
# Storm's own client has long retried for ever, so a limit in a cluster's settings is a leftover.
_RETRIES = KEYS["max_retries"]
# Each topology gets a fresh secret, and a file's would win over it in the Python workers alone.
_SECRET_SOURCES = [source for source, key in SECRET_SOURCES.items() if key == KEYS["secret"]]


def chosen_keys(own: Mapping[str, Any]) -> list[str]:
    """`own` is what the user gave, in the topology and to the command."""
    return [key for key in (*_STORMS_DEFAULTS, _TIMEOUT, _RETRIES) if own.get(key) is not None]


def without_inherited(
    conf: Mapping[str, Any], chosen: Container[str], topology: type[Topology]
) -> dict[str, Any]:
    """`conf` holds the cluster's settings, overlaid with the user's."""
    inherited = {key for key, default in _STORMS_DEFAULTS.items() if conf.get(key) == default}
    inherited.update([_RETRIES, *_SECRET_SOURCES])
    if not (_expects_timeouts(topology) or conf.get(KEYS["storm_protocol"])):
        inherited.add(_TIMEOUT)
    dropped = {key for key in inherited if key not in chosen}
    # If the topology has such a key and it is not chosen, then `-o KEY=null` has unset it.
    unset = dict.fromkeys(dropped & topology.config.keys())
    return {key: value for key, value in conf.items() if key not in dropped} | unset


def _expects_timeouts(topology: type[Topology]) -> bool:
    classes = [spec.component_class for spec in specs_of(topology).values()]
    return any(
        issubclass(cls, JavaComponent) or getattr(cls, "_expects_timeouts", False)
        for cls in classes
    )
