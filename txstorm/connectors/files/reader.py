"""Reads one file from a position, and sees that it is still the file that was being read.

A position has a CRC of all that came before it. To go on from there, the reader reads the file
from its start and compares, unless the file's stamp shows that nothing has touched it.

A followed file may be rotated: renamed, with a new file put in its place. The reader then finds the
old file by its inode, and stays with that until the writer has begun the new one. If the source's
path also matches the new name, some task takes the file for a new one, and reads it again. So each
reader looks for such a rename as its position is read, which keeps those rows from any checkpoint.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from logging import Logger
from typing import Any, NamedTuple, Protocol

from zope.interface import implementer

from txstorm.connectors.decoding import Row
from txstorm.connectors.files.blocks import Changed, FileBlocks, Stamp, Unreadable
from txstorm.connectors.files.lines import Lines, Mark
from txstorm.connectors.files.parsers import Parsed, Parser, is_text
from txstorm.connectors.files.rotation import find_next, find_renamed
from txstorm.connectors.interfaces import IPartitionReader
from txstorm.errors import CheckpointError, ConnectorError
from txstorm.wording import encodable


class Owner(Protocol):
    """What a reader needs of its `FileSource`."""

    follow: bool
    encoding: str
    skip_lines: int
    max_record_bytes: int
    fail_on_data_loss: bool
    logger: Logger

    @property
    def block_bytes(self) -> int: ...
    def make_parser(self) -> Parser: ...
    def find_new_name(self, name: str, inode: int) -> str | None: ...
    def turn_to_look(self) -> int: ...
    def note_gone(self, name: str) -> None: ...
    def reject(self, where: str, record: Any, cause: str) -> None: ...


class Position(NamedTuple):
    """It is stored, as plain tuples, so new members go last and have defaults."""

    mark: Mark
    stamp: Stamp
    header: bytes | None = None
    is_plain: bool = False
    """Whether the mark's offset is also one in the file, which is not so if it is gzipped."""
    is_at_end: bool = False
    is_rotated: bool = False


_START = Position(Mark(), Stamp(0, 0, 0))


