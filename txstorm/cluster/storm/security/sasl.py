"""Thrift's SASL transport.

Before the first call, the client names a mechanism, and the two ends trade its tokens until the
server says that it is complete. Each token follows a status byte and a length. The calls after
that are framed as usual, and are neither signed nor encrypted.
"""

import struct
from abc import ABC, abstractmethod
from collections.abc import Generator
from io import BufferedIOBase

from txstorm.cluster.storm.thrift import ThriftError
from txstorm.cluster.storm.thrift.transport import LoginError, Transport, receive
from txstorm.config import KIB
from txstorm.wire.sasl import AuthenticationError, DigestClient
from txstorm.wording import printable

SERVICE = "storm_thrift_server"

_START, _OK, _BAD, _ERROR, _COMPLETE = range(1, 6)
_HEADER = struct.Struct(">BI")
_MAX_TOKEN_BYTES = 64 * KIB
_MISMATCH = "storm.thrift.transport must be the same here as on the cluster"

Exchange = Generator[bytes, bytes, None]
"""Yields each of our tokens, is sent each of the server's, and ends once it trusts the server."""


class Sasl(Transport, ABC):
    mechanism: str
    proof: str
    """What we log in with, to name in an error."""

    @abstractmethod
    def exchange(self, host: str) -> Exchange: ...

    def log_in(self, stream: BufferedIOBase, host: str) -> None:
        exchange = self.exchange(host)
        token = next(exchange)
        _write(stream, _START, self.mechanism.encode())
        status = _OK
        while status == _OK:
            _write(stream, _OK, token)
            status, challenge = self._read(stream)
            try:
                token = exchange.send(challenge)
            except StopIteration:
                if status == _COMPLETE:
                    return
                break
            except AuthenticationError as error:
                raise LoginError(str(error)) from None
        raise LoginError(f"it did not follow {self.mechanism} to the end, and so is not trusted")

    def _read(self, stream: BufferedIOBase) -> tuple[int, bytes]:
        try:
            status, size = _HEADER.unpack(receive(stream, _HEADER.size))
        except ConnectionError:
            raise ConnectionResetError(f"it hung up on SASL: {_MISMATCH}") from None
        if not _OK <= status <= _COMPLETE or size > _MAX_TOKEN_BYTES:
            raise ThriftError(f"the reply is not SASL: {_MISMATCH}")
        body = receive(stream, size)
        if status in (_BAD, _ERROR):
            reason = printable(body.decode(errors="replace")[:200])
            if reason.startswith("Unsupported mechanism"):
                raise LoginError(f"it does not take {self.mechanism}: {_MISMATCH}")
            raise LoginError(f"it rejects {self.proof} ({reason})")
        return status, body


def _write(stream: BufferedIOBase, status: int, body: bytes) -> None:
    stream.write(_HEADER.pack(status, len(body)) + body)
    if status != _START:
        stream.flush()


class Digest(Sasl):
    mechanism = "DIGEST-MD5"

    def __init__(self, user: str, password: str, proof: str) -> None:
        self._login = user, password
        self.proof = proof

    def exchange(self, host: str) -> Exchange:
        client = DigestClient(*self._login, SERVICE)
        challenge = yield b""
        answer = yield client.respond(challenge)
        if not client.verify(answer):
            raise LoginError("it does not know our password, and so is not trusted")
