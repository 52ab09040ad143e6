"""Events per CPU-second of a job that sums each user's amounts by the minute, with checkpoints.

There are 100,000 users and 50,000 events a minute, up to 2 s out of order. So nearly every event
opens a window of its own. Each contender reads the file "input", and writes its rows in "out".
"""

import csv
import json
import random
import resource
import subprocess
import sys
from collections import Counter
from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

from confluent_kafka import Producer
from corpus import WrongResult
from servers import shared_broker

HERE = Path(__file__).absolute().parent
EVENTS, WARM_UP = 500_000, 1000
FEWER_EVENTS = 120_000  # For those that would take most of a minute.
START_MS = 1_700_000_040_000
# These peers are large, so each is installed only on request, in an environment of its own.
REQUIREMENTS = {
    "pathway": ["pathway==0.33.0", "opentelemetry-sdk==1.38.*"],
    "quix": ["quixstreams==3.28.*"],
}

Command = Sequence[object]


@cache
def make_events(count: int) -> tuple[str, Counter[tuple[str, int]]]:
    draw, lines, sums = random.Random(2), [], Counter()
    for number in range(count):
        user, amount = f"u{draw.randrange(100_000)}", draw.randint(1, 999)
        ts = START_MS + int(number * 1.2) + draw.randrange(2000)
        lines.append(f'{{"user": "{user}", "ts": {ts}, "amount": {amount}}}\n')
        sums[user, ts - ts % 60_000] += amount
    return "".join(lines), sums


def txstorm() -> float:
    return _rate(EVENTS, [sys.executable, "-P", "-m", "txstorm", "run", _program("txstorm")])


def bytewax() -> float:
    return _rate(FEWER_EVENTS, [sys.executable, _program("bytewax")])


def pathway(idiom: str) -> float:
    return _rate(EVENTS, [_python_of("pathway"), _program("pathway"), idiom])


def quix() -> float:
    """Neither the broker nor the loading of its topic is counted."""

    def load(folder: str) -> None:
        topic = broker.create(Path(folder).name)
        producer = Producer({**broker.settings, "max.in.flight": 1})  # This keeps them in order.
        last = json.dumps({"user": "end", "ts": 2 * 10**12, "amount": 0})  # Closes every window.
        for number, line in enumerate([*Path(folder, "input").read_text().splitlines(), last]):
            producer.produce(topic, line, key=json.loads(line)["user"])
            if number % 50_000 == 0:
                producer.flush()
        producer.flush()

    with shared_broker() as broker:
        return _rate(FEWER_EVENTS, [_python_of("quix"), _program("quix"), broker.servers], load)


def _program(name: str) -> Path:
    return HERE / f"contenders/windows_on_{name}.py"


@cache
def _python_of(peer: str) -> Path:
    python = HERE.parent / f"build/bench/{peer}/bin/python"
    if not python.exists():
        subprocess.run([sys.executable, "-m", "venv", python.parents[1]], check=True)
    subprocess.run([python, "-m", "pip", "install", "-q", *REQUIREMENTS[peer]], check=True)
    return python


def _rate(count: int, command: Command, load: Callable[[str], object] = len) -> float:
    """A very short run is subtracted, which takes out start-up."""
    short, long = (_cpu_seconds(n, command, load) for n in (WARM_UP, WARM_UP + count))
    return count / (long - short)


def _cpu_seconds(count: int, command: Command, load: Callable[[str], object]) -> float:
    content, expected = make_events(count)
    with TemporaryDirectory() as folder:
        Path(folder, "input").write_text(content)
        load(folder)
        spent = run_for_cpu_seconds(command, folder)
        check_sums(Path(folder, "out"), expected)
    return spent


def run_for_cpu_seconds(command: Command, folder: str) -> float:
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    if done.returncode:
        raise WrongResult(done.stderr)
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before


def check_sums(folder: Path, expected: Counter[tuple[str, int]]) -> None:
    """Pathway writes changes: a last column of -1 takes an earlier row back."""
    found = Counter()
    for file in folder.glob("*.jsonl"):
        found.update(tuple(json.loads(line).values()) for line in file.read_text().splitlines())
    for file in folder.glob("*.csv"):
        for user, start, total, *change in csv.reader(file.read_text().splitlines()):
            if user != "user":
                found[user, int(start), int(total)] += int(change[-1]) if change else 1
    if found != (wanted := Counter((*window, total) for window, total in expected.items())):
        extra, missing = list(found - wanted)[:3], list(wanted - found)[:3]
        raise WrongResult(f"the sums have {extra} and lack {missing}")
