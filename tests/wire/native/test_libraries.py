"""numpy's and Arrow's values."""

from datetime import date, datetime, timedelta

import msgpack
import numpy as np
import pyarrow as pa
import pytest

from txstorm.wire.native.packing import UnpackError
from txstorm.wire.native.values import UnsendableValue, ValueTooLarge
from txstorm.worker.value_rules import ValueRules

RULES = ValueRules(always_serialize=False)
pack, unpack = RULES.packer.pack, RULES.packer.unpack
GRID = np.arange(24).reshape(2, 3, 4)
ROWS = np.array(
    [(1, "secret", [1.5, 2], (3,))] * 2,
    np.dtype([("a", ">i2"), ("b", "S6"), ("c", "f4", 2), (("T", "d"), [("e", "u1")])], align=True),
)
BATCH = pa.record_batch(
    {
        "n": [1, None, 3],
        "text": pa.array(["a", "b", "a"]).dictionary_encode(),
        "nested": [[{"x": 1.5}], [], None],
        "at": pa.array([1, 2, 3], pa.timestamp("ns", "UTC")),
    },
    metadata={"source": "test"},
)


def arrivals(value):
    return unpack(pack(value)), *RULES.detach([value])


@pytest.mark.parametrize(
    "array",
    [
        *(GRID, GRID.T, GRID[::-1, ::2, 1:], np.asfortranarray(GRID), GRID.astype(">f4")),
        *(np.array(7), np.zeros((0, 3)), np.broadcast_to(1, (2, 5)), np.array(["é", "ab"], ">U3")),
        *(ROWS, ROWS[["c", "a"]], ROWS[:0], np.array(ROWS[0]), np.zeros(3, "V0")),
        *(GRID.astype(code) for code in [*"?bBhHiIlLqQefdgFDG", "M8[ns]", "m8[3h]", "S2"]),
    ],
    ids=lambda array: f"{array.dtype.str}{array.shape}",
)
def test_an_array_arrives_as_the_receivers_own(array):
    for arrived in arrivals(array):
        assert type(arrived) is np.ndarray
        np.testing.assert_array_equal(arrived, array, strict=True)
        assert arrived.flags.writeable
        assert arrived.flags.aligned
        assert not np.shares_memory(arrived, array)
        assert RULES.hash(arrived) == RULES.hash(array)


@pytest.mark.parametrize(
    "scalar",
    [
        *(np.dtype(code).type(1) for code in "?bBhHiIlLqQefdgFDG"),
        *(np.str_(""), np.str_("é\0"), np.bytes_(b""), np.bytes_(b"a\0"), np.void(b"ab"), ROWS[0]),
        *(np.datetime64("2026-01-01T00:00:00.000000001"), np.timedelta64(3, "M"), np.uint64(2**63)),
    ],
    ids=lambda scalar: type(scalar).__name__,
)
def test_a_scalar_arrives_equal_and_of_the_same_type(scalar):
    for arrived in arrivals(scalar):
        assert (type(arrived), arrived.dtype, arrived) == (type(scalar), scalar.dtype, scalar)
        assert RULES.hash(arrived) == RULES.hash(scalar)


def test_a_view_of_some_fields_does_not_carry_the_others():
    assert b"secret" in pack(ROWS)
    assert b"secret" not in pack(ROWS[["a", "c"]]) + pack(ROWS[["a", "c"]][0])


@pytest.mark.parametrize(
    "equals",
    [
        [1, np.True_, np.uint8(1), np.float16(1), np.longdouble(1), np.complex64(1), np.array(1)],
        [0.5, np.float32(0.5)],
        ["a", np.str_("a")],
        [b"a", np.bytes_(b"a")],
        [b"a\0", np.bytes_(b"a\0")],
        [np.ones(2, "i4,f8"), np.rec.array(np.ones(2, "i4,f8")).view(np.ndarray)],
        [np.datetime64("2026-01-01"), date(2026, 1, 1), np.datetime64("2026-01-01T00", "ns")],
        [np.datetime64("2026-01-01T12", "us"), datetime(2026, 1, 1, 12)],
        [np.timedelta64(1, "D"), timedelta(1), np.timedelta64(24, "h")],
        [np.timedelta64(1, "Y"), np.timedelta64(12, "M")],
        [GRID, GRID.astype(">f4"), np.asfortranarray(GRID)],
    ],
    ids=lambda equals: type(equals[1]).__name__,
)
def test_equal_keys_hash_alike(equals):
    assert all(np.all(value == equals[0]) for value in equals)
    assert len(set(map(RULES.hash, equals))) == 1


