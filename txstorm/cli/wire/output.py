"""Prints records, for people or as JSON lines. Nothing that a peer wrote can drive a terminal."""

import json
import sys
from collections.abc import Iterable
from typing import Any

Record = dict[str, Any]

_HEX_SHOWN = 128


def show(records: Iterable[Record], *, as_json: bool) -> None:
    try:
        for record in records:
            line = json.dumps(record) if as_json else _printable(_describe(record))
            sys.stdout.buffer.write(line.encode(sys.stdout.encoding, "backslashreplace") + b"\n")
    finally:
        sys.stdout.buffer.flush()


def say(text: str) -> None:
    print(f"txstorm: {_printable(text)}", file=sys.stderr, flush=True)


def _describe(record: Record) -> str:
    fields = dict(record)
    words = [f"{fields.pop('offset'):>6} "] if "offset" in fields else []
    words.append(fields.pop("frame"))
    tuples = fields.pop("tuples", ())
    digits = fields.pop("hex", None)
    words += _pairs(fields)
    if digits is not None and "sender" not in fields:
        more = f"... ({len(digits) // 2} bytes)" if len(digits) > _HEX_SHOWN else ""
        words.append(f"hex={digits[:_HEX_SHOWN]}{more}")
    # json.dumps has escaped every line break in the fields, so these are the only ones.
    return "\n          ".join([" ".join(words), *(" ".join(_pairs(each)) for each in tuples)])


def _pairs(fields: Record) -> list[str]:
    return [f"{name}={json.dumps(value, ensure_ascii=False)}" for name, value in fields.items()]


def _printable(text: str) -> str:
    if text.isprintable():
        return text
    return "".join(
        each if each.isprintable() or each == "\n" else json.dumps(each)[1:-1] for each in text
    )
