"""`KryoTuple`, and whole tuples at the limits of what the compiled build does in raw memory."""

import copy
import pickle
from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from support.vectors import exactly
from txstorm.wire.java import Integer
from txstorm.wire.kryo import Kryo, KryoError, KryoTuple

every_dialect = pytest.mark.parametrize("storm", ["2.8.8", "1.2.4", "0.10.2"])
quick = settings(derandomize=True, deadline=None, max_examples=60)

LONGS = [sign * 2**bits + step for bits in range(63) for sign in (1, -1) for step in (-1, 0)]
ints = st.integers(-(2**31), 2**31 - 1)
longs = st.sampled_from([*LONGS, -(2**63), 2**63 - 1])
texts = st.text(st.characters(max_codepoint=127), max_size=70) | st.text(max_size=20)
kinds = [texts, longs, st.floats(), ints.map(Integer)]
scalars = st.one_of(kinds)
fields = [*kinds, scalars | st.lists(scalars, max_size=3) | st.dictionaries(texts, scalars)]
rows = st.one_of(st.lists(field, max_size=6) for field in fields)
tuples = st.builds(KryoTuple, ints, ints, st.dictionaries(longs, longs, max_size=2), rows)


def check_round_trip(kryo, tup):
    found = kryo.load_tuple(kryo.encode(tup))
    assert exactly(found) == exactly((tup.task, tup.stream, tup.anchors, tup.values))


@every_dialect
@quick
@given(tuples)
def test_a_tuple_comes_back_the_same(storm, tup):
    check_round_trip(Kryo(storm), tup)


@every_dialect
def test_tuples_of_every_size_come_back_the_same(storm):
    """Text is searched eight bytes at a time, and buffers and lists grow past a first size."""
    cases = [["x" * length + last] for length in range(70) for last in ("", "é", "😀")]
    cases += [["x" * length, 0.5, "ab", -(2**63)] for length in range(350, 410)]
    cases += [[list(range(count)), *["x", None] * count] for count in range(35)]
    for values in cases:
        check_round_trip(Kryo(storm), KryoTuple(-1, -1, {0: 0}, values))


@every_dialect
def test_keys_that_look_alike_stay_apart(storm):
    """Recent keys are used again. These share their length and their first and last characters."""
    keys = [f"k{middle:03}y{end}" for middle in range(600) for end in ("", "y")]
    kryo = Kryo(storm)
    for _ in range(2):
        assert [kryo.loads(kryo.dumps({key: key})) for key in keys] == [{k: k} for k in keys]


@every_dialect
@pytest.mark.parametrize(
    "values",
    [["word", 300, Integer(2**31 - 1), 0.5], ["a", "", "x" * 64], [{"key": ["é", 1]}], []],
)
def test_a_damaged_tuple_raises_only_a_kryo_error(storm, values):
    kryo = Kryo(storm)
    payload = kryo.encode(KryoTuple(-1, 200, {5: -5}, values))
    for index in range(len(payload)):
        before, after = payload[:index], payload[index + 1 :]
        with pytest.raises(KryoError):
            kryo.decode(before)
        for byte in b"\0\1\2\3\x0a\x41\x80\x81\x82\xff":
            with suppress(KryoError):
                kryo.decode(before + bytes([byte]) + after)


def test_tuples_are_equal_only_in_every_part():
    parts = [
        (1, 2, {}, ["a"]),
        (9, 2, {}, ["a"]),
        (1, 9, {}, ["a"]),
        (1, 2, {}, ["b"]),
        *[(1, 2, each, ["a"]) for each in ({0: 0}, {0: 1}, {1: 0}, {0: 0, 1: 1}, {0: 0, 1: 2})],
    ]
    for one in parts:
        for other in parts:
            assert (KryoTuple(*one) == KryoTuple(*other)) == (one is other)
            assert (KryoTuple(*one) != KryoTuple(*other)) == (one is not other)
    assert KryoTuple(1, 2, {3: 4, 5: 6}, ("a",)) == KryoTuple(1, 2, {5: 6, 3: 4}, ["a"]) != parts[0]


def test_a_tuple_shows_its_parts():
    assert repr(KryoTuple(1, 2, {3: 4, 5: 6}, ["a"])) == "KryoTuple(1, 2, {3: 4, 5: 6}, ['a'])"


def test_a_tuple_can_be_copied_and_pickled():
    tup = KryoTuple(1, 2, {3: 4, 5: 6}, ["a"])
    assert copy.deepcopy(tup) == pickle.loads(pickle.dumps(tup)) == tup


def test_a_repeated_root_keeps_its_last_edge_as_in_java():
    anchors = b"".join(number.to_bytes(8, "little") for number in (7, 1, 8, 2, 7, 3, 8, 4))
    assert Kryo().decode(b"\1\1\4" + anchors + b"\1").anchors == {7: 3, 8: 4}


@pytest.mark.parametrize("other", [None, (1, 2, {}, [])])
def test_only_a_kryo_tuple_is_encoded(other):
    with pytest.raises(TypeError, match="KryoTuple"):
        Kryo().encode(other)
