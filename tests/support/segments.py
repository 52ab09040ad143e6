"""Segments made by hand."""

import msgpack
from msgspec import Raw
from msgspec.structs import replace

from txstorm.wire.native import segments
from txstorm.wire.native.control import Sender
from txstorm.wire.native.packing import Packer

BLANK = segments.Segment(Sender("h:1", 7, 8), False, 0, b"", b"", b"")


def _pack(item):
    return msgpack.packb(item) if type(item) is msgpack.ExtType else Packer().pack(item)


def segment_of(records, items, cells=None, like=BLANK, **changes):
    return replace(
        like,
        records=b"".join(segments.RECORD.pack(*record) for record in records),
        cells=segments.cells_for(items) if cells is None else cells,
        packed_items=segments.pack_items([Raw(_pack(item)) for item in items]),
        **changes,
    )
