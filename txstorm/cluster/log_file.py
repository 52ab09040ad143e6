"""A worker's log file, which logrotate may rotate and which is bounded if nothing does."""

import os
from contextlib import suppress
from itertools import pairwise
from pathlib import Path
from threading import Lock

from txstorm.config import MIB

MAX_LOG_BYTES = 100 * MIB  # Both as in Storm's own logging.
KEPT_LOGS = 9


def rotate_if_full(path: Path, descriptor: int) -> bool:
    """Rename a full log to `path`.1, and the older ones up. If so, the caller must open `path`."""
    if os.fstat(descriptor).st_size < MAX_LOG_BYTES:
        return False
    paths = [path, *(Path(f"{path}.{number}") for number in range(1, KEPT_LOGS + 1))]
    for newer, older in reversed(list(pairwise(paths))):
        with suppress(FileNotFoundError):
            newer.replace(older)
    return True


class LogFile:
    """Follows its path when logrotate moves, removes or truncates the file.

    Twisted's own writes on into a file that was moved, and keeps every old one. This one never
    waits for a lock, so any thread or signal handler may use it: `dup2` swaps the file in one step.
    """

    def __init__(self, path: str) -> None:
        self._path = Path(path).absolute()  # twistd may change the working folder.
        self._descriptor = self._open(0o666)
        self._rotating = Lock()

    def write(self, text: str) -> None:
        self._rotate_if_full()
        self.reopen_if_moved()
        rest = text.encode(errors="backslashreplace")
        while rest:
            rest = rest[os.write(self._descriptor, rest) :]

    def flush(self) -> None:
        """Nothing is buffered."""

    def reopen_if_moved(self) -> None:
        """If no new file can be made, the old one is kept, so that no entry is lost."""
        ours = os.fstat(self._descriptor)
        with suppress(OSError):
            if os.path.samestat(ours, self._path.stat()):
                return
        with suppress(OSError):
            new = self._open(ours.st_mode & 0o777)
            os.dup2(new, self._descriptor, inheritable=False)
            os.close(new)

    def _rotate_if_full(self) -> None:
        if self._rotating.acquire(blocking=False):
            try:
                with suppress(OSError):
                    # Not a file that was moved already, nor a link such as /dev/stdout.
                    if os.path.samestat(os.fstat(self._descriptor), self._path.lstat()):
                        rotate_if_full(self._path, self._descriptor)
            finally:
                self._rotating.release()

    def _open(self, mode: int) -> int:
        return os.open(self._path, os.O_WRONLY | os.O_APPEND | os.O_CREAT, mode)
