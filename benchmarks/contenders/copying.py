"""Copies the file "input" to the folder "out", in each format."""

from typing import NamedTuple

from txstorm import Topology
from txstorm.connectors.files import FileSink, FileSource


class Event(NamedTuple):
    user: str
    ts: int
    amount: int


class Lines(Topology):
    rows = FileSource.spec(path="input")
    out = FileSink.spec(path="out", inputs=[rows])


class Json(Topology):
    rows = FileSource.spec(path="input", format="jsonl", fields=Event)
    out = FileSink.spec(path="out", format="jsonl", inputs=[rows])


class Csv(Topology):
    rows = FileSource.spec(path="input", format="csv", fields=Event, header=False)
    out = FileSink.spec(path="out", format="csv", header=False, inputs=[rows])
