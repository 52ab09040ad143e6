"""Packs a queue's tuples into a segment, and unpacks a segment into a queue.

`txstorm.wire.native.segments` has the format. Where there is a compiler, the `.pyx` twin replaces
this module.
"""

from typing import Any

from msgspec import Raw

from txstorm.topology.streams import OutputStream
from txstorm.wire.native._output import is_plain_moment
from txstorm.wire.native.packing import Packer
from txstorm.wire.native.segments import BROKEN, RECORD, Segment, cells_for, pack_items, read_roots
from txstorm.worker.channels._tuple_queue import TupleQueue

_pack = Packer().pack


def export(queue: TupleQueue, max_tuples: int, max_bytes: int) -> tuple[bytes, bytes, bytes, int]:
    """Remove tuples up to the limits, and return their records, cells, packed items and size.

    Roots count against `max_bytes` wherever they change. The first tuple may be larger than that.
    """
    records = bytearray()
    items: list[Any] = []
    nbytes = root_bytes = 0
    last_roots = None
    for _ in range(min(max_tuples, queue.size())):
        roots = queue.peek().more_roots
        if roots is not None:
            roots, last_roots = b"" if roots == last_roots else roots, roots
            root_bytes += len(roots)
        if records and nbytes + queue.peek().nbytes + root_bytes > max_bytes:
            break
        tup = queue.pop()
        own = tup.values if roots is None else (*tup.values, roots)
        records += RECORD.pack(tup.task, tup.origin.number, len(own), tup.root, tup.edge)
        items += [Raw(_pack(item)) if is_plain_moment(item) else item for item in own]
        nbytes += tup.nbytes
    return bytes(records), cells_for(items), pack_items(items), nbytes


def load(
    queue: TupleQueue,
    segment: Segment,
    sources: dict[int, dict[int, OutputStream]],
    nbytes: int,
    packer: Packer,
) -> int:
    """Add a peer's tuples, counting `nbytes` for each. Return how many were well formed."""
    items = segment.values(packer)
    loaded = end = 0
    roots = None
    for task, number, count, root, edge in RECORD.iter_unpack(segment.records):
        start, end = end, end + count
        stream = sources.get(task, {}).get(number)
        if stream is None or end > len(items) or not 0 <= count - stream.width <= 1:
            continue
        has_more_roots = count > stream.width
        if has_more_roots:
            roots = read_roots(items[end - 1], roots)
        values = items[start : start + stream.width]
        if any(value is BROKEN for value in values) or (has_more_roots and roots is None):
            continue
        queue.append(stream, task, values, nbytes, root, edge, roots if has_more_roots else None)
        loaded += 1
    return loaded
