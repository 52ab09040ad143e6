"""Makes rows of Kafka's messages, and messages of rows."""

from collections.abc import Callable, Sequence
from datetime import UTC, datetime
from itertools import repeat
from operator import add
from typing import Any

from confluent_kafka import Message

from txstorm.connectors.decoding import Fields, JsonDecoder, Row
from txstorm.connectors.encoding import JsonEncoder, Rows, as_text
from txstorm.errors import TopologyError

RAW_FIELDS = "key", "value", "timestamp"
Record = tuple[Any, Any, int, Any]
"""A message's value, key, timestamp in milliseconds or 0, and headers. It is stored in batches."""


def _timestamp(message: Message) -> float | None:
    milliseconds = message.timestamp()[1]
    return milliseconds / 1000 if milliseconds >= 0 else None


PARTS: dict[str, Callable[[Message], Any]] = {
    "key": Message.key,
    "value": Message.value,
    "timestamp": _timestamp,
    "headers": lambda message: message.headers() or [],
    "topic": Message.topic,
    "partition": Message.partition,
    "offset": Message.offset,
}


def check_format(name: object) -> None:
    if name not in ("text", "json", "raw"):
        raise TopologyError(f'format is {name!r}: use "text", "json" or "raw"')


class MessageDecoder:
    """A row has the fields of a message's value, and then its `metadata`."""

    def __init__(self, format: str, fields: Fields | None, metadata: Sequence[str]) -> None:
        self._decode: Callable[[list[Any]], tuple[list[Row], dict[int, str]]] | None = None
        if format == "raw":
            metadata = [*RAW_FIELDS, *metadata]
        else:
            self._decode = JsonDecoder(fields or ()).decode if format == "json" else _decode_text
        self._parts = [PARTS[name] for name in metadata]

    def decode(self, messages: list[Message]) -> tuple[list[Row], dict[int, str]]:
        """The rows of the good messages, and the cause of each bad one, by its index."""
        if self._decode is None:
            return list(self._metadata(messages)), {}
        values = list(map(Message.value, messages))
        rows, causes = self._decode(values)
        for index in causes:
            if values[index] is None:
                causes[index] = 'it is a tombstone, which only format="raw" can read'
        if self._parts:
            rows = list(map(add, rows, self._metadata(without(messages, causes))))
        return rows, causes

    def _metadata(self, messages: list[Message]) -> Any:
        return zip(*(map(part, messages) for part in self._parts), strict=True)


def without(messages: list[Message], bad: dict[int, str]) -> list[Message]:
    return [each for index, each in enumerate(messages) if index not in bad] if bad else messages


def _decode_text(values: list[Any]) -> tuple[list[Row], dict[int, str]]:
    rows: list[Row] = []
    causes: dict[int, str] = {}
    for index, value in enumerate(values):
        try:
            rows.append((str(value, "utf-8"),))
        except (UnicodeDecodeError, TypeError):
            causes[index] = "it is not UTF-8"
    return rows, causes


class MessageEncoder:
    def __init__(self, format: str, fields: Sequence[str], key: Sequence[str]) -> None:
        self._format, self._fields = format, fields
        self._json = JsonEncoder(fields)
        self._key = [fields.index(name) for name in key]
        self._json_key = JsonEncoder(key)

    def encode(self, rows: Rows) -> list[Record]:
        if self._format == "raw":
            return [_raw(**dict(zip(self._fields, row, strict=True))) for row in rows]
        if self._format == "json":
            values = self._json.encode(rows)
        else:
            index = next((n for n in range(len(self._fields)) if n not in self._key), 0)
            values = [as_text(row[index]).encode() for row in rows]
        return list(zip(values, self._keys(rows), repeat(0), repeat(None)))

    def _keys(self, rows: Rows) -> Sequence[bytes | None]:
        if len(self._key) > 1:
            return self._json_key.encode([[row[index] for index in self._key] for row in rows])
        return [_as_bytes(row[self._key[0]]) for row in rows] if self._key else [None] * len(rows)


def _raw(value: Any, key: Any = None, timestamp: Any = None, headers: Any = None) -> Record:
    if isinstance(timestamp, datetime):
        timestamp = timestamp.replace(tzinfo=timestamp.tzinfo or UTC).timestamp()
    if timestamp is not None and not (isinstance(timestamp, int | float) and 0 <= timestamp < 1e11):
        raise ValueError(f"the timestamp is {timestamp!r}: give seconds since 1970, or a datetime")
    pairs = headers.items() if isinstance(headers, dict) else headers or ()
    headers = [(str.encode(name).decode(), _as_bytes(each)) for name, each in pairs] or None
    return _as_bytes(value), _as_bytes(key), round((timestamp or 0) * 1000), headers


def _as_bytes(value: Any) -> bytes | None:
    return value if value is None or type(value) is bytes else as_text(value).encode()


def size_of(record: Record) -> int:
    """No less than the size of a Kafka batch that has only this message."""
    value, key, _, headers = record
    size = 128 + len(value or b"") + len(key or b"")
    for name, each in headers or ():
        size += 10 + len(name.encode()) + len(each or b"")
    return size
