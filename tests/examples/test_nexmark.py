"""Nexmark's queries give the rows that SQLite does, also when their workers are killed."""

import json
import os
import runpy
import signal
import sqlite3

import pytest

from support.processes import ROOT, children_of, until

pytestmark = pytest.mark.large

NEXMARK = ROOT / "examples" / "nexmark"
EVENTS = 35_000
NAME = "-otopology.name=nexmark"
SQL = {
    "Query5": """
        WITH steps(n) AS (VALUES (0), (1), (2), (3), (4)),
        counts AS (
            SELECT auction, count(*) AS bids, (ts / 2000 - n) * 2000 AS start
            FROM bids, steps GROUP BY auction, start
        )
        SELECT auction, bids, start, start + 10000
        FROM (SELECT *, max(bids) OVER (PARTITION BY start) AS most FROM counts) WHERE bids = most
    """,
    "Query7": """
        SELECT auction, bidder, price, ts
        FROM (SELECT *, max(price) OVER (PARTITION BY ts / 10000) AS most FROM bids)
        WHERE price = most
    """,
    "Query8": """
        SELECT DISTINCT people.id, name, people.ts / 10000 * 10000
        FROM people JOIN auctions ON seller = people.id AND people.ts / 10000 = auctions.ts / 10000
    """,
    "Query11": """
        WITH marked AS (
            SELECT *, coalesce(ts - lag(ts) OVER earlier >= 2000, 1) AS new
            FROM bids WINDOW earlier AS (PARTITION BY bidder ORDER BY ts)
        ),
        numbered AS (SELECT *, sum(new) OVER (PARTITION BY bidder ORDER BY ts) AS n FROM marked)
        SELECT bidder, count(*), min(ts), max(ts) + 2000 FROM numbered GROUP BY bidder, n
    """,
}
# A source that takes its time, so that there is a middle in which to kill it.
SLOWED = """
import sys, time
sys.path.insert(0, {folder!r})
import queries
from txstorm.connectors.files import FileSource

def next_tuple(self):
    time.sleep(0.02)
    FileSource.next_tuple(self)

queries.Events.next_tuple, queries.Events.read_ahead = next_tuple, 200

class Slowed(queries.{query}):
    pass
"""


def rows_in(folder, pattern):
    lines = [line for file in folder.glob(pattern) for line in file.read_text().splitlines()]
    return list(map(json.loads, lines))


def ask_sqlite(folder, query):
    database = sqlite3.connect(":memory:")
    for table in "people", "auctions", "bids":
        rows = rows_in(folder, f"events/{table}*")
        database.execute(f"CREATE TABLE {table} ({', '.join(rows[0])})")
        database.executemany(f"INSERT INTO {table} VALUES (:{', :'.join(rows[0])})", rows)
    answer = sorted(database.execute(SQL[query]))
    database.close()
    return answer


@pytest.mark.parametrize("query", SQL)
def test_a_query_that_is_killed_gives_sqlites_rows(shell, query):
    runpy.run_path(NEXMARK / "generate.py")["generate"](EVENTS, shell.folder / "events")
    file = shell.write("slowed.py", SLOWED.format(folder=str(NEXMARK), query=query))
    run = shell.start("txstorm", "run", f"{file}:Slowed", "--workers=2", NAME)
    until(lambda: rows_in(shell.folder, "out/*.jsonl"), lambda: run.err, interval=0.005)
    for pid in [run.popen.pid, *children_of(run.popen.pid)]:
        os.kill(pid, signal.SIGKILL)
    run.wait()
    again = shell.run("txstorm", "run", f"{NEXMARK}/queries.py:{query}", NAME)
    assert (again.status, "resuming from checkpoint" in again.err) == (0, True), again.err
    rows = sorted(tuple(row.values()) for row in rows_in(shell.folder, "out/*.jsonl"))
    assert rows == ask_sqlite(shell.folder, query)
    assert len(rows) > 30
