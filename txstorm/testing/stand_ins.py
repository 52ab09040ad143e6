"""The components that a harness puts round those under test."""

from collections import deque
from collections.abc import Sequence
from typing import Any

from txstorm.topology import Bolt, ReliableSpout, Stream, Tuple
from txstorm.topology.specs import ComponentSpec


class Feeder(ReliableSpout):
    """Emits what the test feeds it, with the values as the id."""

    def __init__(self) -> None:
        self.backlog: deque[tuple[Any, str | None]] = deque()
        """The rows of a blocking harness, with their streams. They are emitted as room allows."""
        self._is_closed = False

    def next_tuple(self) -> None:
        if self.backlog:
            self.feed(*self.backlog.popleft())
        if self._is_closed:
            self.close()

    def close(self) -> None:
        """Finish, once the backlog is emitted."""
        self._is_closed = True
        if not self.backlog:
            self.finish()

    def feed(self, values: Any, stream: str | None) -> None:
        is_row = isinstance(values, list | tuple)  # If not, `emit` says what is wrong.
        self.emit(values, tuple(values) if is_row else values, stream)


def feeder_spec(name: str, outputs: Sequence[str | Stream], max_fails: int = 0) -> ComponentSpec:
    feeder: type[Feeder] = type("Feeder", (Feeder,), {"outputs": outputs, "max_fails": max_fails})
    return feeder.spec(name)


class Sink(Bolt):
    """Acks what it gets."""

    def process(self, tup: Tuple) -> None:
        pass


class HoldingSink(Bolt):
    """Keeps what it gets, for the test to ack or fail."""

    auto_ack = False

    def __init__(self) -> None:
        self.held: list[Tuple] = []

    def process(self, tup: Tuple) -> None:
        self.held.append(tup)

    def take(self, rows: Sequence[Sequence[Any]]) -> list[Tuple]:
        """The oldest tuple with each of `rows` as its values, or with no rows, all."""
        left, taken = list(self.held), []
        for row in rows:
            values = [tup.values for tup in left]
            if tuple(row) not in values:
                raise ValueError(f"{row!r} is not among the tuples that are held: {values}")
            taken.append(left.pop(values.index(tuple(row))))
        taken, self.held = (taken, left) if rows else (left, [])
        return taken
