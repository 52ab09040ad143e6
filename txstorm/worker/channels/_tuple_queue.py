"""The storage of a channel. Where there is a compiler, the `.pyx` twin replaces this module.

Any thread may `append`, without a lock; one thread takes.
"""

from collections import deque

from txstorm.topology.tuples import Tuple


class TupleQueue:
    def __init__(self) -> None:
        self._tuples: deque[Tuple] = deque()

    def size(self) -> int:
        return len(self._tuples)

    def append(self, tup: Tuple) -> None:
        """Add `tup`, whose `values` may be a list that its emitter goes on to change."""
        tup.values = tuple.__new__(tup.origin.values_type, tup.values) if tup.values else ()
        self._tuples.append(tup)

    def peek(self) -> Tuple:
        """The oldest tuple. The compiled twin has `first_entry` instead."""
        return self._tuples[0]

    def next_root(self) -> int:
        return self.peek().root

    def pop(self) -> Tuple:
        """Remove the oldest tuple. Its `values` are a named tuple."""
        return self._tuples.popleft()
