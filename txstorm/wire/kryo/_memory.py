"""Moves values to and from a buffer. Compiled modules use its twin, `_inline_memory.pxd`.

These know nothing of Kryo and check no bounds: the caller has seen to it that the bytes are there.
"""

import re
from struct import Struct
from typing import Any

_NOT_ASCII = re.compile(rb"[\x80-\xff]")
_INT64 = Struct(">q"), Struct("<q")
_FLOAT64 = Struct(">d"), Struct("<d")


def new_buffer(size: int) -> bytearray:
    """Compiled, it is not cleared."""
    return bytearray(size)


def put_bytes(buffer: bytearray, at: int, data: bytes) -> None:
    buffer[at : at + len(data)] = data


def put_ascii(buffer: bytearray, at: int, text: str) -> None:
    buffer[at : at + len(text)] = text.encode("ascii")


def put_int64(buffer: bytearray, at: int, number: int, little_endian: bool) -> None:
    buffer[at : at + 8] = number.to_bytes(8, "little" if little_endian else "big", signed=True)


def put_float64(buffer: bytearray, at: int, number: float, little_endian: bool) -> None:
    _FLOAT64[little_endian].pack_into(buffer, at, number)


def get_ascii(data: bytes, start: int, end: int) -> str:
    """At least one character, of which the last has its top bit ignored."""
    return data[start : end - 1].decode("ascii") + chr(data[end - 1] & 0x7F)


def get_recent_ascii(data: bytes, start: int, end: int, recent: list[str]) -> str:
    """As `get_ascii`. Compiled, it uses `recent` as a cache, whose length is a power of two."""
    return get_ascii(data, start, end)


def get_bytes(buffer: bytearray, size: int) -> bytes:
    return bytes(buffer[:size])


def get_int64(data: bytes, at: int, little_endian: bool) -> int:
    number: int = _INT64[little_endian].unpack_from(data, at)[0]
    return number


def get_float64(data: bytes, at: int, little_endian: bool) -> float:
    number: float = _FLOAT64[little_endian].unpack_from(data, at)[0]
    return number


def end_of_ascii(data: bytes, start: int, end: int) -> int:
    """Where the first byte with its top bit set is, or else `end`."""
    found = _NOT_ASCII.search(data, start, end)
    return found.start() if found else end


def is_ascii(text: str) -> bool:
    return text.isascii()


def is_astral(text: str) -> bool:
    """Whether a character of it takes two units of UTF-16."""
    return len(text.encode("utf-16-le", "surrogatepass")) > 2 * len(text)


def fits_int64(number: int) -> bool:
    return -(2**63) <= number < 2**63


def wrap_int(cls: type[int], number: int) -> Any:
    """An instance of a subclass of `int`, without that subclass's own checks."""
    return int.__new__(cls, number)
