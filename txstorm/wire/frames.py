"""Storm's TCP frames.

Each starts with a signed big-endian 16-bit code. A control frame is the code alone. In the others
a signed 32-bit length and a payload follow, and a code of -1 or more is the task that it is for.
"""

import sys
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from enum import Enum
from itertools import chain, islice
from struct import Struct
from typing import Any, ClassVar, Self, overload

from txstorm.errors import TransportError
from txstorm.wire import _framing
from txstorm.wire.message import MAX_PAYLOAD, MIN_TASK, TaskMessage

__all__ = [
    "COMPILED",
    "MAX_TOKEN_BYTES",
    "Backpressure",
    "Control",
    "Frame",
    "FrameError",
    "MessageBatch",
    "MessageBuffer",
    "MessageDecoder",
    "SaslToken",
    "TaskMessage",
]

COMPILED: bool = _framing.COMPILED
MAX_TOKEN_BYTES = 4096

# More pieces than this, if they are small, cost more to keep and to write than to join.
_MOST_PIECES = 16
_SMALL_PIECE = _framing.LARGE_PAYLOAD // 2
_CODE = Struct(">h")
_HEADER = Struct(">hi")


class FrameError(TransportError):
    """The peer sent something that is not a frame, or one that is too large."""


class Control(Enum):
    CLOSE = -100
    OK = -200
    END_OF_BATCH = -201
    SASL_START = -202
    SASL_COMPLETE = -203
    FAILURE = -400

    def serialize(self) -> bytes:
        return _CODE.pack(self.value)


@dataclass(frozen=True)
class _PayloadFrame:
    code: ClassVar[int]
    payload: bytes

    def serialize(self) -> bytes:
        return _HEADER.pack(self.code, len(self.payload)) + self.payload


class SaslToken(_PayloadFrame):
    code = -500


class Backpressure(_PayloadFrame):
    """A Storm 2 server's report of its full tasks. The payload is a Kryo object."""

    code = -600


_CONTROLS = {control.value: control for control in Control}
_END_OF_BATCH = Control.END_OF_BATCH.serialize()


Piece = bytes | memoryview
"""Whole task frames, and perhaps batch ends. The last frame's payload may be the next piece."""


class MessageBatch(Sequence[TaskMessage]):
    """A read-only sequence of messages that stays packed until one is asked for.

    It is in `pieces`, of `size` bytes in all, so that batches are cut and joined with no copying.
    """

    __slots__ = ("_count", "_messages", "pieces", "size")

    def __init__(self, pieces: Sequence[Piece], size: int, count: int) -> None:
        self.pieces = pieces
        self.size = size
        self._count = count
        self._messages: list[TaskMessage] | None = None

    @classmethod
    def pack(cls, messages: Iterable[Any], max_payload: int = MAX_PAYLOAD) -> Self:
        """Frame anything that has a `task` and a `message`. Raises if one cannot be sent."""
        return cls(*_framing.pack(messages, max_payload, sys.maxsize))

    def columns(self) -> tuple[list[int], list[bytes]]:
        """All the tasks, and all the payloads, in order. It makes no `TaskMessage`."""
        return _framing.columns(self.pieces, self._count)

    @property
    def frames(self) -> bytes:
        """The pieces as one, which they then remain."""
        self.pieces = (frames := b"".join(self.pieces),)
        return frames

    @property
    def serialized_size(self) -> int:
        return self.size + len(_END_OF_BATCH)

    def serialize(self) -> bytes:
        return b"".join(self.serialize_in_pieces())

    def serialize_in_pieces(self) -> list[Piece]:
        return [*self.pieces, _END_OF_BATCH]

    def __len__(self) -> int:
        return self._count

    def __iter__(self) -> Iterator[TaskMessage]:
        return _framing.unpack(self.pieces)

    @overload
    def __getitem__(self, index: int) -> TaskMessage: ...
    @overload
    def __getitem__(self, index: slice) -> list[TaskMessage]: ...
    def __getitem__(self, index: int | slice) -> TaskMessage | list[TaskMessage]:
        if self._messages is None:
            self._messages = list(self)
        return self._messages[index]

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), ([self.frames], self.size, self._count)  # A view cannot be pickled.

    def __repr__(self) -> str:
        return f"<MessageBatch of {self._count} in {self.size} bytes>"


