"""A bolt task's part in its tuples' trees: anchoring what it emits, and gathering its acks.

A tuple that is anchored to a list of 1,000 is in 1,000 trees. If each of the list's emits had to
visit them all, a call would cost the product of its inputs and its emits. Three things make it the
sum instead:

1. The inputs are joined once, into a tuple that is never sent, the joint. Each emit is anchored to
   the joint alone, and the joint is acked when the call ends.
2. A tuple has the same edge in all of its trees. So a child shares its parent's `more_roots`, one
   immutable object, and anchoring costs the same for any number of trees.
3. The acks of tuples that share their `more_roots` are XORed together before they are spread over
   those trees.
"""

from collections import deque
from collections.abc import Iterable

from txstorm.topology.tuples import Tuple
from txstorm.wire.native.segments import pack_roots, unpack_roots
from txstorm.worker.acking._xor import XorLog, random_id


class AckLog:
    """Any thread may anchor and ack. The reactor drains."""

    def __init__(self) -> None:
        self._acks = XorLog()
        self._shared_acks: deque[tuple[bytes, int]] = deque()  # Each is for several trees.
        self._roots_interleave = False

    def anchor(self, child: Tuple, parent: Tuple) -> None:
        if parent.root:
            child.root, child.more_roots = parent.root, parent.more_roots
            child.edge = random_id()
            parent.children ^= child.edge

    def join(self, joint: Tuple, parents: list[Tuple]) -> None:
        """Anchor `joint` to all of `parents`."""
        edges: dict[int, int] = {}
        covered = set()
        for parent in parents:
            if parent.root and (parent.root, parent.more_roots) not in covered:
                covered.add((parent.root, parent.more_roots))
                edge = random_id()
                parent.children ^= edge
                for root in roots_of(parent):
                    edges[root] = edges.get(root, 0) ^ edge
        if edges:
            joint.root = next(iter(edges))
            joint.edge = edges.pop(joint.root)
            self.equalize(joint, edges)

    def equalize(self, tup: Tuple, more_edges: dict[int, int]) -> None:
        """Put `tup` in more trees, and swap its edge in each for the one that it has already.

        To an acker, a swap is the ack of a tuple that had one child.
        """
        for root, edge in more_edges.items():
            if edge != tup.edge:
                self._acks.add(root, edge ^ tup.edge)
                self._roots_interleave = True
        tup.more_roots = pack_roots(more_edges) if more_edges else None

    def ack(self, tup: Tuple) -> None:
        self._acks.add(tup.root, tup.edge ^ tup.children)
        if tup.more_roots is not None:
            self._shared_acks.append((tup.more_roots, tup.edge ^ tup.children))

    def drain(self) -> Iterable[tuple[int, int]]:
        """Remove the acks, each a root and a value. Those of one root are mostly merged."""
        acks = self._acks.drain()
        if not (self._shared_acks or self._roots_interleave):
            return acks
        shared: dict[bytes, int] = {}
        for _ in range(len(self._shared_acks)):
            roots, value = self._shared_acks.popleft()
            shared[roots] = shared.get(roots, 0) ^ value
        merged: dict[int, int] = {}
        for root, value in acks:
            merged[root] = merged.get(root, 0) ^ value
        for roots, value in shared.items():
            for root in unpack_roots(roots):
                merged[root] = merged.get(root, 0) ^ value
        return merged.items()


def roots_of(tup: Tuple) -> tuple[int, ...]:
    """The root of each tree that a tracked tuple is in."""
    return (tup.root,) if tup.more_roots is None else (tup.root, *unpack_roots(tup.more_roots))
