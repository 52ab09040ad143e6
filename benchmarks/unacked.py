"""Records per CPU-second of a program that works through a file in one process, with no acks."""

import math
import random
import resource
import subprocess
import sys
from collections.abc import Callable, Sequence
from functools import cache, partial
from pathlib import Path
from tempfile import TemporaryDirectory

from corpus import PERIOD, WrongResult, check_counts, make_text

HERE = Path(__file__).absolute().parent
WARM_UP = 1_000_000
RECORDS = 3_000_000

#: For a number of records, a file's content and a check of what the program printed.
Work = Callable[[int], tuple[str, Callable[[str], None]]]


def words(count: int):
    text = make_text(count)
    return text.content, partial(check_counts, expected=text.counts)


@cache
def readings(count: int):
    """A number on each line. The program prints the sum of their hyperbolic tangents."""
    draw, times = random.Random(3), count // PERIOD
    numbers = [round(draw.gauss(0.5, 1), 4) for _ in range(PERIOD)]
    expected = times * math.fsum(map(math.tanh, numbers))

    def check(report: str) -> None:
        if not math.isclose(float(report.removeprefix("sum")), expected):
            raise WrongResult(f"it printed {report!r}, but the sum is {expected}")

    return "".join(f"{number}\n" for number in numbers) * times, check


def txstorm(work: Work, topology: str, *options: str) -> float:
    command = ["-P", "-m", "txstorm", "run", HERE.parent / topology, *options]
    return _rate(work, [*command, "-o", "topology.acker.executors=0", "-o"], "input={}")


def bytewax(work: Work, idiom: str, *options: str) -> float:
    return _rate(work, [HERE / "contenders/on_bytewax.py", *options, idiom], "{}")


def _rate(work: Work, command: Sequence[object], last_argument: str) -> float:
    """A shorter run is subtracted, which takes out start-up, warm-up and the report."""
    short, long = (
        _cpu_seconds(work, n, command, last_argument) for n in (WARM_UP, WARM_UP + RECORDS)
    )
    return RECORDS / (long - short)


def _cpu_seconds(work: Work, count: int, command: Sequence[object], last_argument: str) -> float:
    def spent() -> float:
        return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])

    content, check = work(count)
    with TemporaryDirectory() as folder:
        Path(folder, "input").write_text(content)
        before = spent()
        arguments = [sys.executable, *command, last_argument.format("input")]
        done = subprocess.run(arguments, cwd=folder, capture_output=True, text=True)
    if done.returncode:
        raise WrongResult(done.stderr)
    check(done.stdout)
    return spent() - before
