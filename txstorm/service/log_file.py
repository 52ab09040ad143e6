"""A log file that something else rotates."""

import os
from contextlib import suppress
from pathlib import Path


class LogFile:
    """Follows its path when logrotate moves, removes or truncates the file.

    Twisted's own rotates itself at 1 MB, and writes on into a file that was moved. This one needs
    no lock, so any thread or signal handler may use it: `dup2` swaps the file in one step.
    """

    def __init__(self, path: str) -> None:
        self._path = Path(path).absolute()  # twistd may change the working folder.
        self._descriptor = self._open(0o666)

    def write(self, text: str) -> None:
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

    def _open(self, mode: int) -> int:
        return os.open(self._path, os.O_WRONLY | os.O_APPEND | os.O_CREAT, mode)
