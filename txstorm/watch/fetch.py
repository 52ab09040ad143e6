"""Asks a worker for its status."""

from typing import Any

import msgspec
from twisted.internet.defer import CancelledError, Deferred
from twisted.internet.defer import TimeoutError as TimedOut
from twisted.internet.endpoints import UNIXClientEndpoint
from twisted.internet.error import ConnectError, DNSLookupError
from twisted.internet.protocol import Factory, Protocol, connectionDone
from twisted.python.failure import Failure
from twisted.web.client import Agent, ResponseFailed

from txstorm.watch.status import Status

TIMEOUT = 3.0
MAX_STATUS_BYTES = 2**25


class NoStatus(Exception):
    def __init__(self, reason: str, is_silent: bool = False) -> None:
        super().__init__(reason)
        self.is_silent = is_silent


async def fetch_status(reactor: Any, source: str) -> Status:
    """`source` is HOST:PORT, or the path of a socket. Raises `NoStatus`."""
    body = _Body()
    read = _read_socket if source.startswith("/") else _read_http
    reading = Deferred.fromCoroutine(read(reactor, source, body))
    try:
        await reading.addTimeout(TIMEOUT, reactor, _raise_timeout)
        return msgspec.json.decode(body.data, type=Status)
    except TimedOut:
        raise NoStatus(f"no answer in {TIMEOUT:g} s", is_silent=True) from None
    except (DNSLookupError, ValueError) as error:
        if isinstance(error, msgspec.DecodeError):
            raise NoStatus("its answer is no worker's status") from None
        raise NoStatus("there is no such host") from None
    except (ConnectError, CancelledError):
        raise NoStatus("nothing listens there") from None
    except ResponseFailed:
        raise NoStatus("it gave no HTTP answer: is that the port for watching?") from None


def _raise_timeout(result: object, timeout: float) -> None:
    """A cancelled request fails in many ways."""
    raise TimedOut


async def _read_socket(reactor: Any, path: str, body: "_Body") -> None:
    factory = Factory.forProtocol(lambda: body)
    factory.noisy = False
    await UNIXClientEndpoint(reactor, path).connect(factory)
    await body.ended


async def _read_http(reactor: Any, address: str, body: "_Body") -> None:
    response = await Agent(reactor).request(b"GET", f"http://{address}/status".encode())
    response.deliverBody(body)
    await body.ended
    if response.code != 200:
        raise NoStatus(f"it answers with HTTP {response.code}")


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
