"""Emits a row. Where there is a compiler, the `.pyx` twin replaces this, and is quicker."""

from typing import Any

from txstorm.topology.tuples import Tuple
from txstorm.worker.channels.channel import Channel
from txstorm.worker.routing.route import Route


def emit_row(
    route: Route,
    row: Any,
    parent: Tuple | None,
    trees: int,
    direct_task: int | None,
    overfilled: list[Channel] | None,
) -> list[int]:
    return route.emit(row, parent, trees, direct_task, overfilled)
