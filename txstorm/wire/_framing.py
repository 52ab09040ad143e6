"""The loops that touch every task frame. Where `_framing.pyx` is built, it hides this twin."""

from collections.abc import Iterable, Iterator
from itertools import chain
from struct import Struct
from typing import Any

from txstorm.wire.message import MAX_TASK, MIN_TASK, TaskMessage, check_message

COMPILED = False

_HEADER = Struct(">hi")
_END_OF_BATCH = b"\xff\x37"


def pack(messages: Iterable[Any], max_payload: int) -> tuple[bytes, int]:
    """Return the frames of `messages`, and their number."""
    header = _HEADER.pack
    parts = []
    for each in messages:
        task, payload = each.task, each.message
        if not (
            type(task) is int
            and type(payload) is bytes
            and MIN_TASK <= task <= MAX_TASK
            and len(payload) <= max_payload
        ):
            check_message(task, payload, max_payload)
        parts.append(header(task, len(payload)))
        parts.append(payload)
    return b"".join(parts), len(parts) // 2


def scan(
    data: bytes | bytearray | memoryview, offset: int, enough: int, max_payload: int
) -> tuple[int, int]:
    """Pass over whole task frames and batch ends, from `offset`.

    Stops at anything else, or once it reaches the offset `enough`. Returns where it stopped and
    the number of task frames that it passed.
    """
    header = _HEADER.unpack_from
    size = len(data)
    count = 0
    while offset < enough:
        if size - offset >= 6:
            task, length = header(data, offset)
            if task >= MIN_TASK:
                end = offset + 6 + length
                if not 0 <= length <= max_payload or end > size:
                    break
                offset = end
                count += 1
                continue
        if data[offset : offset + 2] != _END_OF_BATCH:
            break
        offset += 2
    return offset, count


def unpack(pieces: Iterable[bytes | memoryview]) -> Iterator[TaskMessage]:
    """Iterate over the messages in the frames that `scan` would pass in each piece."""
    return chain.from_iterable(_unpack_piece(bytes(piece)) for piece in pieces)


def _unpack_piece(data: bytes) -> Iterator[TaskMessage]:
    header = _HEADER.unpack_from
    size = len(data)
    offset = 0
    while size - offset >= 6:
        task, length = header(data, offset)
        if task >= MIN_TASK:
            start = offset + 6
            offset = start + length
            if length < 0 or offset > size:
                break
            yield TaskMessage(task, data[start:offset])
        elif data.startswith(_END_OF_BATCH, offset):
            offset += 2
        else:
            break
