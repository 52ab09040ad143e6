"""What is sent arrives, and what cannot be sent is refused."""

from dataclasses import dataclass
from random import Random
from typing import Any

from zope.interface import Invalid, implementer
from zope.interface.verify import verifyObject

from txstorm.config import KIB, MIB, Settings
from txstorm.errors import MessageTooLarge, WrongDirection
from txstorm.interfaces import ConnectionStatus, IConnection, ITaskMessage
from txstorm.testing.conformance.bench import HOST, Awaited, Bench, at_once, case, raises
from txstorm.testing.conformance.rules import Rule, Violation, require
from txstorm.testing.conformance.traffic import Ledger, carry, numbered, receive, send
from txstorm.transport import TaskMessage


@implementer(ITaskMessage)
@dataclass
class _ForeignMessage:
    task: int
    message: bytes

    def serialize(self) -> bytes:
        return self.task.to_bytes(2, signed=True) + self.message


@case(Rule.ENDS)
async def one_message(bench: Bench) -> None:
    context = bench.default_context()
    server = await bench.bind(context)
    client = await bench.link(context, server.port)
    await carry(bench, client, server, numbered(1))
    await bench.close(client)
    await bench.close(server)


@case(Rule.ENDS)
async def interfaces(bench: Bench) -> None:
    client, server = await bench.pair()
    client.send(258, b"one")
    batch = await bench.wait(server.recv(), "a message", Rule.LOSS)
    require(len(batch) == 1, f"one message arrived as {len(batch)}", Rule.ORDER)
    for interface, each in (IConnection, client), (IConnection, server), (ITaskMessage, batch[0]):
        try:
            verifyObject(interface, each, tentative=True)
        except Invalid as error:
            raise Violation(str(error)) from None
    packed = batch[0].serialize()
    require(packed == b"\x01\x02one", f"task 258's b'one' serialised as {packed!r}", Rule.SERIALIZE)
    ports = client.port, server.port
    require(client.port == server.port != 0, f"the ends have the ports {ports}", Rule.PORT)
    for end in client, server:
        require(end.status is ConnectionStatus.READY, f"a linked end is {end.status}", Rule.STATUS)
        at_once(end.when_ready(), "when_ready() of a ready end", Rule.READY)


