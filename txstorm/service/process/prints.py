"""Keeps the lines that components print whole, whichever threads print at once."""

import os
import sys
from io import StringIO, TextIOWrapper
from threading import RLock, get_ident
from typing import TextIO

from txstorm.cluster.local.worker_process import MAX_LINE

# The last two writers are in use. Earlier ones came from a parent process, and are kept because
# freeing them would write their buffers a second time.
_writers: list["LineWriter"] = []


def keep_lines_whole() -> None:
    _replace_streams()
    os.register_at_fork(after_in_child=_replace_streams)


def flush() -> None:
    for writer in _writers[-2:]:
        writer.flush_all_threads()


def restore_streams() -> None:
    """For the exit, when Python would wait for a writer that a stuck thread has locked."""
    flush()
    if _writers:
        sys.stdout, sys.stderr = sys.__stdout__, sys.__stderr__


def _replace_streams() -> None:
    """A forked child needs new ones: a thread that was printing at the fork never unlocks."""
    if sys.__stdout__ and sys.__stderr__:
        sys.stdout, sys.stderr = pair = LineWriter(sys.__stdout__), LineWriter(sys.__stderr__)
        _writers.extend(pair)


class LineWriter(TextIOWrapper):
    """Holds each thread's text until its line ends, because `print` writes a line in pieces."""

    def __init__(self, stream: TextIO) -> None:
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
