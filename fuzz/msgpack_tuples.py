"""Segments and control messages raise only their own errors, and what loads can be taken."""

from contextlib import suppress
from datetime import UTC, datetime
from decimal import Decimal
from uuid import UUID
from zoneinfo import ZoneInfo

import atheris
import harness
import msgspec

with atheris.instrument_imports(include=["txstorm"]):
    from txstorm.topology.streams import OutputStream
    from txstorm.wire.native import control, segments
    from txstorm.wire.native.packing import Packer, UnpackError
    from txstorm.wire.native.segments import RECORD, Segment
    from txstorm.worker.channels import _segment_codec as codec
    from txstorm.worker.channels._tuple_queue import TupleQueue

STREAMS = {width: OutputStream("a", "s", width, tuple("xyz"[:width]), False) for width in range(4)}
SENDER = control.Sender("127.0.0.1:6700", 1, 2)


def check(data: bytes) -> None:
    with suppress(msgspec.DecodeError, UnicodeDecodeError):
        control.decode(data)
    with suppress(UnpackError):
        load(segments.decode(data))


def load(segment: Segment) -> None:
    queue = TupleQueue()
    loaded = codec.load(queue, segment, {1: STREAMS}, 1, Packer())
    assert loaded == queue.size() <= segment.count
    for _ in range(loaded):
        tup = queue.pop()
        assert len(tup.values) == tup.origin.width


def segment_of(value: object) -> bytes:
    records = RECORD.pack(1, 1, 1, 0, 0) + RECORD.pack(1, 2, 3, -1, 1)
    cells = b"\xff\x04word\xfd" + bytes(8) + b"\xff"
    return segments.encode(
        Segment(SENDER, False, 0, records, cells, Packer().pack([value, {2: 3}]))
    )


values = [None, 1.5, b"ab", [1, (2, {3})], {(1,): "\ud800"}, 2**70, Decimal("1.5"), UUID(int=1)]
values += [datetime(2020, 1, 1, tzinfo=zone) for zone in (None, UTC, ZoneInfo("Europe/Paris"))]
values += [row["values"] for row in harness.vectors("tuples")]
messages: list[control.Message] = [
    control.Positions([((1, False), 2)]),
    control.Credits([control.Credit((1, False), 2, 3, 4, 5)]),
    control.WorkerStatus(control.Phase.RUNNING, (1,)),
    control.Order(1, control.Step.PAUSE),
    control.Answer(1, 2),
    control.Probe(1, 2),
    control.Report(1, True, 2),
]
envelope = control.encode(
    control.Envelope(SENDER, 1, 0, control.Receipt(2, 3, 0, True), True, False, messages)
)
# No coverage leads the fuzzer through the two libraries, so it is given depth to start from.
deep = [b"\x98" + envelope[1:] + b"\x91" * 5000, b"\xdc\x1f\x00" * 1000 + bytes(5000)]
harness.run(check, [*map(segment_of, values), envelope, *deep])
