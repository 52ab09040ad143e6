"""Both ends are bounded, and those who wait for room or messages are served.

The optional reports of backpressure and load are checked here too.
"""

import gc
import tracemalloc
from typing import Any

from twisted.internet.defer import CancelledError

from txstorm.config import KIB, MIB, Settings
from txstorm.errors import BufferFull, ConnectionClosed
from txstorm.interfaces import IReportedClient, IReportingServer
from txstorm.testing.conformance.bench import Awaited, Bench, at_once, case
from txstorm.testing.conformance.rules import NotApplicable, Rule, Violation, require
from txstorm.testing.conformance.traffic import (
    UNBOUNDED_BYTES,
    carry,
    fill,
    numbered,
    receive,
    stall,
)

_ROUND_BYTES = 2 * MIB
_PAYLOAD_BYTES = 16 * KIB
_VERSION = Settings().storm_version  # Old ones are sent no reports.


@case(Rule.BOUNDS)
async def bounded_under_a_stalled_receiver(bench: Bench) -> None:
    client, server = await bench.pair()
    sent = await stall(bench, client, 0.25)  # Longer than TCP takes to find that there is room.
    await receive(bench, server, sent, Rule.BOUNDS)
    await carry(bench, client, server, numbered(100, task=2))


@case(Rule.BOUNDS)
async def every_stalled_sender_flows_again(bench: Bench) -> None:
    server = await bench.bind(bench.context())
    sent = []
    for task in 1, 2, 3:
        sent += await stall(bench, await bench.link(bench.context(), server.port), task=task)
    await receive(bench, server, sent, Rule.BOUNDS)


@case(Rule.BOUNDS)
async def memory_stays_flat(bench: Bench) -> None:
    """Buffers may grow at first, so it ends at the first round of traffic that leaves no more."""
    client, server = await bench.pair()
    gc.freeze()  # So that each collection is quick.
    tracemalloc.start()
    try:
        held = 0
        for _ in range(UNBOUNDED_BYTES // _ROUND_BYTES):
            count = _ROUND_BYTES // _PAYLOAD_BYTES
            await carry(bench, client, server, numbered(count, _PAYLOAD_BYTES))
            gc.collect()
            before, (held, _) = held, tracemalloc.get_traced_memory()
            if held - before < _ROUND_BYTES // 32:
                return
    finally:
        tracemalloc.stop()
        gc.unfreeze()
    raise Violation(
        f"memory grew all the while that {UNBOUNDED_BYTES // MIB} MiB were sent and received, by "
        f"{held // MIB} MiB: it keeps what it has delivered"
    )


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
        kept[wait] = Awaited(wait())
        cancelled = wait()
        cancelled.cancel()
        Awaited(cancelled)
    await receive(bench, await bench.bind(bench.context(), port), sent, Rule.WAITS)
    for outcome in kept.values():
        await bench.result(outcome, "a wait beside one that was cancelled")


@case(Rule.CANCEL_RECV)
async def cancelling_recv_loses_nothing(bench: Bench) -> None:
    client, server = await bench.pair()
    waiting = server.recv(0)
    waiting.cancel()
    await bench.fails(CancelledError, waiting, "a cancelled recv(0)")
    client.send_batch(sent := numbered(10))
    await bench.pause(0.02)  # With no receiver waiting, only the cancelled one could take them.
    await receive(bench, server, sent, Rule.CANCEL_RECV)


@case(Rule.BACKPRESSURE)
async def backpressure_reports(bench: Bench) -> None:
    client, server = await _reporting_pair(bench)
    heard = Awaited(client.when_reported())
    server.report_backpressure([1, 2], [3])
    await bench.until(lambda: client.backpressured == {1, 2}, "tasks 1 and 2 to be flagged")
    await bench.result(heard, "when_reported(), after a report", Rule.REPORTED)
    await carry(bench, client, server, numbered(3, task=1))
    server.report_backpressure([3], [1, 2])
    await bench.until(lambda: client.backpressured == {3}, "only task 3 to be flagged")
    late: Any = await bench.link(bench.context(storm_version=_VERSION), server.port)
    await bench.until(lambda: late.backpressured == {3}, "a later client to hear the report")


@case(Rule.LOAD)
async def load_reports(bench: Bench) -> None:
    client, server = await _reporting_pair(bench)
    server.report_load({1: 0.5, 2: 1.0})
    await bench.until(lambda: client.loads == {1: 0.5, 2: 1.0}, "the client to have the loads")


@case(Rule.REPORTS_END)
async def reports_end_with_their_link(bench: Bench) -> None:
    client, server = await _reporting_pair(bench)
    server.report_backpressure([1], [])
    server.report_load({1: 1.0})
    await bench.until(lambda: client.backpressured and client.loads, "both reports", Rule.LOAD)
    heard = Awaited(client.when_reported())
    await bench.close(server)
    await bench.result(heard, "when_reported(), after the link ended", Rule.REPORTED)
    require(not (client.backpressured or client.loads), "a report was kept after its link ended")
    waiting = client.when_reported()
    await bench.close(client)
    for each in waiting, client.when_reported():
        await bench.fails(ConnectionClosed, each, "when_reported() and close()", Rule.REPORTED)


async def _reporting_pair(bench: Bench) -> tuple[Any, Any]:
    client, server = await bench.pair(storm_version=_VERSION)
    if not (IReportedClient.providedBy(client) and IReportingServer.providedBy(server)):
        raise NotApplicable("it has no reports, which are optional")
    await carry(bench, client, server, numbered(1))  # Now the server knows of the link too.
    return client, server
