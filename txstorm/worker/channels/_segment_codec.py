"""Packs a queue's tuples into a segment, and unpacks a segment into a queue.

`txstorm.wire.native.segments` has the format. Where there is a compiler, the `.pyx` twin replaces
this module.
"""

from typing import Any

from txstorm.topology.streams import OutputStream
from txstorm.topology.tuples import new_tuple
from txstorm.wire.native.segments import BROKEN, RECORD, Segment, are_edges, cells_for, pack_items
from txstorm.worker.channels._tuple_queue import TupleQueue


def export(queue: TupleQueue, max_tuples: int, max_bytes: int) -> tuple[bytes, bytes, bytes, int]:
    """Remove tuples up to the limits, and return their records, cells, packed items and size.

    The first tuple may be larger than `max_bytes`.
    """
    records = bytearray()
    items: list[Any] = []
    nbytes = 0
    for _ in range(min(max_tuples, queue.size())):
        if records and nbytes + queue.peek().nbytes > max_bytes:
            break
        tup = queue.pop()
        own = tup.values if tup.more_edges is None else (*tup.values, tup.more_edges)
        records += RECORD.pack(tup.task, tup.origin.number, len(own), tup.root, tup.edge)
        items += own
        nbytes += tup.nbytes
    return bytes(records), cells_for(items), pack_items(items), nbytes


def load(
    queue: TupleQueue, segment: Segment, sources: dict[int, dict[int, OutputStream]], nbytes: int
) -> int:
    """Add a peer's tuples, counting `nbytes` for each. Return how many were well formed."""
    items = segment.values()
    loaded = end = 0
    for task, number, count, root, edge in RECORD.iter_unpack(segment.records):
        start, end = end, end + count
        stream = sources.get(task, {}).get(number)
        if stream is None or end > len(items) or BROKEN in items[start:end]:
            continue
        fields = stream.width
        tup = new_tuple(stream, task, items[start : start + fields], nbytes)
        tup.root, tup.edge = root, edge
        if count == fields + 1 and are_edges(items[end - 1]):
            tup.more_edges = items[end - 1]
        elif count != fields:
            continue
        queue.append(tup)
        loaded += 1
    return loaded
