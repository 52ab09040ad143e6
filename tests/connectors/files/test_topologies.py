"""The file connectors in topologies: their options, and what workers make of them."""

import json
import os
import signal
from random import Random

import pytest

from support.checkpoints import INTERVAL, CheckpointRig
from support.files import append, make, parts_in
from support.processes import children_of, until
from support.rig import topology
from txstorm.connectors import Setting
from txstorm.connectors.files import FileSink, FileSource
from txstorm.errors import CheckpointError, TopologyError
from txstorm.topology.layout import Layout


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "in").mkdir()


@pytest.fixture
def rig():
    rig = CheckpointRig()
    yield rig
    rig.close()


def copying(source=(), sink=(), par=1):
    rows = FileSource.spec(**{"path": "in", **dict(source)}, par=par)
    return topology(
        rows=rows, out=FileSink.spec(**{"path": "out", **dict(sink)}, inputs=[rows], par=par)
    )


def lines_in(folder):
    return b"".join(parts_in(folder)).decode().splitlines()


@pytest.mark.parametrize(
    ("source", "sink", "message"),
    [
        ({"path": None}, {}, "path must be text, a Path or a Setting"),
        ({"path": "s3://bucket/key"}, {}, "path is a URL"),
        ({"format": "json"}, {}, 'format must be "lines", "jsonl" or "csv"'),
        ({"format": "csv"}, {}, "needs fields"),
        ({"fields": ["a", "b"]}, {"format": "csv"}, "a line is one field: for more"),
        ({"fields": Setting("fields")}, {}, "fields cannot be a Setting"),
        ({"encoding": "hex"}, {}, "'hex' is not an encoding"),
        ({"follow": "no"}, {}, "follow must be True or False"),
        ({"delimiter": "::"}, {}, "delimiter must be one character"),
        ({"fields": ["a", "b"], "format": "csv"}, {}, r"but the input has \['a', 'b'\]"),
        ({}, {"compression": "zip"}, "compression must be"),
        ({}, {"roll_secs": "5m"}, "roll_secs must be a number"),
        ({}, {"path": "./in/"}, "would read its own output"),
        ({"path": "**/*.txt"}, {"path": "a/b"}, "would read its own output"),
        ({"path": "*/*.gz"}, {"compression": "gzip"}, "would read its own output"),
    ],
)
def test_wrong_options_are_refused_before_anything_runs(source, sink, message):
    with pytest.raises(TopologyError, match=message):
        Layout(copying(source, sink), {})


@pytest.mark.parametrize(("source", "sink"), [("in", "in/out"), ("in/*.log", "in"), ("**", ".out")])
def test_a_sink_may_write_beside_files_that_are_read(source, sink):
    assert Layout(copying({"path": source}, {"path": sink}), {}).is_checkpointed


def test_which_files_a_path_stands_for(tmp_path):
    (tmp_path / "in" / "sub").mkdir()
    for name in "b", "a.log", "[a].log", ".hidden", "_SUCCESS", "c.tmp", "sub/d.log":
        (tmp_path / "in" / name).touch()
    for path, names in [
        (tmp_path / "in" / "b", [str(tmp_path / "in" / "b")]),
        ("./in/", ["in/[a].log", "in/a.log", "in/b"]),
        ("in/[a].log", ["in/[a].log"]),
        (Setting("input", "in/**/?.log"), ["in/a.log", "in/sub/d.log"]),
    ]:
        assert make(FileSource, path=path).partitions() == names
    os.mkfifo("pipe")
    for path, message in ("no", "does not exist"), ("*.no", "matches no file"), ("pipe", "a pipe"):
        with pytest.raises(CheckpointError, match=message):
            make(FileSource, path=path).partitions()


def test_files_are_read_in_order_past_any_run_of_bad_records(rig, tmp_path):
    (tmp_path / "in" / "a").write_bytes(b"\xff\n" * 1100 + b"a\n")
    (tmp_path / "in" / "b").write_bytes(b"b\n")
    rig.deal(copying()).finish()
    assert (lines_in(tmp_path / "out"), rig.outcome.status) == (["a", "b"], 3)


