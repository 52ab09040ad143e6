"""A worker: it runs the executors that an assignment gives it, and trades tuples with its peers.

Code outside this package imports only the names below. Those that need the executors, or that only
watchers use, are imported on first use: a command that runs no worker then starts quickly, and a
worker that nobody watches stays small.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from txstorm.wire.native.control import Phase
from txstorm.worker.assignment import Address, Assignment
from txstorm.worker.clock import is_paused, paused
from txstorm.worker.monitoring.error_history import Raised
from txstorm.worker.monitoring.stats import CheckpointStats, ComponentStats, Stats, Watermark
from txstorm.worker.monitoring.stream_stats import StreamStats

if TYPE_CHECKING:
    from txstorm.worker.channels.channel import WorkerStopped
    from txstorm.worker.executors.threads import ComponentThread
    from txstorm.worker.monitoring.status import (
        CheckpointStatus,
        ComponentInfo,
        ExecutorStatus,
        LinkStatus,
        Status,
        Stuck,
    )
    from txstorm.worker.snapshot import Inspector
    from txstorm.worker.worker import Worker

__all__ = [  # noqa: RUF022
    "Worker", "Address", "Assignment", "Phase", "Stats", "ComponentStats", "StreamStats",
    "CheckpointStats", "Watermark",
    # `Inspector(worker).snapshot()`, and the parts of its result.
    "Inspector", "Status", "ComponentInfo", "ExecutorStatus", "LinkStatus", "Raised", "Stuck",
    "CheckpointStatus",
    # For the process's owner, and its debugger.
    "ComponentThread", "WorkerStopped", "is_paused", "paused",
]  # fmt: skip

_MODULES = {
    "ComponentThread": "executors.threads",
    "Inspector": "snapshot",
    "Worker": "worker",
    "WorkerStopped": "channels.channel",
}


def _import_on_use(name: str) -> object:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES.get(name, 'monitoring.status')}"), name)


if not TYPE_CHECKING:  # mypy would otherwise accept any name.
    __getattr__ = _import_on_use
