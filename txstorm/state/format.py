"""The files of a checkpoint. docs/reference/checkpoint-format.md describes them.

Every later release must open what this one writes. A field may be added if it has a default that
means what its absence did. Any other change needs a new `VERSION`, and a reader for the old one.
"""

import zlib
from collections.abc import Iterator
from struct import Struct
from typing import Any, Literal, TypeVar

import msgspec

from txstorm.errors import CheckpointError
from txstorm.mishaps import list_doubts
from txstorm.wire.native.packing import Packer

VERSION = 1
_MAGIC = b"txstorm\0"
_HEADER = Struct("<8sHI")  # The magic, the version, and the CRC-32 of all that follows.

T = TypeVar("T")


class Section(msgspec.Struct, array_like=True):
    """Changes to one table of one component. Each of the last three is a packed list."""

    component: str
    table: str
    keys: bytes
    values: bytes
    deleted: bytes

    def unpack(self, packer: Packer) -> Iterator[list[Any]]:
        return map(packer.unpack, (self.keys, self.values, self.deleted))


class Part(msgspec.Struct, frozen=True):
    """A file of sections, which one worker wrote for one checkpoint."""

    name: str
    size: int
    is_full: bool = False  # It has all of its worker's keys, and not only those that had changed.


class Shape(msgspec.Struct, frozen=True):
    """What a component was, when its state was stored."""

    role: str
    version: int = 1
    facts: dict[str, str] = {}


class Manifest(msgspec.Struct, frozen=True, kw_only=True):
    """How a run stands. The one with the highest number counts."""

    number: int
    time: float
    launch_id: str
    earlier_launches: list[str] = []
    run_id: str
    topology: str = ""
    """Its name when the run began. Sinks find their batches by it, so a new name must not count."""
    attempt: int
    """The number of the manifest with which this attempt began."""
    checkpoint: int = 0
    """The number of the manifest that made the last checkpoint, or 0 if the run has none yet."""
    stage: Literal["running", "ended", "finished", "discarded"] = "running"
    """Once the input has ended, sinks may have yet to commit. Once it is finished, all have."""
    is_fresh: bool = False
    parts: list[Part] = []
    """The state is these files' sections, applied in order."""
    shapes: dict[str, Shape] = {}
    watermarks: dict[str, float] = {}
    """The last that bolts were given, by source."""
    counts: dict[str, int] = {}
    """What the run's summary tells of, such as dead letters and replays."""
    forgetful: list[str] = []
    """The ordinary bolts that would lose something if the run went on from here."""
    doubts: list[str] = []
    """Why earlier recoveries may have left the result with repeats or gaps."""
    earlier_outcome: str = ""
    """How the run before this one ended, if it finished and this one is not fresh."""

    @property
    def all_doubts(self) -> list[str]:
        return list_doubts(self.counts) + self.doubts

    @property
    def size(self) -> int:
        return sum(part.size for part in self.parts)


def encode(content: object) -> bytes:
    body = msgspec.msgpack.encode(content)
    return _HEADER.pack(_MAGIC, VERSION, zlib.crc32(body)) + body


def decode(data: bytes | None, kind: type[T], where: str) -> T:
    """Raises `CheckpointError`. `data` is None for a file that is missing."""
    if data is None:
        raise _damaged(where, "is missing")
    if len(data) < _HEADER.size or not data.startswith(_MAGIC):
        raise _damaged(where, "does not begin as a checkpoint's file does")
    _, version, checksum = _HEADER.unpack_from(data)
    if version != VERSION:
        raise CheckpointError(
            f"{where} has format version {version}, and this txstorm reads only {VERSION}: "
            "use the release that wrote it, or a later one"
        )
    body = memoryview(data)[_HEADER.size :]
    if zlib.crc32(body) != checksum:
        raise _damaged(where, "is cut short or corrupt")
    try:
        return msgspec.msgpack.decode(body, type=kind)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise _damaged(where, f"cannot be read ({error})") from None


def _damaged(where: str, how: str) -> CheckpointError:
    return CheckpointError(
        f"{where} {how}: put back a copy of it, or start the run again with --fresh"
    )
