"""The whole terminal, for as long as `txstorm top` has it."""

import os
import re
import select
import termios
import tty
from typing import Any, Self

from rich.console import Group
from rich.live import Live
from rich.text import Text

from txstorm.terminal.top_text import lay_out, scroll
from txstorm.watch.view import View

_STYLES = {"error": "bold red", "warning": "bold yellow", "note": "cyan", "ok": "green"}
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
        self._offset: tuple[int, int] | None = None  # None while the view is cut to fit.
        self._shown: object = None
        self._live = Live(screen=True, auto_refresh=False)
        if self._modes:
            tty.setcbreak(0)
        self._live.start()
        return self

    def __exit__(self, *exception: object) -> None:
        if self._modes:
            termios.tcsetattr(0, termios.TCSAFLUSH, self._modes)
        self._live.stop()

    def read_keys(self) -> bool:
        """Act on what was typed. Return False if the user has quit."""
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
        width, height = size = self._live.console.size
        if self._shown == (view, size, self._offset) or not self._live.is_started:
            return
        if self._offset is None:
            lines = lay_out(view, width, height)
        else:
            lines, self._offset = scroll(view, self._offset, width, height)
        self._shown = view, size, self._offset
        texts = [
            Text(line.text, _STYLES.get(line.style, line.style), no_wrap=True) for line in lines
        ]
        self._live.update(Group(*texts), refresh=True)
