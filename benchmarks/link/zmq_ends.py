"""PUSH/PULL sockets that block, with no event loop, deep queues and large kernel buffers."""

import struct
import sys
from itertools import count
from typing import Any

import zmq

from link.work import END, finish, read_messages, report, timed_batches

TASK = struct.Struct(">h")
HEADER = struct.Struct(">hi")
QUEUED_BATCHES, QUEUED_MESSAGES = 100, 100_000


def make_socket(kind: int, queue: int) -> Any:
    socket = zmq.Context.instance().socket(kind)
    socket.hwm = queue
    socket.sndbuf = socket.rcvbuf = 5 * 2**20
    return socket


def push(port: str, queue: int) -> Any:
    socket = make_socket(zmq.PUSH, queue)
    socket.connect(f"tcp://127.0.0.1:{port}")
    return socket


def pull(queue: int) -> Any:
    socket = make_socket(zmq.PULL, queue)
    report(socket.bind_to_random_port("tcp://127.0.0.1"))
    return socket


def single_send(row: str, path: str, port: str) -> None:
    """One send for each message: a 16-bit task and then the payload, as Storm used ZeroMQ."""
    ring, send, pack = read_messages(path), push(port, QUEUED_MESSAGES).send, TASK.pack
    for seconds in sys.stdin:
        for items in timed_batches(row, ring, float(seconds)):
            for task, payload in items:
                send(pack(task) + payload)
        send(pack(END))


def single_receive(row: str, path: str) -> None:
    ring, recv, unpack = read_messages(path), pull(QUEUED_MESSAGES).recv, TASK.unpack_from

    def check() -> None:
        for laps in count():
            for task, payload in ring:
                data = recv()
                (found,) = unpack(data)
                if found != task or data[2:] != payload:
                    return finish(laps * len(ring) + ring.index((task, payload)), found)

    while True:
        check()


def batched_send(row: str, path: str, port: str) -> None:
    """One send for each batch, packed by hand: a task and a length before each payload."""
    ring, send, pack = read_messages(path), push(port, QUEUED_BATCHES).send, HEADER.pack
    for seconds in sys.stdin:
        for items in timed_batches(row, ring, float(seconds)):
            packed = b"".join([pack(task, len(payload)) + payload for task, payload in items])
            send(packed, copy=False)
        send(pack(END, 0))


def batched_receive(row: str, path: str) -> None:
    ring, recv, unpack = read_messages(path), pull(QUEUED_BATCHES).recv, HEADER.unpack_from

    def check() -> None:
        data, offset, size = b"", 0, 0
        for laps in count():
            for task, payload in ring:
                if offset == size:
                    data = recv()
                    offset, size = 0, len(data)
                found, length = unpack(data, offset)
                start = offset + 6
                offset = start + length
                if found != task or data[start:offset] != payload:
                    return finish(laps * len(ring) + ring.index((task, payload)), found)

    while True:
        check()


if __name__ == "__main__":
    style, role, *arguments = sys.argv[1:]
    globals()[f"{style}_{role}"](*arguments)
