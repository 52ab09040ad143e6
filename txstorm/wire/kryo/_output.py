"""Writes Kryo's numbers and strings. Callers see to it that each number is in range."""

import re
from struct import Struct

from txstorm.wire.kryo._dialect import Dialect

_ASTRAL = re.compile("[\U00010000-\U0010ffff]")


class Output:
    """One payload in the making."""

    def __init__(self, dialect: Dialect) -> None:
        self.dialect = dialect
        self.depth = 0
        self.free_items = 0
        self._buffer = bytearray()

    def finish(self) -> bytes:
        return bytes(self._buffer)

    def byte(self, byte: int) -> None:
        self._buffer.append(byte)

    def raw(self, data: bytes) -> None:
        self._buffer += data

    def fixed(self, layouts: tuple[Struct, Struct], number: float) -> None:
        """Write in the first layout or, under Kryo 5, in the second."""
        self.raw(layouts[self.dialect.kryo5].pack(number))

    def varlong(self, bits: int) -> None:
        count = 0
        while bits > 0x7F and count < 8:  # The ninth byte has no continuation bit.
            self.byte(bits & 0x7F | 0x80)
            bits >>= 7
            count += 1
        self.byte(bits)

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
            self.raw(text.encode("ascii"))
            self._buffer[-1] |= 0x80
        else:
            self.flagged_size(True, len(text) + 1)
            self.raw(text.encode("ascii"))


def _surrogate_pair(match: re.Match[str]) -> str:
    high, low = divmod(ord(match[0]) - 0x10000, 0x400)
    return chr(0xD800 + high) + chr(0xDC00 + low)
