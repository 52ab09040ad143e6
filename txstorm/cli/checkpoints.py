"""`txstorm checkpoints`."""

import json
import os
import sys
import time
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

from twisted.python import usage

from txstorm.cli.wire.values import to_json
from txstorm.cluster.files import load_topology, merge_conf
from txstorm.config import KEYS
from txstorm.errors import CheckpointError
from txstorm.service.options import ConfOptions
from txstorm.state.checkpoints import Checkpoints, open_store
from txstorm.state.discarding import discard_component, discard_run
from txstorm.state.format import Manifest
from txstorm.state.reading import read_entries, read_manifests
from txstorm.wire.native.classes import Unlisted
from txstorm.wire.native.libraries import is_numpy, is_record_batch
from txstorm.wording import age, printable

_ROW = "{:>8}  {:>10}  {:>7}  {:>13}  {}"


class Options(ConfOptions):
    synopsis = "FOLDER|s3://BUCKET/PREFIX|FILE.py [--dump | --discard] [--component NAME]"
    longdesc = "Lists a topology's checkpoints. Listing and dumping are safe while it runs."
    optFlags = [
        ["dump", None, "Print the last checkpoint's state, as a line of JSON for each key."],
        ["discard", None, "Have the next start be as with --fresh. Stop the workers first."],
    ]
    optParameters: Any = [["component", None, None, "Dump or discard only this one's state."]]

    def parseArgs(self, *places: str) -> None:
        if len(places) != 1:
            raise usage.UsageError("name one folder, S3 URL or topology file")
        self["place"] = places[0]

    def postOptions(self) -> None:
        if self["dump"] and self["discard"]:
            raise usage.UsageError("give --dump or --discard, not both")
        if self["component"] is not None and not (self["dump"] or self["discard"]):
            raise usage.UsageError("--component goes with --dump or --discard")

    def execute(self) -> int:
        checkpoints = Checkpoints(open_store(self._find_conf()))
        if not checkpoints.last_number():
            raise CheckpointError(f"there are no checkpoints in {checkpoints.store.location}")
        if self["discard"]:
            self._discard(checkpoints)
            return 0
        try:
            if self["dump"]:
                for entry in read_entries(checkpoints, self["component"]):
                    print(json.dumps(_plain(entry._asdict())))
            else:
                print(_tabulate(read_manifests(checkpoints), time.time()))
            sys.stdout.flush()
        except BrokenPipeError:  # As under `head`.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 0

    def _find_conf(self) -> dict[str, Any]:
        place, files = self["place"], self.read_files()
        if _names_a_store(place):
            conf = merge_conf(files, self.overrides, {KEYS["state_dir"]: place})
        else:
            with redirect_stdout(sys.stderr):  # What the file prints is no part of the dump.
                path, topology = load_topology(place, files | self.overrides)
            named = {KEYS["topology_name"]: path.stem}
            conf = merge_conf(named, files, topology.config, self.overrides)
        return conf | {KEYS["authentication"]: None}  # Or its secret would be asked for.

    def _discard(self, checkpoints: Checkpoints) -> None:
        name, where = self["component"], checkpoints.store.location
        try:
            if name is None:
                discard_run(checkpoints, time.time())
            else:
                discard_component(checkpoints, name)
        finally:
            checkpoints.store.unlock()
        what = "the run" if name is None else f"the state of {name!r}"
        print(f"txstorm: discarded {what} in {where}", file=sys.stderr)


def _names_a_store(place: str) -> bool:
    """Anything else is FILE.py or package.module, perhaps with :Class."""
    if "://" in place or Path(place).is_dir():
        return True
    return "/" in place and ".py" not in place and not Path(place).exists()


def _tabulate(manifests: list[Manifest], now: float) -> str:
    lines = [_ROW.format("MANIFEST", "CHECKPOINT", "AGE", "BYTES", "STAGE")]
    for each in manifests:
        since, size = age(max(0, now - each.time)), f"{each.size:,}"
        lines.append(_ROW.format(each.number, each.checkpoint or "-", since, size, each.stage))
    last = manifests[-1]
    for name, shape in last.shapes.items():
        facts = {"state_version": str(shape.version)} if shape.role == "stateful" else {}
        facts |= shape.facts
        if name in last.watermarks:
            facts["watermark"] = str(last.watermarks[name])
        lines.append(", ".join([f"{name}: {shape.role}", *map(" ".join, facts.items())]))
    lines += [f"in doubt after {doubt}" for doubt in last.all_doubts]
    return "\n".join(map(printable, lines))


def _plain(value: Any) -> Any:
    """What JSON has a near match for is that. The rest is tagged, as by `txstorm wire decode`."""
    kind = type(value)
    if kind is list or kind is tuple:
        return list(map(_plain, value))
    if kind is set or kind is frozenset:
        return sorted(map(_plain, value), key=json.dumps)
    if kind is dict and all(type(key) is str for key in value):
        return {key: _plain(item) for key, item in value.items()}
    if kind is dict:
        return {"map": _plain(list(value.items()))}
    if kind is Unlisted:
        return {"instance": _plain([value.name, value.state])}
    if is_record_batch(kind):
        return {"arrow": _plain(value.to_pylist())}
    if is_numpy(kind) and not is_numpy(type(listed := value.tolist())):
        return {"numpy": _plain(listed)}
    return to_json(value)
