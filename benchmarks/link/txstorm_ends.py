"""The netty transport through its public API, with default settings."""

import sys
from collections.abc import Iterator, Sequence
from itertools import cycle, starmap
from typing import Any

from twisted.internet.task import react
from twisted.internet.threads import deferToThread

from link.work import END, finish, read_messages, read_tuples, report, timed_batches
from txstorm import TaskMessage, TransportFactory
from txstorm.wire.kryo import Kryo, KryoTuple

SOURCE, STREAM = 17, 1
KRYO = Kryo("2.8.3")

Batch = Sequence[TaskMessage]


def read_task_messages(path: str) -> list[TaskMessage]:
    return list(starmap(TaskMessage, read_messages(path)))


def read_kryo_tuples(path: str) -> list[tuple[int, KryoTuple]]:
    return [(task, KryoTuple(SOURCE, STREAM, *parts)) for task, *parts in read_tuples(path)]


def encode_tuples(items: Sequence[Any]) -> Batch:
    encode = KRYO.encode
    return [TaskMessage(task, encode(tup)) for task, tup in items]


def odd_message(batch: Batch, expected: Iterator[Any]) -> TaskMessage | None:
    for each, wanted in zip(batch, expected, strict=False):
        if each.task != wanted.task or each.message != wanted.message:
            return each
    return None


def odd_tuple(batch: Batch, expected: Iterator[Any]) -> TaskMessage | None:
    decode = KRYO.decode
    for each, (task, tup) in zip(batch, expected, strict=False):
        if each.task != task or decode(each.message) != tup:
            return each
    return None


async def send(row: str, path: str, port: str) -> None:
    ring = read_kryo_tuples(path) if row == "kryo" else read_task_messages(path)
    client = TransportFactory.make_context({}).connect("link", "127.0.0.1", int(port))
    await client.when_ready()
    while seconds := await deferToThread(sys.stdin.readline):
        for items in timed_batches(row, ring, float(seconds)):
            await client.when_writable()
            client.send_batch(encode_tuples(items) if row == "kryo" else items)
        await client.when_writable()
        client.send(END, b"end")


async def receive(row: str, path: str) -> None:
    ring = read_kryo_tuples(path) if row == "kryo" else read_task_messages(path)
    find_odd = odd_tuple if row == "kryo" else odd_message
    server = await TransportFactory.make_context({}).bind("link", 0)
    report(server.port)
    while True:
        expected, count = cycle(ring), 0
        while (odd := find_odd(batch := await server.recv(0), expected)) is None:
            count += len(batch)
        finish(count + batch.index(odd), odd.task)


if __name__ == "__main__":
    role, *arguments = sys.argv[1:]
    react(lambda reactor: {"send": send, "receive": receive}[role](*arguments))
