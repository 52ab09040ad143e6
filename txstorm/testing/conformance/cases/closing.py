"""Closing delivers what it can, counts the rest, and leaves nobody waiting and nothing behind.

A library may keep something for the life of a context, or of the process. So a case that looks for
leaks does its work once before it starts to count.
"""

import gc
from functools import partial

from txstorm.config import KIB
from txstorm.errors import BindError, ConnectionClosed
from txstorm.interfaces import ConnectionStatus, IConnection, IContext
from txstorm.testing.conformance.bench import AMPLE_MS, Awaited, Bench, case, raises
from txstorm.testing.conformance.resources import Resources, describe
from txstorm.testing.conformance.rules import Rule, Violation, require
from txstorm.testing.conformance.traffic import carry, fill, numbered, receive, stall

# A library's own threads may still be closing things. A timer has no such excuse.
_TIMER_SECONDS, _THREAD_SECONDS = 0.02, 1.0
_RETRY_MS = 2000


@case(Rule.FLUSH)
async def close_with_data_pending(bench: Bench) -> None:
    for sent in numbered(3), numbered(8000, KIB):
        client, server = await bench.pair(flush_timeout_ms=AMPLE_MS)
        client.send_batch(sent)
        closing = Awaited(client.close())
        await bench.pause(0.03)  # A receiver that is late has still not run out of time.
        if closing.fired:
            require(closing.value() == 0, f"close() discarded {closing.result} with time left")
        await receive(bench, server, sent, Rule.FLUSH)
        count = await bench.result(closing, "close(), with everything received")
        require(count == 0, f"everything arrived, but close() counted {count!r} as discarded")


@case(Rule.FLUSH)
async def close_with_a_stalled_receiver(bench: Bench) -> None:
    client, _ = await bench.pair()
    sent = await stall(bench, client)
    count = await bench.wait(client.close(), "close(), with a flush timeout of 50 ms")
    # How much was written cannot be seen from outside.
    require(count in range(len(sent) + 1), f"of {len(sent)} sent, close() counted {count!r}")


@case(Rule.FLUSH)
async def close_without_a_link(bench: Bench) -> None:
    client = bench.connect(bench.context(), await bench.free_port())
    client.send_batch(numbered(25))
    count = await bench.close(client)
    require(count == 25, f"25 messages were never written, but close() counted {count}")


@case(Rule.SERVER_CLOSE)
async def close_counts_what_was_not_received(bench: Bench) -> None:
    # Only receiving would show that they have come, so a slow machine gets further tries.
    for seconds in 0.02, 0.2, 2:
        client, server = await bench.pair()
        await carry(bench, client, server, numbered(3))
        client.send_batch(numbered(5))
        await bench.soon(lambda: False, seconds)
        if (count := await bench.close(server)) >= 5:
            break
    require(count == 5, f"5 messages were never received, but close() counted {count}")
    again = await bench.close(server)
    require(again == count, f"close() gave {count}, then {again}", Rule.CLOSE_AGAIN)


@case(Rule.SERVER_CLOSE)
async def close_frees_the_port(bench: Bench) -> None:
    context = bench.context()
    server = await bench.bind_quietly(context)
    for _ in range(3):
        client = await bench.link(bench.context(), server.port)
        await carry(bench, client, server, numbered(1))
        await bench.close(server)
        try:
            server = await bench.bind(context, server.port)
        except BindError as error:
            raise Violation(f"after close() had fired, the port was not free: {error}") from None


@case(Rule.CLOSE_AGAIN)
async def close_twice(bench: Bench) -> None:
    linked, server = await bench.pair()
    holding = bench.connect(bench.context(), await bench.free_port())
    holding.send_batch(numbered(7))
    for end in holding, linked, server:
        closings = [end.close(), end.close()]
        counts = [await bench.wait(each, "close(), called twice") for each in closings]
        counts.append(await bench.wait(end.close(), "close() of what is closed"))
        require(counts[0] == counts[1] == counts[2], f"three calls of close() gave {counts}")


@case(Rule.WAITS_FAIL)
async def close_fails_those_who_wait(bench: Bench) -> None:
    client = bench.connect(bench.context(), await bench.free_port())
    await fill(bench, client)
    server = await bench.bind(bench.context())
    ready, writable, receiving = client.when_ready(), client.when_writable(), server.recv(0)
    await bench.close(client)
    await bench.close(server)
    fails = partial(bench.fails, ConnectionClosed)
    await fails(ready, "when_ready() of a client that then closed")
    await fails(writable, "when_writable() of a full client that then closed")
    await fails(receiving, "recv(0) of a server that then closed", Rule.RECV_FAILS)
    await fails(client.when_ready(), "when_ready() of a closed client")
    await fails(client.when_writable(), "when_writable() of a closed client")
    await fails(server.when_ready(), "when_ready() of a closed server")
    await fails(server.recv(0), "recv(0) of a closed server", Rule.RECV_FAILS)
    await fails(server.recv(1), "recv(1) of a closed server", Rule.RECV_FAILS)


