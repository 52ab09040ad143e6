"""Describes frames as records: plain data that can be written as JSON."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from typing import Any

import msgspec

from txstorm.cli.wire.names import Names
from txstorm.cli.wire.values import to_json
from txstorm.config import Settings
from txstorm.plugins.netty.diagnosis import explain_dialect
from txstorm.plugins.netty.report_frames import LOAD_TASK, likely_releases
from txstorm.topology.kryo import make_kryo
from txstorm.wire import zstd
from txstorm.wire.frames import Backpressure, Control, SaslToken, TaskMessage
from txstorm.wire.kryo import Kryo, KryoError, likely_versions
from txstorm.wire.native import control, greeting, segments
from txstorm.wire.native.packing import Packer
from txstorm.wire.native.segments import RECORD, Segment
from txstorm.wire.reports import load_backpressure, load_load

Record = dict[str, Any]
Single = TaskMessage | Control | SaslToken | Backpressure


class Describer:
    """A payload that it cannot read is given in hex. That, or a misfit, gets a `note` of why."""

    def __init__(
        self,
        storm: str,
        *,
        raw: bool,
        names: Names | None = None,
        limit: int = Settings().max_decompressed_bytes,
    ) -> None:
        """`limit` is the most bytes that a compressed tuple may hold."""
        self._kryo = (
            make_kryo(names.layout, limit) if names else Kryo(storm, max_decompressed_bytes=limit)
        )
        self._raw = raw
        self._names = names

    def describe(self, frame: Single) -> Record:
        record = self._describe(frame)
        if self._names is not None and record["frame"] in ("tuple", "run"):
            try:
                _add_names(record, self._names)
            except ValueError as error:
                record["note"] = f"not of this topology: {error}"
        return record

    def _describe(self, frame: Single) -> Record:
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
        return head | {"hex": payload.hex(), "note": note}


def count_messages(record: Record) -> int:
    """What `--count` counts: each tuple, and each payload that is not the link's own business."""
    if record["frame"] == "run":
        return len(record["tuples"])
    return int(record["frame"] in ("tuple", "message") and record["task"] != LOAD_TASK)


def _add_names(record: Record, names: Names) -> None:
    record["task_name"] = names.component(record["task"]).name
    in_segment = record["frame"] == "run"
    roots = None
    for tup in record["tuples"] if in_segment else [record]:
        tup["source_name"] = names.component(tup["source"]).name
        stream = names.stream(tup["source"], tup["stream"])
        tup["stream_name"] = stream.name
        if in_segment and tup["anchors"] and len(tup["values"]) == stream.width + 1:
            # A tuple in several trees carries its other roots as one value too many.
            match tup["values"][-1]:
                case {"bytes": item} if roots := segments.read_roots(bytes.fromhex(item), roots):
                    edge = tup["anchors"][0][1]
                    tup["anchors"] += [(root, edge) for root in segments.unpack_roots(roots)]
                    del tup["values"][-1]
        # In a segment, a message to an acker has its fields in its anchor, not in its values.
        has_every_field = not in_segment or stream.width >= len(stream.fields)
        names.check(record["task"], stream, tup["values"] if has_every_field else None)
        if has_every_field:
            tup["fields"] = stream.fields


def _tuple(payload: bytes, kryo: Kryo) -> Record:
    source, stream, anchors, values = kryo.load_tuple(payload)
    return {
        "frame": "tuple",
        "source": source,
        "stream": stream,
        "anchors": list(anchors.items()),
        "values": to_json(values),
    } | ({"compressed": True} if zstd.is_compressed(payload) else {})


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
    every_value, end = run.values(Packer(keep_unlisted=True)), 0
    for source, stream, count, root, edge in RECORD.iter_unpack(run.records):
        start, end = end, end + count
        anchors = [(root, edge)] if root else []
        if any(value is segments.BROKEN for value in every_value[start:end]):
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
