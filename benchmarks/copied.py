"""Rows per CPU-second from a `FileSource` straight to a sink, with checkpoints each second."""

import sqlite3
import sys
from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory

from corpus import WrongResult
from windowed import START_MS, Command, run_for_cpu_seconds

HERE = Path(__file__).absolute().parent
JSON = '{{"user":"{}","ts":{},"amount":{}}}\n'
CSV = "{},{},{}\r\n"
EVENTS = [(f"u{n * 7919 % 100_000}", START_MS + n, n % 999) for n in range(1000)]


def to_files(topology: str, line: str, thousands: int) -> float:
    return rate(run(f"copying.py:{topology}"), line, thousands, read_files)


def to_sqlite(thousands: int) -> float:
    return rate(run("loading.py"), JSON, thousands, _read_table)


def read_files(folder: Path) -> bytes:
    return b"".join(part.read_bytes() for part in sorted(folder.glob("out/part-*")))


def _read_table(folder: Path) -> bytes:
    with closing(sqlite3.connect(folder / "out.db")) as database:
        rows = database.execute("SELECT * FROM events ORDER BY rowid")
        return "".join(JSON.format(*row) for row in rows).encode()


def run(topology: str) -> Command:
    return [sys.executable, "-P", "-m", "txstorm", "run", HERE / "contenders" / topology]


def rate(
    command: Command,
    line: str,
    thousands: int,
    read: Callable[[Path], bytes],
    load: Callable[[Path], object] = str,
) -> float:
    """A run of 1,000 rows is subtracted, which takes out start-up. `load` comes before each run."""

    def cpu_seconds(content: bytes) -> float:
        with TemporaryDirectory() as folder:
            Path(folder, "input").write_bytes(content)
            load(Path(folder))
            spent = run_for_cpu_seconds(command, folder)
            if read(Path(folder)) != content:
                raise WrongResult(f"the output of {command} differs from its input")
        return spent

    block = "".join(line.format(*event) for event in EVENTS).encode()
    short, long = (cpu_seconds(block * times) for times in (1, 1 + thousands))
    return thousands * len(EVENTS) / (long - short)
