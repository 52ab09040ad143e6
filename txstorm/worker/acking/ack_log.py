"""A bolt task's part in its tuples' trees: joining them, and gathering its acks.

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
from typing import Any

from txstorm.topology.tuples import Tuple
from txstorm.wire.native.segments import ROOT_SIZE, pack_roots, unpack_roots
from txstorm.worker._ids import random_id
from txstorm.worker.acking.ack_route import AckRoute


class AckLog:
    """Any thread may ack. The reactor flushes.

    Tuples of one tree mostly come together, so the last ack is held back for the next to be XORed
    into it. It then goes straight to its acker's channel, unless it is for several trees or that
    channel is behind. Those acks wait for `flush`, which makes one of them for each root.
    """

    def __init__(self, route: AckRoute) -> None:
        self._route = route
        self._root = self._value = 0  # With `_more_roots`, the last ack.
        self._more_roots: bytes | None = None
        self._waiting: deque[tuple[int, bytes | None, int]] = deque()

    def join(self, joint: Tuple, parents: list[Tuple]) -> None:
        """Anchor `joint` to all of `parents`."""
        edges: dict[int, int] = {}
        covered = set()
        joint.edge = random_id()
        for parent in parents:
            root = parent.root
            if root and parent.more_roots is None:
                if root not in edges:
                    edges[root] = joint.edge
                    parent.children ^= joint.edge
            elif root and (root, parent.more_roots) not in covered:
                covered.add((root, parent.more_roots))
                roots = roots_of(parent)
                # An edge that went twice into one tree would cancel itself.
                edge = joint.edge if edges.keys().isdisjoint(roots) else random_id()
                parent.children ^= edge
                for root in roots:
                    edges[root] = edges.get(root, 0) ^ edge
        if edges:
            joint.root = next(iter(edges))
            self._swap(joint.root, edges.pop(joint.root), joint.edge)
            self.equalize(joint, edges)

    def equalize(self, tup: Tuple, more_edges: dict[int, int]) -> None:
        """Put `tup` in more trees, and swap its edge in each for the one that it has already."""
        for root, edge in more_edges.items():
            self._swap(root, edge, tup.edge)
        tup.more_roots = pack_roots(more_edges) if more_edges else None

    def _swap(self, root: int, old_edge: int, new_edge: int) -> None:
        """To an acker, a swap is the ack of a tuple that had one child."""
        if old_edge != new_edge:
            self._add(root, None, old_edge ^ new_edge)

    def ack(self, tup: Tuple) -> None:
        self._add(tup.root, tup.more_roots, tup.edge ^ tup.children)

    def _add(self, root: int, more_roots: bytes | None, value: int) -> None:
        # No call is made until the fields are whole again, so no other thread can run.
        if root == self._root and more_roots is self._more_roots:
            self._value ^= value
            return
        root, self._root = self._root, root
        more_roots, self._more_roots = self._more_roots, more_roots
        value, self._value = self._value, value
        if root and not (more_roots is None and self._route.offer(root, value)):
            self._waiting.append((root, more_roots, value))

    def flush(self) -> None:
        self._add(0, None, 0)
        if self._waiting:
            for root, value in self._fold_waiting().items():
                self._route.to_acker(root, value)

    def _fold_waiting(self) -> dict[int, int]:
        values: dict[int, int] = {}
        shared: dict[bytes, int] = {}
        for _ in range(len(self._waiting)):
            root, more_roots, value = self._waiting.popleft()
            values[root] = values[root] ^ value if root in values else value
            if more_roots is not None:
                shared[more_roots] = shared.get(more_roots, 0) ^ value
        for more_roots, value in shared.items():
            for root in unpack_roots(more_roots):
                values[root] = values[root] ^ value if root in values else value
        return values


def count_trees(more_roots: Any) -> int:
    """How many trees a tracked tuple with these `more_roots` is in."""
    if more_roots is None:
        return 1
    return 1 + (len(more_roots) if type(more_roots) is dict else len(more_roots) // ROOT_SIZE)


def roots_of(tup: Tuple) -> tuple[int, ...]:
    """The root of each tree that a tracked tuple is in."""
    return (tup.root,) if tup.more_roots is None else (tup.root, *unpack_roots(tup.more_roots))
