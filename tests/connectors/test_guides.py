"""The examples in the guides to files and to writing a connector."""

import sqlite3
from contextlib import closing

import pytest

from support.pages import blocks


def test_the_file_example_prints_what_its_page_says(shell):
    page = "docs/guide/files.md"
    shell.write("convert.py", blocks(page, "python")[0])
    done = shell.run("sh", "-ec", blocks(page, "sh")[0])
    assert (done.status, done.out) == (0, blocks(page, "text")[0]), done.err


@pytest.mark.large
def test_the_example_connectors_pass_the_kit_and_run(shell):
    *module, test = blocks("docs/guide/writing-a-connector.md", "python")
    shell.write("tables.py", "\n\n".join(module))
    done = shell.run("pytest", "-q", shell.write("test_tables.py", test))
    assert (done.status, "32 passed" in done.out) == (0, True), done.out

    job = shell.topology("""
        from tables import TableSink, TableSource

        class Copy(Topology):
            rows = TableSource.spec(database="in.db")
            out = TableSink.spec(database="out.db", inputs=[rows], par=2)
    """)
    with closing(sqlite3.connect(shell.folder / "in.db")) as db:
        db.executescript("CREATE TABLE t (number, text); INSERT INTO t VALUES (1, 'a'), (2, 'b')")
    assert shell.run("txstorm", "run", job).status == 0
    with closing(sqlite3.connect(shell.folder / "out.db")) as db:
        assert sorted(db.execute("SELECT * FROM output")) == [(1, "a"), (2, "b")]
