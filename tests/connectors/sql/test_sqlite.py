"""The SQL sink on SQLite. tests/connector_servers has the same cases on PostgreSQL."""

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

    def test_a_column_with_no_type_takes_only_what_sqlite_stores(self):
        self.sql("create table t (name, n)")
        assert self.run([("a", 1), ("b", [2]), ("c", 2**64)], dead_letters=True) is None
        assert (self.rows, len(self.rig.dead_letters)) == ([("a", 1)], 2)
