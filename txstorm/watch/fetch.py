"""Asks a worker for its status."""

import os
from typing import Any

import msgspec
from twisted.internet.defer import Deferred
from twisted.internet.endpoints import UNIXClientEndpoint
from twisted.internet.error import ConnectError, ConnectionRefusedError, DNSLookupError
from twisted.internet.protocol import Factory, Protocol, connectionDone
from twisted.python.failure import Failure
from twisted.web.client import Agent, ResponseFailed

from txstorm.watch.history import NoStatus
from txstorm.worker import Status

TIMEOUT = 3.0
MAX_STATUS_BYTES = 2**25


async def fetch_status(reactor: Any, source: str) -> Status:
    """`source` is HOST:PORT, or the path of a socket. Raises `NoStatus`."""
    body = _Body()
    read = _read_socket if source.startswith("/") else _read_http
    reading = Deferred.fromCoroutine(read(reactor, source, body))
    try:
        await reading.addTimeout(TIMEOUT, reactor, _raise_timeout)
        return msgspec.json.decode(body.data, type=Status)
    except msgspec.DecodeError:
        raise NoStatus("down", "its answer is no worker's status") from None
    except (DNSLookupError, ValueError):
        raise NoStatus("down", "there is no such host") from None
    except ConnectError:
        raise NoStatus("down", "its port takes no connection") from None
    except ResponseFailed:
        raise NoStatus("down", "it gave no HTTP answer: is that the port for watching?") from None


def _raise_timeout(result: object, timeout: float) -> None:
    """A cancelled request fails in many ways."""
    raise NoStatus("frozen", f"no answer in {timeout:g} s")


async def _read_socket(reactor: Any, path: str, body: "_Body") -> None:
    if not os.path.exists(path):
        raise NoStatus("starting", "it is loading the topology")
    factory = Factory.forProtocol(lambda: body)
    factory.noisy = False
    try:
        await UNIXClientEndpoint(reactor, path).connect(factory)
    except ConnectionRefusedError:
        raise NoStatus("down", "its process has ended") from None
    except ConnectError:  # Its queue of connections is full.
        raise NoStatus("frozen", "it takes no connection") from None
    await body.ended


async def _read_http(reactor: Any, address: str, body: "_Body") -> None:
    response = await Agent(reactor).request(b"GET", f"http://{address}/status".encode())
    response.deliverBody(body)
    await body.ended
    if response.code != 200:
        raise NoStatus("down", f"it answers with HTTP {response.code}")


class _Body(Protocol):
    transport: Any

    def __init__(self) -> None:
        self.data = bytearray()
        self.ended: Deferred[None] = Deferred(lambda _: self.transport.loseConnection())

    def dataReceived(self, data: bytes) -> None:
        if len(self.data) > MAX_STATUS_BYTES:
            self.transport.loseConnection()
        else:
            self.data += data

    def connectionLost(self, reason: Failure = connectionDone) -> None:
        if not self.ended.called:
            self.ended.callback(None)
