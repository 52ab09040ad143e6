"""Writes msgpack's own types. Where there is a compiler, the `.pyx` twin replaces this module."""

from datetime import UTC, date, datetime
from typing import Any

from msgspec.msgpack import Encoder

from txstorm.wire.native.values import ValueTooLarge, is_scalar

_encode_into = Encoder().encode_into


class Packed:
    """A value that has been checked, on its way to the tasks that get it."""

    value: Any  # The sender's own.
    data: bytes
    nbytes: int  # What it counts for in a queue.
    unshared: int  # How many of its parts are mutable, or arrive as something else.
    fits_a_cell = False  # Whether a channel can hold it as its bytes. Only a compiled one can.


class Output:
    """One value in the making. Any method may raise `ValueTooLarge`."""

    def __init__(self, limit: int) -> None:
        self.limit = limit
        self.items = 0  # In all the arrays and maps.
        self.unshared = 0  # The parts of the value that a receiver must get its own copy of.
        self._buffer = bytearray()

    def finish(self, value: Any) -> Packed:
        """The output must not be used again."""
        packed = Packed()
        packed.value, packed.data, packed.unshared = value, bytes(self._buffer), self.unshared
        # An item that packs to one byte still takes a pointer in memory.
        packed.nbytes = max(len(self._buffer), 8 * self.items)
        return packed

    def scalar(self, value: object) -> bool:
        """Write `value` if msgpack has a type for it, and say whether it has.

        The compiled twin also writes a value that `is_plain_moment`, just as `Packer` would.
        """
        if not is_scalar(value) or (type(value) is int and not -(2**63) <= value < 2**63):
            return False
        try:
            _encode_into(value, self._buffer, -1)
        except UnicodeEncodeError:
            return False
        self._check()
        return True

    def array(self, count: int) -> None:
        self._header(count, 0x90, b"\xdc", b"\xdd")

    def map(self, count: int) -> None:
        self._header(count, 0x80, b"\xde", b"\xdf")

    def _header(self, count: int, short: int, medium: bytes, long: bytes) -> None:
        self.items += count
        if count < 16:
            self._buffer.append(short | count)
        else:
            self._buffer += (
                medium + count.to_bytes(2) if count < 2**16 else long + count.to_bytes(4)
            )
        self._check()

    def begin_extension(self, code: int) -> int:
        """Leave room for the length, and return where the body starts."""
        self._buffer += bytes([0xC9, 0, 0, 0, 0, code])
        self._check()
        return len(self._buffer)

    def end_extension(self, start: int) -> None:
        self._buffer[start - 5 : start - 1] = (len(self._buffer) - start).to_bytes(4)

    def _check(self) -> None:
        if len(self._buffer) > self.limit:
            raise ValueTooLarge(self.limit)


def new_output(limit: int) -> Output:
    return Output(limit)


def utf8_size(text: str) -> int:
    return len(text if text.isascii() else text.encode("utf-8", "surrogatepass"))


def is_plain_moment(value: Any) -> bool:
    """Whether it is a date, or a datetime that is naive or in UTC."""
    if type(value) is not datetime:
        return type(value) is date
    return value.tzinfo is None or value.tzinfo is UTC


def measure_flat(value: Any) -> Packed | None:
    """What packing a short dict or list of short scalars would give, but with no `data`.

    None for any other value. Here that is every value, since only a compiled loop saves time.
    """
    return None
