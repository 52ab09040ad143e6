"""Describes frames as records, and prints those, for people or as JSON lines.

Nothing that a peer wrote can drive a terminal.
"""

import json
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import partial
from typing import Any

import msgspec

from txstorm.cli.wire.values import to_json
from txstorm.plugins.netty.diagnosis import explain_dialect
from txstorm.plugins.netty.report_frames import LOAD_TASK, likely_releases
from txstorm.wire.frames import Backpressure, Control, SaslToken, TaskMessage
from txstorm.wire.kryo import Kryo, KryoError, likely_versions
from txstorm.wire.native import control, greeting, segments
from txstorm.wire.native.segments import RECORD, Segment
from txstorm.wire.reports import load_backpressure, load_load

Record = dict[str, Any]

_HEX_SHOWN = 128


class Describer:
    """A payload that it cannot read is given in hex, with a note of why."""

    def __init__(self, storm: str, *, raw: bool) -> None:
        self.wrong_dialect: str | None = None
        """Set at the first payload that only another release of Storm could have written."""
        self._kryo = Kryo(storm)
        self._raw = raw

    def describe(self, frame: TaskMessage | Control | SaslToken | Backpressure) -> Record:
        if isinstance(frame, Control):
            return {"frame": frame.name.lower()}
        if isinstance(frame, SaslToken):
            return {"frame": "sasl_token", "text": frame.payload.decode(errors="backslashreplace")}
        if isinstance(frame, Backpressure):
            guess = partial(likely_releases, load_backpressure)
            return self._read({"frame": "backpressure"}, frame.payload, _status, guess)
        head = {"frame": "message", "task": frame.task}
        if frame.task == LOAD_TASK:
            return self._read(head, frame.message, _loads, partial(likely_releases, load_load))
        if not self._raw and (own := _between_python_workers(frame)):
            return head | own | {"hex": frame.message.hex()}
        return self._read(head, frame.message, _tuple, likely_versions)

    def _read(
        self,
        head: Record,
        payload: bytes,
        read: Callable[[bytes, Kryo], Record],
        guess: Callable[[bytes], list[str]],
    ) -> Record:
        if self._raw:
            return head | {"hex": payload.hex()}
        try:
            return head | read(payload, self._kryo)
        except KryoError as error:
            note = f"not decoded: {error}"
        if likely := guess(payload):
            note = explain_dialect("a payload does not decode", self._kryo.storm, likely)
            self.wrong_dialect = self.wrong_dialect or note
        return head | {"hex": payload.hex(), "note": note}


def _tuple(payload: bytes, kryo: Kryo) -> Record:
    source, stream, anchors, values = kryo.load_tuple(payload)
    return {
        "frame": "tuple",
        "source": source,
        "stream": stream,
        "anchors": list(anchors.items()),
        "values": to_json(values),
    }


def _status(payload: bytes, kryo: Kryo) -> Record:
    return load_backpressure(payload, kryo.storm)._asdict()


def _loads(payload: bytes, kryo: Kryo) -> Record:
    loads = load_load(payload, kryo.storm)
    return {"frame": "load", "loads": {task: to_json(load) for task, load in loads.items()}}


def _between_python_workers(message: TaskMessage) -> Record | None:
    with suppress(ValueError, msgspec.DecodeError, RecursionError):
        if message.task == control.CONTROL_TASK and greeting.is_greeting(message.message):
            return {"frame": "greeting"} | _greeting(greeting.decode(message.message))
        if message.task == control.CONTROL_TASK:
            envelope = control.decode(message.message)
            said = [{each.__struct_config__.tag: _named(each)} for each in envelope.messages]
            return {
                "frame": "worker_control",
                "sender": _named(envelope.sender),
                "number": envelope.number,
                "receipt": envelope.receipt.number,
                "messages": said,
            }
        run = segments.decode(message.message)
        return {
            "frame": "run",
            "sender": _named(run.sender),
            "in_cycle": run.in_cycle,
            "first_tuple": run.first_tuple,
            "tuples": list(_tuples_in(run)),
        }
    return None


def _greeting(said: greeting.Greeting) -> Record:
    return {
        "sender": {"address": said.address, "fingerprint": said.fingerprint},
        "heard": said.heard,
        "wants_answer": said.wants_answer,
        "facts": [f"{subject} {value}" for subject, value in said.facts.items()],
    }


def _tuples_in(run: Segment) -> Iterator[Record]:
    every_value, end = run.values(), 0
    for source, stream, count, root, edge in RECORD.iter_unpack(run.records):
        start, end = end, end + count
        anchors = [(root, edge)] if root else []
        if segments.BROKEN in every_value[start:end]:
            raise ValueError("a value will not unpack")
        values = to_json(every_value[start:end])
        yield {"source": source, "stream": stream, "anchors": anchors, "values": values}


def _named(value: object) -> object:
    """Put back the field names that control messages leave out on the wire."""
    if isinstance(value, msgspec.Struct):
        return {name: _named(field) for name, field in msgspec.structs.asdict(value).items()}
    if isinstance(value, list):
        return list(map(_named, value))
    return value.name.lower() if isinstance(value, control.Phase) else value


def show(records: Iterable[Record], *, as_json: bool) -> None:
    try:
        for record in records:
            line = json.dumps(record) if as_json else _printable(_for_people(record))
            sys.stdout.buffer.write(line.encode(sys.stdout.encoding, "backslashreplace") + b"\n")
    finally:
        sys.stdout.buffer.flush()


def say(text: str) -> None:
    print(f"txstorm: {_printable(text)}", file=sys.stderr, flush=True)


def _for_people(record: Record) -> str:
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