@implementer(IPartitionReader)
class FileReader:
    def __init__(self, source: Owner, name: str, path: str, position: Any) -> None:
        self._source, self._name, self._path = source, name, path
        self._shown = encodable(name)
        self._first_line = self._looked_at = 0
        self._starts: Sequence[int] = ()
        self._has_gone = False
        self._failure: Exception | None = None
        self._lines: Lines | None = None  # None while there is nothing more to read.
        self._file: FileBlocks
        if position is None:
            self._position = _START
        else:
            mark, stamp, *others = position
            self._position = Position(Mark(*mark), Stamp(*stamp), *others)
        with self._explaining():
            self._resume()

    @property
    def position(self) -> tuple[Any, ...]:
        mark, stamp, *others = self._note_position()
        if self._source.follow and mark.offset:
            with self._explaining():
                self._refuse_if_listed_anew(_stamp_of(self._path))
        return tuple(mark), tuple(stamp), *others

    @property
    def is_finished(self) -> bool:
        is_read = self._lines is None and not self._source.follow and not self._failure
        return self._has_gone or is_read

    @property
    def size(self) -> int:
        return 0 if self._source.follow else self._note_position().stamp.size

    @property
    def lag(self) -> int:
        if self._lines is None or self._lines.is_starved:
            return 0  # Half a line is nothing that could be read.
        if self._file.is_plain:
            return max(self._file.stamp.size - self._lines.mark.offset, 0)
        return max(self._file.stamp.size - self._file.offset, 1)

    def locate(self, index: int) -> str:
        return self._where(self._starts[index])

    def commit(self, position: Any) -> None:
        pass

    def close(self) -> None:
        self._suspend()
        if self._has_gone:
            self._source.note_gone(self._name)

    def next_batch(self, limit: int) -> Sequence[Row]:
        if self.is_finished:
            return ()
        if is_idle := self._lines is None or self._lines.is_starved:
            if self._looked_at == (turn := self._source.turn_to_look()):
                return ()
            self._looked_at = turn
        with self._explaining():
            while True:
                try:
                    return () if is_idle and not self._has_news() else self._read(limit)
                except (Changed, FileNotFoundError):
                    self._resume()
                    is_idle = False

    def _read(self, limit: int) -> Sequence[Row]:
        """Go on until a batch has a row or a bad record, or no more has been written."""
        wanted, source = limit, self._source
        rows: Sequence[Row] | None = None
        while rows is None and (lines := self._lines) is not None:
            self._first_line = lines.mark.line + 1
            if not lines.waiting:
                lines.read()
            elif not (batch := lines.peek(wanted)):
                cause = f"it is longer than max_record_bytes, which is {source.max_record_bytes:,}"
                self._reject(0, lines.take_long(), cause)
                rows = ()
            elif (skipped := source.skip_lines - lines.mark.line) > 0:
                lines.take(min(skipped, len(batch)))
            elif (parsed := self._parse(lines, batch, wanted, limit)).used:
                lines.take(parsed.used)
                wanted, rows = limit, parsed.rows if parsed.rows or parsed.bad else None
            elif len(batch) < len(lines.waiting):  # The record goes on beyond these lines.
                wanted *= 4
            else:
                lines.read()
            if lines.has_ended and not lines.waiting:
                self._end_file()
            if lines.is_starved:
                break
        return rows or ()

    def _parse(self, lines: Lines, batch: list[bytes], wanted: int, limit: int) -> Parsed:
        parsed = self._parser.parse(batch, limit, is_all=False)
        if not parsed.used and not lines.may_go_on(batch, wanted):
            parsed = self._parser.parse(batch, limit, is_all=True)
        self._starts = parsed.starts
        for record in parsed.bad:
            self._reject(*record)
        return parsed

    def _end_file(self) -> None:
        self._suspend()
        if self._source.follow:  # Only a rotated file ends. It may have been rotated again since.
            between = find_next(self._path, self._file.modified_at)
            self._position = (
                Position(Mark(), Stamp.of(between), is_rotated=True) if between else _START
            )
            self._resume()

    def _suspend(self) -> None:
        self._note_position()
        self._lines = None

    def _reject(self, start: int, data: bytes, cause: str) -> None:
        data = data.rstrip(b"\r\n")
        self._source.reject(self._where(start), data.decode() if is_text(data) else data, cause)

    def _where(self, start: int) -> str:
        return f"{self._shown}, line {self._first_line + start}"

    def _note_position(self) -> Position:
        if (lines := self._lines) is not None:
            file = self._file
            is_plain = file.is_plain and lines.mark.offset > 0
            is_at_end = lines.mark.offset >= file.stamp.size if is_plain else lines.is_drained
            self._position = Position(
                lines.mark,
                file.stamp,
                self._parser.header,
                is_plain,
                is_at_end,
                file.path != self._path,
            )
        return self._position

    def _has_news(self) -> bool:
        """Look at a followed file that has been read as far as it went."""
        stamp = _stamp_of(self._path)
        if self._lines is not None and self._file.path != self._path:
            self._note_successor(stamp)
            return True
        if stamp == self._note_position().stamp:
            return False
        if self._lines is None:
            self._resume()
        return True

    def _resume(self) -> None:
        """Find the file that the position is in, and go on from there."""
        self._suspend()
        position, stamp = self._position, _stamp_of(self._path)
        if stamp == position.stamp and position.is_at_end:
            return
        self._refuse_if_listed_anew(stamp)
        if (rotated := self._find_rotated(stamp)) and self._go_on(rotated, position):
            self._note_successor(stamp)
            return
        if stamp and not position.is_rotated and self._go_on(self._path, position):
            return
        # A followed file may be deleted once it has been read.
        was_read = position.is_at_end or not position.stamp.size
        if not (self._source.follow and was_read and (stamp is None or position.is_rotated)):
            self._report_loss(None if position.is_rotated else stamp)
        self._position = _START
        self._has_gone = not self._go_on(self._path, _START)

    def _go_on(self, path: str, position: Position) -> bool:
        """False if that file does not begin with what has been read."""
        source = self._source
        try:
            file = FileBlocks(
                path, Stamp.of(path), source.encoding, source.follow, source.block_bytes
            )
            if position.is_plain and file.stamp == position.stamp:
                blocks = file.from_offset(position.mark.offset)
                lines = Lines(blocks, position.mark, source.max_record_bytes)
            else:
                lines = Lines(file.from_start(), position.mark, source.max_record_bytes)
                lines.verify()
        except (Changed, FileNotFoundError):
            return False
        self._parser = source.make_parser()
        self._parser.header = position.header
        self._file, self._lines = file, lines
        return True

    def _has_moved(self, stamp: Stamp | None) -> bool:
        """Whether a followed file has left its name, which now has that stamp."""
        inode = self._position.stamp.inode
        return bool(self._source.follow and inode) and (stamp is None or stamp.inode != inode)

    def _find_rotated(self, stamp: Stamp | None) -> str | None:
        if not self._has_moved(stamp):
            return None
        position = self._position
        # With no bytes yet to compare, only its name can vouch for a file.
        needs_like_name = not position.mark.offset
        return find_renamed(self._path, position.stamp.inode, needs_like_name)

    def _note_successor(self, stamp: Stamp | None) -> None:
        """The writer of a rotated file has done with it once the new file has anything."""
        self._file.is_growing = not (stamp and stamp.size)

    def _refuse_if_listed_anew(self, stamp: Stamp | None) -> None:
        position = self._position
        if not self._has_moved(stamp) or not (position.mark.offset or self._find_rotated(stamp)):
            return
        path = self._source.find_new_name(self._name, position.stamp.inode)
        if path and self._go_on(path, position):  # Inodes are reused, so the bytes must match too.
            raise CheckpointError(
                f"{self._shown} was renamed to {encodable(path)}, which the source's path also "
                "matches, so its records would be read twice: start again with --fresh, and a "
                'path that matches only one of the names, such as "logs/*.log"'
            )

    def _report_loss(self, stamp: Stamp | None) -> None:
        read = self._position.mark.line
        if stamp is None:
            what = "has vanished"
        else:
            what = "has shrunk" if stamp.size < self._position.stamp.size else "has changed"
        fault = f"{self._shown} {what}, after {read:,} of its lines were read"
        if self._source.fail_on_data_loss:
            raise CheckpointError(
                f"{fault}: put it back as it was, or start again with --fresh, or give the "
                "source fail_on_data_loss=False to read what is there now"
            )
        self._source.logger.warning("%s. Some of its records may have been missed.", fault)

    @contextmanager
    def _explaining(self) -> Iterator[None]:
        """A failure sticks, for it ends the blocks, which must not pass for the file's end."""
        try:
            if self._failure is None:
                yield
                return
        except Unreadable as error:
            self._failure = CheckpointError(f"{self._shown} {error}")
        except OSError as error:
            kind = CheckpointError if isinstance(error, PermissionError) else ConnectorError
            self._failure = kind(f"cannot read {self._shown}: {error.strerror}")
        except CheckpointError as error:
            self._failure = error
        raise self._failure from None


def _stamp_of(path: str) -> Stamp | None:
    try:
        return Stamp.of(path)
    except FileNotFoundError:
        return None
