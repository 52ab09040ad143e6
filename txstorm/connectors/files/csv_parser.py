"""Makes rows of a CSV's lines.

Most batches have one good record on each line, and are converted a column at a time. Any other
batch is taken record by record. There a record with a stray quote costs only its first line, so
that it cannot swallow the good records after it.
"""

import csv
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

from txstorm.connectors.decoding import Row
from txstorm.connectors.files.blocks import Unreadable
from txstorm.connectors.files.cells import UNCONVERTIBLE, Column
from txstorm.connectors.files.parsers import NOT_TEXT, BadRecord, Parsed, is_text
from txstorm.wording import count, listed

_DELIMITERS = ",;\t|"
_EXCELS_HINT = re.compile(rb'"?sep=.?"?\s*', re.IGNORECASE)


def _fold(name: str) -> str:
    """So that the column "Order ID" is the field `order_id`."""
    return re.sub(r"[\s_-]+", "_", name.strip().casefold())


class CsvParser:
    def __init__(
        self, columns: Sequence[Column], delimiter: str | None, has_header: bool, max_bytes: int
    ) -> None:
        self._columns, self._max_bytes = columns, max_bytes
        self._delimiters = delimiter or _DELIMITERS
        self._delimiter = self._delimiters[0]
        self._needs_header = has_header
        self._is_spaced = False  # As in "a, b, c".
        self._header: bytes | None = None
        self._names: list[str] = []
        self._places: Sequence[int | None] = range(len(columns))
        self._width = len(columns)
        csv.field_size_limit(max(csv.field_size_limit(), max_bytes))

    @property
    def header(self) -> bytes | None:
        return self._header

    @header.setter
    def header(self, data: bytes | None) -> None:
        if data is None:
            return
        text = data.decode(errors="replace")
        splits = {each: next(csv.reader([text], delimiter=each)) for each in self._delimiters}
        self._delimiter = max(splits, key=lambda d: (self._count_known(splits[d]), len(splits[d])))
        names = splits[self._delimiter]
        self._is_spaced = len(names) > 1 and all(name.startswith(" ") for name in names[1:])
        names = next(self._split(iter([text]), strict=False))
        if not is_text(data) and self._count_known(names) < len(self._columns):
            raise Unreadable(f"has a header that cannot be read: {NOT_TEXT}")
        self._places = [self._find(column, names) for column in self._columns]
        self._header, self._names, self._needs_header = data, names, False
        self._width = max(n for n, name in enumerate(names, 1) if name.strip() or n == 1)

    def _count_known(self, names: list[str]) -> int:
        return len({_fold(column.key) for column in self._columns} & set(map(_fold, names)))

    def _find(self, column: Column, names: list[str]) -> int | None:
        places = [n for n, name in enumerate(names) if name == column.key] or [
            n for n, name in enumerate(names) if _fold(name) == _fold(column.key)
        ]
        if len(places) > 1:
            raise Unreadable(f"has {len(places)} columns named {column.key!r}: rename all but one")
        if not places and not (column.default and self._count_known(names)):
            raise Unreadable(
                f"has no column {column.key!r}: its header has "
                f"{listed((name[:40] for name in names), most=20)}. Name those in fields. If that "
                "line is a title, give skip_lines, and if it is data, header=False"
            )
        return places[0] if places else None

    def parse(self, lines: list[bytes], limit: int, is_all: bool) -> Parsed:
        if self._needs_header:
            return Parsed(self._read_header(lines, is_all), (), ())
        if len(lines) <= limit:
            with suppress(csv.Error, *UNCONVERTIBLE):
                if rows := self._parse_columns(lines):
                    return Parsed(len(lines), rows, range(len(lines)))
        return self._parse_records(lines, limit, is_all)

    def _read_header(self, lines: list[bytes], is_all: bool) -> int:
        if not lines[0].strip(b",;\t| \r\n") or _EXCELS_HINT.fullmatch(lines[0]):
            return 1
        quotes = 0
        for used, line in enumerate(lines, 1):
            if (quotes := quotes + line.count(b'"')) % 2 == 0:  # A name may have a line break.
                try:
                    self.header = b"".join(lines[:used])
                except csv.Error:
                    break
                return used
        if is_all or quotes % 2 == 0:
            raise Unreadable("has a stray quote in its header: take it out")
        return 0

    def _split(self, lines: Iterator[str], strict: bool = True) -> Any:
        return csv.reader(
            lines, delimiter=self._delimiter, skipinitialspace=self._is_spaced, strict=strict
        )

    def _parse_columns(self, lines: list[bytes]) -> list[Row] | None:
        records = list(self._split(map(bytes.decode, lines)))
        cells = list(zip(*records, strict=True))
        if len(records) < len(lines) or len(cells) < self._width:
            return None
        # A blank row, or a header that comes again, shows in the first column.
        suspects = {cell.lstrip("\ufeff").strip() for cell in set(cells[0])}
        if not suspects.isdisjoint(["", *map(str.strip, self._names[:1])]):
            return None
        if any(map(any, cells[self._width :])):
            return None
        values = [
            [column.absent() for _ in lines] if place is None else column.convert_all(cells[place])
            for column, place in zip(self._columns, self._places, strict=True)
        ]
        return list(zip(*values, strict=True))

    def _parse_records(self, lines: list[bytes], limit: int, is_all: bool) -> Parsed:
        texts = [line.decode(errors="replace") for line in lines]
        rows: dict[int, Row] = {}
        bad, start = [], 0
        while start < len(lines) and len(rows) < limit:
            reader = self._split(texts[n] for n in range(start, len(texts)))
            try:
                cells = next(reader)
                data = b"".join(lines[start : start + reader.line_num])
                if len(data) > self._max_bytes:
                    raise csv.Error
            except csv.Error as error:
                if "end of data" in str(error) and (start or not is_all):
                    break  # Its closing quote may be on a line that is still to come.
                bad.append(BadRecord(start, lines[start], "it has a stray or unclosed quote"))
                start += 1
                continue
            try:
                if not self._is_filler(data, cells):
                    rows[start] = self._make_row(data, cells)
            except ValueError as error:
                bad.append(BadRecord(start, data, str(error)))
            start += reader.line_num
        return Parsed(start, list(rows.values()), list(rows), bad)

    def _is_filler(self, data: bytes, cells: list[str]) -> bool:
        """A blank row, or the header of a second file that was joined to the first."""
        if not data.strip(self._delimiter.encode() + b" \t\r\n"):
            return True
        return self._width > 1 and [cells[0].lstrip("\ufeff"), *cells[1:]] == self._names

    def _make_row(self, data: bytes, cells: list[str]) -> Row:
        if not is_text(data):
            raise ValueError(NOT_TEXT)
        if len(cells) < self._width or any(map(str.strip, cells[self._width :])):
            raise ValueError(
                f"it has {count(len(cells), 'cell')} between {self._delimiter!r}, "
                f"and should have {self._width}"
            )
        return tuple(
            column.absent() if place is None else column.convert(cells[place])
            for column, place in zip(self._columns, self._places, strict=True)
        )
