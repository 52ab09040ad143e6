"""The launcher's standard output and error, with a progress line if the latter is a terminal."""

import os
import sys

_ERASE_LINE = b"\r\x1b[K"
# A line that wrapped could not be erased, so the terminal is told to cut it off instead.
_NO_WRAP, _WRAP = b"\x1b[?7l", b"\x1b[?7h"


class Console:
    def __init__(self) -> None:
        self.is_live = sys.stderr.isatty() and os.environ.get("TERM") != "dumb"
        self._showing_progress = False
        self._terminals = {descriptor for descriptor in (1, 2) if os.isatty(descriptor)}
        self._in_a_line = False  # Such as a prompt, which the progress line would wipe out.
        self._writing_to: int | None = None

    def show_progress(self, line: str) -> None:
        if not self._in_a_line:
            self.erase_progress()
            self._send(2, _NO_WRAP + line.encode(sys.stderr.encoding, "replace") + _WRAP)
            self._showing_progress = True

    def write(self, descriptor: int, data: bytes) -> None:
        self.erase_progress()
        if descriptor in self._terminals:
            self._in_a_line = not data.endswith((b"\n", b"\r"))
        self._send(descriptor, data)

    def erase_progress(self) -> None:
        if self._showing_progress:
            self._showing_progress = False
            self._send(2, _ERASE_LINE)

    def _send(self, descriptor: int, data: bytes) -> None:
        rest = memoryview(data)
        self._writing_to = descriptor
        try:
            while rest:
                rest = rest[os.write(descriptor, rest) :]
        finally:
            self._writing_to = None

    def abandon_blocked_output(self) -> None:
        """For a signal handler: if it interrupted a write, discard that and all later ones."""
        if self._writing_to is not None:
            with open(os.devnull, "wb") as nowhere:
                os.dup2(nowhere.fileno(), self._writing_to)
