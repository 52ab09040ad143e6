"""Keeps the lines that components print whole, whichever threads print at once."""

import os
import sys
from functools import partial
from io import BufferedIOBase, StringIO, TextIOWrapper
from threading import RLock, get_ident
from typing import Any, TextIO

from twisted.logger import Logger, LogLevel

from txstorm.cluster.local.worker_process import MAX_LINE

# The last two writers are in use. Earlier ones came from a parent process, and are kept because
# freeing them would write their buffers a second time.
_writers: list["LineWriter"] = []


def keep_lines_whole(in_log: bool) -> None:
    """With `in_log`, each line becomes an entry of the log."""
    _replace_streams(in_log)
    os.register_at_fork(after_in_child=partial(_replace_streams, in_log))


def flush() -> None:
    for writer in _writers[-2:]:
        writer.flush_all_threads()


def restore_streams() -> None:
    """For the exit, when Python would wait for a writer that a stuck thread has locked."""
    flush()
    if _writers:
        sys.stdout, sys.stderr = sys.__stdout__, sys.__stderr__


def _replace_streams(in_log: bool) -> None:
    """A forked child needs new ones: a thread that was printing at the fork never unlocks."""
    if sys.__stdout__ and sys.__stderr__:
        _writers.extend(LineWriter(stream, in_log) for stream in (sys.__stdout__, sys.__stderr__))
        sys.stdout, sys.stderr = _writers[-2:]


class _LoggedStream(BufferedIOBase):
    """Takes the place of a standard stream's file. It logs as twistd logs what a daemon prints."""

    def __init__(self, descriptor: int) -> None:
        self._descriptor = descriptor
        self._log = Logger("stdout" if descriptor == 1 else "stderr")
        self._level = LogLevel.info if descriptor == 1 else LogLevel.error

    def writable(self) -> bool:
        return True

    def fileno(self) -> int:
        return self._descriptor

    def write(self, data: Any) -> int:
        for line in bytes(data).splitlines():
            self._log.emit(self._level, "{text}", text=line.decode(errors="backslashreplace"))
        return len(data)


class LineWriter(TextIOWrapper):
    """Holds each thread's text until its line ends, because `print` writes a line in pieces."""

    def __init__(self, stream: TextIO, in_log: bool) -> None:
        if in_log:
            logged: Any = _LoggedStream(stream.fileno())
            super().__init__(logged, "utf-8", "backslashreplace")
        else:
            file = open(stream.fileno(), "wb", closefd=False)  # noqa: SIM115
            super().__init__(file, stream.encoding, stream.errors)
        self._lock = RLock()
        self._unfinished: dict[int, StringIO] = {}

    def write(self, text: str) -> int:
        with self._lock:
            lines, newline, rest = text.rpartition("\n")
            if newline:
                self._send(get_ident(), lines + newline)
            if rest:
                unfinished = self._unfinished.setdefault(get_ident(), StringIO(newline=""))
                unfinished.write(rest)
                if unfinished.tell() > MAX_LINE:
                    self.flush()
        return len(text)

    def flush(self) -> None:
        with self._lock:
            self._send(get_ident(), "")

    def flush_all_threads(self) -> None:
        if self._lock.acquire(timeout=0.1):  # Its holder may be stuck on a full pipe.
            try:
                for thread in [*self._unfinished, get_ident()]:
                    self._send(thread, "")
            finally:
                self._lock.release()

    def _send(self, thread: int, ending: str) -> None:
        unfinished = self._unfinished.pop(thread, None)
        super().write(ending if unfinished is None else unfinished.getvalue() + ending)
        super().flush()
