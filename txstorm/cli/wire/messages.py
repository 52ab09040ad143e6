"""Reads the messages that `txstorm wire send` is given."""

import json
from collections.abc import Iterator
from io import FileIO
from typing import Annotated, Any

import msgspec

from txstorm.cli.wire.options import READ_BYTES, InputError
from txstorm.cli.wire.values import from_json
from txstorm.config import KEYS, Settings
from txstorm.transport import TaskMessage
from txstorm.wire.frames import Control
from txstorm.wire.kryo import Kryo
from txstorm.wire.message import MAX_TASK, check_message

# What `decode` prints that is the link's own business, and not a message.
_PASSED_OVER = ["sasl_token", "backpressure", "load", *(each.name.lower() for each in Control)]
_ONLY_DESCRIBE = {
    "offset",
    "frame",
    "note",
    "sender",
    "in_cycle",
    "first_tuple",
    "tuples",
    "number",
    "receipt",
    "messages",
    "heard",
    "wants_answer",
    "facts",
}


class _Line(msgspec.Struct, forbid_unknown_fields=True):
    task: Annotated[int, msgspec.Meta(ge=0, le=MAX_TASK)]
    source: int | None = None
    stream: int | None = None
    anchors: list[tuple[int, int]] = []
    values: list[Any] | None = None
    hex: str | None = None
    text: str | None = None


def read_whole(file: FileIO, task: int, settings: Settings) -> Iterator[list[TaskMessage]]:
    payload = bytearray()
    while chunk := file.read(READ_BYTES):
        payload += chunk
        if len(payload) > settings.max_frame_bytes:
            raise InputError(f"the input is over {KEYS['max_frame_bytes']}: raise it at both ends")
    yield [TaskMessage(task, bytes(payload))]


def read_json_lines(file: FileIO, settings: Settings) -> Iterator[list[TaskMessage]]:
    """Yield the messages of each read. Those before a bad line come before its `InputError`."""
    kryo = Kryo(settings.storm_version)
    number = 0
    # Hex doubles a payload, and the rest is room for the fields beside it.
    for lines in _lines(file, 3 * settings.max_frame_bytes):
        batch: list[TaskMessage] = []
        for line in lines:
            number += 1
            try:
                if message := _parse(line, kryo):
                    check_message(message.task, message.message, settings.max_frame_bytes)
                    batch.append(message)
            except (ValueError, OverflowError, RecursionError, msgspec.ValidationError) as error:
                yield batch
                raise InputError(f"line {number}: {error}") from None
        yield batch


def _lines(file: FileIO, longest: int) -> Iterator[list[bytes]]:
    unfinished = bytearray()
    while chunk := file.read(READ_BYTES):
        whole, newline, rest = chunk.rpartition(b"\n")
        if newline:
            yield (bytes(unfinished) + whole).split(b"\n")
            unfinished.clear()
        unfinished += rest
        if len(unfinished) > longest:
            raise InputError(f"a line is over {longest} bytes: raise {KEYS['max_frame_bytes']}")
    yield [bytes(unfinished)]


def _parse(line: bytes, kryo: Kryo) -> TaskMessage | None:
    try:
        text = line.decode("utf-8-sig")
        if not text.strip():
            return None
        record = json.loads(text)
    except UnicodeDecodeError:
        raise ValueError(
            "not UTF-8: convert the input, or use --task to send it as it is"
        ) from None
    except json.JSONDecodeError as error:
        raise ValueError(
            f"not JSON ({error.msg}, column {error.colno}): give one object a line"
        ) from None
    if isinstance(record, dict):
        if record.get("frame") in _PASSED_OVER:
            return None
        record = {name: record[name] for name in record if name not in _ONLY_DESCRIBE}
    return _encode(msgspec.convert(record, _Line), kryo)


def _encode(line: _Line, kryo: Kryo) -> TaskMessage:
    match line.values, line.hex, line.text:
        case None, str(digits), None:
            return TaskMessage(line.task, bytes.fromhex(digits))
        case None, None, str(text):
            return TaskMessage(line.task, text.encode())
        case list(values), None, None:
            # There is no safe default: a JVM worker exits at a source task that it does not know.
            if line.source is None or line.stream is None:
                raise ValueError('a tuple needs its "source" task and its "stream" id')
            payload = kryo.dump_tuple(
                line.source, line.stream, dict(line.anchors), from_json(values)
            )
            return TaskMessage(line.task, payload)
    raise ValueError('give just one of "values", "hex" and "text"')
