"""Times tuples from `emit` to `process`, with each kind of value in them.

Each lap takes the kinds in turn. A bolt emits one kind for a while, untracked, and then an
anchored marker. The marker's ack says that all are processed, and that the next kind may begin.
"""

import json
import os
import time
from dataclasses import dataclass
from datetime import UTC, date, datetime
from decimal import Decimal
from enum import Enum
from typing import NamedTuple

import numpy
import pyarrow
import pydantic
from turn_taking import BURST, SECONDS, Turns

from txstorm import Bolt, Stream, Topology


class Side(Enum):
    BUY = 1


class Point(NamedTuple):
    x: int
    y: int
    label: str


@dataclass
class Reading:
    sensor: str
    celsius: float
    count: int


class Model(pydantic.BaseModel):
    sensor: str
    celsius: float
    count: int


KINDS = {
    "int": 1234567,
    "text": "a few words",
    "text of 10 kB": "a few words " * 833,
    "non-ASCII text of 300": "Ελληνικά, 日本語 é " * 19,
    "bytes of 1 MB": bytes(range(250)) * 4000,
    "datetime": datetime(2026, 3, 1, 12, 30, tzinfo=UTC),
    "date": date(2026, 3, 1),
    "Decimal": Decimal("19.99"),
    "dict of 10": {f"field{n}": n * 1000 if n % 2 else "text" for n in range(10)},
    "nested dict": {"id": 7, "user": {"name": "ada", "age": 36}, "tags": ["a", "b", "c"]},
    "JSON event": {
        "id": "0b9c4e1e-7d55-4c0b-9d6f-5a3f1c2e8a77",
        "type": "order.created",
        "at": datetime(2026, 3, 1, 12, 30, 5, 123456, tzinfo=UTC),
        "user": {"id": 48151623, "name": "Zoë", "is_new": False, "referrer": None},
        "items": [{"sku": f"A-{n}", "count": n, "price": 9.5 * n} for n in (1, 2, 3)],
    },
    "list of 100 words": [f"word{n}" for n in range(100)],
    "enum": Side.BUY,
    "named tuple": Point(1, 2, "a"),
    "dataclass": Reading("hall", 20.5, 3),
    "pydantic model": Model(sensor="hall", celsius=20.5, count=3),
    "numpy scalar": numpy.float64(1.5),
    "array of 1,000": numpy.arange(1000.0),
    "record batch of 1,000": pyarrow.record_batch({"n": numpy.arange(1000.0)}),
}


class Kinds(Turns):
    kinds = KINDS


class Sender(Bolt):
    outputs = ["value", Stream(["lap", "kind", "sent", "pid", "seconds"], name="marker")]
    auto_anchor = False

    def process(self, tup):
        row, sent, end = [KINDS[tup.values.kind]], 0, time.monotonic() + SECONDS
        while time.monotonic() < end:
            for _ in range(BURST):
                self.emit(row)
            sent += BURST
        self.emit([*tup.values, sent, os.getpid(), time.process_time()], "marker", [tup])


class Sink(Bolt):
    count = seconds = 0

    def process(self, tup):
        values = tup.values
        if len(values) == 1:
            self.count += 1
            self.last = values[0]
            return
        is_across = values.pid != os.getpid()
        theirs = values.seconds if is_across else 0
        nanoseconds = (time.process_time() + theirs - self.seconds) / self.count * 1e9
        is_right = self.count == values.sent and repr(self.last) == repr(KINDS[values.kind])
        print(json.dumps([values.lap, values.kind, nanoseconds, 1 + is_across, is_right]))
        self.count, self.seconds = 0, time.process_time() + theirs


class Values(Topology):
    value_types = [Side, Point, Reading, Model]
    turns = Kinds.spec()
    sender = Sender.spec(inputs=[turns])
    sink = Sink.spec(inputs=[sender, sender["marker"]])
