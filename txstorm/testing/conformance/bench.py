"""What a case works with: connections, and waits that know what they are waiting for."""

import random
import secrets
import socket
from collections.abc import Callable, Container, Coroutine, Iterator, Mapping
from contextlib import contextmanager, suppress
from itertools import cycle, islice
from typing import Any, NamedTuple, TypeVar, cast

from twisted.internet.defer import Deferred, FirstError, ensureDeferred, gatherResults
from twisted.internet.task import deferLater
from twisted.python.failure import Failure

from txstorm.config import KEYS, KIB, SECRET_SOURCES, SPELLINGS, with_storm_spellings
from txstorm.errors import BindError
from txstorm.interfaces import IConnection, IContext
from txstorm.testing.conformance.rules import Rule, Violation, require
from txstorm.transport import TransportFactory
from txstorm.transport.loading import prepare_context

T = TypeVar("T")

HOST = "127.0.0.1"
AMPLE_MS = 600_000
# These only make cases quick. A transport with bounds and waits of its own may ignore them.
_QUICK = {
    "min_wait_ms": 5,
    "max_wait_ms": 20,
    "low_watermark": 64 * KIB,
    "high_watermark": 128 * KIB,
    "socket_buffer_bytes": 128 * KIB,
    "batch_bytes": 32 * KIB,
}
# What the cases count on, unless they say otherwise.
_ASSUMED = {"bind_host": HOST, "receivers": 1, "flush_timeout_ms": 50}
_SECURITY_KEYS = {
    *(KEYS[name] for name in ("authentication", "secret", "insecure")),
    *(key for key in KEYS.values() if ".tls." in key),
    *SECRET_SOURCES,
}
# The kernel gives none of these to another program that asks for any port.
_QUIET_PORTS = range(20_000, 32_000)
_PORTS_IN_A_BLOCK = 100
_STEP_SECONDS = 0.002


class Case(NamedTuple):
    rule: Rule
    run: Callable[["Bench"], Coroutine[Any, Any, None]]


def case(rule: Rule) -> Callable[[Callable[["Bench"], Coroutine[Any, Any, None]]], Case]:
    return lambda run: Case(rule, run)


def _claim_ports() -> Iterator[int]:
    """Yield a block of ports in turn. Holding its first keeps any other kit off the rest."""
    firsts = _QUIET_PORTS[::_PORTS_IN_A_BLOCK]
    with socket.socket() as claim:
        for first in random.sample(firsts, len(firsts)):
            with suppress(OSError):
                claim.bind((HOST, first))
                break
        yield from cycle(range(first + 1, first + _PORTS_IN_A_BLOCK))


_own_ports = _claim_ports()


def _by_key(settings: dict[str, object]) -> dict[str, object]:
    return {KEYS[name]: value for name, value in (_QUICK | _ASSUMED | settings).items()}


def _without(conf: Mapping[str, Any], keys: Container[str]) -> dict[str, Any]:
    return {key: value for key, value in conf.items() if key not in keys}


