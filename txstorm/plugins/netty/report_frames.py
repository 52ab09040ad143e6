"""The backpressure and load reports that go from a server back to its clients.

They are written in Kryo, which is imported only on use: an all-Python worker is smaller without it.
"""

from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from itertools import count
from typing import TypeVar
from uuid import uuid4

from txstorm.config import Settings
from txstorm.errors import TransportError
from txstorm.plugins.netty.diagnosis import explain_dialect
from txstorm.wire.frames import Backpressure, MessageBatch, TaskMessage
from txstorm.wire.message import MAX_TASK

_Report = TypeVar("_Report")

LOAD_TASK = -1
_TASKS = range(MAX_TASK + 1)  # Leaves out the system task, which each worker has for itself.
_RELEASES = ["2.8.8", "2.5.0", "2.4.0", "1.2.4"]  # Between them, every form of every report.


class UnreadableReport(TransportError):
    """A report that the configured Storm version could not have sent."""


class ReportWriter:
    """Frames a server's reports. One that the Storm version does not know is empty."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._worker_id = str(uuid4())
        self._ids = count(1)

    def backpressure(self, full: Collection[int], free: Collection[int]) -> bytes:
        from txstorm.wire import reports

        if self._settings.storm_release < (2, 0):
            return b""
        full, free = ([task for task in sorted(tasks) if task >= 0] for tasks in (full, free))
        status = reports.BackpressureStatus(self._worker_id, next(self._ids), full, free)
        return Backpressure(
            reports.dump_backpressure(status, self._settings.storm_version)
        ).serialize()

    def load(self, loads: Mapping[int, float]) -> bytes:
        from txstorm.wire import reports

        if self._settings.storm_release < (1, 0):
            return b""
        payload = reports.dump_load(loads, self._settings.storm_version)
        return MessageBatch.pack([TaskMessage(LOAD_TASK, payload)]).serialize()


def flags_after(flags: Collection[int], payload: bytes, storm: str) -> frozenset[int]:
    """Apply a status as Storm does: set, then clear, and leave a task that it does not list."""
    from txstorm.wire import reports

    status = _read("backpressure", reports.load_backpressure, payload, storm)
    full = frozenset(task for task in status.full if task in _TASKS)
    return full.union(flags).difference(status.free)


def read_loads(payload: bytes, storm: str) -> dict[int, float]:
    from txstorm.wire import reports

    loads = _read("load", reports.load_load, payload, storm)
    return {task: min(1.0, max(0.0, load)) for task, load in loads.items() if task in _TASKS}


def likely_releases(read: Callable[[bytes, str], object], payload: bytes) -> list[str]:
    from txstorm.wire import kryo

    likely = []
    for release in _RELEASES:
        with suppress(kryo.KryoError):
            read(payload, release)
            likely.append(release)
    return likely


def _read(kind: str, read: Callable[[bytes, str], _Report], payload: bytes, storm: str) -> _Report:
    from txstorm.wire import kryo

    try:
        return read(payload, storm)
    except kryo.KryoError as error:
        what, likely = f"a {kind} report does not decode", likely_releases(read, payload)
        raise UnreadableReport(explain_dialect(what, storm, likely)) from error
