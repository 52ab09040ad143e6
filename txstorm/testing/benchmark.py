"""Measures a transport's rate and latency, against a peer that answers over a second link.

The peer is another process, which runs this module, unless the transport cannot leave its own. It
counts what comes for the task `_BULK` and, at an empty message, answers with the count. Whatever
comes for `_ECHO` it sends back.
"""

import pickle
import secrets
import subprocess
import sys
from collections.abc import AsyncIterator, Mapping
from contextlib import AsyncExitStack, asynccontextmanager
from random import Random
from time import perf_counter
from typing import Any, TypeVar

from twisted.internet import defer
from twisted.internet.defer import Deferred
from twisted.internet.task import react
from twisted.internet.threads import deferToThread

from txstorm.config import KIB, Settings
from txstorm.errors import ConnectionClosed, TransportError
from txstorm.interfaces import IConnection, IContext
from txstorm.transport import TaskMessage, TransportFactory

T = TypeVar("T")

PATIENCE_SECONDS = 30.0
_BULK, _ECHO = 1, 2
_BATCH_BYTES, _MOST_IN_A_BATCH = 256 * KIB, 1000


class Link:
    """Our client to the peer, and the server on which it answers."""

    def __init__(self, reactor: Any, client: IConnection, server: IConnection) -> None:
        self._reactor, self._client, self._server = reactor, client, server

    async def rate(self, size: int, seconds: float) -> float:
        """Messages a second, from the first send until the peer has counted the last."""
        draw, sent = Random(0), 0
        length = min(max(_BATCH_BYTES // size, 1), _MOST_IN_A_BATCH)
        batch = [TaskMessage(_BULK, draw.randbytes(size)) for _ in range(length)]
        started = perf_counter()
        while not sent or perf_counter() - started < seconds:
            await _soon(self._reactor, self._client.when_writable(), "room to send")
            self._client.send_batch(batch)
            sent += length
        await _soon(self._reactor, self._client.when_writable(), "room to send")
        self._client.send(_BULK, b"")
        answer = await _soon(self._reactor, self._server.recv(0), "the peer's count")
        if (arrived := int(answer[0].message)) != sent * size:
            raise TransportError(f"{sent * size} bytes were sent, but {arrived} arrived")
        return sent / (perf_counter() - started)

    async def round_trips(self, size: int, seconds: float) -> list[float]:
        """The seconds that each of a series of lone messages took to come back."""
        # One deadline for them all, so that no timer is set within a round trip.
        series = Deferred.fromCoroutine(self._echo(Random(0).randbytes(size), seconds))
        return await _soon(self._reactor, series, "an echo", seconds)

    async def _echo(self, payload: bytes, seconds: float) -> list[float]:
        times: list[float] = []
        end = perf_counter() + seconds
        while not times or perf_counter() < end:
            await self._client.when_writable()
            started = perf_counter()
            self._client.send(_ECHO, payload)
            answer = await self._server.recv(0)
            times.append(perf_counter() - started)
            if [each.message for each in answer] != [payload]:
                raise TransportError("a message came back changed, or twice")
        return times


@asynccontextmanager
async def linked(reactor: Any, conf: Mapping[str, Any], one_process: bool) -> AsyncIterator[Link]:
    topology = f"benchmark-{secrets.token_hex(4)}"
    async with AsyncExitStack() as stack:
        context = await stack.enter_async_context(_context(conf))
        server = await _soon(reactor, context.bind(topology, 0), "bind()")
        if one_process:
            theirs = await stack.enter_async_context(_context(conf))
            peer = Deferred.fromCoroutine(_answer(theirs, conf, topology, server.port))
            peer.addErrback(lambda failure: failure.trap(ConnectionClosed))
        else:
            await stack.enter_async_context(_peer_process(conf, topology, server.port))
        what = "the peer to link: if this transport cannot leave its process, use --one-process"
        greeting = await _soon(reactor, server.recv(0), what)
        host = Settings.from_conf(conf).bind_host
        client = context.connect(topology, host, int(greeting[0].message))
        await _soon(reactor, client.when_ready(), "a link to the peer")
        yield Link(reactor, client, server)


@asynccontextmanager
async def _context(conf: Mapping[str, Any]) -> AsyncIterator[IContext]:
    context = TransportFactory.make_context(conf)
    try:
        yield context
    finally:
        await context.term()


@asynccontextmanager
async def _peer_process(*arguments: object) -> AsyncIterator[None]:
    command = [sys.executable, "-P", "-m", __name__]
    # In a session of its own, so that Ctrl-C reaches only us. It ends when its input does.
    process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=2, start_new_session=True)
    assert process.stdin is not None
    try:
        with process.stdin:
            pickle.dump((sys.path, arguments), process.stdin)
            process.stdin.flush()
            yield
    finally:
        try:
            await deferToThread(process.wait, PATIENCE_SECONDS)
        except subprocess.TimeoutExpired:
            process.kill()
            process.wait()


async def _answer(context: IContext, conf: Mapping[str, Any], topology: str, port: int) -> None:
    server = await context.bind(topology, 0)
    client = context.connect(topology, Settings.from_conf(conf).bind_host, port)
    client.send(_ECHO, b"%d" % server.port)
    arrived = 0
    while True:
        for each in await server.recv(0):
            if each.task == _ECHO:
                await client.when_writable()
                client.send(_ECHO, each.message)
            elif each.message:
                arrived += len(each.message)
            else:
                await client.when_writable()
                client.send(_BULK, b"%d" % arrived)
                arrived = 0


async def _soon(reactor: Any, event: Deferred[T], what: str, extra: float = 0) -> T:
    try:
        return await event.addTimeout(PATIENCE_SECONDS + extra, reactor)
    except defer.TimeoutError:
        raise TransportError(f"waited {PATIENCE_SECONDS:g} s in vain for {what}") from None


async def _be_the_peer(reactor: Any) -> None:
    sys.path[:], (conf, topology, port) = pickle.load(sys.stdin.buffer)
    async with _context(conf) as context:
        peer = Deferred.fromCoroutine(_answer(context, conf, topology, port))
        peer.addErrback(lambda failure: failure.check(ConnectionClosed) or failure.printTraceback())
        await deferToThread(sys.stdin.buffer.read)


if __name__ == "__main__":
    react(_be_the_peer)
