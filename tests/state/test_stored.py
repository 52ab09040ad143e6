"""Checkpoints that earlier releases wrote, from which every later one must resume.

Nothing under `stored/` ever changes, and nor does what `job` stores. When the format gains
something, add a folder beside the others: `PYTHONPATH=tests python tests/state/test_stored.py NAME`
"""

import json
import os
import re
import shutil
import sys
from contextlib import chdir, closing
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta, timezone
from decimal import Decimal
from enum import Enum, Flag
from pathlib import Path
from typing import NamedTuple
from uuid import UUID
from zoneinfo import ZoneInfo

import msgspec
import numpy
import pyarrow
import pydantic
import pytest

from support.checkpoints import INTERVAL, CheckpointRig
from support.processes import ROOT
from support.values import exact
from txstorm import (
    AsOfJoin,
    CountWindow,
    Grouping,
    IntervalJoin,
    Session,
    Sliding,
    StatefulBolt,
    Topology,
    Tumbling,
    WindowedBolt,
)
from txstorm.connectors import Setting
from txstorm.connectors.files import FileSink, FileSource
from txstorm.state.checkpoints import Checkpoints
from txstorm.state.format import Manifest
from txstorm.state.reading import read_entries
from txstorm.state.stores import FolderStore

STORED = Path(__file__).parent / "stored"
Colour, Access = Enum("Colour", "RED BLUE"), Flag("Access", "READ WRITE")


@dataclass(frozen=True)
class Place:
    town: str


class Pair(NamedTuple):
    one: int
    other: Place


class Order(msgspec.Struct):
    items: list[str]


class User(pydantic.BaseModel):
    name: str


