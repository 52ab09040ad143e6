"""Both ends are bounded, and those who wait for room or messages are served."""

from twisted.internet.defer import CancelledError

from txstorm.config import KIB
from txstorm.errors import BufferFull
from txstorm.testing.conformance.bench import Bench, Outcome, at_once, case
from txstorm.testing.conformance.rules import Rule, Violation
from txstorm.testing.conformance.traffic import carry, fill, numbered, receive, stall


@case(Rule.BOUNDS)
async def bounded_under_a_stalled_receiver(bench: Bench) -> None:
    client, server = await bench.pair()
    sent = await stall(bench, client, 0.25)  # Longer than TCP takes to find that there is room.
    await receive(bench, server, sent, Rule.BOUNDS)
    await carry(bench, client, server, numbered(100, task=2))


@case(Rule.BOUNDS)
async def bounded_without_a_link(bench: Bench) -> None:
    port = await bench.free_port()
    client = bench.connect(bench.context(), port)
    at_once(client.when_writable(), "when_writable() of a new client", Rule.WRITABLE)
    sent = await stall(bench, client)
    await receive(bench, await bench.bind(bench.context(), port), sent, Rule.WAITS)


@case(Rule.ANY_LENGTH)
async def a_batch_of_any_length(bench: Bench) -> None:
    client, server = await bench.pair()
    sent = numbered(20_000, 100)
    try:
        client.send_batch(sent)
    except BufferFull:
        raise Violation("an empty client refused a batch of 2 MB") from None
    await receive(bench, server, sent)


@case(Rule.ROOM)
async def each_waiting_sender_gets_room(bench: Bench) -> None:
    port = await bench.free_port()
    client = bench.connect(bench.context(), port)
    sent = await fill(bench, client)
    # Each of these is as much as fills the client.
    batches = [numbered(max(len(sent), 1), 2 * KIB, task=task) for task in (2, 3, 4)]

    async def send_when_writable(number: int) -> None:
        await bench.wait(client.when_writable(), "when_writable()", Rule.WRITABLE)
        client.send_batch(batches[number])

    async def serve() -> None:
        server = await bench.bind(bench.context(), port)
        await receive(bench, server, [each for batch in (sent, *batches) for each in batch])

    await bench.together(*map(send_when_writable, range(len(batches))), serve())


@case(Rule.CANCEL)
async def cancelling_affects_one_call(bench: Bench) -> None:
    port = await bench.free_port()
    client = bench.connect(bench.context(), port)
    sent = await fill(bench, client)
    kept = {}
    for wait in client.when_ready, client.when_writable:
        kept[wait] = Outcome(wait())
        cancelled = wait()
        cancelled.cancel()
        Outcome(cancelled)
    await receive(bench, await bench.bind(bench.context(), port), sent, Rule.WAITS)
    for outcome in kept.values():
        await bench.result(outcome, "a wait beside one that was cancelled")


@case(Rule.CANCEL_RECV)
async def cancelling_recv_loses_nothing(bench: Bench) -> None:
    client, server = await bench.pair()
    waiting = server.recv(0)
    waiting.cancel()
    await bench.fails(waiting, CancelledError, "a cancelled recv(0)")
    client.send_batch(sent := numbered(10))
    await bench.pause(0.02)  # With no receiver waiting, only the cancelled one could take them.
    await receive(bench, server, sent, Rule.CANCEL_RECV)
