"""A worker as a Twisted service, for a `.tac` file or a program of your own.

The rest of this package makes that service a whole process, `twistd storm-worker`. The commands
import parts of it and run no worker, so the service is imported on first use.
"""

from typing import TYPE_CHECKING

from txstorm.cluster.outcome import Outcome

if TYPE_CHECKING:
    from txstorm.service.worker_service import WorkerService

__all__ = ["Outcome", "WorkerService"]


def _import_on_use(name: str) -> object:
    if name != "WorkerService":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from txstorm.service.worker_service import WorkerService

    return WorkerService


if not TYPE_CHECKING:  # mypy would otherwise accept any name.
    __getattr__ = _import_on_use
