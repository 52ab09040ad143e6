"""Writes Kryo's numbers and strings. Callers see to it that each number is in range.

Compiled, `_bytes` is a C pointer into `_buffer`: make room before indexing it.
"""

import re
from struct import Struct

from txstorm.wire.kryo._dialect import Dialect

_ASTRAL = re.compile("[\U00010000-\U0010ffff]")
_BLANK = bytearray(128)


def new_output(dialect: Dialect) -> "Output":
    output = Output.__new__(Output)
    output.dialect = dialect
    output.depth = output.free_items = output._size = 0
    output._buffer = _BLANK.copy()
    output._bytes = output._buffer
    return output


class Output:
    """One payload in the making. `new_output` makes one, at less cost than a constructor."""

    dialect: Dialect
    depth: int
    free_items: int
    _size: int
    _buffer: bytearray
    _bytes: bytearray

    def finish(self) -> bytes:
        return bytes(self._bytes[: self._size])

    def _room(self, count: int) -> int:
        """See that `count` more bytes fit, and return where they go."""
        if self._size + count > len(self._buffer):
            self._buffer += bytes(count + self._size // 2)
            self._bytes = self._buffer
        return self._size

    def byte(self, byte: int) -> None:
        position = self._room(1)
        self._bytes[position] = byte
        self._size = position + 1

    def raw(self, data: bytes) -> None:
        start = self._size
        self._buffer[start : start + len(data)] = data  # This grows it if need be.
        self._bytes = self._buffer
        self._size = start + len(data)

    def fixed(self, layouts: tuple[Struct, Struct], number: float) -> None:
        """Write in the first layout or, under Kryo 5, in the second."""
        self.raw(layouts[self.dialect.kryo5].pack(number))

    def int64(self, number: int) -> None:
        if not -1 <= number >> 63 <= 0:  # Compiled, the call itself has already raised this.
            raise OverflowError("a Java long has 64 bits")
        start = self._room(8)
        flip = 0 if self.dialect.kryo5 else 7
        for index in range(8):
            self._bytes[start + (index ^ flip)] = number & 0xFF
            number >>= 8
        self._size = start + 8

    def varlong(self, bits: int) -> None:
        position = self._room(9)
        ninth = position + 8  # It has no continuation bit.
        while bits > 0x7F and position < ninth:
            self._bytes[position] = bits & 0x7F | 0x80
            bits >>= 7
            position += 1
        self._bytes[position] = bits
        self._size = position + 1

    def signed_varlong(self, number: int) -> None:
        half = ~number if number < 0 else number
        self.varlong(half << 1 | (number < 0))

    def flagged_size(self, flag: bool, size: int) -> None:
        first = size & 0x3F | (0x80 if flag else 0)
        if size < 0x40:
            self.byte(first)
        else:
            self.byte(first | 0x40)
            self.varlong(size >> 6)

    def string(self, text: str | None) -> None:
        if text is None:
            self.flagged_size(True, 0)
        elif not text.isascii():
            units = _ASTRAL.sub(_surrogate_pair, text)
            self.flagged_size(True, len(units) + 1)
            self.raw(units.encode("utf-8", "surrogatepass"))
        elif 1 < len(text) <= self.dialect.longest_short_string:
            position = self._room(len(text))
            for character in text:
                self._bytes[position] = ord(character)
                position += 1
            self._bytes[position - 1] |= 0x80
            self._size = position
        else:
            self.flagged_size(True, len(text) + 1)
            self.raw(text.encode("ascii"))


def _surrogate_pair(match: re.Match[str]) -> str:
    high, low = divmod(ord(match[0]) - 0x10000, 0x400)
    return chr(0xD800 + high) + chr(0xDC00 + low)
