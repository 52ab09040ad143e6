"""What is kept of a `txstorm run` after its end: the outcome, and each worker's last status.

No process outlives a run, so the records are files, in a folder that only their user can read.
"""

import os
import stat
from contextlib import suppress
from pathlib import Path
from tempfile import gettempdir

import msgspec

from txstorm.watch.local_runs import LocalRun, read_json
from txstorm.watch.view import Ending
from txstorm.worker import Status

MAX_KEPT = 20


class EndedRun(msgspec.Struct):
    topology: str
    pid: int
    workers: list[str]
    ending: Ending
    statuses: list[Status]  # A worker that was killed may have none.

    def save(self, run: LocalRun) -> None:
        """Raises `OSError`."""
        _write(_path(run, ".json"), msgspec.json.encode(self))


def save_page(run: LocalRun, page: bytes) -> Path:
    """Raises `OSError`."""
    _write(path := _path(run, ".html"), page)
    return path


def record_of(run: LocalRun) -> EndedRun | None:
    """A run has no record until it ends, and none if its launcher was killed."""
    return read_json(_path(run, ".json"), EndedRun) if _is_private() else None


def find_ended(name: str | None) -> EndedRun | None:
    """The last run to end, among those with that topology or pid."""
    for path in _newest_first(".json") if _is_private() else ():
        if (run := read_json(path, EndedRun)) and name in (None, run.topology, str(run.pid)):
            return run
    return None


def _folder() -> Path:
    return Path(gettempdir(), f"txstorm.ended.{os.getuid()}")


def _path(run: LocalRun, suffix: str) -> Path:
    """A pid may be used again, but the name of the run's own folder is random."""
    return _folder() / f"{run.pid}-{run.folder.rpartition('-')[2]}{suffix}"


def _is_private() -> bool:
    """Anyone could have made a folder of this name first."""
    try:
        found = _folder().lstat()
    except OSError:
        return False
    return stat.S_ISDIR(found.st_mode) and found.st_uid == os.getuid() and not found.st_mode & 0o77


def _write(path: Path, data: bytes) -> None:
    with suppress(FileExistsError):
        _folder().mkdir(0o700)
    if not _is_private():
        raise PermissionError(f"{_folder()} is not a private folder of yours")
    path.write_bytes(data)
    for old in _newest_first(path.suffix)[MAX_KEPT:]:
        old.unlink(missing_ok=True)


def _newest_first(suffix: str) -> list[Path]:
    times = {}
    for path in _folder().glob(f"*{suffix}"):
        with suppress(FileNotFoundError):  # Another run has just removed it.
            times[path] = path.stat().st_mtime_ns
    return sorted(times, key=times.__getitem__, reverse=True)
