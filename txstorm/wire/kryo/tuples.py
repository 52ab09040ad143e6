"""A tuple as it crosses the wire. Where `tuples.pyx` is built, it hides this twin."""

from collections.abc import Sequence
from typing import Any

from txstorm.wire.kryo._errors import refuse_numbers, refuse_values


class KryoTuple:
    """The `values` that `task` emitted on its `stream`. `anchors` maps each tree's root to an edge.

    Most tuples are in one tree or none, so the first anchor is kept as two numbers, with no dict.
    """

    __slots__ = ("edge", "is_anchored", "more_anchors", "root", "stream", "task", "values")

    def __init__(
        self, task: int, stream: int, anchors: dict[int, int], values: Sequence[Any]
    ) -> None:
        if not isinstance(values, (list, tuple)):
            raise refuse_values(values)
        try:
            self._start(_whole(task, 2**31), _whole(stream, 2**31), list(values))
            for root, edge in anchors.items():
                self.anchor(_whole(root, 2**63), _whole(edge, 2**63))
        except (TypeError, AttributeError):
            raise refuse_numbers() from None

    def _start(self, task: int, stream: int, values: Any) -> None:
        self.task = task
        self.stream = stream
        self.values = values
        self.is_anchored = False
        self.root = self.edge = 0
        self.more_anchors: dict[int, int] | None = None

    def anchor(self, root: int, edge: int) -> None:
        if not self.is_anchored or root == self.root:
            self.is_anchored, self.root, self.edge = True, root, edge
        elif self.more_anchors is None:
            self.more_anchors = {root: edge}
        else:
            self.more_anchors[root] = edge

    @property
    def anchors(self) -> dict[int, int]:
        return {self.root: self.edge, **(self.more_anchors or {})} if self.is_anchored else {}

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, KryoTuple):
            return NotImplemented
        return (
            self.task == other.task
            and self.stream == other.stream
            and self.anchors == other.anchors
            and self.values == other.values
        )

    def __repr__(self) -> str:
        return f"KryoTuple({self.task}, {self.stream}, {self.anchors}, {self.values!r})"


def new_kryo_tuple(task: int, stream: int, values: Any) -> KryoTuple:
    """One with no anchors yet, from parts that are known to be sound."""
    tup = KryoTuple.__new__(KryoTuple)
    tup._start(task, stream, values)
    return tup


def _whole(number: object, limit: int) -> int:
    if not (isinstance(number, int) and -limit <= number < limit):
        raise TypeError
    return int(number)