@case(Rule.CLOSED)
async def closed_for_good(bench: Bench) -> None:
    linked, server = await bench.pair()
    port = await bench.free_port()
    unlinked = bench.connect(bench.context(), port)
    ends = [linked, unlinked, bench.connect(bench.context(), server.port), server]
    for end in ends:
        closing = end.close()
        _require_closed(end, "straight after close()")
        if end is not server:
            with raises(ConnectionClosed, "send() after close()", Rule.REFUSALS):
                end.send(1, b"late")
        await bench.wait(closing, "close()", Rule.NOTHING_LEFT)
    await bench.bind(bench.context(), port)
    await bench.pause(0.04)
    for end in ends:
        _require_closed(end, "some time after close()")


@case(Rule.TERM)
async def term_closes_everything(bench: Bench) -> None:
    bystander, its_server = await bench.pair()
    context = bench.context()
    server = await bench.bind_quietly(context)
    ends = [
        server,
        await bench.link(context, server.port),
        bench.connect(context, await bench.free_port()),
        bench.connect(context, server.port),
    ]
    await bench.wait(context.term(), "term()")
    for end in ends:
        _require_closed(end, "after term()")
    await bench.bind(bench.context(), server.port)
    await bench.wait(context.term(), "a second term()")
    await carry(bench, bystander, its_server, numbered(1))


def _require_closed(end: IConnection, when: str) -> None:
    require(end.status is ConnectionStatus.CLOSED, f"{when}, the status is {end.status}")


@case(Rule.NOTHING_LEFT)
async def close_leaves_nothing(bench: Bench) -> None:
    contexts = _contexts(bench)

    async def use_and_close() -> None:
        for end in await _use(bench, *contexts):
            await bench.close(end)

    await use_and_close()
    await bench.pause(_TIMER_SECONDS)
    before = Resources.now(bench.reactor)
    await use_and_close()
    await _require_no_more(bench, before, "after close()")


@case(Rule.NOTHING_LEFT)
async def term_leaves_nothing(bench: Bench) -> None:
    timers = Resources.now(bench.reactor).timers
    await _use(bench, *_contexts(bench))
    await bench.term()
    await bench.pause(_TIMER_SECONDS)
    before = Resources.now(bench.reactor)._replace(timers=timers)
    await _use(bench, *_contexts(bench))
    await bench.term()
    await _require_no_more(bench, before, "after term()")


def _contexts(bench: Bench) -> tuple[IContext, IContext]:
    """One whose timers are too long to run out unseen, and one that soon gives up a flush."""
    slow = bench.context(flush_timeout_ms=AMPLE_MS, min_wait_ms=_RETRY_MS, max_wait_ms=_RETRY_MS)
    return slow, bench.context()


async def _use(bench: Bench, slow: IContext, hasty: IContext) -> list[IConnection]:
    """Return open connections in every state, with others closed along the way."""
    gone = await bench.bind_quietly(slow)
    bereft = await bench.link(slow, gone.port)
    await bench.close(gone)
    server = await bench.bind(slow)
    refused = Awaited(slow.bind(bench.topology, server.port))
    await bench.until(lambda: refused.fired, "a second bind() of one port", Rule.BIND_ERROR)
    idle, busy = await bench.link(hasty, server.port), await bench.link(hasty, server.port)
    await carry(bench, idle, server, numbered(10))
    await bench.close(await bench.link(slow, server.port))
    for port in server.port, gone.port:
        await bench.close(bench.connect(slow, port))
    retrying, holding = bench.connect(slow, gone.port), bench.connect(hasty, gone.port)
    holding.send_batch(numbered(10))
    await bench.pause(0.01)
    await fill(bench, busy)
    return [busy, holding, retrying, bereft, bench.connect(hasty, server.port), server, idle]


async def _require_no_more(bench: Bench, before: Resources, when: str) -> None:
    now = partial(Resources.now, bench.reactor)
    if not await bench.soon(lambda: len(now().timers) <= len(before.timers), _TIMER_SECONDS):
        raise Violation(f"{when}, it left {describe(now().timers)}")
    gc.collect()  # Twisted leaves the socket of a listen that failed to the collector.
    if not await bench.soon(lambda: now().held.keys() <= before.held.keys(), _THREAD_SECONDS):
        left = [name for key, name in now().held.items() if key not in before.held]
        require(not left, f"{when}, it left {describe(left)}")