def test_followed_files_come_and_go(rig, tmp_path):
    log = tmp_path / "in" / "a"
    rig.deal(copying({"follow": True}))
    for change, lines in [
        (lambda: append(log, b"1\n2"), ["1"]),
        (lambda: append(log, b"\n"), ["1", "2"]),
        (log.unlink, ["1", "2"]),
        (lambda: append(log, b"3\n"), ["1", "2", "3"]),
    ]:
        change()
        rig.polling = True
        rig.run_for(3)
        assert lines_in(tmp_path / "out") == lines


def test_a_renamed_file_is_refused_before_its_rows_are_committed_again(rig, tmp_path, monkeypatch):
    (log := tmp_path / "in" / "a").write_bytes(b"1\n")
    rig.deal(copying({"follow": True}, par=2))
    rig.polling = True
    rig.run_for(2)
    monkeypatch.setattr(FileSource, "turn_to_look", lambda self: 0)  # As if its task were busy.
    log.rename(tmp_path / "in" / "b")
    rig.run_for(4)
    assert lines_in(tmp_path / "out") == ["1"]
    assert "would be read twice" in str(rig.failures)


@pytest.mark.parametrize("sink", [{}, {"roll_bytes": 20}])
def test_kills_and_rescaling_change_no_output(rig, tmp_path, sink):
    random, lines = Random(1), []
    for workers, par in (1, 2), (2, 3), (1, 1), (2, 2), (1, 1):
        rig.deal(copying({"follow": True}, sink, par), workers, {INTERVAL: 0.1})
        rig.polling = True
        for _ in range(8):
            lines.append(str(len(lines)))
            append(tmp_path / "in" / random.choice("abc"), f"{lines[-1]}\n".encode())
            rig.run_for(random.random() / 10)
    rig.deal(copying({}, sink)).finish()
    assert sorted(lines_in(tmp_path / "out"), key=int) == lines
    assert all(name.startswith("part-") for name in os.listdir("out"))


@pytest.mark.large
def test_a_real_run_outlasts_kills_and_a_full_disk(shell):
    rows = [{"n": n} for n in range(30_000)]
    for n in range(3):
        shell.write(f"in/{n}", "".join(f"{json.dumps(row)}\n" for row in rows[n::3]))
    job = shell.topology("""
        from txstorm.connectors.files import FileSink, FileSource

        class Slow(Bolt):
            outputs = ["n"]

            def process(self, tup):
                if tup.values.n % 10 == 0:
                    time.sleep(0.001)
                self.emit(tup.values)

        class Copy(Topology):
            config = {"txstorm.checkpoint.interval.secs": 0.1}
            rows = FileSource.spec(path="in", format="jsonl", fields=["n"], par=2)
            slow = Slow.spec(inputs=[rows])
            out = FileSink.spec(path="out", format="jsonl", inputs=[slow], par=2, roll_bytes=12_000)
    """)
    out = shell.folder / "out"
    # A limit on the size of files stands for a full disk. The log goes through a pipe to escape it.
    full = shell.run("bash", "-c", f"(ulimit -f 4; exec txstorm run {job}) 2>&1 | cat")
    assert "cannot write in out: File too large" in full.out.splitlines()[-1]
    for workers in 2, 1:
        parts, run = len(parts_in(out)), shell.start("txstorm", "run", job, f"--workers={workers}")
        until(lambda parts=parts: len(parts_in(out)) > parts + 2, lambda run=run: run.err)
        for pid in run.popen.pid, *children_of(run.popen.pid):
            os.kill(pid, signal.SIGKILL)
        assert run.wait().status == -signal.SIGKILL
    done = shell.run("txstorm", "run", job, "--workers=2")
    assert done.status == 0, done.err
    assert sorted(map(json.loads, lines_in(out)), key=lambda row: row["n"]) == rows
    assert "--fresh" in shell.run("txstorm", "run", job).err
