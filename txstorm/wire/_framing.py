"""The loops that touch every task frame. Where `_framing.pyx` is built, it hides this twin."""

from collections.abc import Iterable, Iterator
from itertools import islice, starmap
from struct import Struct
from typing import Any

from txstorm.wire.message import MAX_TASK, MIN_TASK, TaskMessage, check_message

COMPILED = False
LARGE_PAYLOAD = 4096

_HEADER = Struct(">hi")
_END_OF_BATCH = b"\xff\x37"


def pack(messages: Iterable[Any], max_payload: int, enough: int) -> tuple[list[bytes], int, int]:
    """Frame `messages` until they end, or take `enough` bytes. Return the pieces, size and count.

    A large payload is not copied: its header ends one piece, and the payload itself is the next.
    """
    header = _HEADER.pack
    pieces, parts = [], []
    size = count = 0
    for each in messages:
        task, payload = each.task, each.message
        if not (
            type(task) is int
            and type(payload) is bytes
            and MIN_TASK <= task <= MAX_TASK
            and len(payload) <= max_payload
        ):
            check_message(task, payload, max_payload)
        length = len(payload)
        parts.append(header(task, length))
        if length >= LARGE_PAYLOAD and type(payload) is bytes:
            pieces += [b"".join(parts), payload]
            parts.clear()
        else:
            parts.append(payload)
        size += 6 + length
        count += 1
        if size >= enough:
            break
    if parts:
        pieces.append(b"".join(parts))
    return pieces, size, count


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
    """Iterate over the messages in what `pack` made, or in the frames that `scan` would pass."""
    return starmap(TaskMessage, _read(pieces))


def columns(pieces: Iterable[bytes | memoryview], count: int) -> tuple[list[int], list[bytes]]:
    """The tasks and the payloads of the first `count` messages that `unpack` would give."""
    messages = list(islice(_read(pieces), count))
    return [task for task, _ in messages], [payload for _, payload in messages]


def _read(pieces: Iterable[bytes | memoryview]) -> Iterator[tuple[int, bytes]]:
    header = _HEADER.unpack_from
    remaining = map(bytes, pieces)
    for data in remaining:
        size = len(data)
        offset = 0
        while size - offset >= 6:
            task, length = header(data, offset)
            if task >= MIN_TASK:
                start = offset + 6
                offset = start + length
                if start <= offset <= size:
                    yield task, data[start:offset]
                    continue
                if start == size and (payload := next(remaining, None)) is not None:
                    yield task, payload
                break
            if not data.startswith(_END_OF_BATCH, offset):
                break
            offset += 2
