"""Mistakes that are found before anything runs."""

import sys
from importlib import import_module

import pytest

from support.checkpoints import ListSource
from txstorm import Grouping, Topology
from txstorm.connectors.sql import SqlSink
from txstorm.errors import ConfigError, TopologyError
from txstorm.topology.layout import Layout


def lay_out(grouping=None, **options):
    class Job(Topology):
        source = ListSource.spec(outputs=["name", "n"])
        inputs = {source: grouping} if grouping else [source]
        out = SqlSink.spec(inputs=inputs, **{"url": "sqlite:///db", "table": "t", **options})
        del inputs

    return Layout(Job, {})


@pytest.mark.parametrize(
    ("options", "advice"),
    [
        ({"url": None}, "url must be such as"),
        ({"url": "postgresql://ada:hunter2@2@localhost/db"}, "goes in the option `password`"),
        ({"url": "postgresql://ada:a@b/hunter2@localhost/db"}, "goes in the option `password`"),
        ({"url": "postgresql://ada:a@hunter2?b@localhost/db"}, "goes in the option `password`"),
        ({"url": "postgresql://ada:hunter2/db"}, "url must be such as"),
        ({"url": "postgres://ada:hunter2@localhost/db"}, "SQLAlchemy knows no 'postgres'"),
        ({"url": "oracle://ada:hunter2@localhost/db"}, "oracle needs its driver"),
        ({"url": "sqlite://"}, "a database in memory would be lost"),
        ({"table": None}, "table is None: give a name"),
        ({"key": "names"}, "did you mean 'name'?"),
        ({"columns": {"name": str}}, "give a type for each field"),
        ({"columns": {"name": "text", "n": int}}, "the column 'name' is 'text'"),
        ({"on_lost_marker": "guess"}, 'use "fail", "write" or "skip"'),
        ({"key": "name", "par": 2, "grouping": Grouping.SHUFFLE}, "group the input by ['name']"),
        ({"key": "name", "par": 2, "grouping": Grouping.fields("name", "n")}, "or set par=1"),
    ],
)
def test_a_wrong_option_is_refused(options, advice):
    with pytest.raises(TopologyError) as raised:
        lay_out(**options)
    assert advice in str(raised.value)
    assert "hunter2" not in str(raised.value)


@pytest.mark.parametrize("grouping", [None, Grouping.fields("n"), Grouping.GLOBAL])
def test_a_grouping_that_keeps_each_key_together_is_accepted(grouping):
    [used] = lay_out(grouping, key=["name", "n"], par=2).components["out"].inputs.values()
    assert used == (grouping or Grouping.fields("name", "n"))


@pytest.mark.parametrize(
    ("extra", "package"), [("sql", "sqlalchemy"), ("kafka", "confluent_kafka")]
)
def test_a_missing_extra_is_named(monkeypatch, extra, package):
    monkeypatch.setitem(sys.modules, package, None)
    monkeypatch.delitem(sys.modules, f"txstorm.connectors.{extra}", raising=False)
    with pytest.raises(ConfigError, match=rf"pip install 'txstorm\[{extra}\]'"):
        import_module(f"txstorm.connectors.{extra}")
