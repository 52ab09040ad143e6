"""Lists the processes that components start, so that the Supervisor ends them with the worker."""

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from txstorm.cluster.storm.slot import Slot


def record_children(slot: Slot) -> None:
    """Processes that have ended are taken off the list, since their pids will be reused."""
    listed = {path.name for path in slot.path("pids").iterdir()}
    running = set(_family(str(os.getpid())))
    for pid in running - listed:
        slot.path("pids", pid).touch()
    for pid in listed - running:
        slot.path("pids", pid).unlink()


def _family(pid: str) -> Iterator[str]:
    yield pid
    with suppress(OSError):  # It has just ended, or this is not Linux.
        for thread in list(Path("/proc", pid, "task").iterdir()):
            with suppress(OSError):
                for child in (thread / "children").read_text().split():
                    yield from _family(child)
