"""The kit's own sockets, all on loopback, through which it sees what a transport does on TCP."""

import socket
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

from twisted.internet.protocol import Factory, Protocol
from twisted.protocols import portforward

from txstorm.interfaces import IConnection
from txstorm.testing.conformance.bench import HOST, Bench
from txstorm.testing.conformance.resources import addresses_on
from txstorm.testing.conformance.rules import CannotRun, NotApplicable
from txstorm.transport.stream import quiet_factory


def network_hosts(server: IConnection) -> set[str]:
    if hosts := addresses_on(server.port):
        return hosts
    raise NotApplicable("it is not a network transport")


def require_tcp(server: IConnection) -> None:
    if not addresses_on(server.port, socket.SOCK_STREAM):
        raise CannotRun("the kit can watch only TCP, and this server has no TCP socket")


@asynccontextmanager
async def hanging_up(bench: Bench, times: list[float]) -> AsyncIterator[int]:
    """Yield the port of a server that adds the time of each connection to `times`, and ends it."""

    class HangUp(Protocol):
        transport: Any

        def connectionMade(self) -> None:
            times.append(bench.reactor.seconds())
            self.transport.abortConnection()

    async with _listening(bench, quiet_factory(HangUp)) as port:
        yield port


@asynccontextmanager
async def recording(bench: Bench, server: IConnection, heard: bytearray) -> AsyncIterator[int]:
    """Yield the port of a relay to `server`, which adds to `heard` what passes either way."""
    require_tcp(server)

    class Recorder(portforward.Proxy):
        def dataReceived(self, data: bytes) -> None:
            heard.extend(data)
            portforward.Proxy.dataReceived(self, data)

    class ToServer(Recorder, portforward.ProxyClient): ...

    class Dialler(portforward.ProxyClientFactory):
        protocol = ToServer

    class FromClient(Recorder, portforward.ProxyServer):
        clientProtocolFactory = Dialler

    relay: Any = portforward.ProxyFactory(HOST, server.port)
    relay.protocol = FromClient
    async with _listening(bench, relay) as port:
        yield port


@asynccontextmanager
async def _listening(bench: Bench, factory: Factory[Any]) -> AsyncIterator[int]:
    listener = bench.reactor.listenTCP(0, factory, interface=HOST)
    yield listener.getHost().port
    await bench.term()  # First, so that no client goes on dialling a port that is given back.
    await bench.wait(listener.stopListening(), "the kit's own server to stop")
    await bench.pause(0.01)
