"""Loads the JSON lines of the file "input" into the SQLite database "out.db"."""

from txstorm import Topology
from txstorm.connectors.files import FileSource
from txstorm.connectors.sql import SqlSink

COLUMNS = {"user": str, "ts": int, "amount": int}


class Load(Topology):
    rows = FileSource.spec(path="input", format="jsonl", fields=list(COLUMNS))
    out = SqlSink.spec(url="sqlite:///out.db", table="events", columns=COLUMNS, inputs=[rows])