@case(Rule.ORDER)
async def order(bench: Bench) -> None:
    client, server = await bench.pair()
    draw = Random(1)
    sent = [
        TaskMessage(number % 7 // 3, b"%06d" % number + draw.randbytes(number % 41))
        for number in range(50_000)
    ]
    await carry(bench, client, server, sent)
    singles = numbered(3000)
    await bench.together(receive(bench, server, singles), send(bench, client, singles, [1]))


@case(Rule.ORDER)
async def equal_messages(bench: Bench) -> None:
    client, server = await bench.pair()
    await carry(bench, client, server, [TaskMessage(1, b"same")] * 200)


@case(Rule.EMPTY)
async def empty_payloads(bench: Bench) -> None:
    client, server = await bench.pair()
    client.send_batch([])
    empty = TaskMessage(1, b"")
    await carry(bench, client, server, [empty], Rule.EMPTY)
    mixed = [each for full in numbered(20) for each in (empty, full, empty)]
    await carry(bench, client, server, mixed, Rule.EMPTY)


@case(Rule.ORDER)
async def large_payloads(bench: Bench) -> None:
    client, server = await bench.pair(max_frame_bytes=Settings().max_frame_bytes)
    noise = Random(2).randbytes(MIB + 1)
    sizes = [2**power + step for power in range(3, 21) for step in (-2, -1, 0, 1)]
    payloads = [*(noise[-size:] for size in sizes), noise * 17]
    # The small ones show up a large one that takes a way of its own.
    sent = [
        each
        for payload, small in zip(payloads, numbered(len(payloads)), strict=True)
        for each in (TaskMessage(1, payload), small)
    ]
    await carry(bench, client, server, sent)


@case(Rule.TASKS)
async def any_task_and_any_bytes(bench: Bench) -> None:
    client, server = await bench.pair()
    odd = [bytes([value]) * size for value in range(256) for size in (1, 4)] + [b"\r\n", b" a "]
    tasks = -1, 0, 10, 127, 128, 255, 256, 32767
    await carry(bench, client, server, [TaskMessage(task, each) for task in tasks for each in odd])


@case(Rule.ALL_OR_NONE)
async def any_iterable_of_messages(bench: Bench) -> None:
    client, server = await bench.pair()
    sent = numbered(5)
    client.send_batch(_ForeignMessage(each.task, each.message) for each in sent)
    await receive(bench, server, sent)
    reused = sent.copy()
    client.send_batch(reused)
    reused.clear()
    await receive(bench, server, sent)


@case(Rule.NO_REENTRY)
async def lone_messages_arrive_after_the_send(bench: Bench) -> None:
    client, server = await bench.pair()
    for message in numbered(30):
        await bench.wait(client.when_writable(), "when_writable()", Rule.WRITABLE)
        waiting = Awaited(server.recv(0))
        require(not waiting.fired, "recv(0) fired with nothing on its way", Rule.FLAGS)
        client.send(message.task, message.message)
        require(not waiting.fired, "a waiting recv(0) fired inside send()")
        Ledger([message]).enter(await bench.result(waiting, "a lone message", Rule.ALL_OR_NONE))


@case(Rule.FLAGS)
async def recv_flag_0_waits(bench: Bench) -> None:
    client, server = await bench.pair()
    waiting = Awaited(server.recv(0))
    await bench.pause(0.05)
    require(not waiting.fired, f"with nothing sent, recv(0) gave {waiting.result!r}")
    client.send(1, b"one")
    batch = await bench.result(waiting, "recv(0), after a send")
    await carry(bench, client, server, numbered(3))
    kept = [(each.task, each.message) for each in batch]
    require(kept == [(1, b"one")], f"after a later recv(0), the first one's batch is {kept!r}")


@case(Rule.FLAGS)
async def recv_flag_1_does_not_wait(bench: Bench) -> None:
    client, server = await bench.pair()

    def all_polled() -> bool:
        while batch := at_once(server.recv(1), "recv(1)"):
            ledger.enter(batch)
        return not ledger.missing

    nothing = at_once(server.recv(1), "recv(1)")
    require(hasattr(nothing, "__len__") and not nothing, f"an idle recv(1) gave {nothing!r}")
    ledger = Ledger(sent := numbered(50))
    client.send_batch(sent)
    await bench.until(all_polled, "recv(1) to give what was sent")


@case(Rule.ORDER)
async def several_senders(bench: Bench) -> None:
    server = await bench.bind(bench.context())
    shared = bench.context()
    clients = [await bench.link(each, server.port) for each in (shared, shared, bench.context())]
    # Long messages too, which a server must not mix up when they come in pieces.
    shares = [
        numbered(3000, task=task) + numbered(30, 50_000, 3000, task) for task in range(len(clients))
    ]
    await bench.together(
        receive(bench, server, [each for share in shares for each in share]),
        *(send(bench, client, share) for client, share in zip(clients, shares, strict=True)),
    )


@case(Rule.RECEIVERS)
async def several_receivers(bench: Bench) -> None:
    first, server = await bench.pair(receivers=3)
    second = await bench.link(bench.context(receivers=3), server.port)
    sent = [TaskMessage(number % 11 - 1, b"%d" % number) for number in range(1100)]
    ledger = Ledger(sent * 2)
    owners: dict[int, int] = {}
    waits = [Awaited(server.recv(0, receiver)) for receiver in range(3)]

    async def receive_until(missing: int) -> None:
        while ledger.missing > missing:
            await bench.until(lambda: any(each.fired for each in waits), *ledger.awaited())
            for receiver in range(3):
                while waits[receiver].fired:
                    batch = waits[receiver].value()
                    require(len(batch), "recv(0) fired with no message", Rule.FLAGS)
                    for each in batch:
                        owner = owners.setdefault(each.task, receiver)
                        require(owner == receiver, f"task {each.task} went to two receivers")
                    ledger.enter(batch)
                    waits[receiver] = Awaited(server.recv(0, receiver))

    await bench.together(receive_until(len(sent)), send(bench, first, sent))
    await bench.together(receive_until(0), send(bench, second, sent))


@case(Rule.REFUSALS)
async def bad_batches_are_refused_whole(bench: Bench) -> None:
    limit = 64 * KIB
    client, server = await bench.pair(max_frame_bytes=limit)
    refusals: list[tuple[type[Exception], str, int, Any]] = [
        (MessageTooLarge, "a payload one byte over the limit", 1, bytes(limit + 1)),
        (ValueError, "task 32768", 32768, b""),
        (ValueError, "task -2", -2, b""),
        (TypeError, "a str", 1, "text"),
        (TypeError, "None", 1, None),
    ]
    for error, what, task, payload in refusals:
        with raises(error, f"send() of {what}"):
            client.send(task, payload)
        with raises(error, f"send_batch() with {what}"):
            client.send_batch([TaskMessage(1, b"refused"), _ForeignMessage(task, payload)])
    client.send(1, bytes(limit))
    batch = await bench.wait(server.recv(0), "a payload of exactly the limit")
    require(batch[0].message != b"refused", "part of a refused batch arrived", Rule.ALL_OR_NONE)
    Ledger([TaskMessage(1, bytes(limit))]).enter(batch)


@case(Rule.DIRECTION)
async def wrong_direction(bench: Bench) -> None:
    client, server = await bench.pair()
    with raises(WrongDirection, "a client's recv()"):
        client.recv()
    with raises(WrongDirection, "a server's send()"):
        server.send(1, b"")
    with raises(WrongDirection, "a server's send_batch()"):
        server.send_batch(numbered(1))
    with raises(WrongDirection, "a server's when_writable()"):
        server.when_writable()


@case(Rule.RECV_ARGUMENTS)
async def bad_arguments(bench: Bench) -> None:
    context = bench.context()
    server = await bench.bind(context)
    for arguments in (2, 0), (-1, 0), (0, 1), (1, -1):
        with raises(ValueError, f"recv{arguments}"):
            server.recv(*arguments)
    for port in 0, -1:
        with raises(ValueError, f"connect() to port {port}", Rule.BAD_PORT):
            context.connect(bench.topology, HOST, port)
