"""Cuts blocks into lines, and keeps count of the lines that have been taken."""

import codecs
import zlib
from typing import NamedTuple

from txstorm.connectors.files.blocks import Blocks, Changed

_EXCERPT_BYTES = 1000


class Mark(NamedTuple):
    """A place between two lines, in the file's text as UTF-8."""

    offset: int = 0
    line: int = 0
    """How many lines come before it."""
    crc: int = 0
    """Of all that comes before it."""

    def after(self, data: bytes, lines: int) -> "Mark":
        return Mark(self.offset + len(data), self.line + lines, zlib.crc32(data, self.crc))


class Lines:
    """A line ends with LF, CRLF or CR, and keeps its ending."""

    def __init__(self, blocks: Blocks, mark: Mark, max_bytes: int) -> None:
        self.mark = mark
        self.has_ended = False
        """Whether the file's last line has been read, if not yet taken."""
        self.is_starved = False
        """Whether the last read found that no more had been written."""
        self.waiting: list[bytes] = []
        self._blocks, self._max_bytes = blocks, max_bytes
        self._partial = bytearray()
        self._long: tuple[Mark, bytes] | None = None  # How far a long line goes, and its start.

    @property
    def is_drained(self) -> bool:
        """Whether all that has been written so far has been taken."""
        return (self.is_starved or self.has_ended) and not (self.waiting or self._partial)

    def verify(self) -> None:
        """Read from the file's start to the mark. Raises `Changed` unless all is as it was."""
        left, crc, last, rest = self.mark.offset, 0, b"\n", b""
        while left:
            if not (block := next(self._blocks, b"")):
                raise Changed
            block, rest = block[:left], block[left:]
            left, crc, last = left - len(block), zlib.crc32(block, crc), block[-1:]
        if crc != self.mark.crc:
            raise Changed
        if last != b"\n" and (rest := rest or next(self._blocks, b"")):
            # The file may have ended with no newline, and grown since.
            ending = next((each for each in (b"\r\n", b"\n") if rest.startswith(each)), b"")
            if not ending and last != b"\r":
                raise Changed
            self.mark, rest = self.mark.after(ending, 0), rest[len(ending) :]
        self._cut(rest)

    def read(self) -> None:
        """Read one more block."""
        block = next(self._blocks, None)
        self.is_starved = block == b""
        if block:
            self._cut(block)
        elif block is None and not self.has_ended:
            self.has_ended = True
            if self._partial:
                self.waiting.append(bytes(self._partial))
                self._partial.clear()

    def _cut(self, block: bytes) -> None:
        lines = block.splitlines(keepends=True)
        if not lines:
            return
        if self._partial.endswith(b"\r") and lines[0] != b"\n":
            lines.insert(0, b"")  # That CR was a whole ending.
        rest = b"" if block.endswith(b"\n") else lines.pop()
        if lines:
            lines[0] = bytes(self._partial) + lines[0]
            self._partial.clear()
            self.waiting += lines
        self._partial += rest
        if not self.waiting and len(self._partial) > self._max_bytes + 1:
            # Let go of a line that is too long, except for a byte that may begin its ending.
            mark, start = self._long or (self.mark, bytes(self._partial[:_EXCERPT_BYTES]))
            self._long = mark.after(bytes(self._partial[:-1]), 0), start
            del self._partial[:-1]

    def peek(self, limit: int) -> list[bytes]:
        """The next lines, up to any that is too long."""
        lines = [] if self._long else self.waiting[:limit]
        if lines and max(map(len, lines)) > self._max_bytes:
            del lines[next(n for n, line in enumerate(lines) if len(line) > self._max_bytes) :]
        if lines and not self.mark.offset:
            lines[0] = lines[0].removeprefix(codecs.BOM_UTF8)
        return lines

    def may_go_on(self, lines: list[bytes], limit: int) -> bool:
        """Whether a record could be longer than these lines, which `peek(limit)` gave."""
        if sum(map(len, lines)) > self._max_bytes:
            return False
        if len(lines) < len(self.waiting):
            return len(lines) == limit
        return not self.has_ended and len(self._partial) <= self._max_bytes

    def take(self, count: int) -> None:
        self.mark = self.mark.after(b"".join(self.waiting[:count]), count)
        del self.waiting[:count]

    def take_long(self) -> bytes:
        """Take the line that `peek` would not give, and return its start."""
        self.mark, start = self._long or (self.mark, self.waiting[0][:_EXCERPT_BYTES])
        self._long = None
        self.take(1)
        return start
