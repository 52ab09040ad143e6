"""Messages a second over one loopback TCP link between two processes.

Every sender walks the same ring of distinct (task, 100-byte payload) pairs for a fixed time, makes
each pair into what its library sends, and ends with a message to task 0. Every receiver gets each
message's task as an int and its payload as bytes, and compares both with the ring, so content and
order are checked. The counts must agree too. The clock runs from the first send to the last check.

txstorm        The netty transport through its public API, with default settings: a `TaskMessage`
               for each message, and `send_batch` for each thousand.
pyzmq          PUSH/PULL with one send for each message, a 16-bit task and then the payload, as
               Storm used ZeroMQ.
pyzmq batched  PUSH/PULL with a thousand messages packed by hand into each send, each behind a
               task and a length, and split again by the receiver.

The pyzmq sockets block, with no event loop, and have deep queues and large kernel buffers.

Run `python benchmarks/link.py` to measure the txstorm that is installed.
"""

import json
import struct
import subprocess
import sys
import time
from collections.abc import Iterator
from itertools import cycle, repeat
from statistics import median
from typing import Any

SECONDS = 1.0
BATCH = 1000
RING = [(1 + number % 16, b"%0100d" % number) for number in range(10 * BATCH)]
END = 0

TASK = struct.Struct(">h")
HEADER = struct.Struct(">hi")


def report(**fields: float) -> None:
    print(json.dumps(fields), flush=True)


def timed_batches() -> Iterator[list[tuple[int, bytes]]]:
    batches = cycle([RING[start : start + BATCH] for start in range(0, len(RING), BATCH)])
    count = 0
    started = time.monotonic()
    while time.monotonic() < started + SECONDS:
        yield next(batches)
        count += BATCH
    yield [(END, b"")]
    report(started=started, count=count)


def finish(laps: int, expected: tuple[int, bytes], task: int) -> None:
    """Handle the first message that is not the ring's next, which must be the end."""
    ended = time.monotonic()
    count = laps * len(RING) + RING.index(expected)
    if task != END:
        raise SystemExit(f"message {count} is not the one that was sent")
    report(ended=ended, count=count)


def txstorm_send(port: int) -> None:
    from twisted.internet.task import react

    from txstorm.transport import TaskMessage, TransportFactory

    async def send(reactor: object) -> None:
        context = TransportFactory.make_context({})
        client = context.connect("link", "127.0.0.1", port)
        await client.when_ready()
        for batch in timed_batches():
            await client.when_writable()
            client.send_batch([TaskMessage(task, payload) for task, payload in batch])
        await context.term()

    react(send)


def txstorm_receive() -> None:
    from twisted.internet.task import react

    from txstorm.transport import TransportFactory

    async def receive(reactor: object) -> None:
        context = TransportFactory.make_context({})
        server = await context.bind("link", 0)
        report(port=server.port)
        expected, count = cycle(RING), 0
        while True:
            batch = await server.recv(0)
            for each, (task, payload) in zip(batch, expected, strict=False):
                if each.task != task or each.message != payload:
                    finish((count + batch.index(each)) // len(RING), (task, payload), each.task)
                    return await context.term()
            count += len(batch)

    react(receive)


def zmq_socket(kind: str, queue: int) -> Any:
    import zmq

    socket: Any = zmq.Context.instance().socket(getattr(zmq, kind))
    socket.hwm = queue
    socket.sndbuf = socket.rcvbuf = 5 * 2**20
    return socket


def zmq_push(port: int, queue: int) -> Any:
    socket = zmq_socket("PUSH", queue)
    socket.connect(f"tcp://127.0.0.1:{port}")
    return socket


def zmq_pull(queue: int) -> Any:
    socket = zmq_socket("PULL", queue)
    report(port=socket.bind_to_random_port("tcp://127.0.0.1"))
    return socket


def pyzmq_send(port: int) -> None:
    socket = zmq_push(port, 100 * BATCH)
    send, pack = socket.send, TASK.pack
    for batch in timed_batches():
        for task, payload in batch:
            send(pack(task) + payload)
    socket.context.destroy()


def pyzmq_receive() -> None:
    recv, unpack = zmq_pull(100 * BATCH).recv, TASK.unpack_from
    for laps, ring in enumerate(repeat(RING)):
        for task, payload in ring:
            data = recv()
            (found,) = unpack(data)
            if found != task or data[2:] != payload:
                return finish(laps, (task, payload), found)


def pyzmq_batched_send(port: int) -> None:
    socket = zmq_push(port, 100)
    pack = HEADER.pack
    for batch in timed_batches():
        packed = b"".join([pack(task, len(payload)) + payload for task, payload in batch])
        socket.send(packed, copy=False)
    socket.context.destroy()


def pyzmq_batched_receive() -> None:
    recv, unpack = zmq_pull(100).recv, HEADER.unpack_from
    data, offset, size = b"", 0, 0
    for laps, ring in enumerate(repeat(RING)):
        for task, payload in ring:
            if offset == size:
                data = recv()
                offset, size = 0, len(data)
            found, length = unpack(data, offset)
            start = offset + 6
            offset = start + length
            if found != task or data[start:offset] != payload:
                return finish(laps, (task, payload), found)


CONTENDERS = {
    "txstorm": (txstorm_send, txstorm_receive),
    "pyzmq": (pyzmq_send, pyzmq_receive),
    "pyzmq batched": (pyzmq_batched_send, pyzmq_batched_receive),
}


def rate(name: str) -> float:
    # By path, so that the children import the installed txstorm and not a checkout's.
    command = [sys.executable, __file__, name]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as receiver:
        try:
            assert receiver.stdout is not None
            port = json.loads(receiver.stdout.readline())["port"]
            sent = json.loads(subprocess.check_output([*command, str(port)], timeout=60))
            received = json.loads(receiver.communicate(timeout=60)[0])
        finally:
            receiver.kill()
    if received["count"] != sent["count"]:
        raise RuntimeError(f"{name} delivered {received['count']} of {sent['count']} messages")
    return float(sent["count"] / (received["ended"] - sent["started"]))


def measure(rounds: int) -> dict[str, list[float]]:
    """Return each contender's rates. They take turns, so that noise falls on all alike."""
    rates: dict[str, list[float]] = {name: [] for name in CONTENDERS}
    for _ in range(rounds):
        for name, results in rates.items():
            results.append(rate(name))
    return rates


def main(name: str | None = None, port: str | None = None) -> None:
    if name is None:
        medians = {each: median(rates) for each, rates in measure(3).items()}
        for each, result in medians.items():
            print(f"{each:14} {result:12,.0f} messages/s {result / medians['pyzmq']:5.1f}x")
        return
    send, receive = CONTENDERS[name]
    if port is None:
        receive()
    else:
        send(int(port))


if __name__ == "__main__":
    main(*sys.argv[1:])
