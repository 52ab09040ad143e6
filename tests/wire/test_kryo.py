import copy
import json
import pickle
import tracemalloc
from collections import OrderedDict, namedtuple
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime
from enum import IntEnum

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from support.vectors import exactly
from txstorm.errors import TxStormError
from txstorm.topology.hashing import java_hash
from txstorm.wire import java
from txstorm.wire.kryo import Kryo, KryoError, dumps, likely_versions, loads

DIALECTS = ["2.8.8", "1.2.4", "0.10.2"]
every_dialect = pytest.mark.parametrize("storm", DIALECTS)
quick = settings(derandomize=True, deadline=None, max_examples=50)
EDGES = sorted(
    {sign * 2**bits + step for bits in range(73) for sign in (1, -1) for step in (-1, 0, 1)}
)


def signed(bits):
    low, high = -(2 ** (bits - 1)), 2 ** (bits - 1) - 1
    return st.integers(low, high) | st.sampled_from([n for n in EDGES if low <= n <= high])


scalars = st.one_of(
    st.none(),
    st.booleans(),
    signed(80),
    st.floats(),
    st.text(),
    st.text(st.characters(max_codepoint=127), min_size=30, max_size=70),
    st.binary(),
    signed(8).map(java.Byte),
    signed(16).map(java.Short),
    st.integers(0, 0xFFFF).map(java.Char),
    signed(32).map(java.Integer),
    signed(80).map(java.BigInteger),
    st.floats(width=32).map(java.Float),
)
keys = scalars | st.tuples(scalars) | st.lists(scalars, max_size=2).map(java.ListKey)
values = st.recursive(
    scalars,
    lambda inner: (
        st.lists(inner) | st.lists(inner).map(tuple) | st.sets(keys) | st.dictionaries(keys, inner)
    ),
    max_leaves=10,
)


def as_read(value):
    """`value` with the one change that a round trip makes: a huge int is a BigInteger."""
    if type(value) is int:
        return value if -(2**63) <= value < 2**63 else java.BigInteger(value)
    if type(value) is dict:
        return dict(map(as_read, value.items()))
    return type(value)(map(as_read, value)) if isinstance(value, list | tuple | set) else value


@every_dialect
@quick
@given(signed(32), signed(32), st.dictionaries(signed(64), signed(64)), st.lists(values))
def test_tuples_round_trip(storm, task, stream, anchors, fields):
    kryo = Kryo(storm)
    read = kryo.load_tuple(kryo.dump_tuple(task, stream, anchors, fields))
    assert exactly(read) == exactly((task, stream, anchors, as_read(fields)))
    assert java_hash(read[3]) == java_hash(fields)


@every_dialect
def test_numbers_at_every_power_of_two(storm):
    kryo = Kryo(storm)
    for number in EDGES:
        assert exactly(kryo.loads(kryo.dumps(number))) == exactly(as_read(number))
        if -(2**63) <= number < 2**63:
            anchors = {number: ~number}
            assert kryo.load_tuple(kryo.dump_tuple(1, 1, anchors, []))[2] == anchors


@every_dialect
def test_values_that_straddle_the_end_of_the_write_buffer(storm):
    for length in range(300):
        for last in (-(2**63), "s" * 32, "é", 0.5, None):
            value = [b"x" * length, last, "y" * length, last]
            assert loads(dumps(value, storm), storm) == value


@every_dialect
@quick
@given(values, st.data())
def test_a_damaged_object_is_read_or_refused(storm, value, data):
    damaged = bytearray(dumps(value, storm))
    damaged[data.draw(st.integers(0, len(damaged) - 1))] = data.draw(st.integers(0, 255))
    try:
        read = loads(damaged, storm)
    except KryoError:
        return
    assert java_hash(loads(dumps(read, storm), storm)) == java_hash(read)


def test_surrogates_pass_alone_and_join_in_pairs():
    assert loads(dumps("\udc00a\ud800")) == "\udc00a\ud800"
    assert loads(dumps(chr(0xD83D) + chr(0xDE00))) == "\N{GRINNING FACE}"


@pytest.mark.parametrize(
    "value",
    [
        datetime(2020, 1, 1),
        bytearray(),
        frozenset(),
        OrderedDict(),
        namedtuple("Pair", "a b")(1, 2),
        IntEnum("Level", "LOW").LOW,
    ],
    ids=lambda value: type(value).__name__,
)
def test_other_types_are_refused_with_the_fix(value):
    with pytest.raises(KryoError, match=rf"\.{type(value).__name__}: convert .* register a Codec"):
        dumps([{"key": value}])


@pytest.mark.parametrize(
    "arguments",
    [
        (2**31, 1, {}, []),
        (1, -(2**31) - 1, {}, []),
        (2**64, 1, {}, []),
        ("1", 1, {}, []),
        (1.5, 1, {}, []),
        (1, 1, {2**63: 0}, []),
        (1, 1, {0: -(2**63) - 1}, []),
        (1, 1, {0: 0.5}, []),
        (1, 1, None, []),
        (1, 1, [], []),
        (1, 1, {}, "text"),
    ],
)
def test_a_tuple_that_java_cannot_hold_is_refused(arguments):
    with pytest.raises(KryoError):
        Kryo().dump_tuple(*arguments)


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        ("63", "class id 97 in Storm 2.8.8"),
        ("11", r"class id 15 \(TransactionAttempt\)"),
        ("ffffffff07", "class id 2147483645"),
        ("01 00 6a6176612e7574696c2e446174e5 05000000 aced", "'java.util.Date' comes by name"),
        ("05 02", "not a boolean"),
        ("02 ffffffff1f", "more than 32 bits"),
        ("0b ffffffff0f", "size is negative"),
        ("03 82 8080", "string is malformed"),
        ("03 83 f09f9880", "string is malformed"),
        ("03 80", "a null stands"),
        ("0f 03 0202 0902", "two keys that Python calls equal"),
        ("0e 03 0501 00 0902 00", "two keys that Python calls equal"),
    ],
)
def test_a_refusal_says_why(text, problem):
    with pytest.raises(KryoError, match=problem) as caught:
        loads(bytes.fromhex(text))
    assert isinstance(caught.value, TxStormError)
    assert isinstance(caught.value, ValueError)


