"""A bare socket that blocks. No payload is copied outside the kernel, or made into an object."""

import socket
import sys
from itertools import count

from link.work import BATCHES, END, TASK, finish, read_frames, report, timed_batches


def send(row: str, path: str, port: str) -> None:
    ring = read_frames(path)
    link = socket.create_connection(("127.0.0.1", int(port)))
    link.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
    for seconds in sys.stdin:
        for items in timed_batches(row, ring, float(seconds)):
            link.sendmsg(items)
        link.sendmsg([TASK.pack(END).ljust(len(ring[0]))] * BATCHES[row])


def receive(row: str, path: str) -> None:
    """All payloads have one size, so a whole batch is read into one buffer and checked there."""
    ring = read_frames(path)
    listener = socket.create_server(("127.0.0.1", 0))
    report(listener.getsockname()[1])
    link, _ = listener.accept()
    step = len(ring[0])
    buffer = bytearray(step * BATCHES[row])

    def check() -> None:
        offset = len(buffer)
        for laps in count():
            for frame in ring:
                if offset == len(buffer):
                    if link.recv_into(buffer, 0, socket.MSG_WAITALL) != len(buffer):
                        sys.exit()
                    offset = 0
                if not buffer.startswith(frame, offset):
                    (task,) = TASK.unpack_from(buffer, offset)
                    return finish(laps * len(ring) + ring.index(frame), task)
                offset += step

    while True:
        check()


if __name__ == "__main__":
    role, *arguments = sys.argv[1:]
    {"send": send, "receive": receive}[role](*arguments)
