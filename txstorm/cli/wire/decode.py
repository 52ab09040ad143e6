"""`txstorm wire decode`."""

import os
import re
from collections.abc import Iterable, Iterator
from functools import partial
from io import BufferedReader, StringIO, TextIOWrapper
from typing import Any, TextIO

from txstorm.cli.wire.options import READ_BYTES, InputError, WireOptions, open_input
from txstorm.cli.wire.records import Describer, show
from txstorm.config import Settings
from txstorm.errors import TransportError
from txstorm.plugins.netty.diagnosis import opens_tls
from txstorm.wire.frames import (
    Backpressure,
    Control,
    Frame,
    FrameError,
    MessageBatch,
    MessageDecoder,
    SaslToken,
    TaskMessage,
)

_Single = TaskMessage | Control | SaslToken | Backpressure

_HEADER_BYTES = 6
_END_OF_BATCH = Control.END_OF_BATCH.serialize()
_HEX_PADDING = re.compile(r"\s+|\b0[xX]|:(?!\s)")
_NOT_HEX = re.compile("[^0-9a-fA-F]")
_CAPTURE_MAGIC = (b"\xd4\xc3\xb2\xa1", b"\x4d\x3c\xb2\xa1", b"\xa1\xb2\xc3\xd4", b"\n\r\r\n")


class Options(WireOptions):
    synopsis = "[FILE | --hex FILE | --hex DIGITS] [--storm VERSION] [--json] [--raw]"
    longdesc = "Shows one direction of a link, from a file or else standard input."
    optFlags: Any = [
        ["hex", "x", "The input is hex digits, which may be given in place of a file."],
        ["raw", None, "Show payloads in hex without decoding them."],
    ]

    def parseArgs(self, source: str = "-", *rest: str) -> None:
        super().parseArgs(*rest)
        self["source"] = source

    def execute(self) -> int:
        settings = Settings.from_conf(self.read_conf())
        describer = Describer(settings.storm_version, raw=self["raw"])
        stream = _Stream(settings.max_frame_bytes)
        for chunk in self._chunks():
            records = ({"offset": at} | describer.describe(one) for at, one in stream.feed(chunk))
            show(records, as_json=self["json"])
        stream.finish()
        if describer.wrong_dialect:
            raise TransportError(describer.wrong_dialect)
        return 0

    def _chunks(self) -> Iterable[bytes]:
        source = self["source"]
        if not self["hex"]:
            return iter(partial(open_input(source).read, READ_BYTES), b"")
        if not (os.path.exists(source) or _NOT_HEX.search(_HEX_PADDING.sub("", source))):
            return _unhex(StringIO(source))
        return _unhex(TextIOWrapper(BufferedReader(open_input(source)), "utf-8-sig", "replace"))


class _Stream:
    """Gives every frame singly, with its offset, where a link's decoder gives whole batches."""

    def __init__(self, max_payload: int) -> None:
        self._decoder = MessageDecoder(max_payload)
        self._opening = b""
        self._fed = 0
        self._offset = 0

    def feed(self, data: bytes) -> Iterator[tuple[int, _Single]]:
        self._opening += data[: 16 - len(self._opening)]
        if opens_tls(self._opening):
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

    def _split(self, frame: Frame) -> Iterator[tuple[int, _Single]]:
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

    def _batch_ends(self, end: int) -> Iterator[tuple[int, _Single]]:
        """Account for the bytes up to `end`: batch ends are all that the decoder passes over."""
        while self._offset < end:
            yield self._offset, Control.END_OF_BATCH
            self._offset += len(_END_OF_BATCH)

    def _decoded(self) -> int:
        return self._fed - self._decoder.buffered

    def _hint(self) -> str:
        if self._opening.startswith(_CAPTURE_MAGIC):
            return "; this is a packet capture, so extract one direction of its TCP stream"
        return "; if it is hex, add --hex" if re.match(rb"[\w\s:]{6}", self._opening) else ""


def _unhex(text: TextIO) -> Iterator[bytes]:
    line, size, odd = 1, 0, ""
    while piece := text.readline(READ_BYTES):
        digits = odd + _HEX_PADDING.sub("", piece)
        stray = _NOT_HEX.search(digits)
        usable = (stray.start() if stray else len(digits)) // 2
        yield bytes.fromhex(digits[: 2 * usable])
        size, odd = size + usable, digits[2 * usable :]
        if stray:
            raise InputError(
                f"corrupt at offset {size}: line {line} has {stray[0]!r}, which is not a hex "
                "digit: give digits alone, in UTF-8, as `xxd -p` does"
            )
        line += piece.endswith("\n")
    if odd:
        raise InputError(f"cut off at offset {size}: the input ends with half a byte")
