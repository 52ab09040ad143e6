"""Turns a file's bytes into UTF-8, a block at a time: it unzips them, and converts their encoding.

Each step is a generator of blocks. An empty block means that no more has been written yet, and the
generator's end is the file's.
"""

import codecs
import os
import zlib
from collections.abc import Generator, Iterator
from itertools import chain
from typing import NamedTuple

Blocks = Iterator[bytes]

# Event time reads a little from each of many files, so the blocks start small.
_FIRST_BLOCK_BYTES = 1 << 12
# Each read takes this much of the last one again, to see that the file has not been rewritten.
_OVERLAP_BYTES = 256

_GZIP = b"\x1f\x8b"
_BYTE_ORDER_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",  # It begins as UTF-16's does.
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
    codecs.BOM_UTF8: "utf-8",
}
_NOT_TEXT = {
    b"PK\x03\x04": "a zip archive or a workbook",
    b"\xd0\xcf\x11\xe0": "an Excel workbook",
    b"\x28\xb5\x2f\xfd": "compressed with zstd",
    b"\xfd7zX": "compressed with xz",
    b"BZh91AY": "compressed with bzip2",
    b"PAR1\x15": "in Parquet",
}
_MARKS = _GZIP, *_BYTE_ORDER_MARKS, *_NOT_TEXT

# What cannot be decoded becomes invalid UTF-8, so that only its own record is rejected.
codecs.register_error("txstorm.mark", lambda error: ("\udcff", error.end))  # type: ignore[attr-defined]


class Unreadable(Exception):
    """The file is not what it should be. The message follows the file's name."""


class Changed(Exception):
    """The file no longer has the bytes that were read from it."""


class Stamp(NamedTuple):
    """A file has not changed while its stamp is the same."""

    inode: int
    size: int
    changed_at: int

    @classmethod
    def of(cls, file: str | int) -> "Stamp":
        status = os.stat(file)
        return cls(status.st_ino, status.st_size, status.st_ctime_ns)


class FileBlocks:
    """Opens the file for each block, so that thousands of readers hold no descriptors."""

    def __init__(
        self, path: str, stamp: Stamp, encoding: str, is_growing: bool, block_bytes: int
    ) -> None:
        self.path, self.stamp, self.is_growing = path, stamp, is_growing
        self.offset = self.modified_at = 0
        self.is_plain = True
        """Whether the blocks are the file's own bytes."""
        self._encoding, self._block_bytes = encoding, block_bytes

    def from_start(self) -> Blocks:
        head, blocks = yield from _peek(self.from_offset(0))
        if head.startswith(_GZIP):
            self.is_plain = False
            head, blocks = yield from _peek(_unzip(blocks, self._block_bytes))
        encoding = _choose_encoding(head, self._encoding)
        if encoding != "utf-8":
            self.is_plain = False
            blocks = _convert(blocks, encoding)
        yield from blocks

    def from_offset(self, offset: int) -> Blocks:
        self.offset, size, overlap = offset, min(_FIRST_BLOCK_BYTES, self._block_bytes), b""
        while True:
            descriptor = os.open(self.path, os.O_RDONLY | os.O_NONBLOCK)
            try:
                stamp = Stamp.of(descriptor)
                data = os.pread(descriptor, len(overlap) + size, self.offset - len(overlap))
                modified_at = os.stat(descriptor).st_mtime_ns
            finally:
                os.close(descriptor)
            if stamp.inode != self.stamp.inode or not data.startswith(overlap):
                raise Changed
            block, overlap = data[len(overlap) :], data[-_OVERLAP_BYTES:]
            self.stamp, self.modified_at = stamp, modified_at
            self.offset += len(block)
            if not block and not self.is_growing:
                return
            size = min(2 * size, self._block_bytes)
            del data
            yield block


def _peek(blocks: Blocks) -> Generator[bytes, None, tuple[bytes, Blocks]]:
    """Wait for enough bytes to tell the kind of file. Returns them, and all the blocks."""
    head = b""
    for block in blocks:
        head += block
        if not any(mark.startswith(head) for mark in _MARKS):
            break
        if not block:
            yield block
    return head[:8], chain([head] if head else [], blocks)


def _choose_encoding(head: bytes, given: str) -> str:
    for mark, encoding in _BYTE_ORDER_MARKS.items():
        if head.startswith(mark):
            return encoding
    for mark, kind in _NOT_TEXT.items():
        if head.startswith(mark):
            raise Unreadable(f"is {kind}: save it as text, which may be gzipped")
    encoding = codecs.lookup(given).name.removesuffix("-sig")
    if encoding in ("utf-8", "utf-16") and len(head) >= 4:
        for order, zeros, letters in (
            ("le", head[1:4:2], head[:4:2]),
            ("be", head[:4:2], head[1:4:2]),
        ):
            if all(letters) and not any(zeros):
                raise Unreadable(f'seems to be UTF-16 with no BOM: give encoding="utf-16-{order}"')
    return encoding


def _unzip(blocks: Blocks, block_bytes: int) -> Blocks:
    member = None  # A gzip file may have several, one after another.
    for block in blocks:
        if not block:
            yield block
        while block := block if member else block.lstrip(b"\0"):
            member = member or zlib.decompressobj(wbits=31)
            while True:
                try:
                    data = member.decompress(block, block_bytes)
                except zlib.error as error:
                    raise Unreadable(f"is damaged ({error}): replace it") from None
                block = member.unconsumed_tail
                if data:
                    yield data
                if member.eof or not data:
                    break
            if member.eof:
                block, member = member.unused_data, None
    if member:
        raise Unreadable("ends in the middle of its gzip data: replace it with the whole file")


def _convert(blocks: Blocks, encoding: str) -> Blocks:
    decoder = codecs.getincrementaldecoder(encoding)("txstorm.mark")
    try:
        for block in blocks:
            if (text := decoder.decode(block)) or not block:
                yield text.encode("utf-8", "surrogatepass")
        if text := decoder.decode(b"", final=True):
            yield text.encode("utf-8", "surrogatepass")
    except UnicodeError as error:
        raise Unreadable(f"is not {encoding} ({error}): give its encoding") from None
