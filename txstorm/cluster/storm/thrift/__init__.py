"""Storm's Thrift structs as bytes, and calls to its daemons. Whatever is read has a bound."""

import gzip
import socket
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from io import BufferedIOBase, BytesIO
from typing import Any

from txstorm.cluster.storm.thrift import storm
from txstorm.cluster.storm.thrift.binary import I32, Decoder, encode
from txstorm.cluster.storm.thrift.transport import OPEN, Transport, receive
from txstorm.config import MIB
from txstorm.errors import TxStormError
from txstorm.wire import zstd

__all__ = ["CallError", "Refusal", "ThriftError", "connect", "pack", "storm", "unpack"]

MAX_BYTES = 32 * MIB

# How each kind of message starts, in version 1 of the protocol.
_CALL, _REPLY, _EXCEPTION = (b"\x80\x01\x00" + bytes([kind]) for kind in (1, 2, 3))


class ThriftError(TxStormError, ValueError):
    """The bytes are not what Storm writes."""


class CallError(TxStormError):
    """A daemon answered that a call failed."""


class Refusal(CallError):
    """It says why, as with a name that is in use."""


def pack(value: Any) -> bytes:
    """A struct for ZooKeeper: gzip around Thrift's binary protocol, which Storm 3 reads too."""
    return gzip.compress(encode(type(value), value))


def unpack(kind: Any, data: bytes) -> Any:
    """A struct from ZooKeeper, where Storm 2 writes gzip and Storm 3 zstd."""
    if zstd.is_compressed(data):
        try:
            plain = zstd.decompress(data, MAX_BYTES)
        except zstd.ZstdError as error:
            raise ThriftError(str(error)) from None
    else:
        with _reading("gzip"):
            plain = gzip.GzipFile(fileobj=BytesIO(data)).read(MAX_BYTES + 1)
    if len(plain) > MAX_BYTES:
        raise ThriftError(f"the data unpacks to over {MAX_BYTES} bytes")
    with _reading(kind.__name__):
        return Decoder(plain).read(kind)


@contextmanager
def connect(
    host: str, port: int, timeout: float, transport: Transport = OPEN
) -> Iterator[Callable[..., Any]]:
    """Gives a function that takes the name of one of `storm.CALLS`, and then its arguments.

    Both block, and may raise OSError, ThriftError, CallError or LoginError.
    """
    with (
        socket.create_connection((host, port), timeout) as plain,
        transport.wrap(plain, host) as link,
        link.makefile("rwb") as stream,
    ):
        transport.log_in(stream, host)
        yield partial(_call, stream, not transport.is_tls)


def _call(stream: BufferedIOBase, is_framed: bool, name: str, *arguments: object) -> Any:
    request_kind, reply_kind = storm.CALLS[name]
    request = encode(request_kind, request_kind(*arguments))
    message = _CALL + encode(str, name) + encode(I32, 0) + request
    stream.write(encode(bytes, message) if is_framed else message)
    stream.flush()
    read = _bounded_reader(stream)
    if is_framed:
        read = BytesIO(read(int.from_bytes(receive(stream, 4)))).read
    with _reading(f"a reply to {name}"):
        start, body = read(4), Decoder(read)
        if start not in (_REPLY, _EXCEPTION) or (body.read(str), body.read(I32)) != (name, 0):
            raise ValueError("it has the wrong header")
        if start == _EXCEPTION:
            raise CallError(body.read(storm.Problem).message)
        reply = body.read(reply_kind)
    if problem := reply.problem_1 or reply.problem_2 or reply.problem_3:
        raise Refusal(problem.message)
    if hasattr(reply, "result") and reply.result is None:
        raise CallError(f"{name} gave no result")
    return getattr(reply, "result", None)


def _bounded_reader(stream: BufferedIOBase) -> Callable[[int], bytes]:
    left = MAX_BYTES

    def read(size: int) -> bytes:
        nonlocal left
        if not 0 <= size <= left:
            raise ThriftError(f"the reply is not Thrift, or is over {MAX_BYTES} bytes")
        left -= size
        return receive(stream, size)

    return read


@contextmanager
def _reading(what: str) -> Iterator[None]:
    try:
        yield
    except (EOFError, RecursionError, ValueError, gzip.BadGzipFile, zlib.error) as error:
        raise ThriftError(f"the data is not {what}: {error}") from None
