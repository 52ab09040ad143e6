"""The storage of a channel. Where there is a compiler, the `.pyx` twin replaces this module.

Any thread may `append`, without a lock; one thread takes.
"""

from collections import deque
from collections.abc import Sequence
from typing import Any

from txstorm.topology.streams import OutputStream
from txstorm.topology.tuples import Tuple, new_tuple


class TupleQueue:
    def __init__(self) -> None:
        self._tuples: deque[Tuple] = deque()

    def size(self) -> int:
        return len(self._tuples)

    def append(
        self,
        stream: OutputStream,
        task: int,
        row: Sequence[Any],
        nbytes: int,
        root: int,
        edge: int,
        more_roots: object,
    ) -> None:
        """Add a tuple. The emitter may go on to change `row`, the list of its values."""
        tup = new_tuple(stream, task, tuple.__new__(stream.values_type, row) if row else (), nbytes)
        tup.join_tree(root, edge, more_roots)
        self._tuples.append(tup)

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

    def pop_many(self, tups: list[Tuple], spent: list[Tuple], limit: int, one_root: bool) -> int:
        """Move up to `limit` tuples to `tups`, and return their size. Each uses up one of `spent`.

        With `one_root`, stop at a tuple whose root is not the first one's.
        """
        nbytes, root = 0, self.next_root()
        for _ in range(min(limit, self.size())):
            if one_root and self.next_root() != root:
                break
            tups.append(self.pop(spent.pop() if spent else None))
            nbytes += tups[-1].nbytes
        return nbytes
