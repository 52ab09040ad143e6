"""What the SQL sink must do on every database."""

import json
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta, timezone
from decimal import Decimal
from uuid import UUID

import pytest
import sqlalchemy as sa

from support.sinks import SinkRig, crashing, run_with_kills
from txstorm.connectors import transactional
from txstorm.connectors.sql import SqlSink
from txstorm.errors import CheckpointError, StoreError
from txstorm.worker.state.sink import SinkWriter

FIELDS = ["name", "n"]
COLUMNS = {"name": str, "n": int}
ROWS = [("a", 1), ("b", 2), ("c", 3)]


@contextmanager
def connect(url):
    with sa.create_engine(url, poolclass=sa.NullPool).begin() as connection:
        yield connection


def query(url, *statements):
    with connect(url) as connection:
        results = [connection.exec_driver_sql(each) for each in statements]
        return sorted(map(tuple, results[-1])) if results[-1].returns_rows else None


class Conformance:
    """Goes with `SinkConformance`. A subclass has `make_url`, for an empty database."""

    def make_sink(self):
        self.url = self.make_url()
        key = "number" if self.upserts else ()
        return SqlSink.spec(url=self.url, table="t", columns={"number": int, "text": str}, key=key)

    def visible(self):
        return query(self.url, "select * from t")


