"""The private folder in which `txstorm.run` hands a topology to its launcher and workers."""

import linecache
import logging
import os
import pickle
import sys
from pathlib import Path

from txstorm.topology import Topology

TOPOLOGY = "txstorm_topology.py"
ANSWER = "answer.json"
_PICKLE = "topology.pickle"


def write_topology(folder: Path, pickled: bytes) -> None:
    search_path = [os.path.abspath(entry) for entry in sys.path]
    (folder / _PICKLE).write_bytes(pickled)
    (folder / TOPOLOGY).write_text(
        f"import sys\nsys.path[:] = {search_path!a}\n"
        f"from {__name__} import read_topology\nJob = read_topology(__file__)\n"
    )


def read_topology(beside: str) -> type[Topology]:
    """Reverse `pickling.dumps`, whose parts are in this order."""
    with Path(beside).with_name(_PICKLE).open("rb") as file:
        unpickler = pickle.Unpickler(file)
        topology, config = unpickler.load()
        while updates := unpickler.load():
            for owner, attributes in updates:
                vars(owner).update(attributes)
        sources, levels = unpickler.load()
    for name, lines in sources.items():
        linecache.cache[name] = sum(map(len, lines)), None, lines, name
    for name, level in levels.items():
        logging.getLogger(name).setLevel(level)
    return type(topology.__name__, (topology,), {"config": config})
