"""Storm's TCP frames.

Each starts with a signed big-endian 16-bit code. A control frame is the code alone. In the others
a signed 32-bit length and a payload follow, and a code of -1 or more is the task that it is for.
"""

from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from enum import Enum
from itertools import chain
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


class MessageBatch(Sequence[TaskMessage]):
    """A read-only sequence of messages that stays packed until one is asked for."""

    __slots__ = ("_count", "_messages", "frames")

    def __init__(self, frames: bytes = b"", count: int = 0) -> None:
        self.frames = frames
        self._count = count
        self._messages: list[TaskMessage] | None = None

    @classmethod
    def pack(cls, messages: Iterable[Any], max_payload: int = MAX_PAYLOAD) -> Self:
        """Frame anything that has a `task` and a `message`. Raises if one cannot be sent."""
        return cls(*_framing.pack(messages, max_payload))

    def serialize(self) -> bytes:
        return self.frames + _END_OF_BATCH

    def __len__(self) -> int:
        return self._count

    def __iter__(self) -> Iterator[TaskMessage]:
        return _framing.unpack(self.frames)

    @overload
    def __getitem__(self, index: int) -> TaskMessage: ...
    @overload
    def __getitem__(self, index: slice) -> list[TaskMessage]: ...
    def __getitem__(self, index: int | slice) -> TaskMessage | list[TaskMessage]:
        if self._messages is None:
            self._messages = list(self)
        return self._messages[index]

    def __repr__(self) -> str:
        return f"<MessageBatch of {self._count} in {len(self.frames)} bytes>"


class MessageBuffer:
    """A queue of packed messages that leave in batches. Its owner bounds it by `size`, in bytes.

    As in Storm, a batch is cut after the frame that brings it, with its end, to `batch_bytes`.
    """

    def __init__(self, batch_bytes: int) -> None:
        self.size = 0
        self._count = 0
        self._enough = max(1, batch_bytes - len(_END_OF_BATCH))
        self._full: deque[MessageBatch] = deque()
        self._open: list[bytes] = []
        self._open_size = self._open_count = 0

    def __len__(self) -> int:
        return self._count

    def add(self, batch: MessageBatch) -> None:
        frames, start, left = batch.frames, 0, len(batch)
        while left:
            enough = start + self._enough - self._open_size
            if enough < len(frames):
                end, count = _framing.scan(frames, start, enough, MAX_PAYLOAD)
                assert end > start, "the batch does not hold whole frames"
            else:
                end, count = len(frames), left
            if count:  # A received batch can hold stretches of nothing but batch ends.
                self._append(frames[start:end], count)
            start, left = end, left - count

    def pop(self) -> MessageBatch:
        """Remove the oldest batch, full or not. It is empty only if the buffer is."""
        batch = self._full.popleft() if self._full else self._cut()
        self.size -= len(batch.frames)
        self._count -= len(batch)
        return batch

    def clear(self) -> int:
        """Discard everything, and return how many messages that was."""
        discarded = self._count
        while self:
            self.pop()
        return discarded

    def _append(self, frames: bytes, count: int) -> None:
        self.size += len(frames)
        self._count += count
        self._open.append(frames)
        self._open_size += len(frames)
        self._open_count += count
        if self._open_size >= self._enough:
            self._full.append(self._cut())

    def _cut(self) -> MessageBatch:
        batch = MessageBatch(b"".join(self._open), self._open_count)
        self._open.clear()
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
        if 0 < self._missing <= len(data):
            # The usual read ends one task frame and brings many more. One copy is enough for that.
            end, count = _framing.scan(data, self._missing, len(data), self._max_payload)
            batch = MessageBatch(b"".join([self._buffer, memoryview(data)[:end]]), 1 + count)
            self._buffer[:] = data[end:]
            self._missing = 0
            return chain([batch], self._frames())
        self._buffer += data
        self._missing = 0
        return self._frames()

    def _frames(self) -> Iterator[Frame]:
        buffer = self._buffer
        while True:
            if self._to_skip:
                passed = min(self._to_skip, len(buffer))
                self._to_skip -= passed
                del buffer[:passed]
            if self.authenticated:
                size, count = _framing.scan(buffer, 0, len(buffer), self._max_payload)
                frames = _take(buffer, size)
                if count:
                    yield MessageBatch(frames, count)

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
