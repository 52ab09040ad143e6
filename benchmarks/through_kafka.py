"""Rows per CPU-second from a topic to a file, and from a file to a topic, on a real broker."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import copied
from servers import shared_broker
from turns import Contender
from windowed import Command

THOUSANDS = 400


def txstorm(job: str) -> Contender:
    return partial(_start, job, copied.run(f"kafka_on_txstorm.py:{job}"))


def alone(job: str) -> Contender:
    return partial(_start, job, [sys.executable, copied.HERE / "contenders/kafka_alone.py", job])


@contextmanager
def _start(job: str, command: Command) -> Iterator:
    """Each run has a topic of its own, which is named for its folder."""

    def load(folder: Path) -> None:
        broker.create(folder.name)
        if job == "Read":
            broker.send(folder.name, (folder / "input").read_bytes().splitlines())

    def read(folder: Path) -> bytes:
        if job == "Read":
            return copied.read_files(folder)
        return b"".join(message.value() + b"\n" for message in broker.read(folder.name))

    with shared_broker() as broker:
        command = ["env", f"BROKER={broker.servers}", *command]
        yield partial(copied.rate, command, copied.JSON, THOUSANDS, read, load)
