"""`txstorm.run`, which is `txstorm run` for a script or a notebook.

A reactor runs only once, and a notebook's thread has a loop already. So the caller runs none.
`caller.py` pickles the topology into a private folder, and starts `launcher.py` as a process.
That is the command's own launcher, given a topology file which only loads the pickle.
"""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from txstorm.topology import Topology

if TYPE_CHECKING:
    from txstorm.cluster.outcome import Outcome


def run(
    topology: type[Topology],
    workers: int | None = None,
    conf: Mapping[str, Any] | None = None,
    *,
    fresh: bool = False,
) -> "Outcome":
    """Run `topology` on worker processes of this machine, and return its `Outcome` once they end.

    `workers` is by default `topology.workers`, or 1. `conf` beats `Topology.config`. `fresh`
    discards the checkpoints, as `--fresh` does. Ctrl-C drains, and gives the status 130. A mistake
    in the topology or a setting raises a `TxStormError`.
    """
    from txstorm.scripting import caller  # Every worker imports this module, and none needs that.

    return caller.run(topology, workers, conf or {}, fresh)
