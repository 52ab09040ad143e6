"""A command's standard output and error, with a progress line if the latter is a terminal.

rich fits the line to the terminal, but does not write it. Its `Live` display would have to own both
streams, whereas the workers' output must pass through byte for byte, pdb's prompts included.
"""

import os
import sys
from contextlib import suppress

from rich.cells import set_cell_size

from txstorm.wording import printable

_ERASE_LINE = b"\r\x1b[K"
_USUAL_WIDTH = 80  # For a terminal that does not give its own.


class StandardStreams:
    def __init__(self) -> None:
        self.is_live = sys.stderr.isatty() and os.environ.get("TERM") != "dumb"
        self._showing_progress = False
        self._terminals = {descriptor for descriptor in (1, 2) if os.isatty(descriptor)}
        self._in_a_line = False  # Such as a prompt, which the progress line would wipe out.
        self._writing_to: int | None = None

    def show_progress(self, line: str) -> None:
        if self.is_live and not self._in_a_line:
            width = _USUAL_WIDTH
            with suppress(OSError):  # The terminal has closed.
                width = os.get_terminal_size(2).columns or width
            text = set_cell_size(printable(line), width - 1)  # A wrapped line could not be erased.
            self._send(2, _ERASE_LINE + text.rstrip().encode(sys.stderr.encoding, "replace"))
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
        """For a signal handler: if it interrupted a write, discard this and all later output."""
        if self._writing_to is not None:
            with open(os.devnull, "wb") as nowhere:
                os.dup2(nowhere.fileno(), self._writing_to)
