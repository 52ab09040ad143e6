"""What is sent, and how an end talks to the contest.

An end is a process that is given its row and a file of the ring, with an item on each line: a task,
and a payload or else a tuple's Kryo in hexadecimal. A receiver prints its port, which is then a
sender's last argument. For each number of seconds on its standard input, a sender starts the ring
again, sends for that long, and adds a message for the task `END`. Both then print their counts.
"""

import random
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from struct import Struct
from typing import Any, TypeVar

import corpus

from txstorm.wire.java import Integer
from txstorm.wire.kryo import Kryo, KryoTuple

T = TypeVar("T")

END = 0
TASK = Struct(">h")
TASKS = 16
# The items in each call to send. Ends.java has the same.
BATCHES = {"small": 4000, "large": 100, "kryo": 4000}

KRYO = Kryo("2.8.3")
TUPLES, SOURCE, STREAM = 1009, 17, 1
PLACES = "Lagos", "Lima", "Oslo", "Perth", "Pune", "Quito", "Zürich", "東京"
KEYS = "agent", "country", "device", "id", "page", "price", "referrer", "session", "status", "user"


def _payloads(count: int, size: int) -> list[str]:
    draw = random.Random(1)
    return [draw.randbytes(size // 2).hex() for _ in range(count)]


def make_tuples() -> list[KryoTuple]:
    """Events of eight fields and one anchor. Their lists and maps differ in size and in types."""
    draw = random.Random(1)
    words = corpus.make_text(10 * TUPLES).content.split()

    def word() -> str:
        return draw.choice(words)

    def number() -> int:
        return draw.getrandbits(draw.choice([6, 16, 40]))

    def scalar() -> Any:
        return draw.choice([word, number, draw.random, lambda: draw.random() < 0.5])()

    def event() -> list[Any]:
        item = draw.choice([word, number, scalar])
        return [
            word(),
            draw.getrandbits(41),
            Integer(draw.randrange(100_000)),
            draw.random(),
            draw.choice([True, False, None]),
            " ".join([draw.choice(PLACES), *(word() for _ in range(draw.randrange(8)))]),
            [item() for _ in range(draw.randrange(7))],
            {key: scalar() for key in draw.sample(KEYS, draw.randint(1, 5))},
        ]

    def anchors() -> dict[int, int]:
        return {draw.getrandbits(64) - 2**63: draw.getrandbits(64) - 2**63}

    return [KryoTuple(SOURCE, STREAM, anchors(), event()) for _ in range(TUPLES)]


# Each is small, so that no end waits for memory, and of a prime length, so that batches differ.
RINGS: dict[str, Callable[[], list[str]]] = {
    "small": lambda: _payloads(1009, 100),
    "large": lambda: _payloads(101, 10_000),
    "kryo": lambda: [KRYO.encode(tup).hex() for tup in make_tuples()],
}


def write_ring(row: str, path: Path) -> None:
    path.write_text("".join(f"{1 + n % TASKS} {item}\n" for n, item in enumerate(RINGS[row]())))


def read_messages(path: str) -> list[tuple[int, bytes]]:
    lines = Path(path).read_bytes().splitlines()
    return [(int(task), payload) for task, payload in map(bytes.split, lines)]


def read_frames(path: str) -> list[bytes]:
    """Each message as a 16-bit task and then the payload."""
    return [TASK.pack(task) + payload for task, payload in read_messages(path)]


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
