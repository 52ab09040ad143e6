"""How `txstorm top` finds a `txstorm run`, with no port open.

The run's private folder holds its description, and a Unix socket for each worker. Whoever connects
to one is sent that worker's status. A worker that ends leaves its last status beside its socket.
"""

import os
import socket
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from tempfile import gettempdir
from threading import Thread
from typing import TypeVar

import msgspec
from twisted.logger import Logger

from txstorm.errors import ConfigError
from txstorm.worker import Status

T = TypeVar("T")

MAX_SOCKET_PATH = 103  # The least that any platform allows.
_DESCRIPTION = "run.json"
_LAST = ".last"
_SEND_TIMEOUT = 5.0

_log = Logger("txstorm.worker")


class LocalRun(msgspec.Struct):
    topology: str
    pid: int
    folder: str
    workers: list[str]

    def socket_of(self, worker: str) -> str:
        return f"{self.folder}/{self.workers.index(worker)}"

    @property
    def is_watchable(self) -> bool:
        return len(os.fsencode(self.socket_of(self.workers[-1]))) <= MAX_SOCKET_PATH

    def check_watchable(self) -> None:
        if not self.is_watchable:
            raise ConfigError(
                f"{self.folder} is too long a path for a socket, so this run cannot be watched: "
                "start it with a shorter TMPDIR"
            )

    def announce(self) -> None:
        # JSON cannot hold a name that is not UTF-8, so such a run goes unannounced.
        with suppress(UnicodeError):
            Path(self.folder, _DESCRIPTION).write_bytes(msgspec.json.encode(self))

    def is_running(self) -> bool:
        """A launcher that was killed leaves its folder behind."""
        try:
            os.kill(self.pid, 0)
        except OSError:
            return False
        return Path(self.folder, _DESCRIPTION).exists()


def find_runs() -> list[LocalRun]:
    """The running `txstorm run`s of this user."""
    runs = []
    for folder in Path(gettempdir()).glob("txstorm-*"):
        with suppress(OSError):
            if folder.lstat().st_uid == os.getuid():
                runs.append(read_json(folder / _DESCRIPTION, LocalRun))
    return sorted((run for run in runs if run and run.is_running()), key=lambda run: run.pid)


def serve_locally(path: str, status: Callable[[], Status]) -> None:
    """Serve from a thread, which can still answer when the reactor is stuck."""
    Thread(target=_serve, args=(path, status), name="watch", daemon=True).start()


def leave_last_status(path: str, status: Callable[[], Status]) -> None:
    with suppress(OSError):  # The run's totals will be marked as incomplete.
        Path(path + _LAST).write_bytes(msgspec.json.encode(status()))


def read_last_status(path: str) -> Status | None:
    """The last status of the worker whose socket is at `path`, if it has ended in order."""
    return read_json(Path(path + _LAST), Status)


def read_json(path: Path, kind: type[T]) -> T | None:
    try:
        return msgspec.json.decode(path.read_bytes(), type=kind)
    except (OSError, msgspec.DecodeError):
        return None


def _serve(path: str, status: Callable[[], Status]) -> None:
    try:
        for stale in path + _LAST, path:  # Left by an earlier process of this worker.
            Path(stale).unlink(missing_ok=True)
        listener = socket.create_server(path, family=socket.AF_UNIX)
        while True:
            with listener.accept()[0] as watcher, suppress(OSError):
                watcher.settimeout(_SEND_TIMEOUT)
                watcher.sendall(msgspec.json.encode(status()))
    except Exception as error:  # Nobody asked for this socket, so it must not end the worker.
        _log.warn("`txstorm top` cannot watch this worker: {error!r}", error=error)