@pytest.mark.parametrize(
    ("value", "message"),
    [
        (np.array([None]), "refers to Python objects"),
        (np.zeros(1, [("a", "O")]), "refers to Python objects"),
        (np.array(["a"], "T"), "refers to Python objects"),
        (np.zeros(1, ("i4", [("a", "i2"), ("b", "i2")])), "use astype"),
        (pa.record_batch({"day": pa.array([1]).view(pa.date64())}), "not valid: .*whole number"),
        (np.ma.array([1], mask=True), r"ValueType\(MaskedArray"),
        (pa.table(BATCH), r"ValueType\(Table"),
    ],
)
def test_what_would_change_on_the_way_is_refused(value, message):
    with pytest.raises(UnsendableValue, match=message):
        pack(value)


def test_a_vast_array_is_refused_before_it_is_copied():
    with pytest.raises(ValueTooLarge):
        pack(np.broadcast_to(0, 10**15), 10**6)


def extension(code, state):
    return msgpack.packb(msgpack.ExtType(code, msgpack.packb(state)))


@pytest.mark.parametrize(
    "data",
    [
        extension(12, ["O", [1], b"\x01" * 8]),
        extension(13, [{"names": ["a"], "formats": ["O"]}, b"\x01" * 8]),
        extension(12, ["<i8", [10**12], bytes(8)]),
        extension(12, ["<i8", [-1], bytes(8)]),
        extension(13, ["S", 10**8]),
        extension(14, "/etc/hostname"),
        extension(14, b"not a batch"),
    ],
)
def test_bytes_that_no_worker_made_are_refused(data):
    with pytest.raises(UnpackError):
        unpack(data)


def test_a_long_shape_is_refused_before_it_is_multiplied_out():
    with pytest.raises(UnpackError, match="too many dimensions"):
        unpack(extension(12, ["i1", [2**62] * 1000, b""]))


@pytest.mark.parametrize("version", [pa.ipc.MetadataVersion.V4, pa.ipc.MetadataVersion.V5])
@pytest.mark.parametrize("compressed", ["dictionary", "record batch"])
def test_a_compressed_batch_is_refused(version, compressed):
    def messages(compression):
        sink = pa.BufferOutputStream()
        options = pa.ipc.IpcWriteOptions(metadata_version=version, compression=compression)
        with pa.ipc.new_stream(sink, BATCH.schema, options=options) as writer:
            writer.write_batch(BATCH)
        return pa.ipc.MessageReader.open_stream(sink.getvalue())

    pairs = zip(messages(None), messages("zstd"), strict=True)
    mixed = [small if small.type == compressed else plain for plain, small in pairs]
    with pytest.raises(UnpackError, match="compressed"):
        unpack(extension(14, b"".join(message.serialize().to_pybytes() for message in mixed)))


@pytest.mark.parametrize(
    ("value", "code", "state"),
    [
        (np.array([[1, 2]], ">i2"), 12, [">i2", [1, 2], b"\0\1\0\2"]),
        (
            np.ones(1, [("a", "u1", 2)]),
            12,
            [
                {"names": ["a"], "formats": [["|u1", [2]]], "offsets": [0]}
                | {"titles": [None], "itemsize": 2},
                [1],
                b"\1\1",
            ],
        ),
        (np.int8(-1), 13, ["|i1", b"\xff"]),
        (np.str_("a"), 13, ["U", "a"]),
    ],
)
def test_the_packed_form_is_fixed(value, code, state):
    """Stored values must open in later releases: add to this table, and never change it."""
    assert msgpack.unpackb(pack(value)) == (code, msgpack.packb(state))
    assert repr(unpack(extension(code, state))) == repr(value)


@pytest.mark.parametrize("batch", [BATCH, BATCH.slice(1, 1), BATCH.slice(0, 0)], ids=len)
def test_a_record_batch_arrives_with_its_schema(batch):
    for arrived in arrivals(batch):
        assert type(arrived) is pa.RecordBatch
        assert arrived.equals(batch, check_metadata=True)
        assert RULES.hash(arrived) == RULES.hash(batch)
    stream = msgpack.unpackb(msgpack.unpackb(pack(batch)).data)
    assert pa.ipc.open_stream(stream).read_next_batch() == batch


def test_a_record_batch_does_not_change_with_the_array_that_it_views():
    array = np.arange(3)
    (arrived,) = RULES.detach([pa.record_batch({"n": array})])
    array[0] = 9
    assert arrived.to_pydict() == {"n": [0, 1, 2]}
