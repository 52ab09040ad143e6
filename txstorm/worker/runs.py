"""A run: the tuples for one task that travel in one task message.

It is a msgpack array of a `RunHeader`'s fields, then a flat array with five items for each tuple:
source task, stream number, root, edge and values. A tuple in several trees has a map from root to
edge in place of the edge.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

import msgspec

from txstorm.topology.tuples import OutputStream, Tuple, new_tuple
from txstorm.wire.control import Sender
from txstorm.wire.packing import UnpackError, pack, unpack
from txstorm.worker.lanes import Lane

RUN_OVERHEAD = 512  # More than any header takes.
_MIN_WEIGHT = 64  # Covers a tuple of the acking protocol, which is not weighed.
_ITEMS = 5

Sources = Mapping[int, Mapping[int, OutputStream]]
"""The streams that a task subscribes to, by source task and stream number."""


class RunHeader(NamedTuple):
    sender: Sender
    in_cycle: bool
    first_tuple: int  # The run's number: how many tuples went down this lane before it.
    first_byte: int


def overhead(trees: int) -> int:
    """The most that a tuple takes beside its values, if it is in `trees` trees."""
    return 32 + 20 * trees


def pack_run(header: RunHeader, lane: Lane, max_tuples: int, max_weight: int) -> bytes:
    """Take tuples from `lane`, up to the limits. The first may weigh more than `max_weight`."""
    items: list[Any] = []
    weight = 0
    for _ in range(min(max_tuples, lane.waiting())):
        weight += max(lane.peek().weight, _MIN_WEIGHT)
        if weight > max_weight and items:
            break
        tup = lane.take()
        items.append(tup.task)
        items.append(tup.origin.number)
        items.append(tup.root)
        items.append(tup.edge if tup.more_edges is None else {tup.root: tup.edge} | tup.more_edges)
        items.append(tup.values)
    return pack([list(msgspec.structs.astuple(header.sender)), *header[1:], items])


def unpack_run(payload: bytes) -> tuple[RunHeader, list[Any]]:
    run = unpack(payload)
    if type(run) is not list or not run or type(run[-1]) is not list or len(run[-1]) % _ITEMS:
        raise UnpackError("not a run of tuples")
    try:
        return msgspec.convert(run[:-1], RunHeader), run[-1]
    except msgspec.ValidationError as error:
        raise UnpackError(f"not a run's header: {error}") from None


def count_tuples(items: list[Any]) -> int:
    return len(items) // _ITEMS


def push_tuples(items: list[Any], sources: Sources, lane: Lane, weight: int) -> int:
    """Put a run's tuples in `lane`, each at `weight`. Return how many were malformed."""
    malformed = 0
    for start in range(0, len(items), _ITEMS):
        try:
            tup = _read_tuple(items, start, sources, weight)
        except (LookupError, TypeError, OverflowError):
            malformed += 1
        else:
            lane.push(tup)
    return malformed


def _read_tuple(items: list[Any], start: int, sources: Sources, weight: int) -> Tuple:
    task = items[start]
    stream = sources[task][items[start + 1]]
    values = items[start + 4]
    if type(values) is not list or len(values) != len(stream.fields):
        raise TypeError
    tup = new_tuple(stream, task, values, weight)
    edges = items[start + 3]
    if type(edges) is dict:
        for root, edge in edges.items():
            tup.join_tree(root, edge)
    else:
        tup.join_tree(items[start + 2], edges)
    return tup
