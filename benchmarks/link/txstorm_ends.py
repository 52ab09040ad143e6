"""The netty transport through its public API, with default settings."""

import sys
from collections.abc import Sequence
from itertools import starmap
from operator import eq
from typing import Any

from twisted.internet.task import react
from twisted.internet.threads import deferToThread

from link.work import END, KRYO, finish, make_tuples, read_messages, report, timed_batches
from txstorm import TaskMessage, TransportFactory
from txstorm.transport import MessageBatch

# More messages than one read can bring.
LONGEST_BATCH = 20_000


def read_ring(row: str, path: str) -> list[tuple[int, Any]]:
    """Each item, with its task. Tuples are made afresh, so that the check needs no decoding."""
    ring = read_messages(path)
    if row != "kryo":
        return ring
    return [(task, tup) for (task, _), tup in zip(ring, make_tuples(), strict=True)]


def encode_tuples(items: Sequence[Any]) -> list[TaskMessage]:
    encode = KRYO.encode
    return [TaskMessage(task, encode(tup)) for task, tup in items]


class Checker:
    """Each method says whether `batch` holds just what the ring does, from `start` on."""

    def __init__(self, ring: list[tuple[int, Any]]) -> None:
        laps = ring * (LONGEST_BATCH // len(ring) + 2)
        self._tasks = [task for task, _ in laps]
        self._items = [item for _, item in laps]

    def small(self, batch: MessageBatch, start: int) -> bool:
        tasks, payloads = batch.columns()
        span = slice(start, start + len(batch))
        return tasks == self._tasks[span] and payloads == self._items[span]

    def large(self, batch: MessageBatch, start: int) -> bool:
        span = slice(start, start + len(batch))
        for each, task, payload in zip(batch, self._tasks[span], self._items[span], strict=True):
            if each.task != task or each.message != payload:
                return False
        return True

    def kryo(self, batch: MessageBatch, start: int) -> bool:
        tasks, payloads = batch.columns()
        span = slice(start, start + len(batch))
        tuples = map(KRYO.decode, payloads)
        return tasks == self._tasks[span] and all(map(eq, tuples, self._items[span]))


async def send(row: str, path: str, port: str) -> None:
    ring: list[Any] = read_ring(row, path)
    if row != "kryo":
        ring = list(starmap(TaskMessage, ring))
    client = TransportFactory.make_context({}).connect("link", "127.0.0.1", int(port))
    await client.when_ready()
    while seconds := await deferToThread(sys.stdin.readline):
        for items in timed_batches(row, ring, float(seconds)):
            await client.when_writable()
            client.send_batch(encode_tuples(items) if row == "kryo" else items)
        await client.when_writable()
        client.send(END, b"end")


async def receive(row: str, path: str) -> None:
    ring = read_ring(row, path)
    matches = getattr(Checker(ring), row)
    server = await TransportFactory.make_context({}).bind("link", 0)
    report(server.port)
    while True:
        count = 0
        while matches(batch := await server.recv(0), count % len(ring)):
            count += len(batch)
        *before, last = batch
        if not matches(MessageBatch.pack(before), count % len(ring)):
            sys.exit(f"a message after {count} is not the one that was sent")
        finish(count + len(before), last.task)


if __name__ == "__main__":
    role, *arguments = sys.argv[1:]
    react(lambda reactor: {"send": send, "receive": receive}[role](*arguments))
