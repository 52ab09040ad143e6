"""Writes Kryo's numbers and strings. Callers see to it that each number is in range.

Compiled, `_bytes` is a C pointer into `_buffer`: make room before indexing it.
"""

import re
from struct import Struct

from txstorm.wire.kryo import _memory as memory
from txstorm.wire.kryo._dialect import Dialect

_ASTRAL = re.compile("[\U00010000-\U0010ffff]")
_FIRST_ROOM = 400


def new_output(dialect: Dialect) -> "Output":
    output = Output.__new__(Output)
    output.dialect = dialect
    output.depth = output.free_items = output._size = 0
    output._buffer = memory.new_buffer(_FIRST_ROOM)
    output._capacity = _FIRST_ROOM
    output._bytes = output._buffer
    return output


class Output:
    """One payload in the making. `new_output` makes one, at less cost than a constructor."""

    dialect: Dialect
    depth: int
    free_items: int
    _size: int
    _capacity: int
    _buffer: bytearray
    _bytes: bytearray

    def finish(self) -> bytes:
        return memory.get_bytes(self._buffer, self._size)

    def _room(self, count: int) -> int:
        """See that `count` more bytes fit, and return where they go."""
        if self._size + count > self._capacity:
            self._grow(count)
        return self._size

    def _grow(self, count: int) -> None:
        self._buffer += memory.new_buffer(count + self._size // 2 + _FIRST_ROOM)
        self._bytes, self._capacity = self._buffer, len(self._buffer)

    def _take(self, count: int) -> int:
        """Add `count` bytes for the caller to fill, and return where they start."""
        start = self._room(count)
        self._size = start + count
        return start

    def byte(self, byte: int) -> None:
        position = self._take(1)
        self._bytes[position] = byte

    def raw(self, data: bytes) -> None:
        memory.put_bytes(self._buffer, self._take(len(data)), data)

    def fixed(self, layouts: tuple[Struct, Struct], number: float) -> None:
        """Write in the first layout or, under Kryo 5, in the second."""
        self.raw(layouts[self.dialect.kryo5].pack(number))

    def int64(self, number: int) -> None:
        memory.put_int64(self._buffer, self._take(8), number, self.dialect.kryo5)

    def float64(self, number: float) -> None:
        memory.put_float64(self._buffer, self._take(8), number, self.dialect.kryo5)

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
        elif not memory.is_ascii(text):
            units = _ASTRAL.sub(_surrogate_pair, text) if memory.is_astral(text) else text
            self.flagged_size(True, len(units) + 1)
            self.raw(units.encode("utf-8", "surrogatepass"))
        elif 1 < len(text) <= self.dialect.longest_short_string:
            memory.put_ascii(self._buffer, self._take(len(text)), text)
            self._bytes[self._size - 1] |= 0x80
        else:
            self.flagged_size(True, len(text) + 1)
            memory.put_ascii(self._buffer, self._take(len(text)), text)


def _surrogate_pair(match: re.Match[str]) -> str:
    high, low = divmod(ord(match[0]) - 0x10000, 0x400)
    return chr(0xD800 + high) + chr(0xDC00 + low)
