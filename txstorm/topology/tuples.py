"""A tuple on its way from `emit` to `process`. Compiled, the `.pyx` twin replaces this."""

from collections import deque
from itertools import count
from typing import TYPE_CHECKING, Any, Generic, NoReturn, TypeVar

from txstorm.topology.streams import OutputStream

if TYPE_CHECKING:  # Only from Python 3.13 does `typing` take a default.
    import typing_extensions

    _Values = typing_extensions.TypeVar("_Values", covariant=True, default=Any)
else:
    _Values = TypeVar("_Values", covariant=True)

_ids = count(1)


class Tuple(Generic[_Values]):
    """What a bolt's `process` receives.

    `values` is a named tuple of the fields. `component`, `stream` and `task` say where it came
    from. The other attributes are the worker's. `Tuple[SomeClass]` says that `values` has the
    fields of that class.
    """

    __slots__ = (
        "_id",
        "_let_go",
        "attempt",
        "children",
        "edge",
        "more_roots",
        "nbytes",
        "origin",
        "original",
        "root",
        "sampled_at",
        "settled",
        "task",
        "values",
    )

    origin: OutputStream
    task: int
    values: _Values
    nbytes: int
    root: int  # Of its first tree, or 0 if it is untracked.
    edge: int  # The same in each of its trees.
    # The packed roots of any other trees. From a JVM, until its call, a dict from root to edge.
    more_roots: Any
    children: int  # The XOR of the edges of the tuples anchored to this one.
    settled: bool  # Acked or failed.
    sampled_at: float  # When its `process` began, if it is being timed. Otherwise 0.
    original: Any  # If it may be retried: its values from before `process` could change them.
    attempt: Any  # And the call that it is in.
    _id: int
    _let_go: "deque[Tuple]"

    def __init__(self) -> None:
        raise TypeError("only a worker makes a Tuple")

    def __reduce__(self) -> NoReturn:
        raise TypeError("a Tuple cannot be copied or pickled: use its values")

    @property
    def component(self) -> str:
        return self.origin.component

    @property
    def stream(self) -> str:
        return self.origin.name

    @property
    def id(self) -> int:
        """A number that no other tuple in this process has."""
        self._id = self._id or next(_ids)
        return self._id

    def join_tree(self, root: int, edge: int, more_roots: object = None) -> None:
        self.root, self.edge, self.more_roots = root, edge, more_roots

    def watch(self, let_go: "deque[Tuple]") -> None:
        """Add a copy to `let_go` if this tuple is freed with no ack or fail."""
        self._let_go = let_go
        self.__class__ = _WatchedTuple

    def __repr__(self) -> str:
        return (
            f"Tuple(component={self.component!r}, stream={self.stream!r}, task={self.task}, "
            f"values={self.values!r})"
        )


class _WatchedTuple(Tuple):
    """A class of its own, so that other tuples do not pay for `__del__`."""

    __slots__ = ()

    def __del__(self) -> None:
        if not self.settled:
            copy = new_tuple(self.origin, self.task, self.values, self.nbytes)
            copy.root, copy.edge, copy.children = self.root, self.edge, self.children
            copy.more_roots = self.more_roots
            self._let_go.append(copy)


def new_tuple(origin: OutputStream, task: int, values: Any, nbytes: int) -> Tuple:
    """Make an untracked tuple."""
    tup = Tuple.__new__(Tuple)
    tup.origin = origin
    tup.task = task
    tup.values = values
    tup.nbytes = nbytes
    tup.root = tup.edge = tup.children = tup.sampled_at = tup._id = 0
    tup.more_roots = tup.attempt = None
    tup.settled = False
    return tup


def read_as_slots(values_type: Any) -> None:
    """Make a named tuple's fields quicker to read. Only the compiled twin can.

    The interpreter reads a slot with one instruction, but calls a named tuple's descriptor.
    """
