"""What a topology that has checkpoints needs on a cluster."""

import os
import secrets
from collections.abc import Mapping
from typing import Any

from txstorm.config import KEYS
from txstorm.errors import ConfigError
from txstorm.mistakes import ErrorCollector
from txstorm.state.recovery import shapes_of
from txstorm.topology.layout import Layout

_WHY = "a worker may run on any node, and Storm deletes its working folder"
_EXTRAS = {"txstorm.connectors.kafka": "kafka", "txstorm.connectors.sql": "sql"}


def launch_settings(layout: Layout, own: Mapping[str, Any], fresh: bool) -> dict[str, Any]:
    """Each submission is one launch. `own` is what the user gave, without the cluster's settings.

    Raises `ConfigError` for a path that would not outlast a worker.
    """
    if not layout.is_checkpointed:
        return {}
    errors, settings, key = ErrorCollector(), layout.settings, KEYS["state_dir"]
    if not (own.get(key) and (settings.uses_s3 or os.path.isabs(settings.state_location))):
        errors.add(
            ConfigError(
                f"this topology has checkpoints, and {_WHY}: set {key} to s3://BUCKET/PREFIX, or "
                "to the absolute path of a folder that all the nodes share"
            )
        )
    for name, shape in shapes_of(layout).items():
        if not os.path.isabs(path := shape.facts.get("path", "/")):
            errors.add(
                ConfigError(
                    f"{name!r} has the path {path!r}, but {_WHY}: give an absolute path that all "
                    "the nodes share"
                )
            )
    errors.raise_any()
    return {KEYS["launch_id"]: secrets.token_hex(8), KEYS["fresh"]: fresh}


def extras_for(layout: Layout) -> set[str]:
    """Those of txstorm's extras that the store and the connectors need on the nodes."""
    classes = [part.component_class for part in layout.user_components if part.role]
    modules = {base.__module__ for cls in classes if cls for base in cls.__mro__}
    extras = {_EXTRAS.get(".".join(module.split(".")[:3]), "") for module in modules}
    return extras - {""} | ({"s3"} if classes and layout.settings.uses_s3 else set())
