"""Reads Kryo's numbers and strings. Compiled, `_bytes` is a C pointer: check before indexing it."""

from struct import Struct
from typing import Any

from txstorm.wire.kryo import _memory as memory
from txstorm.wire.kryo._dialect import Dialect
from txstorm.wire.kryo._errors import KryoError

_LARGEST_INT = 0x7FFFFFFF
_LARGEST_UNSIGNED = 0xFFFFFFFF
# Maps mostly repeat their keys. One that is used again needs no memory, and has its hash already.
_RECENT_KEYS = [""] * 256


def new_input(data: object, dialect: Dialect) -> "Input":
    source = Input.__new__(Input)
    if type(data) is bytes:
        source._data = data
    elif isinstance(data, (bytes, bytearray, memoryview)):
        source._data = bytes(memoryview(data))
    else:
        raise KryoError(f"Kryo is read from bytes, not from a {type(data).__qualname__}")
    source._bytes = source._data
    source.end = len(source._data)
    source.dialect = dialect
    source.position = source.depth = source.free_items = 0
    return source


class Input:
    """A position in one payload. `new_input` makes one, at less cost than a constructor."""

    dialect: Dialect
    position: int
    end: int
    depth: int
    free_items: int
    _data: bytes
    _bytes: bytes

    def error(self, problem: str) -> KryoError:
        return KryoError(f"{problem} (at byte {self.position} of {self.end})")

    def expect_end(self) -> None:
        if self.position != self.end:
            raise self.error("bytes are left over")

    def skip(self, count: int) -> int:
        """Pass over `count` bytes, and return where they start."""
        start = self.position
        if not 0 <= count <= self.end - start:
            raise self.error("the payload is cut short")
        self.position = start + count
        return start

    def byte(self) -> int:
        position = self.position
        if position >= self.end:
            raise self.error("the payload is cut short")
        self.position = position + 1
        return self._bytes[position]

    def boolean(self) -> bool:
        byte = self.byte()
        if byte > 1:
            raise self.error(f"{byte} is not a boolean")
        return byte == 1

    def raw(self, count: int) -> bytes:
        start = self.skip(count)
        return self._bytes[start : start + count]

    def fixed(self, layouts: tuple[Struct, Struct]) -> Any:
        """Read in the first layout or, under Kryo 5, in the second."""
        layout = layouts[self.dialect.kryo5]
        return layout.unpack_from(self._data, self.skip(layout.size))[0]

    def int64(self) -> int:
        return memory.get_int64(self._data, self.skip(8), self.dialect.kryo5)

    def float64(self) -> float:
        return memory.get_float64(self._data, self.skip(8), self.dialect.kryo5)

    def varlong(self) -> int:
        position = self.position
        bits = shift = 0
        while position < self.end:
            byte = self._bytes[position]
            position += 1
            if byte < 0x80 or shift == 56:  # The ninth byte has no continuation bit.
                self.position = position
                return bits | byte << shift
            bits |= (byte & 0x7F) << shift
            shift += 7
        raise self.error("the payload is cut short")

    def signed_varlong(self) -> int:
        bits = self.varlong()
        half = bits >> 1
        return ~half if bits & 1 else half

    def varint(self) -> int:
        """Java's int, in the form that is short when it is not negative."""
        bits = self.varlong()
        if bits >> 32:
            raise self.error("an int has more than 32 bits")
        number = bits
        return number - _LARGEST_UNSIGNED - 1 if number > _LARGEST_INT else number

    def signed_varint(self) -> int:
        number = self.signed_varlong()
        if not -_LARGEST_INT - 1 <= number <= _LARGEST_INT:
            raise self.error("an int has more than 32 bits")
        return number

    def size(self) -> int:
        position = self.position
        if position < self.end and self._bytes[position] < 0x80:  # As nearly every class's tag is.
            self.position = position + 1
            return self._bytes[position]
        bits = self.varlong()
        if bits >> 31:
            raise self.error("a size is negative or has more than 32 bits")
        return bits

    def flagged_size(self, first: int) -> int:
        """The size that starts in the low seven bits of the byte just read."""
        if first & 0x40:
            return self.size() << 6 | first & 0x3F
        return first & 0x3F

    def string(self, is_key: bool = False) -> str | None:
        first = self.byte()
        if first < 0x80:
            return self._short_string(is_key)
        units = self.flagged_size(first) - 1
        if units < 0:
            return None
        if units == 0:
            return ""
        start = self.skip(units)
        if memory.end_of_ascii(self._data, start, self.position) == self.position:
            return memory.get_ascii(self._data, start, self.position)
        self.position = start
        return self._wide_string(units)

    def _short_string(self, is_key: bool) -> str:
        """The last character has its top bit set."""
        start = self.position - 1
        self.position = memory.end_of_ascii(self._data, self.position, self.end)
        end = self.skip(1) + 1
        if is_key and end - start <= self.dialect.longest_short_string:
            return memory.get_recent_ascii(self._data, start, end, _RECENT_KEYS)
        return memory.get_ascii(self._data, start, end)

    def _wide_string(self, units: int) -> str:
        """Each UTF-16 unit is encoded alone, so a surrogate pair takes six bytes."""
        end = self.position
        has_surrogates = False
        while units and end < self.end:
            lead = self._bytes[end]
            if lead >= 0xF0:
                raise self.error("a string is malformed")
            if lead == 0xED:
                has_surrogates = True
            end += 1 if lead < 0x80 else 2 if lead < 0xE0 else 3
            units -= 1
        start = self.skip(end + units - self.position)
        try:
            text = self._bytes[start : self.position].decode("utf-8", "surrogatepass")
        except UnicodeDecodeError:
            raise self.error("a string is malformed") from None
        if has_surrogates:
            return text.encode("utf-16-le", "surrogatepass").decode("utf-16-le", "surrogatepass")
        return text
