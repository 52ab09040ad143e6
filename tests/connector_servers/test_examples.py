"""The examples in the Kafka and SQL guides, each with a `kill -9` in its middle."""

import json
import os
import signal

import pytest

from support.pages import blocks
from support.processes import ROOT, until
from support.sql_cases import query


@pytest.fixture
def start(shell, broker):
    def start(example, page, *options):
        source = (ROOT / "examples" / example).read_text()
        assert source == blocks(f"docs/guide/{page}", "python")[0]
        assert source.count("\n") < 40
        command = ["txstorm", "run", ROOT / "examples" / example, "-o", f"kafka={broker.servers}"]
        return shell.start(*command, *options)

    return start


def kill(run):
    os.killpg(run.popen.pid, signal.SIGKILL)
    run.wait()


def test_kafka_to_postgres(start, broker, database):
    def sell(numbers):
        broker.send("sales", [json.dumps({"user": f"u{n % 3}", "amount": n}) for n in numbers])

    def has_totals_of(numbers):
        due = [(f"u{user}", sum(numbers[user::3])) for user in range(3)]
        is_made = query(database, "select to_regclass('totals')") != [(None,)]
        return is_made and query(database, "select * from totals") == due

    broker.create("sales", partitions=2)
    query(database, *blocks("docs/guide/sql.md", "sql"))
    arguments = "kafka_to_postgres.py", "sql.md", "-o", f"database={database}"
    sell(range(1000))
    run = start(*arguments)
    until(lambda: has_totals_of(range(1000)), lambda: run.err, interval=0.2)
    sell(range(1000, 2000))
    kill(run)
    run = start(*arguments, "--workers=2")
    until(lambda: has_totals_of(range(2000)), lambda: run.err, interval=0.2)
    until(lambda: broker.lag("txstorm-kafka_to_postgres-sales", "sales") == 0, interval=0.2)
    run.popen.terminate()
    assert run.wait().status == 128 + signal.SIGTERM


def test_windows_from_kafka_to_kafka(start, broker):
    def view(*seconds):
        for second in seconds:  # One view in each partition.
            broker.send("views", ['{"page": "a"}'] * 2, timestamp=second * 1000)

    def minutes():
        return [json.loads(each.value()) for each in broker.read("minutes")]

    broker.create("views", partitions=2)
    broker.create("minutes")
    view(61, 62, 121, 119, 130)
    run = start("kafka_windows.py", "kafka.md")
    until(minutes, lambda: run.err, interval=0.2)
    kill(run)
    view(140, 190)
    run = start("kafka_windows.py", "kafka.md")
    until(lambda: len(minutes()) >= 2, lambda: run.err, interval=0.2)
    assert minutes() == [{"page": "a", "start": start, "views": 6} for start in (60, 120)]
    run.popen.terminate()
    assert run.wait().status == 128 + signal.SIGTERM