class MessageBuffer:
    """A queue of packed messages that leave in batches. Its owner bounds it by `size`, in bytes.

    As in Storm, a batch is cut after the frame that brings it, with its end, to `batch_bytes`.
    """

    def __init__(self, batch_bytes: int) -> None:
        self.size = 0
        self._count = 0
        self._enough = max(1, batch_bytes - len(_END_OF_BATCH))
        self._full: deque[MessageBatch] = deque()
        self._open: list[Piece] = []
        self._open_size = self._open_count = 0

    def __len__(self) -> int:
        return self._count

    def pack(self, messages: Iterable[Any], max_payload: int) -> None:
        """Add all of `messages`, or raise as `MessageBatch.pack` does and add none."""
        remaining, room, packed = iter(messages), self._enough - self._open_size, []
        while True:
            pieces, size, count = _framing.pack(remaining, max_payload, room)
            packed.append((pieces, size, count))
            if size < room:
                break
            room = self._enough
        for pieces, size, count in packed:
            self._append(pieces, size, count)

    def add(self, batch: MessageBatch) -> None:
        """Add what was received. Views are copied, since each would keep a whole read alive."""
        if self._open_size + batch.size <= self._enough:
            self._append(map(bytes, batch.pieces), batch.size, len(batch))
            return
        pieces = iter(batch.pieces)
        for piece in pieces:
            start = 0
            while start < len(piece):
                enough = start + self._enough - self._open_size
                end, count = _framing.scan(piece, start, enough, MAX_PAYLOAD)
                if end > start:
                    self._append([bytes(piece[start:end])], end - start, count)
                else:
                    end, payload = len(piece), bytes(next(pieces, b""))
                    assert payload, "the batch does not hold whole frames"
                    self._append([bytes(piece[start:]), payload], _HEADER.size + len(payload), 1)
                start = end

    def peek(self, most: int) -> list[MessageBatch]:
        """The batches that `pop` will give next."""
        if self._open and len(self._full) < most:
            self._full.append(self._cut())
        return list(islice(self._full, most))

    def pop(self) -> MessageBatch:
        """Remove the oldest batch, full or not. It is empty only if the buffer is."""
        batch = self._full.popleft() if self._full else self._cut()
        self.size -= batch.size
        self._count -= len(batch)
        return batch

    def clear(self) -> int:
        """Discard everything, and return how many messages that was."""
        discarded = self._count
        while self:
            self.pop()
        return discarded

    def _append(self, pieces: Iterable[bytes], size: int, count: int) -> None:
        if not count:  # A received batch can hold stretches of nothing but batch ends.
            return
        self.size += size
        self._count += count
        self._open += pieces
        self._open_size += size
        self._open_count += count
        if self._open_size >= self._enough:
            self._full.append(self._cut())

    def _cut(self) -> MessageBatch:
        pieces = self._open
        if len(pieces) > max(_MOST_PIECES, self._open_size // _SMALL_PIECE):
            pieces = [b"".join(pieces)]
        batch = MessageBatch(pieces, self._open_size, self._open_count)
        self._open = []
        self._open_size = self._open_count = 0
        return batch


Frame = MessageBatch | Control | SaslToken | Backpressure


class MessageDecoder:
    """Turns a byte stream into frames, in linear time however it is split.

    Adjacent task frames come as one `MessageBatch`, without waiting for the end of their batch,
    which is never reported. While `authenticated` is false, task and backpressure frames are
    passed over without being held, and `skipped` counts the task frames.
    """

    def __init__(self, max_payload: int, *, authenticated: bool = True) -> None:
        self.authenticated = authenticated
        self.skipped = 0
        self._max_payload = max_payload
        self._buffer = bytearray()
        self._to_skip = 0
        self._missing = 0

    @property
    def buffered(self) -> int:
        """The bytes held of an unfinished frame."""
        return len(self._buffer)

    def feed(self, data: bytes) -> Iterator[Frame]:
        """Take `data`, and iterate over the frames that are now whole.

        They are decoded on demand, so a change to `authenticated` applies from the next one, and
        all that come before a bad header are yielded before it raises `FrameError`.
        """
        missing, self._missing = self._missing, 0
        between_frames = self.authenticated and not (self._buffer or self._to_skip)
        if between_frames or 0 < missing <= len(data):
            # The usual read ends one task frame and brings many more, which stay where they are.
            end, count = _framing.scan(data, missing, len(data), self._max_payload)
            if missing or count:
                return chain([self._batch_of(bytes(data), missing, end, count)], self._frames())
        self._buffer += data
        return self._frames()

    def _batch_of(self, data: bytes, start: int, end: int, count: int) -> MessageBatch:
        """The frame that `data` ends at `start`, if any, and the `count` from there to `end`."""
        pieces: list[Piece] = [memoryview(data)[start:end]]
        if start:
            pieces.insert(0, b"".join([self._buffer, data[:start]]))
        batch = MessageBatch(pieces, len(self._buffer) + end, count + (start > 0))
        self._buffer[:] = data[end:]
        return batch

    def _frames(self) -> Iterator[Frame]:
        buffer = self._buffer
        while buffer:
            if self._to_skip:
                passed = min(self._to_skip, len(buffer))
                self._to_skip -= passed
                del buffer[:passed]
            if self.authenticated:
                size, count = _framing.scan(buffer, 0, len(buffer), self._max_payload)
                if count:
                    yield MessageBatch([_take(buffer, size)], size, count)
                else:
                    del buffer[:size]

            if len(buffer) < _CODE.size:
                return
            (code,) = _CODE.unpack_from(buffer)
            if control := _CONTROLS.get(code):
                del buffer[: _CODE.size]
                if control is not Control.END_OF_BATCH:
                    yield control
                continue
            if code < MIN_TASK and code not in (SaslToken.code, Backpressure.code):
                raise FrameError(f"the frame code {code} is not one of Storm's")

            if len(buffer) < _HEADER.size:
                return
            _, length = _HEADER.unpack_from(buffer)
            self._check_length(code, length)
            if not self.authenticated and code != SaslToken.code:
                self.skipped += code >= MIN_TASK
                self._to_skip = _HEADER.size + length
            elif len(buffer) < _HEADER.size + length:
                if code >= MIN_TASK:
                    self._missing = _HEADER.size + length - len(buffer)
                return
            else:
                del buffer[: _HEADER.size]
                kind = SaslToken if code == SaslToken.code else Backpressure
                yield kind(_take(buffer, length))

    def _check_length(self, code: int, length: int) -> None:
        if length < 0:
            raise FrameError(f"a frame has the negative length {length}")
        if code == SaslToken.code and length > MAX_TOKEN_BYTES:
            raise FrameError(f"a SASL token claims {length} bytes, over {MAX_TOKEN_BYTES}")
        if code != SaslToken.code and length > self._max_payload:
            raise FrameError(
                f"a frame claims {length} bytes, over txstorm.messaging.max.frame.bytes "
                f"({self._max_payload})"
            )


def _take(buffer: bytearray, size: int) -> bytes:
    with memoryview(buffer) as view:
        taken = bytes(view[:size])
    del buffer[:size]
    return taken
