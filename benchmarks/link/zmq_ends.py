"""PUSH/PULL sockets that block, with no event loop, deep queues and large kernel buffers."""

import struct
import sys
from itertools import count
from typing import Any

import zmq

from link.work import END, TASK, finish, read_frames, report, timed_batches

LENGTH = struct.Struct(">i")
QUEUED_BATCHES, QUEUED_MESSAGES = 25, 100_000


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
    """One send for each message, as Storm used ZeroMQ."""
    ring, send = read_frames(path), push(port, QUEUED_MESSAGES).send
    for seconds in sys.stdin:
        for items in timed_batches(row, ring, float(seconds)):
            for frame in items:
                send(frame)
        send(TASK.pack(END))


def single_receive(row: str, path: str) -> None:
    ring, recv = read_frames(path), pull(QUEUED_MESSAGES).recv

    def check() -> None:
        for laps in count():
            for frame in ring:
                if (found := recv()) != frame:
                    return finish(laps * len(ring) + ring.index(frame), *TASK.unpack_from(found))

    while True:
        check()


def batched_send(row: str, path: str, port: str) -> None:
    """One send for each batch, joined by hand, with a length before each message."""
    ring = [LENGTH.pack(len(frame)) + frame for frame in read_frames(path)]
    send = push(port, QUEUED_BATCHES).send
    for seconds in sys.stdin:
        for items in timed_batches(row, ring, float(seconds)):
            send(b"".join(items), copy=False)
        send(LENGTH.pack(TASK.size) + TASK.pack(END))


def batched_receive(row: str, path: str) -> None:
    ring, recv, unpack = read_frames(path), pull(QUEUED_BATCHES).recv, LENGTH.unpack_from

    def check() -> None:
        data, offset, size = b"", 0, 0
        for laps in count():
            for frame in ring:
                if offset == size:
                    data = recv()
                    offset, size = 0, len(data)
                (length,) = unpack(data, offset)
                start = offset + 4
                offset = start + length
                if (found := data[start:offset]) != frame:
                    return finish(laps * len(ring) + ring.index(frame), *TASK.unpack_from(found))

    while True:
        check()


if __name__ == "__main__":
    style, role, *arguments = sys.argv[1:]
    globals()[f"{style}_{role}"](*arguments)
