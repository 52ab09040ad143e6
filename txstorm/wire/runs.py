"""A run: the tuples for one task that travel in one task message, as one msgpack array."""

from struct import Struct
from typing import Any

import msgspec

from txstorm.wire.control import Sender
from txstorm.wire.packing import UnpackError, pack, split, unpack

RUN_OVERHEAD = 512  # More than a run takes beside its tuples.
RECORD = Struct("<hHIqq")
"""What a run says of each tuple: source task, stream number, item count, root and edge."""


class Run(msgspec.Struct, array_like=True):
    sender: Sender
    in_cycle: bool
    first_tuple: int  # The run's number: how many tuples went down its lane before it.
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
        return cls._check(unpack(payload))

    @classmethod
    def salvage(cls, payload: bytes) -> "Run":
        """Unpack a run tuple by tuple. One that will not unpack is left with no source task."""
        *header, packed_items = split(payload) or [b""]
        run = cls._check([*map(unpack, header), []])
        items, records, end = split(packed_items), [], 0
        for record in RECORD.iter_unpack(run.records):
            start, end = end, end + record[2]
            try:
                run.items += [unpack(item) for item in items[start:end]]
                records.append(RECORD.pack(*record))
            except UnpackError:
                records.append(bytes(RECORD.size))
        run.records = b"".join(records)
        return run

    @classmethod
    def _check(cls, fields: object) -> "Run":
        try:
            run = msgspec.convert(fields, cls, builtin_types=[bytes])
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
