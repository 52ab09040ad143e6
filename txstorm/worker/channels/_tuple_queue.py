"""The storage of a channel. Where there is a compiler, the `.pyx` twin replaces this module.

Any thread may `append`, without a lock; one thread takes.
"""

from collections import deque

from txstorm.topology.tuples import Tuple, new_tuple


class TupleQueue:
    def __init__(self) -> None:
        self._tuples: deque[Tuple] = deque()

    def size(self) -> int:
        return len(self._tuples)

    def append(self, tup: Tuple) -> None:
        """Add a copy of `tup`. The emitter may go on to change it, and the list of its values."""
        values = tuple.__new__(tup.origin.values_type, tup.values) if tup.values else ()
        copy = new_tuple(tup.origin, tup.task, values, tup.nbytes)
        copy.root, copy.edge, copy.more_roots = tup.root, tup.edge, tup.more_roots
        self._tuples.append(copy)

    def peek(self) -> Tuple:
        """The oldest tuple. The compiled twin has `first_entry` instead."""
        return self._tuples[0]

    def next_root(self) -> int:
        return self.peek().root

    def next_more_roots(self) -> object:
        return self.peek().more_roots

    def pop(self, spent: Tuple | None = None) -> Tuple:
        """Remove the oldest tuple. Its `values` are a named tuple.

        The compiled twin fills in `spent` again, if only the caller refers to it and its values.
        """
        return self._tuples.popleft()
