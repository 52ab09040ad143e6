import gzip
import io
import socket
import struct
from contextlib import contextmanager
from threading import Thread

import pytest
import thriftpy2
from thriftpy2.protocol.binary import TBinaryProtocolFactory
from thriftpy2.utils import serialize

from txstorm.cluster.storm.thrift import (
    MAX_BYTES,
    CallError,
    Refusal,
    ThriftError,
    connect,
    pack,
    storm,
    unpack,
)
from txstorm.cluster.storm.thrift.binary import I32, I64, define

ASSIGNMENT = storm.Assignment(
    {"a": "höst"}, {(1, 2): storm.NodeInfo("a", [6700]), (3, 3): storm.NodeInfo("a", [6701])}
)
PLAIN = gzip.decompress(pack(ASSIGNMENT))

IDL = """
struct Key { 1: string name }
struct All {
  1: bool flag, 2: double real, 3: i32 small, 4: i64 large, 5: string text, 6: binary data
  7: list<list<i32>> rows, 8: set<i64> ports, 9: map<Key, map<string, Key>> table, 513: Key key
  10: byte tiny, 11: i16 short
}
"""
theirs = thriftpy2.load_fp(io.StringIO(IDL), "every_type_thrift")
Key = define("Key", name=(1, str))
All = define(
    "All",
    flag=(1, bool),
    real=(2, float),
    small=(3, I32),
    large=(4, I64),
    text=(5, str),
    data=(6, bytes),
    rows=(7, list[list[I32]]),
    ports=(8, set[I64]),
    table=(9, dict[Key, dict[str, Key]]),
    key=(513, Key),
)


def full(key):
    table = {key("a"): {"b": key("c"), "": key()}, key(): {}}
    return True, -1.5, -(2**31), 2**63 - 1, "hé😀", b"\xff\0", [[1, 2], []], [7], table, key("k")


def empty(key):
    return False, 0.0, 0, 0, "", b"", [], [], {}, key()


def by_thriftpy2(value):
    return serialize(value, TBinaryProtocolFactory())


@pytest.mark.parametrize("fields", [full, empty, lambda key: ()])
def test_every_type_is_written_and_read_as_by_another_library(fields):
    ours, expected = All(*fields(Key)), by_thriftpy2(theirs.All(*fields(theirs.Key)))
    assert gzip.decompress(pack(ours)) == expected
    assert unpack(All, gzip.compress(expected)) == ours


def test_a_field_of_any_type_is_skipped_unless_both_its_number_and_type_are_declared():
    some = define("Some", flag=(1, str), key=(513, Key))
    data = by_thriftpy2(theirs.All(*full(theirs.Key), tiny=1, short=2))
    assert unpack(some, gzip.compress(data)) == some(key=Key("k"))


@pytest.mark.parametrize(
    "plain",
    [struct.pack(">bhbiiib", 14, 8, 8, 1, 0, 0, 0), struct.pack(">bhicb", 11, 5, 1, b"\xff", 0)],
    ids=["other items", "not UTF-8"],
)
def test_a_declared_field_must_hold_what_it_should(plain):
    with pytest.raises(ThriftError, match="not All"):
        unpack(All, gzip.compress(plain))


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
        with connect(*server.getsockname(), 30) as call:
            yield call


def message(kind, fields, name=b"getNimbusConf"):
    body = struct.pack(f">HHi{len(name)}si", 0x8001, kind, len(name), name, 0) + fields + b"\0"
    return len(body).to_bytes(4) + body


RESULT, WHY = struct.pack(">bhi2s", 11, 0, 2, b"{}"), struct.pack(">bhi3s", 11, 1, 3, b"why")


def test_a_call_gets_its_reply():
    with nimbus_that_says(message(2, RESULT)) as call:
        assert call("getNimbusConf") == "{}"


@pytest.mark.parametrize(
    ("name", "reply", "kind", "text"),
    [
        *(
            (name, (2, struct.pack(">bh", 12, number) + WHY + b"\0"), Refusal, "why")
            for name, number in [("getNimbusConf", 1), ("activate", 2), ("rebalance", 3)]
        ),
        ("activate", (3, WHY + struct.pack(">bhi", 8, 2, 6)), CallError, "why"),
        ("getNimbusConf", (2, b""), CallError, "no result"),
    ],
)
def test_a_call_that_fails_says_why(name, reply, kind, text):
    with (
        nimbus_that_says(message(*reply, name.encode())) as call,
        pytest.raises(CallError, match=text) as raised,
    ):
        call(name)
    assert raised.type is kind


@pytest.mark.parametrize(
    ("reply", "error"),
    [
        (b"HTTP/1.1 400 Bad Request\r\n", ThriftError),
        (b"\0\0\0\x02hi", ThriftError),
        (message(1, RESULT), ThriftError),
        (message(2, RESULT, b"getLeader"), ThriftError),
        (b"\0\0\0\x09hi", ConnectionError),
        (b"", ConnectionError),
    ],
)
def test_a_reply_that_is_not_thrift_is_refused(reply, error):
    with nimbus_that_says(reply) as call, pytest.raises(error):
        call("getNimbusConf")
