"""Reads the settings that are each node's own, from where a JVM worker there would.

A topology's settings are Nimbus's, overlaid with the user's. But the Supervisor times its workers
by the node's storm.yaml, and a node may know ZooKeeper and Nimbus by other names than Nimbus does.

service/boot.py runs this file as a script, so that no worker keeps PyYAML in its memory. Its
arguments are the folder of packages and a JVM worker's command line, and it prints JSON. A node
with the wrong Python must still find ZooKeeper to say so, so this runs wherever PyYAML does.
"""

import json
import os
import re
import sys
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any
from urllib.parse import unquote_plus

NODE_DEFAULTS = {
    "storm.zookeeper.servers": ["localhost"],
    "storm.zookeeper.port": 2181,
    "storm.zookeeper.root": "/storm",
    "storm.zookeeper.session.timeout": 20000,
    "storm.zookeeper.connection.timeout": 15000,
    "nimbus.seeds": ["localhost"],
    "nimbus.thrift.port": 6627,
    "supervisor.worker.start.timeout.secs": 120,
    "supervisor.worker.timeout.secs": 30,
    "supervisor.worker.shutdown.sleep.secs": 3,
}
"""Each such key, with the value in Storm's defaults.yaml."""

# As in Storm's `Utils.readCommandLineOpts`: a comma that is not inside a JSON list or object.
_BETWEEN_OPTIONS = re.compile(r",(?![^\[\]{}]*[\]}])")


def read_node_settings(java_command: "Sequence[str]") -> "dict[str, Any]":
    """Storm's defaults, under the node's file, under what the Supervisor was given with `-c`."""
    import yaml  # Only now is it on the script's path.

    properties = dict(word[2:].partition("=")[::2] for word in java_command if word[:2] == "-D")
    class_path = [after for word, after in zip(java_command, java_command[1:]) if word == "-cp"]  # noqa: B905, RUF007
    name = properties.get("storm.conf.file") or "storm.yaml"
    places = [Path(folder, name) for folder in class_path[-1].split(os.pathsep)]
    file = next((place for place in places if os.path.isfile(place)), None)
    found = (file and yaml.safe_load(file.read_bytes())) or {}
    found.update(_parse_options(properties.get("storm.options", "")))
    # With no file in sight, Nimbus's values are a better guess than Storm's defaults.
    settings = {**NODE_DEFAULTS, **found} if file else found
    return {key: settings[key] for key in NODE_DEFAULTS if settings.get(key) is not None}


def _parse_options(text: str) -> "dict[str, Any]":
    options: dict[str, Any] = {}
    for option in _BETWEEN_OPTIONS.split(text):
        key, _, options[key] = unquote_plus(option).partition("=")
        with suppress(ValueError):  # What is not JSON is text.
            options[key] = json.loads(options[key])
    return options


if __name__ == "__main__":
    sys.path[0] = sys.argv[1]
    try:
        print(json.dumps(read_node_settings(sys.argv[2:])))
    except Exception as error:  # PyYAML's own text quotes a line, which may hold a secret.
        sys.exit(f"txstorm: cannot read the node's storm.yaml ({type(error).__name__})")
