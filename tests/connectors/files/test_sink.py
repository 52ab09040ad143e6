"""What a file sink writes, when it shows it, and what it refuses."""

import dataclasses
import errno
import gzip
import os
import shutil
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from enum import Enum
from typing import NamedTuple
from uuid import UUID

import numpy
import pyarrow
import pydantic
import pytest

from support.files import Writing, parts_in
from txstorm.connectors import BatchId
from txstorm.connectors.encoding import JsonEncoder, as_text
from txstorm.errors import CheckpointError, ConnectorError

LATER_RUN = {"run_id": "1" * 16, "attempt": 5}


def prepare_one(folder, **options):
    sink = Writing(folder, **options).sink
    sink.write([["a"]])
    return sink.prepare(False)


def recover(folder, batch, attempt, **options):
    sink = Writing(folder, context={"attempt": attempt, "is_new_run": False}, **options).sink
    sink.commit(BatchId(0, 1, 1), batch)
    sink.abort()
    return sink


@dataclasses.dataclass
class Point:
    x: int


class Model(pydantic.BaseModel):
    day: date


@pytest.mark.parametrize(
    ("value", "json", "text"),
    [
        (None, "null", ""),
        (True, "true", "true"),
        (2**70, "1180591620717411303424", "1180591620717411303424"),
        (float("nan"), "null", "nan"),
        ('é"\n', r'"é\"\n"', 'é"\n'),
        (b"\xff", '"/w=="', "/w=="),
        (Decimal("1.10"), '"1.10"', "1.10"),
        (UUID(int=0), f'"{UUID(int=0)}"', str(UUID(int=0))),
        (datetime(2030, 1, 2, tzinfo=UTC), '"2030-01-02T00:00:00Z"', "2030-01-02T00:00:00Z"),
        (timedelta(seconds=90), '"PT90S"', "PT90S"),
        ({1: (2, {3})}, '{"1":[2,[3]]}', '{"1":[2,[3]]}'),
        (Enum("Colour", {"RED": "red"}, type=str).RED, '"red"', "red"),
        (Point(1), '{"x":1}', '{"x":1}'),
        (NamedTuple("Pair", [("x", int)])(1), "[1]", "[1]"),
        (Model(day=date(2030, 1, 2)), '{"day":"2030-01-02"}', '{"day":"2030-01-02"}'),
        (numpy.float64(0.5), "0.5", "0.5"),
        (numpy.str_("a"), '"a"', "a"),
        (numpy.eye(2, dtype="i1"), "[[1,0],[0,1]]", "[[1,0],[0,1]]"),
        (numpy.datetime64("2030-01-02"), '"2030-01-02"', "2030-01-02"),
        (pyarrow.record_batch({"x": [1]}), '[{"x":1}]', '[{"x":1}]'),
    ],
)
def test_each_value_has_its_form(value, json, text):
    assert JsonEncoder(["a b"]).encode([[value]]) == [f'{{"a b":{json}}}'.encode()]
    assert as_text(value) == text


@pytest.mark.parametrize("format", ["lines", "jsonl", "csv"])
@pytest.mark.parametrize("value", [{(1, 2): 3}, "\ud800", object(), numpy.complex64(1)])
def test_a_value_with_no_form_is_refused_with_its_whole_list(tmp_path, format, value):
    out = Writing(tmp_path, format=format)
    with pytest.raises(CheckpointError, match="the field 'value' cannot be written"):
        out.sink.write([["good"], [value]])
    assert out.save() == []


def test_one_row_is_one_line(tmp_path):
    out = Writing(tmp_path)
    with pytest.raises(CheckpointError, match="has a line break"):
        out.sink.write([["a\nb"]])
    assert out.save([["a"], [""], [1]]) == [b"a\n\n1\n"]


def test_text_in_a_csv_is_never_a_formula(tmp_path):
    values = ["=1+1", " @a", "+1", "-a", "\ta", "-1.5", -1, Decimal("-1E+3"), "a\rb", None]
    (data,) = Writing(tmp_path, ["=x"], format="csv").save([[value] for value in values])
    cells = "'=x", "'=1+1", "' @a", "'+1", "'-a", "'\ta", "-1.5", "-1", "-1E+3", '"a\rb"', '""', ""
    assert data.decode() == "\r\n".join(cells)
    options = {"escape_formulas": False, "header": False, "delimiter": ";"}
    out = Writing(tmp_path / "raw", ["a", "b"], format="csv", **options)
    assert out.save([["=1", 2]]) == [b"=1;2\r\n"]


def test_each_checkpoint_with_rows_makes_a_part_and_nothing_else_is_left(tmp_path):
    out = Writing(tmp_path, compression="gzip")
    for rows in [["a"]], [], [["b"]]:
        parts = out.save(rows)
    out.sink.finish()
    out.sink.cleanup()
    assert list(map(gzip.decompress, parts)) == [b"a\n", b"b\n"]
    assert sorted(os.listdir(tmp_path)) == [
        f"part-out-{'0' * 16}-000001-0000000{n}-0.txt.gz" for n in (1, 2)
    ]


def test_a_part_rolls_by_size(tmp_path):
    out = Writing(tmp_path, ["n"], format="csv", roll_bytes=9)
    assert out.save([[1]]) == []
    assert out.save([[2], [3], [123456789], [4]]) == [
        b"n\r\n1\r\n2\r\n",
        b"n\r\n3\r\n",
        b"n\r\n123456789\r\n",
    ]
    assert out.save(is_last=True)[3:] == [b"n\r\n4\r\n"]


