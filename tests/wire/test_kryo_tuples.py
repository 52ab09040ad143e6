"""`KryoTuple`, and the compiled shortcut for flat tuples, which must agree with the whole codec."""

import copy
import pickle

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from support.vectors import exactly
from txstorm.wire.frames import COMPILED
from txstorm.wire.java import Integer
from txstorm.wire.kryo import Kryo, KryoError, KryoTuple, _flat
from txstorm.wire.kryo._dialect import Dialect

every_dialect = pytest.mark.parametrize("storm", ["2.8.8", "1.2.4", "0.10.2"])
quick = settings(derandomize=True, deadline=None, max_examples=60)

LONGS = [sign * 2**bits + step for bits in range(63) for sign in (1, -1) for step in (-1, 0)]
ints = st.integers(-(2**31), 2**31 - 1)
longs = st.sampled_from([*LONGS, -(2**63), 2**63 - 1])
texts = st.text(st.characters(max_codepoint=127), max_size=70)
kinds = [texts, longs, st.floats(), ints.map(Integer)]
flat_values = st.one_of(st.lists(kind, max_size=6) for kind in [*kinds, st.one_of(kinds)])
flat_tuples = st.builds(
    KryoTuple, ints, ints, st.dictionaries(longs, longs, max_size=1), flat_values
)


def outcome(kryo, payload):
    try:
        return exactly(kryo.load_tuple(payload))
    except KryoError as error:
        return str(error)


def check_against_the_whole_codec(kryo, tup):
    """A list on its own, and a payload that is not `bytes`, never take the shortcut."""
    payload = kryo.encode(tup)
    assert payload.endswith(kryo.dumps(tup.values)[1:])
    parts = exactly((tup.task, tup.stream, tup.anchors, tup.values))
    assert outcome(kryo, payload) == outcome(kryo, bytearray(payload)) == parts


@every_dialect
@quick
@given(flat_tuples)
def test_the_compiled_build_takes_the_shortcut_to_the_same_result(storm, tup):
    check_against_the_whole_codec(Kryo(storm), tup)
    assert (_flat.encode(tup, Dialect(storm)) is not None) == COMPILED
    assert (_flat.decode(Kryo(storm).encode(tup), Dialect(storm)) is not None) == COMPILED


@every_dialect
def test_tuples_on_either_side_of_the_shortcuts_limits(storm):
    cases = [["x" * length] for length in [*range(130), *range(2040, 2056), 8191, 8192]]
    cases += [[-(2**63)] * count + ["x" * 2048] for count in range(70)]
    cases += [["x" * 64] * count for count in range(30, 35)]
    cases += [["a", other] for other in ("é", None, True, b"", [])]
    for values in cases:
        check_against_the_whole_codec(Kryo(storm), KryoTuple(-1, -1, {0: 0}, values))


@every_dialect
@pytest.mark.parametrize(
    "values", [["word", 300, Integer(2**31 - 1), 0.5], ["a", "", "x" * 64], [-(2**63), 1], []]
)
def test_damage_ends_the_same_with_and_without_the_shortcut(storm, values):
    kryo = Kryo(storm)
    payload = kryo.encode(KryoTuple(-1, 200, {5: -5}, values))
    for index in range(len(payload) + 1):
        before, after = payload[:index], payload[index + 1 :]
        changed = [before + bytes([byte]) + after for byte in b"\0\1\2\3\x0a\x41\x80\x81\x82\xff"]
        for damaged in before, before + after, *changed:
            assert outcome(kryo, damaged) == outcome(kryo, bytearray(damaged))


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
