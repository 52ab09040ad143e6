"""The netty transport through its public API, with default settings."""

import sys
from collections.abc import Iterator, Sequence
from itertools import cycle
from typing import Any

from twisted.internet.task import react
from twisted.internet.threads import deferToThread

from link.work import END, finish, read_messages, read_tuples, report, timed_batches
from txstorm import TaskMessage, TransportFactory
from txstorm.wire.kryo import Kryo

SOURCE, STREAM = 17, 1
KRYO = Kryo("2.8.3")


def make_messages(items: Sequence[Any]) -> list[TaskMessage]:
    return [TaskMessage(task, payload) for task, payload in items]


def encode_tuples(items: Sequence[Any]) -> list[TaskMessage]:
    dump = KRYO.dump_tuple
    return [
        TaskMessage(task, dump(SOURCE, STREAM, anchors, values)) for task, anchors, values in items
    ]


def odd_message(batch: Sequence[TaskMessage], expected: Iterator[Any]) -> TaskMessage | None:
    for each, (task, payload) in zip(batch, expected, strict=False):
        if each.task != task or each.message != payload:
            return each
    return None


def odd_tuple(batch: Sequence[TaskMessage], expected: Iterator[Any]) -> TaskMessage | None:
    load = KRYO.load_tuple
    for each, (task, parts) in zip(batch, expected, strict=False):
        if each.task != task or load(each.message) != parts:
            return each
    return None


async def send(row: str, path: str, port: str) -> None:
    read, make = (read_tuples, encode_tuples) if row == "kryo" else (read_messages, make_messages)
    ring = read(path)
    client = TransportFactory.make_context({}).connect("link", "127.0.0.1", int(port))
    await client.when_ready()
    while seconds := await deferToThread(sys.stdin.readline):
        for items in timed_batches(row, ring, float(seconds)):
            await client.when_writable()
            client.send_batch(make(items))
        await client.when_writable()
        client.send(END, b"end")


async def receive(row: str, path: str) -> None:
    if row == "kryo":
        ring = [(task, (SOURCE, STREAM, *parts)) for task, *parts in read_tuples(path)]
        find_odd = odd_tuple
    else:
        ring, find_odd = read_messages(path), odd_message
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
