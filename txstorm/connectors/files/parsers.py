"""Makes rows of a file's lines: as they are, or as JSON. `csv_parser.py` has the third format."""

import codecs
from collections.abc import Sequence
from typing import NamedTuple, Protocol

from txstorm.connectors.decoding import JsonDecoder, Row

NOT_TEXT = 'it has bytes that are not text: give the file\'s encoding, such as encoding="cp1252"'


class BadRecord(NamedTuple):
    start: int
    """The index of its first line."""
    data: bytes
    cause: str


class Parsed(NamedTuple):
    used: int
    """How many of the lines were dealt with. The rest are given again."""
    rows: Sequence[Row]
    starts: Sequence[int]
    """For each row, the index of its first line."""
    bad: Sequence[BadRecord] = ()


class Parser(Protocol):
    """Each file has its own."""

    header: bytes | None
    """What it has learned from the file's start, which a position must keep."""

    def parse(self, lines: list[bytes], limit: int, is_all: bool) -> Parsed:
        """Make at most `limit` rows. If `is_all`, the first record can have no further lines.

        There are more than `limit` lines only if the last call used none.
        """


class LineParser:
    header: bytes | None = None

    def parse(self, lines: list[bytes], limit: int, is_all: bool) -> Parsed:
        try:
            text = b"".join(lines).decode()
        except UnicodeDecodeError:
            return self._parse_each(lines)
        if "\r" in text:
            text = text.replace("\r\n", "\n").replace("\r", "\n")
        return Parsed(len(lines), list(zip(text.split("\n")[: len(lines)])), range(len(lines)))

    def _parse_each(self, lines: list[bytes]) -> Parsed:
        rows, bad = {}, []
        for index, line in enumerate(lines):
            try:
                rows[index] = (line.decode().rstrip("\r\n"),)
            except UnicodeDecodeError:
                bad.append(BadRecord(index, line, NOT_TEXT))
        return Parsed(len(lines), list(rows.values()), list(rows), bad)


class JsonParser:
    header: bytes | None = None

    def __init__(self, decoder: JsonDecoder) -> None:
        self._decoder = decoder

    def parse(self, lines: list[bytes], limit: int, is_all: bool) -> Parsed:
        rows, causes = self._decoder.decode(lines)
        if not causes:
            return Parsed(len(lines), rows, range(len(lines)))
        if any(lines[index].startswith(codecs.BOM_UTF8) for index in causes):  # Joined files.
            rows, causes = self._decoder.decode(n.removeprefix(codecs.BOM_UTF8) for n in lines)
        bad = [
            BadRecord(index, lines[index], _explain(lines[index], cause))
            for index, cause in causes.items()
            if lines[index].strip()
        ]
        return Parsed(len(lines), rows, [n for n in range(len(lines)) if n not in causes], bad)


def _explain(line: bytes, cause: str) -> str:
    if not is_text(line):
        return NOT_TEXT
    if line.strip() == b"{" or line.lstrip().startswith(b"["):
        return f"{cause}. Each line must be one whole object, as `jq -c` writes them"
    return cause


def is_text(data: bytes) -> bool:
    try:
        data.decode()
    except UnicodeDecodeError:
        return False
    return True
