"""Makes the files on a node what they were at `submit`.

A Supervisor unpacks the topology's jar with no file modes and, in the C locale, with `?` for each
letter of a name that is not ASCII. So the jar holds such files by number, and the manifest lists
their names and the programs. A node's workers share these files, and may all start at once, so
every step here can be repeated.
"""

import os
import stat
import sys
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any
from urllib.parse import unquote_to_bytes

from txstorm.cluster.storm.manifest import Manifest
from txstorm.cluster.storm.slot import Slot

NUMBERED = "numbered"
"""The folder in resources/ for the files whose names are not ASCII."""
COMMANDS = "bin"
"""The folder in site-packages/ for the packages' commands."""
PYTHON_VARIABLE = "TXSTORM_PYTHON"
"""Tells those commands which interpreter to run on."""


def blob_names(conf: Mapping[str, Any]) -> list[str]:
    """The names by which Storm promises a worker the blobs in `topology.blobstore.map`."""
    blobs = conf.get("topology.blobstore.map") or {}
    return [(options or {}).get("localname", key) for key, options in blobs.items()]


def restore_files(slot: Slot, manifest: Manifest) -> None:
    def place_of(quoted: str) -> Path:
        return slot.path("resources", os.fsdecode(unquote_to_bytes(quoted)))

    for number, path in enumerate(map(place_of, manifest.numbered)):
        _allow_writes(slot.path("resources", NUMBERED))
        _allow_writes(next(folder for folder in path.parents if folder.exists()))
        path.parent.mkdir(parents=True, exist_ok=True)
        with suppress(FileNotFoundError):
            slot.path("resources", NUMBERED, str(number)).rename(path)
    for path in map(place_of, manifest.programs):
        if not os.access(path, os.X_OK):
            mode = path.stat().st_mode
            path.chmod(mode | (mode & 0o444) >> 2)  # Whoever may read it may run it.


def offer_commands(slot: Slot) -> None:
    commands = slot.path("resources", "site-packages", COMMANDS)
    os.environ["PATH"] = os.pathsep.join([str(commands), *os.get_exec_path()])
    os.environ[PYTHON_VARIABLE] = sys.executable


def link_blobs(slot: Slot, conf: Mapping[str, Any]) -> None:
    """Storm links them in the slot's folder, but a Python worker works in the topology's."""
    for name in blob_names(conf):
        _allow_writes(slot.path("resources", "app"))
        # Not to the slot's link, which goes with the slot, nor past the next, which updates move.
        with suppress(FileExistsError):
            slot.path("resources", "app", name).symlink_to(slot.path(name).readlink())


def _allow_writes(folder: Path) -> None:
    """Where workers run as their submitter, Storm gives that user the files, but read-only."""
    if not (mode := folder.stat().st_mode) & stat.S_IWUSR:
        folder.chmod(mode | stat.S_IWUSR)
