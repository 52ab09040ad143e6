"""The storage of a channel. Where there is a compiler, the `.pyx` twin replaces this module.

Any thread may `append`, without a lock; one thread takes.
"""

from collections import deque
from typing import Any

from txstorm.topology.streams import OutputStream
from txstorm.topology.tuples import Tuple, new_tuple
from txstorm.wire.native.segments import BROKEN, RECORD, Segment, are_edges, cells_for, pack_items


class TupleQueue:
    def __init__(self) -> None:
        self._tuples: deque[Tuple] = deque()

    def size(self) -> int:
        return len(self._tuples)

    def append(self, tup: Tuple) -> None:
        """Add `tup`, whose `values` may be a list that its emitter goes on to change."""
        tup.values = tuple.__new__(tup.origin.values_type, tup.values) if tup.values else ()
        self._tuples.append(tup)

    def pop(self) -> Tuple:
        """Remove the oldest. Its `values` are a named tuple."""
        return self._tuples.popleft()

    def export(self, max_tuples: int, max_bytes: int) -> tuple[bytes, bytes, bytes, int]:
        """Remove tuples up to the limits, and return their records, cells, packed items and size.

        The first may weigh more than `max_bytes`.
        """
        records = bytearray()
        items: list[Any] = []
        nbytes = 0
        for _ in range(min(max_tuples, len(self._tuples))):
            if records and nbytes + self._tuples[0].nbytes > max_bytes:
                break
            tup = self._tuples.popleft()
            own = tup.values if tup.more_edges is None else (*tup.values, tup.more_edges)
            records += RECORD.pack(tup.task, tup.origin.number, len(own), tup.root, tup.edge)
            items += own
            nbytes += tup.nbytes
        return bytes(records), cells_for(items), pack_items(items), nbytes

    def load(self, run: Segment, sources: dict[int, dict[int, OutputStream]], nbytes: int) -> int:
        """Add what a peer exported, each tuple at `nbytes`. Return how many were well formed."""
        items = run.values()
        loaded = end = 0
        for task, number, count, root, edge in RECORD.iter_unpack(run.records):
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
            self.append(tup)
            loaded += 1
        return loaded
