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
from pathlib import Path
from struct import Struct
from typing import Any, TypeVar

import corpus

T = TypeVar("T")

END = 0
TASK = Struct(">h")
TASKS = 16
# The items in each call to send. Ends.java has the same.
BATCHES = {"small": 4000, "large": 100, "kryo": 4000}


def _payloads(count: int, size: int) -> list[str]:
    draw = random.Random(1)
    return [draw.randbytes(size // 2).hex() for _ in range(count)]


def _tuples(count: int) -> list[str]:
    """The root and the edge of one anchor, a word and a count."""
    draw = random.Random(1)
    words = corpus.make_text(count).content.split()
    return [
        f"{draw.getrandbits(64) - 2**63} {draw.getrandbits(64) - 2**63} {word} {number}"
        for number, word in enumerate(words)
    ]


# Each is small, so that no end waits for memory, and of a prime length, so that batches differ.
RINGS: dict[str, Callable[[], list[str]]] = {
    "small": lambda: _payloads(1009, 100),
    "large": lambda: _payloads(101, 10_000),
    "kryo": lambda: _tuples(1009),
}


def write_ring(row: str, path: Path) -> None:
    path.write_text("".join(f"{1 + n % TASKS} {item}\n" for n, item in enumerate(RINGS[row]())))


def read_messages(path: str) -> list[tuple[int, bytes]]:
    lines = Path(path).read_bytes().splitlines()
    return [(int(task), payload) for task, payload in map(bytes.split, lines)]


def read_frames(path: str) -> list[bytes]:
    """Each message as a 16-bit task and then the payload."""
    return [TASK.pack(task) + payload for task, payload in read_messages(path)]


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
    laps = [*ring] * (size // len(ring) + 2)
    count = 0
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        start = count % len(ring)
        yield laps[start : start + size]
        count += size
    report(count)


def finish(count: int, task: int) -> None:
    """Handle the first message that is not the ring's next, which must be the end."""
    if task != END:
        sys.exit(f"message {count} is not the one that was sent")
    report(count)
