"""`txstorm checkpoints`, on the files of real workers."""

import json
from dataclasses import dataclass
from datetime import UTC, datetime
from decimal import Decimal

import numpy
import pytest
from twisted.python.usage import UsageError

from support.checkpoints import INTERVAL, ListSource
from txstorm import Grouping, StatefulBolt, Topology
from txstorm.cli.checkpoints import Options
from txstorm.errors import CheckpointError, TopologyError
from txstorm.state.checkpoints import Checkpoints
from txstorm.state.reading import read_entries
from txstorm.state.stores import FolderStore

FAR = 4e9  # In seconds since 1970.


@dataclass(frozen=True)
class Place:
    town: str


class Keep(StatefulBolt):
    """A value of None deletes its key. A timer changes the state."""

    def process_many(self, tups):
        for key, value in (tup.values for tup in tups):
            if value is None:
                del self.state[key]
            elif value == "later":
                self.set_timer(key, self.current_time() + 0.05)
                self.set_timer(key, FAR)
            else:
                self.state[key] = value

    def process_timer(self, key, at):
        self.state[key] = "from a timer"


def keeping(rows, names=("keep",)):
    source = ListSource.spec(data={"p": rows}, outputs=["key", "value"], is_finite=False)
    bolts = {name: Keep.spec(inputs={source: Grouping.fields("key")}, par=2) for name in names}
    return type("Job", (Topology,), {"value_types": [Place], "source": source, **bolts})


def run(rig, rows, names=("keep",)):
    return rig.deal(keeping(rows, names), 2, {INTERVAL: 0.1}).run_for(0.4)


@pytest.fixture
def command(rig, tmp_path, capsys):
    """Runs it on a folder with the rig's files, and gives the rig what it has changed."""

    def execute(*arguments, place=tmp_path / "state"):
        folder = tmp_path / "state"
        folder.mkdir(exist_ok=True)
        for name, data in rig.store.files.items():
            (folder / name).write_bytes(data)
        options = Options()
        options.parseOptions([str(place), *arguments])
        assert options.execute() == 0
        rig.store.files = {file.name: file.read_bytes() for file in folder.iterdir()}
        out = capsys.readouterr().out
        return [tuple(json.loads(x).values()) for x in out.splitlines()] if arguments else out

    return execute


def test_state_is_reached_from_a_batch_from_a_timer_and_from_outside(rig, command):
    run(rig, rows := [["a", 1], ["b", 2], [Place("Oslo"), 3], [Place("Rome"), 4]])
    rows += [["a", 5], ["b", None], ["c", "later"], [Place("Oslo"), 6], [Place("Rome"), None]]
    rig.run_for(0.4)
    assert sorted(command("--dump"), key=str) == [
        ("keep", "state", "a", 5),
        ("keep", "state", "c", "from a timer"),
        ("keep", "state", {"instance": ["Place", {"town": "Oslo"}]}, 6),
        ("keep", "timers", "c", [FAR]),
        ("source", "positions", "p", [9, False]),
    ]
    assert len(command("--dump", "--component=source")) == 1


def test_every_value_is_dumped_whole_as_strict_json(rig, command):
    cases = [
        ({"a": (1, {2})}, {"a": [1, [2]]}),
        ({(1, 2): b"\xff"}, {"map": [[[1, 2], {"bytes": "ff"}]]}),
        (float("nan"), {"double": "NaN"}),
        (datetime(2020, 1, 2, tzinfo=UTC), {"datetime": "2020-01-02 00:00:00+00:00"}),
        (Decimal("1.10"), {"decimal": "1.10"}),
        ("\x1b[2J\n\udc80", "\x1b[2J\n\udc80"),
        (numpy.arange(2000), {"numpy": list(range(2000))}),
    ]
    run(rig, [[n, [value]] for n, (value, _) in enumerate(cases)])
    dumped = {key: value for _, _, key, value in command("--dump", "--component=keep")}
    assert dumped == {n: [shown] for n, (_, shown) in enumerate(cases)}


def test_the_listing(rig, command, monkeypatch):
    run(rig, [["a", 1]])
    monkeypatch.setattr("time.time", lambda: rig.manifest.time + 180)
    assert [line.split() for line in command().splitlines()] == [
        ["MANIFEST", "CHECKPOINT", "AGE", "BYTES", "STAGE"],
        ["1", "-", "3", "min", "0", "running"],
        ["2", "2", "3", "min", str(rig.manifest.size), "running"],
        ["keep:", "stateful,", "state_version", "1,", "key", "['key']"],
        ["source:", "source"],
    ]


def test_the_listing_has_the_counts_that_put_the_result_in_doubt(rig, command):
    run(rig, [["a", object()]])
    assert command().endswith("in doubt after 1 skipped bad record\n")


def test_a_topology_file_says_where_to_look(rig, command, tmp_path, monkeypatch):
    run(rig, [["a", 1]])
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)  # So that it is put back.
    (tmp_path / "kept.py").write_text(
        "from txstorm import Topology\nprint('noise')\n"
        "class Job(Topology):\n    config = {'txstorm.state.dir': 'state'}"
    )
    assert command("--dump", place="kept.py") == command("--dump")
    with pytest.raises(CheckpointError, match=r"no checkpoints in \.txstorm/other$"):
        command("-otxstorm.state.dir=null", "-otopology.name=other", place="kept.py")


def test_a_dump_begins_again_if_a_live_run_clears_its_files_away(rig):
    first = run(rig, rows := [["a", 0]]).manifest

    class Overtaken(Checkpoints):
        def sections(self, manifest):
            while manifest == first and first.parts[0].name in rig.store.files:
                rows.append(["a", "x" * 600_000 + str(len(rows))])
                rig.run_for(0.15)
            return super().sections(manifest)

    assert [entry.value for entry in read_entries(Overtaken(rig.store), "keep")] == [rows[-1][1]]
    assert len(rows) > 1


def test_a_removed_component_is_dropped_and_never_comes_back(rig, command):
    run(rig, rows := [["a", 1]], names=["keep", "old"])
    assert "--discard --component" in run(rig, rows).failures[0]
    with pytest.raises(CheckpointError, match="no component 'odl': did you mean 'old'"):
        command("--discard", "--component=odl")
    with pytest.raises(CheckpointError, match=r"use one of \['keep', 'old', 'source'\]"):
        command("--dump", "--component=zzz")
    command("--discard", "--component=old")
    rows.append(["b", 2])
    assert not run(rig, rows).failures
    assert not run(rig, rows, names=["keep", "old"]).failures
    assert sorted(command("--dump"))[:-1] == [("keep", "state", "a", 1), ("keep", "state", "b", 2)]


def test_after_a_discard_the_next_start_is_fresh(rig, command):
    first = run(rig, [["a", 1]]).manifest
    command("--discard")
    assert (command().split()[-1], command("--dump")) == ("discarded", [])
    second = run(rig, [["b", 2]]).manifest
    assert (second.is_fresh, second.run_id != first.run_id) == (True, True)
    assert command("--dump", "--component=keep") == [("keep", "state", "b", 2)]


def test_mistakes_change_nothing(command, tmp_path):
    with pytest.raises(CheckpointError, match="there are no checkpoints in"):
        command("--discard", place=tmp_path / "mistyped")
    assert not FolderStore(str(tmp_path / "mistyped")).names()
    with pytest.raises(TopologyError, match="there is no topology file"):
        command(place="absent.py")
    for wrong in ["--dump", "--discard"], ["--component=a"], ["another"]:
        with pytest.raises(UsageError):
            command(*wrong)
