"""A bare socket that blocks. No payload is copied outside the kernel, or made into an object."""

import os
import socket
import struct
import sys
from itertools import count

from link.work import BATCHES, END, finish, read_messages, report, timed_batches

TASK = struct.Struct(">h")
KERNEL_BUFFER = int(os.environ.get("KB", 5 * 2**20))


def send(row: str, path: str, port: str) -> None:
    ring, pack = read_messages(path), TASK.pack
    link = socket.create_connection(("127.0.0.1", int(port)))
    link.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
    if KERNEL_BUFFER:
        link.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, KERNEL_BUFFER)
    for seconds in sys.stdin:
        for items in timed_batches(row, ring, float(seconds)):
            link.sendmsg([part for task, payload in items for part in (pack(task), payload)])
        link.sendmsg([pack(END) + payload for _, payload in ring[: BATCHES[row]]])


def receive(row: str, path: str) -> None:
    """All payloads have one size, so a whole batch is read into one buffer and checked there."""
    ring, unpack = read_messages(path), TASK.unpack_from
    listener = socket.create_server(("127.0.0.1", 0))
    if KERNEL_BUFFER:
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, KERNEL_BUFFER)
    report(listener.getsockname()[1])
    link, _ = listener.accept()
    step = TASK.size + len(ring[0][1])
    buffer = bytearray(step * BATCHES[row])

    def check() -> None:
        offset = len(buffer)
        for laps in count():
            for task, payload in ring:
                if offset == len(buffer):
                    if link.recv_into(buffer, 0, socket.MSG_WAITALL) != len(buffer):
                        sys.exit()
                    offset = 0
                (found,) = unpack(buffer, offset)
                if found != task or not buffer.startswith(payload, offset + TASK.size):
                    return finish(laps * len(ring) + ring.index((task, payload)), found)
                offset += step

    while True:
        check()


if __name__ == "__main__":
    role, *arguments = sys.argv[1:]
    {"send": send, "receive": receive}[role](*arguments)
