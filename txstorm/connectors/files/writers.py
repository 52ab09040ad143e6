"""Makes the bytes of rows, in each of a sink's formats."""

import csv
import io
import re
from collections.abc import Callable, Sequence
from numbers import Number
from typing import Any, NamedTuple

from txstorm.connectors.encoding import UNENCODABLE, JsonEncoder, Rows, as_text, refusal
from txstorm.errors import CheckpointError

# A spreadsheet runs a cell that starts so. A plain negative number is harmless.
_FORMULA = re.compile(r"(?!-\d+([.,]\d+)?\Z)([\t\r]|\s*[-=+@＝＋－＠])")


class Writer(NamedTuple):
    encode: Callable[[Rows], bytes]
    """Raises `CheckpointError` if a value has no form."""
    header: bytes = b""


def line_writer(fields: Sequence[str]) -> Writer:
    def encode(rows: Rows) -> bytes:
        try:
            lines = [value if type(value) is str else as_text(value) for (value,) in rows]
            data = "\n".join([*lines, ""]).encode()
        except UNENCODABLE as error:
            raise refusal(fields, rows, error) from None
        if data.count(b"\n") > len(rows) or b"\r" in data:
            raise CheckpointError(
                f"the field {fields[0]!r} has a line break, so one row would pass for two: "
                'take it out, or give format="jsonl"'
            )
        return data

    return Writer(encode)


def json_writer(fields: Sequence[str]) -> Writer:
    return Writer(JsonEncoder(fields).encode_lines)


def csv_writer(fields: Sequence[str], delimiter: str, header: bool, escapes: bool) -> Writer:
    def as_cell(value: Any) -> Any:
        if type(value) in (int, float):
            return value
        text = as_text(value)
        is_escaped = escapes and _FORMULA.match(text) and not isinstance(value, Number)
        return f"'{text}" if is_escaped else text

    def encode(rows: Rows) -> bytes:
        out = io.StringIO()
        try:
            csv.writer(out, delimiter=delimiter).writerows(map(as_cell, row) for row in rows)
            return out.getvalue().encode()
        except (*UNENCODABLE, csv.Error) as error:
            raise refusal(fields, rows, error) from None

    return Writer(encode, encode([fields]) if header else b"")
