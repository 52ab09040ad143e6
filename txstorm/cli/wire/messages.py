"""Reads the messages that `txstorm wire send` is given."""

import json
from collections.abc import Iterator, Sequence
from io import FileIO
from typing import Annotated, Any

import msgspec

from txstorm.cli.wire.names import Names
from txstorm.cli.wire.options import READ_BYTES, InputError
from txstorm.cli.wire.values import from_json
from txstorm.config import KEYS, Settings
from txstorm.topology.kryo import make_kryo
from txstorm.transport import TaskMessage
from txstorm.wire.frames import Control
from txstorm.wire.kryo import Kryo
from txstorm.wire.message import MAX_TASK, check_message

# The records of the other commands that are not messages.
_PASSED_OVER = [
    *("sasl_token", "backpressure", "load", "report", "fault", "unreachable", "error", "totals"),
    *(each.name.lower() for each in Control),
]
# The keys of their messages' records that make no part of a payload.
_ONLY_DESCRIBE = {
    *("offset", "packet", "connection", "from", "frame", "note", "compressed"),
    *("task_name", "source_name", "stream_name", "fields"),
    *("sender", "in_cycle", "first_tuple", "tuples", "number", "receipt", "messages"),
    *("heard", "wants_answer", "facts"),
}


class _Line(msgspec.Struct, forbid_unknown_fields=True):
    task: Annotated[int, msgspec.Meta(ge=0, le=MAX_TASK)] | str
    source: int | str | None = None
    stream: int | str | None = None
    anchors: list[tuple[int, int]] = []
    values: list[Any] | dict[str, Any] | None = None
    hex: str | None = None
    text: str | None = None


def read_whole(file: FileIO, task: int, settings: Settings) -> Iterator[list[TaskMessage]]:
    payload = bytearray()
    while chunk := file.read(READ_BYTES):
        payload += chunk
        if len(payload) > settings.max_frame_bytes:
            raise InputError(f"the input is over {KEYS['max_frame_bytes']}: raise it at both ends")
    yield [TaskMessage(task, bytes(payload))]


class LineReader:
    """Reads JSON lines. With a topology it takes names, and refuses what a worker would drop."""

    def __init__(
        self, settings: Settings, names: Names | None = None, *, lenient: bool = False
    ) -> None:
        self._max_payload = settings.max_frame_bytes
        self._kryo = make_kryo(names.layout) if names else Kryo(settings.storm_version)
        self._names = names
        self._lenient = lenient
        self.has_made_tuples = False

    def read(self, file: FileIO) -> Iterator[list[TaskMessage]]:
        """Yield the messages of each read. Those before a bad line come before its `InputError`."""
        number = 0
        # Hex doubles a payload, and the rest is room for the fields beside it.
        for lines in _lines(file, 3 * self._max_payload):
            batch: list[TaskMessage] = []
            for text in lines:
                number += 1
                try:
                    if line := _parse(text):
                        tasks, payload = self._encode(line)
                        check_message(tasks[0], payload, self._max_payload)
                        batch += [TaskMessage(task, payload) for task in tasks]
                except (ValueError, OverflowError, RecursionError, msgspec.MsgspecError) as error:
                    yield batch
                    raise InputError(f"line {number}: {error}") from None
            yield batch

    def _encode(self, line: _Line) -> tuple[Sequence[int], bytes]:
        match line.values, line.hex, line.text:
            case None, str(digits), None:
                return [self._first_task(line.task)], bytes.fromhex(digits)
            case None, None, str(text):
                return [self._first_task(line.task)], text.encode()
            case list() | dict() as given, None, None:
                return self._encode_tuple(line, given)
        raise ValueError('give just one of "values", "hex" and "text"')

    def _encode_tuple(
        self, line: _Line, given: list[Any] | dict[str, Any]
    ) -> tuple[Sequence[int], bytes]:
        # There is no safe default: a JVM worker exits at a source task that it does not know.
        if line.source is None or (line.stream is None and self._names is None):
            raise ValueError('a tuple needs its "source" task and its "stream" id')
        is_checked = self._names is not None and not self._lenient
        if is_checked and not self._named.layout.has_jvms:
            raise ValueError(
                "this topology's workers would drop a tuple in Storm's form: set "
                f"{KEYS['storm_protocol']} to true, for them and for this command"
            )
        task, number = line.task, "default" if line.stream is None else line.stream
        if is_checked or not (
            isinstance(task, int) and isinstance(number, int) and isinstance(given, list)
        ):
            stream = self._named.stream(line.source, number)
            values = from_json(
                self._named.in_order(stream, given) if isinstance(given, dict) else given
            )
            if is_checked:
                self._named.check(task, stream, values)
            tasks = [task] if isinstance(task, int) else self._named.route(task, stream, values)
            number = stream.number
        else:
            tasks, values = [task], from_json(given)
        if len(anchors := dict(line.anchors)) < len(line.anchors):
            raise ValueError('"anchors" has a root twice: give it once, with the XOR of its edges')
        self.has_made_tuples = True
        return tasks, self._kryo.dump_tuple(self._first_task(line.source), number, anchors, values)

    def _first_task(self, task: int | str) -> int:
        return task if isinstance(task, int) else self._named.tasks(task)[0]

    @property
    def _named(self) -> Names:
        if self._names is None:
            raise ValueError("names need a topology: add --topology FILE.py, or give numbers")
        return self._names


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


def _parse(line: bytes) -> _Line | None:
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
    return msgspec.convert(record, _Line)