class Bench:
    def __init__(self, reactor: Any, transport: str, conf: Mapping[str, Any]) -> None:
        self.reactor = reactor
        # Under one spelling, so that a case can replace a value.
        self.conf = _without(with_storm_spellings(conf), SPELLINGS) | {KEYS["transport"]: transport}
        self.topology = f"kit-{secrets.token_hex(4)}"
        self.waits: list[tuple[str, Rule | None]] = []
        self.progress = 0
        """Rises whenever a wait ends, so that a hang can be told from slow work."""
        self._contexts: list[IContext] = []
        self._kept: list[Any] = []  # So that the collector closes nothing that leaks.

    def context(self, **settings: object) -> IContext:
        """Make a context with the user's configuration, under `settings` by their short names."""
        return self._own(TransportFactory.make_context(self.conf | _by_key(settings)))

    def secured_context(self, **settings: object) -> IContext:
        """Make a context with no security but `settings`, whether or not it declares that."""
        return self._own(prepare_context(_without(self.conf, _SECURITY_KEYS) | _by_key(settings)))

    def default_context(self) -> IContext:
        """Make a context with the user's configuration, less any key that cases count on."""
        assumed = {KEYS[name] for name in _ASSUMED}
        return self._own(TransportFactory.make_context(_without(self.conf, assumed)))

    def _own(self, context: IContext) -> IContext:
        self._contexts.append(context)
        return context

    async def bind(self, context: IContext, port: int = 0) -> IConnection:
        server = await self.wait(context.bind(self.topology, port), "bind()", Rule.BIND)
        self._kept.append(server)
        return server

    async def bind_quietly(self, context: IContext) -> IConnection:
        """Listen on a port that will still be free after this server has closed."""
        for port in islice(_own_ports, 20):
            with suppress(BindError):
                return await self.bind(context, port)
        return await self.bind(context, next(_own_ports))

    async def free_port(self) -> int:
        server = await self.bind_quietly(self.context())
        await self.close(server)
        return server.port

    def connect(self, context: IContext, port: int, host: str = HOST) -> IConnection:
        client = context.connect(self.topology, host, port)
        self._kept.append(client)
        return client

    async def link(self, context: IContext, port: int) -> IConnection:
        client = self.connect(context, port)
        await self.wait(client.when_ready(), "when_ready(), with the server up", Rule.READY)
        return client

    async def pair(self, **settings: object) -> tuple[IConnection, IConnection]:
        """Return a linked client and its server, from contexts of their own."""
        server = await self.bind(self.context(**settings))
        return await self.link(self.context(**settings), server.port), server

    async def close(self, connection: IConnection) -> int:
        count = await self.wait(connection.close(), "close()", Rule.NOTHING_LEFT)
        require(type(count) is int and count >= 0, f"close() gave {count!r}", Rule.NOTHING_LEFT)
        return count

    async def term(self) -> None:
        """End every context that has not been ended here."""
        for context in self._contexts[::-1]:
            await self.wait(context.term(), "term()", Rule.TERM)
        self._kept += self._contexts
        self._contexts = []

    async def wait(self, event: Deferred[T], what: str, rule: Rule | None = None) -> T:
        require(isinstance(event, Deferred), f"{what} gave {event!r}, not a Deferred", rule)
        with self._waiting(what, rule):
            return await event

    async def result(self, outcome: "Awaited", what: str, rule: Rule | None = None) -> Any:
        await self.until(lambda: outcome.fired, what, rule)
        return outcome.value()

    async def until(
        self, condition: Callable[[], object], what: str, rule: Rule | None = None
    ) -> None:
        with self._waiting(what, rule):
            while not condition():
                await self.pause()

    async def turn(self) -> None:
        await self.wait(deferLater(self.reactor, 0), "the reactor")

    async def pause(self, seconds: float = _STEP_SECONDS) -> None:
        """Sleep in short steps, so that a busy machine gives the transport no fewer turns."""
        for _ in range(round(seconds / _STEP_SECONDS)):
            await deferLater(self.reactor, _STEP_SECONDS)

    async def soon(self, condition: Callable[[], object], seconds: float) -> bool:
        """Whether `condition` comes true within `seconds`. It is no fault if it does not."""
        for _ in range(round(seconds / _STEP_SECONDS)):
            if condition():
                break
            self.progress += 1
            await self.pause()
        return bool(condition())

    async def fails(
        self, error: type[Exception], event: Deferred[Any], what: str, rule: Rule | None = None
    ) -> None:
        outcome = Awaited(event)
        await self.until(lambda: outcome.fired, f"{what} to fail", rule)
        require(
            isinstance(outcome.result, Failure) and outcome.result.check(error),
            f"{what} gave {outcome.result!r}, and did not fail with {error.__name__}",
            rule,
        )

    async def together(self, *work: Coroutine[Any, Any, None]) -> None:
        """Run all of `work` at once, and raise the first error at once."""
        try:
            await gatherResults([ensureDeferred(each) for each in work], consumeErrors=True)
        except FirstError as first:
            first.subFailure.raiseException()

    @contextmanager
    def _waiting(self, what: str, rule: Rule | None) -> Iterator[None]:
        self.waits.append((what, rule))
        try:
            yield
        finally:
            self.waits.remove((what, rule))
            self.progress += 1


class Awaited:
    """Takes a Deferred's result, if and when it has one. `called` is true too soon in a chain."""

    def __init__(self, event: Deferred[Any]) -> None:
        self.fired = False
        self.result: Any = None
        event.addBoth(self._take)

    def value(self) -> Any:
        if isinstance(self.result, Failure):
            self.result.raiseException()
        return self.result

    def _take(self, result: object) -> None:
        self.fired, self.result = True, result


def at_once(event: Deferred[T], what: str, rule: Rule | None = None) -> T:
    outcome = Awaited(event)
    require(outcome.fired, f"{what} did not fire at once", rule)
    return cast(T, outcome.value())


@contextmanager
def raises(error: type[Exception], what: str, rule: Rule | None = None) -> Iterator[None]:
    try:
        yield
    except error:
        return
    except Exception as other:
        raise Violation(f"{what} raised {other!r}, not {error.__name__}", rule) from other
    raise Violation(f"{what} did not raise {error.__name__}", rule)