class Cases:
    """A subclass has the fixture `url`, for an empty database."""

    @pytest.fixture(autouse=True)
    def _set_up(self, url):
        self.url, self.rig = url, SinkRig()
        yield
        self.rig.rig.close()

    def run(self, rows=ROWS, fields=FIELDS, sink=SqlSink, **options):
        return self.rig.run(sink, fields, rows, **{"url": self.url, "table": "t", **options})

    def sql(self, *statements):
        return query(self.url, *statements)

    @property
    def rows(self):
        return self.sql("select * from t")

    @pytest.mark.large
    def test_kills_around_a_commit_repeat_and_lose_nothing(self, shell):
        options = "url=Setting('db'), table='t', columns={'word': str, 'count': int}"
        run, due = run_with_kills(shell, SqlSink, options, "-o", f"db={self.url}")
        assert self.rows == due
        self.check_secrecy(shell, run)

    def check_secrecy(self, shell, run):
        pass

    @pytest.mark.parametrize("par", [1, 3])
    def test_the_last_row_of_each_key_wins(self, par, monkeypatch):
        monkeypatch.setattr(transactional, "PIECE_BYTES", 100)
        rows = [(f"k{n % 7}", n) for n in range(700)]
        assert self.run(rows, columns=COLUMNS, key="name", par=par) is None
        assert self.rows == sorted(rows[-7:])

    def test_an_upsert_may_run_again_and_keeps_other_columns(self):
        self.sql("create table t (name text unique, n int, note text default 'new')")
        assert self.run(ROWS, key="name") is None
        self.sql("update t set note = 'seen'")
        assert self.run([("c", 4), ("d", 5)], key="name") is None
        assert self.rows[2:] == [("c", 4, "seen"), ("d", 5, "new")]

    def test_a_key_of_every_field_keeps_distinct_rows(self):
        assert self.run(ROWS * 2, columns=COLUMNS, key=FIELDS) is None
        assert self.run(ROWS, columns=COLUMNS, key=FIELDS) is None
        assert self.rows == ROWS

    def test_a_second_run_inserts_only_if_fresh_or_the_table_is_empty(self):
        assert self.run(columns=COLUMNS) is None
        assert "would repeat: empty the table, write elsewhere, or add" in self.run()
        assert self.run(fresh=True) is None
        assert self.rows == sorted(ROWS * 2)
        self.sql("delete from t")
        assert self.run() is None
        assert self.rows == ROWS

    def test_rows_that_were_not_ours_are_no_obstacle(self):
        self.sql("create table t (name text, n int)", "insert into t values ('z', 0)")
        assert self.run() is None
        assert self.rows == [*ROWS, ("z", 0)]

    @pytest.mark.parametrize(
        ("table", "key", "advice"),
        [
            ("other (n int)", (), "has no table 't': create it, or give the sink each field's"),
            ("t (names text, n int)", (), "no column 'name', only ['names', 'n']: did you mean"),
            ("t (name text, n int, m int not null)", (), "needs a value for 'm'"),
            ("t (name text, n int primary key)", "name", "no primary key or unique index on"),
        ],
    )
    def test_a_table_that_no_row_fits_is_refused(self, table, key, advice):
        self.sql(f"create table {table}")
        assert advice in self.run(key=key)

    def test_names_are_quoted(self):
        fields = ["order", 'a "b"; 100%', "x y"]
        options = {"table": "Select", "columns": dict.fromkeys(fields, str), "key": "order"}
        assert self.run([("'; --", "%s", ":a")], fields, **options) is None
        assert self.sql('select * from "Select"') == [("'; --", "%s", ":a")]

    def test_values_are_converted_for_their_columns(self):
        noon = datetime(2026, 3, 1, 12, tzinfo=UTC)
        columns = {"n": int, "at": datetime, "x": float, "text": str, "doc": dict, "raw": bytes}
        rows = [
            (1, noon.astimezone(timezone(timedelta(hours=2))), 0.5, "雪", {"at": noon}, b"\0"),
            ("2", "2026-03-01T12:00:00Z", "1.5", UUID(int=1), [1], None),
            (3.0, noon.timestamp(), Decimal("2.5"), None, None, b""),
        ]
        assert self.run(rows, list(columns), columns=columns) is None
        with connect(self.url) as connection:
            table = sa.Table("t", sa.MetaData(), autoload_with=connection)
            found = connection.execute(table.select().order_by("n")).all()
        assert {row.at.replace(tzinfo=row.at.tzinfo or UTC) for row in found} == {noon}
        assert [(row[0], *row[2:]) for row in found] == [
            (1, 0.5, "雪", {"at": "2026-03-01T12:00:00Z"}, b"\0"),
            (2, 1.5, str(UUID(int=1)), [1], None),
            (3, 2.5, None, None, b""),
        ]
        assert self.sql("select n from t where doc is null") == [(3,)]

    def test_rows_that_do_not_fit_become_dead_letters(self):
        self.sql("create table t (name text not null, n bigint)")
        bad = [(None, 1), ("d", "many"), ("e", 1.5), ("f", 2**63), ("\ud800", 1), (b"g", 1)]
        assert self.run([ROWS[0], *bad, *ROWS[1:]], dead_letters=True) is None
        assert self.rows == ROWS
        assert [tuple(values) for values, _ in self.rig.dead_letters] == bad
        assert "the column 'n' cannot hold 'many': Expected `int`" in self.rig.dead_letters[1][1]

    def test_a_row_that_does_not_fit_ends_the_run_at_once(self):
        failure = self.run([*ROWS, ("d", "many")], columns=COLUMNS)
        assert failure.endswith("got `str`. To set such rows aside, use dead_letters=True")
        assert (self.rows, self.rig.rig.manifest.attempt) == ([], 1)

    def test_a_full_store_makes_no_dead_letters(self, monkeypatch):
        add, faults = SinkWriter.add, [StoreError("the disk is full")]

        def failing_once(self, data):
            if faults:
                raise faults.pop()
            return add(self, data)

        monkeypatch.setattr(SinkWriter, "add", failing_once)
        monkeypatch.setattr(transactional, "PIECE_BYTES", 1)
        rows = [("a", n) for n in range(2000)]
        assert self.run(rows, columns=COLUMNS, dead_letters=True) is None
        assert (self.rows, self.rig.dead_letters, faults) == (rows, [], [])

    def test_a_constraint_ends_the_run_until_the_table_is_mended(self):
        self.sql("create table t (name text unique, n int)", "insert into t values ('b', 0)")
        failure = self.run()
        assert "the table 't' refuses a row: " in failure
        assert "Its batch is safe in the checkpoint" in failure
        assert self.rows == [("b", 0)]
        self.sql("delete from t")
        assert self.run() is None
        assert self.rows == ROWS

    def test_refused_rows_can_be_set_aside(self):
        self.sql("create table t (name text primary key, n int check (n > 0))")
        rows = [*ROWS, ("b", -1), ("d", 4), ("e", 0)]
        assert "refuses a row" in self.run(rows, key="name")
        assert self.run(rows, key="name", rejects="aside") is None
        assert self.rows == [*ROWS, ("d", 4)]
        aside = self.sql("select * from aside")
        assert [(table, json.loads(row)) for table, row, _ in aside] == [
            ("t", {"name": "b", "n": -1}),
            ("t", {"name": "e", "n": 0}),
        ]
        assert "constraint" in aside[0][2]

    @pytest.mark.parametrize(("choice", "due"), [("write", ROWS), ("skip", [])])
    def test_a_lost_marker_ends_the_run_until_the_user_decides(self, choice, due):
        assert "crashed" in self.run(sink=crashing(SqlSink), columns=COLUMNS)
        self.sql("drop table txstorm_markers")
        for _ in range(2):
            assert "which batches were committed is missing: txstorm_markers" in self.run()
        assert self.run(on_lost_marker=choice) is None
        assert self.rows == due

    def test_a_table_that_was_dropped_is_not_made_again(self):
        class CrashingAfter(SqlSink):
            def commit(self, batch_id, batch):
                super().commit(batch_id, batch)
                raise CheckpointError("crashed")

        assert "crashed" in self.run(sink=CrashingAfter, columns=COLUMNS)
        self.sql("drop table t")
        assert "though this run has written to it" in self.run(columns=COLUMNS)
