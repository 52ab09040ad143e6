"""What is sent, and how an end talks to the contest.

An end is a process that is given its row and a file of the ring, with an item on each line. A
receiver prints its port, which is then a sender's last argument. For each number of seconds on its
standard input, a sender starts the ring again, sends for that long, and adds a message for the task
`END`. Both then print their counts.
"""

import random
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from itertools import cycle
from pathlib import Path
from typing import Any, TypeVar

import corpus

T = TypeVar("T")

END = 0
TASKS = 16
# The items in each call to send.
BATCHES = {"small": 1000, "large": 25, "kryo": 1000}


def _payloads(count: int, size: int) -> list[str]:
    draw = random.Random(1)
    return [draw.randbytes(size // 2).hex() for _ in range(count)]


def _tuples(count: int) -> list[str]:
    """The root and the edge of one anchor, a word and a count."""
    draw = random.Random(1)
    words = "".join(corpus.make_lines(count)).split()
    return [
        f"{draw.getrandbits(64) - 2**63} {draw.getrandbits(64) - 2**63} {word} {number}"
        for number, word in enumerate(words)
    ]


RINGS: dict[str, Callable[[], list[str]]] = {
    "small": lambda: _payloads(10_000, 100),
    "large": lambda: _payloads(100, 10_000),
    "kryo": lambda: _tuples(10_000),
}


def write_ring(row: str, path: Path) -> None:
    path.write_text("".join(f"{1 + n % TASKS} {item}\n" for n, item in enumerate(RINGS[row]())))


def read_messages(path: str) -> list[tuple[int, bytes]]:
    lines = Path(path).read_bytes().splitlines()
    return [(int(task), payload) for task, payload in map(bytes.split, lines)]


def read_tuples(path: str) -> list[tuple[int, dict[int, int], list[Any]]]:
    """The task, anchors and values of each."""
    return [
        (int(task), {int(root): int(edge)}, [word, int(count)])
        for task, root, edge, word, count in map(str.split, Path(path).read_text().splitlines())
    ]


def report(number: int) -> None:
    print(number, flush=True)


def timed_batches(row: str, ring: Sequence[T], seconds: float) -> Iterator[Sequence[T]]:
    size = BATCHES[row]
    batches = cycle([ring[start : start + size] for start in range(0, len(ring), size)])
    count = 0
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        yield next(batches)
        count += size
    report(count)


def finish(count: int, task: int) -> None:
    """Handle the first message that is not the ring's next, which must be the end."""
    if task != END:
        sys.exit(f"message {count} is not the one that was sent")
    report(count)
