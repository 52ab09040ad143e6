from collections import Counter, namedtuple
from datetime import datetime, tzinfo
from enum import IntEnum

import msgpack
import pytest
from hypothesis import given
from hypothesis import strategies as st

from support.values import EXTREMES, exact, values
from txstorm.wire.native.packing import UnpackError, pack, unpack
from txstorm.wire.native.segments import cells_for
from txstorm.wire.native.values import MAX_DEPTH, UnsendableValue, copy_values, size_of


def check(value):
    packed = pack(value)
    assert size_of(value, 2**30, 0) >= len(cells_for([value]) + packed)
    assert exact(unpack(packed)) == exact(value)
    assert exact(copy_values([value])) == exact([value])


@pytest.mark.parametrize("value", EXTREMES, ids=lambda value: ascii(value)[:30])
def test_extremes_arrive_unchanged(value):
    check(value)


@given(values)
def test_any_value_arrives_unchanged(value):
    check(value)


def test_a_copy_shares_nothing_mutable():
    original = [{"k": ([1], {2})}]
    (copy,) = copy_values(original)
    original[0]["k"][0].append(9)
    original[0]["k"][1].add(9)
    original[0]["new"] = 1
    assert copy == {"k": ([1], {2})}


class Zone(tzinfo):
    pass


@pytest.mark.parametrize(
    "value",
    [
        object(),
        bytearray(),
        frozenset(),
        Counter(),
        namedtuple("Point", "x")(1),
        IntEnum("Colour", "RED").RED,
        datetime.now().date(),
        datetime(2026, 1, 1, tzinfo=Zone()),
    ],
    ids=lambda value: type(value).__name__,
)
def test_what_would_change_on_the_way_is_refused(value):
    with pytest.raises(UnsendableValue, match=type(getattr(value, "tzinfo", value)).__name__):
        size_of({"inside": [value]}, 2**30, 0)


def test_nesting_is_carried_up_to_the_limit_and_refused_past_it():
    value = datetime.min
    for _ in range(MAX_DEPTH):
        value = (value,)
    check(value)
    with pytest.raises(UnsendableValue, match="64 deep"):
        size_of([value], 2**30, 0)


def test_a_value_that_doubles_at_each_level_is_given_up_at_the_budget():
    value = []
    for _ in range(60):
        value = [value, value]
    assert 1000 < size_of(value, 1000, 0) < 2000


def test_deeply_nested_bytes_are_refused():
    data = b"\x90"
    for _ in range(2000):
        data = msgpack.packb([msgpack.ExtType(1, data)])
    with pytest.raises(UnpackError, match="deeply"):
        unpack(data)


@given(st.integers(0, 6), st.binary(max_size=20) | values.map(pack))
def test_a_bad_extension_raises_only_our_error(code, data):
    try:
        value = unpack(msgpack.packb(msgpack.ExtType(code, data)))
    except UnpackError:
        return
    assert type(value) is not msgpack.ExtType
