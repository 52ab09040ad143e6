import gzip
import socket
import struct
from contextlib import contextmanager
from threading import Thread

import pytest

from txstorm.cluster.storm.thrift import MAX_BYTES, ThriftError, connect, pack, storm, unpack

ASSIGNMENT = storm.Assignment(
    {"a": "höst"}, {(1, 2): storm.NodeInfo("a", [6700]), (3, 3): storm.NodeInfo("a", [6701])}
)
PLAIN = gzip.decompress(pack(ASSIGNMENT))


def test_an_assignment_reads_back_past_fields_that_are_not_declared():
    start_times = struct.pack(">bhbbibiqqq", 13, 4, 15, 10, 1, 10, 2, 1, 2, 99)
    assert unpack(storm.Assignment, gzip.compress(start_times + PLAIN)) == ASSIGNMENT


def test_no_part_of_an_assignment_passes_for_the_whole():
    for length in range(len(PLAIN)):
        with pytest.raises(ThriftError):
            unpack(storm.Assignment, gzip.compress(PLAIN[:length]))


@pytest.mark.parametrize("kind", [storm.Assignment, storm.Credentials])
@pytest.mark.parametrize(
    "plain",
    [
        struct.pack(">bhi", 11, 9, 2**31 - 1),
        struct.pack(">bhi", 11, 9, -1),
        struct.pack(">bhbi", 15, 9, 2, 2**31 - 1),
        struct.pack(">bhbi", 15, 9, 0, 2**31 - 1),
        struct.pack(">bh", 12, 9) * 1000,
    ],
    ids=["long text", "negative length", "long list", "list of nothing", "deep"],
)
def test_false_lengths_are_refused(kind, plain):
    with pytest.raises(ThriftError):
        unpack(kind, gzip.compress(plain))


@pytest.mark.parametrize(
    "data", [b"", b"text", pack(ASSIGNMENT)[:-9], pack(ASSIGNMENT)[:12] * 3], ids=len
)
def test_bad_gzip_is_refused(data):
    with pytest.raises(ThriftError):
        unpack(storm.Assignment, data)


def test_gzip_that_unpacks_past_the_bound_is_refused():
    with pytest.raises(ThriftError, match="unpacks to over"):
        unpack(storm.StormBase, gzip.compress(bytes(MAX_BYTES + 1), 1))


@contextmanager
def nimbus_that_says(reply):
    def serve():
        link, _ = server.accept()
        with link:
            link.recv(int.from_bytes(link.recv(4, socket.MSG_WAITALL)), socket.MSG_WAITALL)
            link.sendall(reply)

    with socket.create_server(("127.0.0.1", 0)) as server:
        Thread(target=serve, daemon=True).start()
        with connect(storm.Nimbus, *server.getsockname(), 30) as nimbus:
            yield nimbus


def test_a_call_gets_its_reply():
    body = struct.pack(">Ii13sibhi2sb", 0x80010002, 13, b"getNimbusConf", 0, 11, 0, 2, b"{}", 0)
    with nimbus_that_says(len(body).to_bytes(4) + body) as nimbus:
        assert nimbus.getNimbusConf() == "{}"


@pytest.mark.parametrize(
    ("reply", "error"),
    [
        (b"HTTP/1.1 400 Bad Request\r\n", ThriftError),
        (b"\0\0\0\x02hi", ThriftError),
        (b"\0\0\0\x09hi", ConnectionError),
        (b"", ConnectionError),
    ],
)
def test_a_reply_that_is_not_thrift_is_refused(reply, error):
    with nimbus_that_says(reply) as nimbus, pytest.raises(error):
        nimbus.getNimbusConf()
