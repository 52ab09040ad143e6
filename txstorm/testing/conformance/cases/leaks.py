"""Nothing is left behind.

A library may keep something for the life of a context, or of the process. So each case does its
work once before it starts to count.
"""

import gc

from txstorm.interfaces import IConnection, IContext
from txstorm.testing.conformance.bench import AMPLE_MS, Bench, Outcome, case
from txstorm.testing.conformance.resources import Resources, describe
from txstorm.testing.conformance.rules import Rule, Violation, require
from txstorm.testing.conformance.traffic import carry, fill, numbered

# A library's own threads may still be closing things. A timer has no such excuse.
_TIMER_SECONDS, _THREAD_SECONDS = 0.02, 1.0
_RETRY_MS = 2000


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
    refused = Outcome(slow.bind(bench.topology, server.port))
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
    def now() -> Resources:
        return Resources.now(bench.reactor)

    if not await bench.soon(lambda: len(now().timers) <= len(before.timers), _TIMER_SECONDS):
        raise Violation(f"{when}, it left {describe(now().timers)}")
    gc.collect()  # Twisted leaves the socket of a listen that failed to the collector.
    if not await bench.soon(lambda: now().held.keys() <= before.held.keys(), _THREAD_SECONDS):
        left = [name for key, name in now().held.items() if key not in before.held]
        require(not left, f"{when}, it left {describe(left)}")
