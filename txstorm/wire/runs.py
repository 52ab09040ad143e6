"""A run: the tuples for one task that travel in one task message, as one msgpack array."""

from struct import Struct
from typing import Any

import msgspec

from txstorm.wire.control import Sender
from txstorm.wire.packing import UnpackError, pack, unpack

RUN_OVERHEAD = 512  # More than a run takes beside its tuples.
RECORD = Struct("<hHIqq")
"""What a run says of each tuple: source task, stream number, item count, root and edge."""


class Run(msgspec.Struct, array_like=True):
    sender: Sender
    in_cycle: bool
    first_tuple: int  # The run's number: how many tuples went down its lane before it.
    first_byte: int
    records: bytes
    items: Any  # A list: the values of each tuple, then its edges in other trees if it has any.

    @property
    def count(self) -> int:
        return len(self.records) // RECORD.size

    def pack(self) -> bytes:
        sender, *rest = msgspec.structs.astuple(self)
        return pack([list(msgspec.structs.astuple(sender)), *rest])

    @classmethod
    def unpack(cls, payload: bytes) -> "Run":
        try:
            run = msgspec.convert(unpack(payload), cls, builtin_types=[bytes])
        except msgspec.ValidationError as error:
            raise UnpackError(f"not a run: {error}") from None
        if type(run.items) is not list or len(run.records) % RECORD.size:
            raise UnpackError("not a run: its records or its values are malformed")
        return run


def are_edges(edges: object) -> bool:
    """Whether an item will do for a tuple's edges in other trees: a map from root to edge."""
    if type(edges) is not dict:
        return False
    numbers = [*edges, *edges.values()]
    return all(type(number) is int and -(2**63) <= number < 2**63 for number in numbers)
