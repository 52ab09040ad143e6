"""Storm's Thrift structs as bytes, and calls to its daemons. Whatever is read has a bound."""

import gzip
import socket
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from io import BytesIO
from pathlib import Path
from typing import Any

import thriftpy2
from thriftpy2.protocol import binary
from thriftpy2.protocol.exc import TProtocolException
from thriftpy2.thrift import TClient, TType

from txstorm.config import MIB
from txstorm.errors import TxStormError

MAX_BYTES = 32 * MIB

storm: Any = thriftpy2.load(str(Path(__file__).with_name("storm.thrift")), "txstorm_storm_thrift")
"""The structs, exceptions and services that storm.thrift declares."""


class ThriftError(TxStormError, ValueError):
    """The bytes are not what Storm writes."""


def pack(value: Any) -> bytes:
    """A struct as Storm keeps it in ZooKeeper: gzip around Thrift's binary protocol."""
    output = BytesIO()
    binary.TBinaryProtocol(output).write_struct(value)
    return gzip.compress(output.getvalue())


def unpack(kind: Any, data: bytes) -> Any:
    source = _Source(inflate(data))
    with _reading(kind.__name__):
        if kind is storm.Assignment:
            return _read_assignment(source)
        return binary.read_val(source, TType.STRUCT, kind, strict_decode=True)


def inflate(data: bytes) -> bytes:
    with _reading("gzip"):
        plain = gzip.GzipFile(fileobj=BytesIO(data)).read(MAX_BYTES + 1)
    if len(plain) > MAX_BYTES:
        raise ThriftError(f"the data unpacks to over {MAX_BYTES} bytes")
    return plain


@contextmanager
def connect(service: Any, host: str, port: int, timeout: float) -> Iterator[Any]:
    """A blocking client of `storm.Nimbus` or `storm.Supervisor`.

    Its calls raise OSError, ThriftError, or a `TException` that the daemon sent.
    """
    with socket.create_connection((host, port), timeout) as link, link.makefile("rwb") as stream:
        yield _Client(service, binary.TBinaryProtocol(_Frames(stream), strict_decode=True))


def _read_assignment(source: "_Source") -> Any:
    """thriftpy2 reads a list as a list, which cannot be a key, so this reads them as tuples."""
    assignment = storm.Assignment(node_host={}, executor_node_port={})
    while (field := binary.read_field_begin(source))[0] != TType.STOP:
        if field == (TType.MAP, 2):
            assignment.node_host = binary.read_val(source, TType.MAP, (TType.STRING, TType.STRING))
        elif field == (TType.MAP, 3):
            for _ in range(binary.read_map_begin(source)[2]):
                tasks = tuple(binary.read_val(source, TType.LIST, TType.I64))
                slot = binary.read_val(source, TType.STRUCT, storm.NodeInfo)
                assignment.executor_node_port[tasks] = slot
        else:
            binary.skip(source, field[0])
    return assignment


@contextmanager
def _reading(what: str) -> Iterator[None]:
    malformed = EOFError, RecursionError, UnicodeError, TProtocolException
    try:
        yield
    except (*malformed, gzip.BadGzipFile, zlib.error) as error:
        raise ThriftError(f"the data is not {what}: {error}") from None


class _Source:
    """Refuses a length that the data cannot hold, which also ends any loop over a false count."""

    def __init__(self, data: bytes = b"") -> None:
        self._data = BytesIO(data)

    def read(self, size: int) -> bytes:
        piece = self._data.read(size)
        if len(piece) != size:
            raise EOFError("it ends too soon")
        return piece


class _Frames:
    """Thrift's framed transport. thriftpy2's own would allocate whatever a header asks for."""

    def __init__(self, stream: Any) -> None:
        self._stream = stream
        self._request = bytearray()
        self._reply = _Source()

    def write(self, data: bytes) -> None:
        self._request += data

    def flush(self) -> None:
        """Send the request, and wait for the whole reply."""
        request, self._request = self._request, bytearray()
        self._stream.write(len(request).to_bytes(4) + request)
        self._stream.flush()
        size = int.from_bytes(self._receive(4))
        if size > MAX_BYTES:
            raise ThriftError(f"the reply is not Thrift, or is over {MAX_BYTES} bytes")
        self._reply = _Source(self._receive(size))

    def read(self, size: int) -> bytes:
        return self._reply.read(size)

    def _receive(self, size: int) -> bytes:
        data: bytes = self._stream.read(size)
        if len(data) < size:
            raise ConnectionResetError("the connection closed before the reply")
        return data


class _Client(TClient):
    def _recv(self, _api: str) -> Any:
        with _reading(f"a reply to {_api}"):
            return super()._recv(_api)
