"""Runs made by hand."""

from msgspec.structs import replace

from txstorm.wire.native import segments as runs
from txstorm.wire.native.control import Sender

BLANK = runs.Segment(Sender("h:1", 7, 8), False, 0, b"", b"", b"")


def run_of(records, items, cells=None, like=BLANK, **changes):
    return replace(
        like,
        records=b"".join(runs.RECORD.pack(*record) for record in records),
        cells=runs.cells_for(items) if cells is None else cells,
        packed_items=runs.pack_items(items),
        **changes,
    )