def test_a_part_rolls_by_age_though_no_more_rows_come(tmp_path):
    out = Writing(tmp_path, roll_secs=60)
    for now, rows, parts in (0, [["a"]], []), (59, [["b"]], []), (60, [], [b"a\nb\n"]):
        out.sink._now = lambda now=now: now
        assert out.save(rows) == parts


def test_fresh_replaces_only_a_sinks_files(tmp_path):
    Writing(tmp_path).save([["a"]])
    abandoned = Writing(tmp_path, context={"attempt": 2}).sink
    abandoned.write([["b"]])
    abandoned.prepare(True)
    (tmp_path / "part-0001.txt").write_text("mine")
    with pytest.raises(CheckpointError, match=r"has the files of an earlier run.*--fresh"):
        Writing(tmp_path, context=LATER_RUN, format="csv")
    out = Writing(tmp_path, context={**LATER_RUN, "is_fresh": True})
    out.sink.abort()
    out.sink.cleanup()
    assert os.listdir(tmp_path) == ["part-0001.txt"]


def test_two_sinks_can_share_a_folder(tmp_path):
    one = Writing(tmp_path, context={"name": "a/b"}).sink
    one.write([["a"]])
    batch = one.prepare(True)
    other = Writing(tmp_path, context={"attempt": 2})
    other.sink.abort()
    one.commit(BatchId(0, 1, 1), batch)
    assert other.save([["b"]]) == [b"a\n", b"b\n"]


@pytest.mark.parametrize("options", [{}, {"roll_secs": 60}])
def test_a_part_that_its_reader_has_taken_does_not_come_back(tmp_path, options):
    batch = prepare_one(tmp_path, **options)
    for attempt, parts in (2, [b"a\n"]), (3, []), (4, []):
        sink = recover(tmp_path, batch, attempt)
        assert parts_in(tmp_path) == parts
        sink.cleanup()
        for part in tmp_path.glob("part-*"):
            part.unlink()


@pytest.mark.parametrize("options", [{}, {"roll_secs": 60}])
def test_a_lost_part_does_not_pass_for_one_that_was_taken(tmp_path, options, caplog):
    batch = prepare_one(ours := tmp_path / "ours", **options)
    (another_hosts := tmp_path / "theirs").mkdir()
    next(ours.rglob("*.unfinished")).unlink()
    for attempt, folder in enumerate([another_hosts, ours, ours], 2):
        with pytest.raises(CheckpointError, match=r"part-out.* is missing .* must share"):
            recover(folder, batch, attempt)
    recover(ours, batch, 5, fail_on_data_loss=False)
    assert "rows may have been lost" in caplog.text


def test_a_receipt_is_kept_only_while_a_checkpoint_may_have_its_part(tmp_path):
    out = Writing(tmp_path)
    for _ in range(3):
        out.save([["a"]])
    batches = [out.sink.write([["b"]]) or out.sink.prepare(False) for _ in range(2)]
    assert len(list(tmp_path.rglob("*.receipt"))) == 1
    for sequence, batch in enumerate(batches, 4):  # One checkpoint has both.
        out.sink.commit(BatchId(0, 1, sequence), batch)
    assert len(list(tmp_path.rglob("*.receipt"))) == 2
    recover(tmp_path, batches[1], 2)
    assert len(list(tmp_path.rglob("*.receipt"))) == 1


@pytest.mark.parametrize("compression", [None, "gzip"])
def test_no_pattern_for_parts_matches_an_unfinished_one(tmp_path, compression):
    prepare_one(tmp_path, format="jsonl", compression=compression)
    assert [path.suffix for path in tmp_path.glob("*/*")] == [".unfinished"]
    assert not [path for each in ("part-*", "*.jsonl*", "*.gz") for path in tmp_path.rglob(each)]


def test_output_that_was_deleted_is_not_passed_over(tmp_path):
    sink = Writing(folder := tmp_path / "out").sink
    sink.write([["a"]])
    batch = sink.prepare(False)
    shutil.rmtree(folder)
    with pytest.raises(CheckpointError, match=r"unfinished part .* is missing"):
        sink.commit(BatchId(0, 1, 1), batch)
    with pytest.raises(CheckpointError, match="out has gone, with the output so far"):
        Writing(folder, context={"attempt": 2, "is_new_run": False})
    folder.touch()
    with pytest.raises(CheckpointError, match="is a file: give the sink a folder"):
        Writing(folder)


def test_a_full_disk_takes_no_rows_and_spoils_none(tmp_path, monkeypatch):
    def fill_up(descriptor, data, offset, pwrite=os.pwrite):
        if offset:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        return pwrite(descriptor, data[:5], offset)

    out, long = Writing(tmp_path), "a" * 2**20
    out.sink.write([[long]])
    with monkeypatch.context() as patch:
        patch.setattr(os, "pwrite", fill_up)
        with pytest.raises(ConnectorError, match=f"cannot write in {tmp_path}: No space left"):
            out.sink.write([["b"]])
    assert out.save([["c"]]) == [f"{long}\nc\n".encode()]


def test_a_part_is_durable_before_its_checkpoint_and_its_new_name_after(tmp_path, monkeypatch):
    sink, synced = Writing(tmp_path).sink, []
    monkeypatch.setattr(os, "fsync", lambda descriptor: synced.append(os.stat(descriptor).st_ino))
    sink.write([["a"]])
    batch = sink.prepare(False)
    assert {path.stat().st_ino for path in [tmp_path, *tmp_path.rglob("*")]} == set(synced)
    synced.clear()
    sink.commit(BatchId(0, 1, 1), batch)
    assert synced == [path.stat().st_ino for path in (*tmp_path.glob(".*"), tmp_path)]