def test_the_id_that_kryo_3_gives_to_void_is_no_double():
    with pytest.raises(KryoError, match=r"class id 9 \(void\)"):
        loads(b"\x0b" + bytes(8), "1.2.4")


@pytest.mark.parametrize("storm", ["4.0.0", "0.8.2", "latest", "", 2.8])
def test_an_unknown_release_is_refused(storm):
    with pytest.raises(KryoError, match="no Storm release"):
        Kryo(storm)


def test_any_bytes_like_input_is_read():
    assert loads(bytearray(b"\x09\x02")) == loads(memoryview(b"\x09\x02")) == 1
    with pytest.raises(KryoError, match="not from a str"):
        loads("0902")


@every_dialect
def test_containers_as_keys_keep_their_class(storm):
    inner = java.MapKey({"a": java.ListKey([1, (java.SetKey({2}),)])})
    value = {java.ListKey([1, 2]): 1, (3,): 2, java.SetKey({4}): 3, inner: 4}
    read = loads(dumps(value, storm), storm)
    assert exactly(read) == exactly(value)
    assert (read[1, 2], read[frozenset({4})]) == (1, 3)
    assert java_hash(read) == java_hash(value)


@every_dialect
def test_nesting_stops_at_64(storm):
    value = []
    for _ in range(63):
        value = [value]
    kryo = Kryo(storm)
    assert kryo.load_tuple(kryo.dump_tuple(1, 1, {}, [value]))[3] == [value]
    with pytest.raises(KryoError, match="over 64 deep"):
        kryo.dumps([value])
    with pytest.raises(KryoError, match="over 64 deep"):
        kryo.loads(kryo.dumps([])[:1] + b"\x02" + kryo.dumps(value) + b"\0")


def test_a_container_that_holds_itself_is_refused():
    value = {}
    value["self"] = value
    with pytest.raises(KryoError, match="contains itself"):
        dumps(value)


@pytest.mark.parametrize(
    "text",
    [
        "0b ffffffff07",
        "10 ffffffff07",
        "03 ffffffffff07",
        "0e ffffffff07",
        "0d 7fffffffff07",
        "0d ffffffffff07 00",
        "0d ffffffffff07 0900",
        "0d ff7f 0d00" + "ff3f00" * 1000,
    ],
    ids=lambda text: text[:22],
)
def test_a_claimed_size_allocates_nothing(text):
    tracemalloc.start()
    try:
        with pytest.raises(KryoError):
            loads(bytes.fromhex(text))
        assert tracemalloc.get_traced_memory()[1] < 200_000
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("value", [[None] * 4096, [None] * 100_000, [[None] * 3000] * 5])
def test_we_read_any_number_of_nulls_that_we_write(value):
    assert loads(dumps(value)) == value


@pytest.mark.parametrize("text", ["", "00" * 4, "0a0400", "ffff030400820300616263e4"])
def test_junk_is_in_no_dialect(text):
    assert likely_versions(bytes.fromhex(text)) == []


def test_kryo_2_and_3_are_told_apart_only_by_a_class_that_moved():
    assert likely_versions(Kryo("1.2.4").dump_tuple(1, 4, {}, ["a"])) == ["1.2.4", "0.10.2"]
    assert likely_versions(Kryo("1.2.4").dump_tuple(1, 4, {}, [b"ab"])) == ["1.2.4"]


def test_threads_share_an_instance():
    kryo = Kryo()
    inputs = [[[str(number)] * 2000, {number: [number] * 2000}] for number in range(16)]
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(lambda value: kryo.loads(kryo.dumps(value)), inputs)) == inputs


@pytest.mark.parametrize(
    ("wrapper", "low", "high"),
    [
        (java.Byte, -128, 127),
        (java.Short, -32768, 32767),
        (java.Char, 0, 65535),
        (java.Integer, -(2**31), 2**31 - 1),
    ],
)
def test_wrappers_hold_only_what_java_can(wrapper, low, high):
    assert (wrapper(low), wrapper(wrapper(high))) == (low, high)
    for number in (low - 1, high + 1):
        with pytest.raises(ValueError, match=f"from {low} to {high}"):
            wrapper(number)
    with pytest.raises(TypeError):
        wrapper(1.5)


def test_a_float_has_32_bits():
    assert java.Float(0.1) == 0.10000000149011612
    with pytest.raises(ValueError, match="finite Java Float"):
        java.Float(1e39)


def test_wrappers_show_their_type_but_print_and_copy_as_values():
    wrapped = [java.Integer(-1), java.BigInteger(2), java.Float(0.5), java.ListKey([3])]
    assert repr(wrapped) == "[Integer(-1), BigInteger(2), Float(0.5), ListKey([3])]"
    assert f"{wrapped[0]} {wrapped[2]!s}" == "-1 0.5"
    assert json.dumps(wrapped) == "[-1, 2, 0.5, [3]]"
    assert exactly(pickle.loads(pickle.dumps(wrapped))) == exactly(wrapped)
    assert exactly(copy.deepcopy(wrapped)) == exactly(wrapped)
