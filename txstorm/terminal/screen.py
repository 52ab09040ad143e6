"""The whole terminal, for as long as `txstorm top` has it."""

import os
import re
import select
import shutil
import sys
import termios
import tty
from collections.abc import Sequence
from typing import Any, Self

from txstorm.terminal.top_text import Line, lay_out, scroll
from txstorm.watch.view import View

# The alternate screen, with no cursor, and with long lines cut off.
_ENTER, _LEAVE = "\x1b[?1049h\x1b[?25l\x1b[?7l", "\x1b[?7h\x1b[?25h\x1b[?1049l"
_HOME, _ERASE_LINE, _ERASE_BELOW = "\x1b[H", "\x1b[2K", "\x1b[J"
_STYLES = {"error": "1;31", "warning": "1;33", "note": "36", "ok": "32", "strong": "1", "weak": "2"}
_KEY = re.compile(rb"\x1b[\[O]([0-9]*[A-Z~])|(.)", re.DOTALL)
# Rows and columns. The arrow keys send A to D, and Page Up and Page Down send 5~ and 6~.
_MOVES = {
    b"A": (-1, 0),
    b"B": (1, 0),
    b"C": (0, 20),
    b"D": (0, -20),
    b"5~": (-15, 0),
    b"6~": (15, 0),
}


class Screen:
    def __enter__(self) -> Self:
        self._modes: Any = termios.tcgetattr(0) if os.isatty(0) else None
        self._painted: Sequence[Line] = ()
        self._is_open = True
        self._offset: tuple[int, int] | None = None  # None while the view is cut to fit.
        if self._modes:
            tty.setcbreak(0)
        _write(_ENTER)
        return self

    def __exit__(self, *exception: object) -> None:
        self.restore()

    def restore(self) -> None:
        if self._is_open:
            self._is_open = False
            if self._modes:
                termios.tcsetattr(0, termios.TCSAFLUSH, self._modes)
            _write(_LEAVE)

    def read_keys(self) -> bool:
        """Act on what was typed. Return False if that says to quit."""
        if not (self._modes and select.select([0], [], [], 0)[0]):
            return True
        for sequence, letter in _KEY.findall(os.read(0, 1024) or b"q"):
            if letter.lower() == b"q":
                return False
            if letter == b"\x1b":
                self._offset = None
            elif move := _MOVES.get(sequence):
                row, column = self._offset or (0, 0)
                self._offset = row + move[0], column + move[1]
        return True

    def show(self, view: View) -> None:
        width, height = shutil.get_terminal_size()
        if self._offset is None:
            self._paint(lay_out(view, width, height))
        else:
            lines, self._offset = scroll(view, self._offset, width, height)
            self._paint(lines)

    def _paint(self, lines: Sequence[Line]) -> None:
        if self._is_open and lines != self._painted:
            self._painted = lines
            _write(_HOME + "\n".join(_ERASE_LINE + _styled(line) for line in lines) + _ERASE_BELOW)


def _styled(line: Line) -> str:
    if line.style not in _STYLES or os.environ.get("NO_COLOR"):
        return line.text
    return f"\x1b[{_STYLES[line.style]}m{line.text}\x1b[m"


def _write(text: str) -> None:
    sys.stdout.buffer.write(text.encode(sys.stdout.encoding, "replace"))
    sys.stdout.buffer.flush()
