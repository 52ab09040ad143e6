"""A segment: consecutive tuples of one channel, sent in one task message as one msgpack array.

Packing each tuple by itself would cost more than processing it. So a segment has three parts:

- `records`: a fixed-size `RECORD` for each tuple.
- `cells`: a cell for each value. It holds a short ASCII text, a number, or a packed value that is
  plain (see `_input.pyx`). Or else it stands for the next item.
- `packed_items`: all the other values, as one msgpack list.

A tuple in several trees has one more cell, for an item of bytes: the other trees' roots. A list's
emits all have the same roots, so no bytes at all mean the last roots in the segment again.
"""

from collections.abc import Collection, Iterator
from struct import Struct
from typing import Any

import msgspec
from msgspec import Raw

from txstorm.wire.native.control import Sender
from txstorm.wire.native.packing import Packer, UnpackError

SEGMENT_OVERHEAD = 512  # A bound on a segment's bytes beside its tuples.
RECORD = Struct("<hHIqq")
"""What a segment says of each tuple: source task, stream number, cell count, root and edge."""
ROOT_SIZE = 8
BROKEN = object()
"""Stands for an item that will not unpack, which costs only its own tuple."""

# A cell's first byte is one of these, or else the length of the ASCII text that follows.
_PACKED, _INTEGER, _FLOAT, _ITEM = 252, 253, 254, 255
_NUMBERS = {_INTEGER: Struct("<q"), _FLOAT: Struct("<d")}


class Segment(msgspec.Struct, array_like=True, forbid_unknown_fields=True):
    sender: Sender
    in_cycle: bool
    first_tuple: int  # How many tuples its channel carried before this segment.
    records: bytes
    cells: bytes
    packed_items: bytes

    @property
    def count(self) -> int:
        return len(self.records) // RECORD.size

    def items(self, packer: Packer) -> list[Any]:
        """Unpack what can be unpacked, and never raise: a refused segment is resent for ever."""
        items = _try_to_unpack(self.packed_items, packer) if self.packed_items else []
        if type(items) is list:
            return items
        try:
            return [_try_to_unpack(bytes(item), packer) for item in _split(self.packed_items)]
        except (msgspec.DecodeError, RecursionError):
            return []

    def diagnose(self, packer: Packer) -> str:
        """A remark on why an item is `BROKEN`, if any is."""
        try:
            if self.packed_items:
                packer.unpack(self.packed_items)
        except UnpackError as error:
            return f": {error!s:.300}"
        return ""

    def values(self, packer: Packer) -> list[Any]:
        """The value of each cell, up to the first malformed cell."""
        items = self.items(packer)
        if self.cells == cells_for(items):
            return items
        return list(_read_cells(self.cells, items, packer))


encode = msgspec.msgpack.Encoder().encode
_DECODER = msgspec.msgpack.Decoder(Segment)
_split = msgspec.msgpack.Decoder(list[Raw]).decode


def decode(payload: bytes) -> Segment:
    try:
        segment = _DECODER.decode(payload)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise UnpackError(f"not a segment: {error}") from None
    if len(segment.records) % RECORD.size:
        raise UnpackError("not a segment: its last record is cut short")
    return segment


def pack_items(items: list[Any]) -> bytes:
    """Each is a scalar, or a `Raw` that is packed already."""
    try:
        return encode(items) if items else b""
    except (OverflowError, UnicodeEncodeError):  # A long number or a surrogate needs an extension.
        pack = Packer().pack
        return encode([item if type(item) is Raw else Raw(pack(item)) for item in items])


def cells_for(items: list[Any]) -> bytes:
    """The cells of a segment whose values are all items."""
    return bytes([_ITEM]) * len(items)


def pack_roots(roots: Collection[int]) -> bytes:
    return Struct(f"<{len(roots)}q").pack(*roots)


def unpack_roots(roots: bytes) -> tuple[int, ...]:
    return Struct(f"<{len(roots) // ROOT_SIZE}q").unpack(roots)


def read_roots(item: object, last_roots: bytes | None) -> bytes | None:
    """The roots that a tuple's extra item stands for, or None if it is malformed."""
    if type(item) is not bytes or len(item) % ROOT_SIZE:
        return None
    return item or last_roots


def _read_cells(cells: bytes, items: list[Any], packer: Packer) -> Iterator[Any]:
    end = taken = 0
    while end < len(cells):
        tag, start = cells[end], end + 1
        size = 0 if tag == _ITEM else 8 if tag in _NUMBERS else tag
        if tag == _PACKED:  # Two bytes give its size.
            start, size = start + 2, int.from_bytes(cells[start : start + 2], "little")
        end = start + size
        body = cells[start:end]
        if len(body) < size:
            return
        if tag in _NUMBERS:
            yield from _NUMBERS[tag].unpack(body)
        elif tag == _ITEM and taken < len(items):
            yield items[taken]
            taken += 1
        elif tag == _PACKED and (value := _try_to_unpack(body, packer)) is not BROKEN:
            yield value
        elif tag < _PACKED and body.isascii():
            yield body.decode()
        else:
            return


def _try_to_unpack(item: bytes, packer: Packer) -> object:
    try:
        return packer.unpack(item)
    except UnpackError:
        return BROKEN
