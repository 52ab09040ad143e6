"""The SQL sink on PostgreSQL."""

import threading
from decimal import Decimal

import pytest

from support import sql_cases
from support.postgres import PASSWORD
from support.processes import reserve_port
from support.sinks import stored_bytes
from txstorm.connectors.sql import SqlSink
from txstorm.errors import CheckpointError, ConnectorError
from txstorm.testing import SinkConformance


class OnPostgres(sql_cases.Conformance):
    @pytest.fixture(autouse=True)
    def _give_database(self, database):
        self.make_url = lambda: database


class TestInserts(OnPostgres, SinkConformance):
    pass


class TestUpserts(OnPostgres, SinkConformance):
    upserts, refuses_earlier_output = True, False


class TestPostgres(sql_cases.Cases):
    @pytest.fixture
    def url(self, database):
        return database

    def check_secrecy(self, shell, run):
        assert PASSWORD not in run.out + run.err
        assert PASSWORD.encode() not in stored_bytes(shell)

    def test_rows_that_break_a_types_limits_become_dead_letters(self):
        self.sql(
            "create type mood as enum ('up', 'down')",
            "create table t (a varchar(2), b smallint, c int, d numeric(4, 2), e mood, f jsonb)",
        )
        good = ("ab", 32767, -(2**31), Decimal("99.99"), "up", {"a": "\\u0000"})
        faults = [
            (0, "abc"),
            (0, "\0"),
            (1, 32768),
            (2, 2**31),
            (3, 99.995),
            (4, "odd"),
            (5, ["\0"]),
        ]
        bad = [(*good[:index], value, *good[index + 1 :]) for index, value in faults]
        assert self.run([*bad, good], list("abcdef"), dead_letters=True) is None
        assert self.rows == [good]
        assert [tuple(values) for values, _ in self.rig.dead_letters] == bad

    def test_a_table_may_be_in_a_schema_and_have_its_own_ids(self):
        self.sql(
            "create schema shop",
            "create table shop.t (id serial, own int generated always as identity, tags text[])",
        )
        assert self.run([(["a"],), ([],)], ["tags"], table="shop.t") is None
        assert self.sql("select * from shop.t") == [(1, 1, ["a"]), (2, 2, [])]

    def test_a_deferred_constraint_blames_its_row(self):
        self.sql("create table t (name text, n int unique deferrable initially deferred)")
        assert self.run([*sql_cases.ROWS, ("d", 1)], rejects="aside") is None
        assert (self.rows, len(self.sql("select * from aside"))) == (sql_cases.ROWS, 1)

    def test_a_recovery_ends_a_stalled_transaction(self):
        """Its locks would otherwise hold up every later attempt."""
        has_stalled, may_wake, errors = threading.Event(), threading.Event(), []

        class Stalling(SqlSink):
            def commit(self, batch_id, batch):
                Stalling.thread = threading.Thread(
                    target=self.commit_late, args=(batch_id, batch), daemon=True
                )
                self.thread.start()
                has_stalled.wait()
                raise CheckpointError("stalled")

            def commit_late(self, batch_id, batch):
                try:
                    self._commit(batch_id, batch)
                except ConnectorError as error:
                    errors.append(error)

            def _pieces(self, batch):
                yield from super()._pieces(batch)
                has_stalled.set()
                may_wake.wait()

        assert "stalled" in self.run(sink=Stalling, columns=sql_cases.COLUMNS)
        assert self.run(timeout=5) is None
        may_wake.set()
        Stalling.thread.join()
        assert (self.rows, len(errors)) == (sql_cases.ROWS, 1)

    def test_a_commit_outlasts_a_lost_connection(self):
        cuts = [
            "select pg_terminate_backend(pid, 5000) from pg_locks where relation = 't'::regclass"
        ]

        class Cut(SqlSink):
            def _pieces(sink, batch):
                yield from super()._pieces(batch)
                while cuts:
                    assert self.sql(cuts.pop())

        assert self.run(sink=Cut, columns=sql_cases.COLUMNS) is None
        assert (self.rows, self.rig.rig.manifest.attempt, cuts) == (sql_cases.ROWS, 1, [])

    def test_the_password_may_be_given_apart_and_is_never_shown(self):
        url = self.url.replace(f":{PASSWORD}", "")
        failure = self.run(url=url, password="hunter@2")
        assert "password authentication failed" in failure
        assert "hunter" not in failure + self.rig.rig.log
        assert self.run(url=url, password=PASSWORD, columns=sql_cases.COLUMNS) is None
        assert self.rows == sql_cases.ROWS

    def test_a_server_that_is_down_is_named(self):
        place = f"127.0.0.1:{reserve_port()}/shop"
        failure = self.run(url=f"postgresql://ada:hunter2@{place}")
        assert f"in postgresql://{place}: " in failure
        assert "hunter2" not in failure
