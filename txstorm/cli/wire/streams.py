"""Reads the bytes of one direction of a link, however they were come by."""

import re
from collections.abc import Iterator

from txstorm.cli.wire.options import InputError
from txstorm.cli.wire.records import Describer, Record, Single
from txstorm.cli.wire.report import ErrorKind, Report, Side
from txstorm.config import KEYS, Settings
from txstorm.plugins.netty import Context
from txstorm.plugins.netty.diagnosis import opens_tls
from txstorm.transport.loading import find_plugin
from txstorm.wire.frames import Control, Frame, FrameError, MessageBatch, MessageDecoder

_HEADER_BYTES = 6
_END_OF_BATCH = Control.END_OF_BATCH.serialize()
_SERVER_HELLO = re.compile(rb"\x16\x03[\x01-\x03]..\x02\x00..\x03[\x01-\x03]", re.DOTALL)


class Direction:
    """Shows the frames that one side sends, up to the first error: no frame's start is marked."""

    def __init__(
        self, report: Report, describer: Describer, max_payload: int, connection: str, side: Side
    ) -> None:
        self._report = report
        self._describer = describer
        self._frames: FrameStream | None = FrameStream(max_payload)
        self._where = connection, side

    @property
    def is_readable(self) -> bool:
        return self._frames is not None

    def feed(self, data: bytes, **fields: object) -> None:
        """`fields` are added to the record of each frame that `data` ends."""

        def records(frames: FrameStream) -> Iterator[Record]:
            for offset, frame in frames.feed(data):
                yield {"offset": offset} | self._describer.describe(frame) | fields

        if self._frames is not None:
            try:
                self._report.show(records(self._frames), *self._where)
            except InputError as error:
                self.fail("bad_frame", str(error))

    def finish(self) -> None:
        if self._frames is not None:
            try:
                self._frames.finish()
            except InputError as error:
                self.fail("bad_frame", str(error))
            self._frames = None

    def fail(self, kind: ErrorKind, text: str) -> None:
        if self._frames is not None:
            self._frames = None
            self._report.error(kind, text, *self._where)


def why_unreadable(settings: Settings) -> str | None:
    """Say why the configured transport's bytes are not Storm's frames, if they are not."""
    plugin = find_plugin(settings.transport)
    if isinstance(plugin, type) and issubclass(plugin, Context):
        return None
    return f"{KEYS['transport']} is {settings.transport!r}, and only netty's frames can be read"


class FrameStream:
    """Gives every frame singly, with its offset, where a link's decoder gives whole batches."""

    def __init__(self, max_payload: int) -> None:
        self._decoder = MessageDecoder(max_payload)
        self._opening = b""
        self._fed = 0
        self._offset = 0

    def feed(self, data: bytes) -> Iterator[tuple[int, Single]]:
        self._opening += data[: 16 - len(self._opening)]
        if opens_tls(self._opening) or _SERVER_HELLO.match(self._opening):
            raise InputError("at offset 0: the stream is TLS, so use `txstorm wire listen` instead")
        self._fed += len(data)
        try:
            for frame in self._decoder.feed(data):
                yield from self._split(frame)
        except FrameError as error:
            yield from self._batch_ends(self._decoded())
            raise InputError(f"corrupt at offset {self._offset}: {error}{self._hint()}") from None
        yield from self._batch_ends(self._decoded())

    def finish(self) -> None:
        if left := self._decoder.buffered:
            raise InputError(
                f"cut off at offset {self._offset}: the input ends {left} bytes into that frame"
            )

    def _split(self, frame: Frame) -> Iterator[tuple[int, Single]]:
        if not isinstance(frame, MessageBatch):
            yield from self._batch_ends(self._decoded() - len(frame.serialize()))
            yield self._offset, frame
            self._offset = self._decoded()
            return
        start = self._decoded() - len(frame.frames)
        yield from self._batch_ends(start)
        for message in frame:
            while frame.frames.startswith(_END_OF_BATCH, self._offset - start):
                yield from self._batch_ends(self._offset + len(_END_OF_BATCH))
            yield self._offset, message
            self._offset += _HEADER_BYTES + len(message.message)

    def _batch_ends(self, end: int) -> Iterator[tuple[int, Single]]:
        """Account for the bytes up to `end`: batch ends are all that the decoder passes over."""
        while self._offset < end:
            yield self._offset, Control.END_OF_BATCH
            self._offset += len(_END_OF_BATCH)

    def _decoded(self) -> int:
        return self._fed - self._decoder.buffered

    def _hint(self) -> str:
        if self._opening.startswith(b"\x1f\x8b\x08"):
            return "; this is gzip, so pipe it through zcat"
        return "; if it is hex, add --hex" if re.match(rb"[\w\s:]{6}", self._opening) else ""
