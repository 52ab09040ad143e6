"""The SQL sink on SQLite. tests/connector_servers has the same cases on PostgreSQL."""

from datetime import time
from decimal import Decimal
from tempfile import TemporaryDirectory

import pytest

from support import sql_cases
from txstorm.testing import SinkConformance


class TestInserts(sql_cases.Conformance, SinkConformance):
    def make_url(self):
        return f"sqlite:///{self.enterContext(TemporaryDirectory())}/db"


class TestSqlite(sql_cases.Cases):
    @pytest.fixture
    def url(self, tmp_path):
        return f"sqlite:///{tmp_path}/db"

    @pytest.mark.parametrize(
        ("kind", "good", "stored", "bad"),
        [
            ("numeric", Decimal("9.10"), 9.1, Decimal("12345678901234567.89")),
            ("numeric(20, 2)", Decimal(1) / 3, 1 / 3, Decimal("12345678901234567.89")),
            ("double", float("inf"), float("inf"), float("nan")),
            ("", 0.5, 0.5, float("nan")),
            ("time", time(9), "09:00:00.000000", "09:00:00+02:00"),
        ],
    )
    def test_a_value_that_sqlite_would_change_is_refused(self, kind, good, stored, bad):
        self.sql(f"create table t (name, n {kind})")
        assert self.run([("a", good), ("b", bad)], dead_letters=True) is None
        assert (self.rows, len(self.rig.dead_letters)) == ([("a", stored)], 1)

    def test_a_missing_folder_is_named(self, tmp_path):
        assert "no, does not exist: create it" in self.run(url=f"sqlite:///{tmp_path}/no/db")

    def test_a_column_with_no_type_takes_only_what_sqlite_stores(self):
        self.sql("create table t (name, n)")
        assert self.run([("a", 1), ("b", [2]), ("c", 2**64)], dead_letters=True) is None
        assert (self.rows, len(self.rig.dead_letters)) == ([("a", 1)], 2)