VALUES = [
    *(None, True, -(2**63), 2**64 - 1, -(2**200), -0.0, float("nan"), "é😀", "\ud800", b"\0\xff"),
    [(), {}, {1}, frozenset([2]), {(1, "a"): [None]}],
    datetime(2026, 10, 25, 2, 30, fold=1, tzinfo=ZoneInfo("Europe/Paris")),
    datetime(2026, 1, 1, tzinfo=timezone(timedelta(hours=-3), "Here")),
    *(datetime.min, datetime.max.replace(tzinfo=UTC), date.max, time(1, 2, 3, 4, UTC)),
    *(timedelta.min, Decimal("1.10"), UUID(int=7), Colour.BLUE, Access.READ | Access.WRITE),
    *(Pair(1, Place("Oslo")), Order(["tea"]), User(name="a")),
    *(numpy.arange(6, dtype=">i4").reshape(2, 3), numpy.float32(0.5), numpy.str_("a")),
    pyarrow.record_batch({"n": [1, None], "s": ["a", "b"]}),
]
STATE = {**dict(enumerate(VALUES)), ("a", b"b"): 1, Place("Rome"): 2, None: 3}
EVENTS = [("ab"[n % 2], n + n // 8 * 3 - 2 * (n % 3 == 2), n) for n in range(2, 40)]
HALF = 19


class Keep(StatefulBolt):
    """Its state is seen at 1.5 s, and has expired by 2.5 s."""

    state_ttl = 2
    seen = []

    def process(self, tup):
        if tup.values.n == 2:
            self.state.update(STATE, deleted=0)
            self.set_timer("look", 1.5)
            self.set_timer("look", 2.5)
        if tup.values.n == HALF:
            del self.state["deleted"]

    def process_timer(self, key, at):
        self.seen.append(dict(self.state.items()))


class Sum(WindowedBolt):
    outputs = ["row"]
    time = "ts"

    def add(self, total, tup):
        return (total or 0) + tup.values.n

    def merge(self, one, other):
        return one + other

    def process_window(self, key, window, total):
        self.emit([f"{self.window} {key} {window.start:%S}-{window.end:%S} {total}"])


class Matches:
    outputs = ["row"]
    time = "ts"

    def process_match(self, key, left, right):
        self.emit([f"{type(self).__name__} {key} {left.n} {right.n}"])


class Near(Matches, IntervalJoin):
    between = 1, 5


class Latest(Matches, AsOfJoin):
    pass


class Event(NamedTuple):
    key: str
    ts: datetime
    n: int


def events(par):
    options = {"format": "jsonl", "fields": Event, "time": "ts", "max_delay": 3}
    return FileSource.spec(path="in.jsonl", follow=Setting("follow", True), par=par, **options)


def job(par):
    by_key, left, right = Grouping.fields("key"), events(par), events(1)
    kinds = Tumbling(10), Sliding(10, every=5), Session(gap=4), CountWindow(3)
    bolts = {
        type(kind).__name__: type("Sum", (Sum,), {"window": kind}).spec(
            inputs={left: by_key}, par=par
        )
        for kind in kinds
    }
    for join in Near, Latest:
        bolts[join.__name__] = join.spec(inputs={left: by_key, right: by_key}, par=par)
    parts = {"left": left, "right": right, "keep": Keep.spec(inputs={left: Grouping.GLOBAL})}
    parts["out"] = FileSink.spec(path="out", inputs=list(bolts.values()), par=par)
    types = [Colour, Access, Place, Pair, Order, User]
    return type("Job", (Topology,), {**parts, **bolts, "value_types": types})


def append(rows):
    with open("in.jsonl", "a") as file:
        for key, second, n in rows:
            print(
                json.dumps({"key": key, "ts": f"2026-01-01T00:00:{second:02}Z", "n": n}), file=file
            )


def start(rig, workers, **conf):
    rig.polling, rig.store = True, FolderStore("state")
    return rig.deal(job(workers), workers, {INTERVAL: 0.1, **conf})


def output():
    return sorted(
        row for file in Path("out").glob("part-*") for row in file.read_text().splitlines()
    )


def write_stored():
    """Two workers are killed between a manifest and their sinks' commits."""
    with closing(CheckpointRig()) as rig:
        append(EVENTS[: HALF // 2])
        start(rig, 2, **{"topology.name": "renamed-since"}).run_for(0.35)
        append(EVENTS[HALF // 2 : HALF])
        last = rig.manifest.number

        def kill_once_committed(_):
            for worker in list(rig.workers) if rig.manifest.number > last else ():
                rig.kill(worker)

        rig.on_event = kill_once_committed
        rig.run_for(0.5)
    os.remove("state/lock")


@pytest.fixture(params=sorted(STORED.glob("*/")), ids=lambda folder: folder.name)
def stored(request, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(request.param, tmp_path / "stored"))
    monkeypatch.setattr(Keep, "seen", [])


def test_a_run_resumes_from_it(stored, rig, tmp_path):
    rig.clock.advance(1)
    assert not start(rig, 3).run_for(1.6).failures
    rig.store.unlock()
    kept, expired = Keep.seen
    assert {key: exact(value) for key, value in kept.items()} == {
        key: exact(value) for key, value in STATE.items()
    }
    assert expired == {}
    append(EVENTS[HALF:])
    assert start(rig, 1, follow=False).finish().outcome == (0, "finished")
    resumed = output()
    with chdir(tmp_path):
        append(EVENTS)
        start(rig, 1, follow=False).finish()
        assert resumed == output()
    tumbling = [int(row.split()[-1]) for row in resumed if row.startswith("Tumbling")]
    assert sum(tumbling) == sum(n for _, _, n in EVENTS)


def test_the_format_page_lists_all_that_it_holds(stored):
    page = (ROOT / "docs/reference/checkpoint-format.md").read_text(encoding="utf-8")
    keys = page.partition("| Key | Value |\n")[2].partition("\n\n")[0]
    assert tuple(re.findall(r"(?m)^\| `(\w+)`", keys)) == Manifest.__struct_fields__
    tables = {entry.table for entry in read_entries(Checkpoints(FolderStore("state")))}
    assert tables == set(re.findall(r"(?m)^\| `(?:stateful|source|sink)` \| `(\w+)`", page))


if __name__ == "__main__":
    (folder := STORED / sys.argv[1]).mkdir()
    with chdir(folder):
        write_stored()
