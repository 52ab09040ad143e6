"""Python's own values, and the bytes that they pack to."""

from collections import Counter, namedtuple
from datetime import UTC, date, datetime, time, timedelta, timezone, tzinfo
from decimal import Decimal
from enum import IntEnum
from uuid import UUID
from zoneinfo import ZoneInfo

import dateutil.tz
import msgpack
import pytest
import pytz
from hypothesis import given
from hypothesis import strategies as st

from support.values import EXTREMES, exact, values
from txstorm.topology.hashing import key_hash
from txstorm.wire.native.packing import Packer, UnpackError
from txstorm.wire.native.segments import cells_for, pack_items
from txstorm.wire.native.values import MAX_DEPTH, UnsendableValue, ValueTooLarge, is_scalar
from txstorm.worker.value_rules import ValueRules

RULES = ValueRules(always_serialize=False)
pack, unpack = Packer().pack, Packer().unpack


def check(value):
    packed = value if is_scalar(value) else RULES.pack(value, 2**30)
    sent = pack_items(RULES.copy([packed], False))
    assert RULES.size_of(packed) >= len(cells_for([value]) + sent) - 1  # The list's header.
    arrivals = [unpack(pack(value)), *unpack(sent), *RULES.copy([packed], True)]
    assert exact(arrivals) == exact([value] * 3)


@pytest.mark.parametrize("value", [*EXTREMES, "\ud800"], ids=lambda value: ascii(value)[:30])
def test_extremes_arrive_unchanged(value):
    check(value)


@given(values)
def test_any_value_arrives_unchanged(value):
    check(value)


def test_plain_values_are_the_msgpack_that_its_own_library_writes():
    sizes = 0, 15, 16, 31, 32, 255, 256, 65535, 65536
    numbers = [sign * 2**bits + step for sign in (1, -1) for bits in range(63) for step in (-1, 0)]
    for value in [None, True, False, -1.5, "é", *numbers, -(2**63), 2**63 - 1]:
        assert pack(value) == msgpack.packb(value)
    for size in sizes:
        for value in "a" * size, bytes(size), [None] * size, dict.fromkeys(range(size)):
            assert pack(value) == msgpack.packb(value)


@pytest.mark.parametrize(
    ("value", "code", "state"),
    [
        (2**63, 0, b"\x00\x80" + bytes(7)),
        ((1, "a"), 1, [1, "a"]),
        ({1}, 2, [1]),
        (datetime(2026, 1, 2, 3, 4, 5, 6), 3, [2026, 1, 2, 3, 4, 5, 6, 0, None]),
        (datetime(1, 1, 1, tzinfo=UTC, fold=1), 3, [1, 1, 1, 0, 0, 0, 0, 1, [0, "UTC"]]),
        (Decimal("1.10"), 4, "1.10"),
        (UUID(int=1), 5, bytes(15) + b"\x01"),
        (frozenset([1]), 6, [1]),
        (date(2026, 1, 2), 7, [2026, 1, 2]),
        (time(3, 4, tzinfo=ZoneInfo("Asia/Tokyo")), 8, [3, 4, 0, 0, 0, "Asia/Tokyo"]),
        (time(tzinfo=timezone(timedelta(hours=1), "A")), 8, [0, 0, 0, 0, 0, [3600 * 10**6, "A"]]),
        (timedelta(-1, 2, 3), 9, [-1, 2, 3]),
        ("\ud800", 10, b"\xed\xa0\x80"),
    ],
    ids=ascii,
)
def test_the_packed_form_is_fixed(value, code, state):
    """Stored values must open in later releases: add to this table, and never change it."""
    assert msgpack.unpackb(pack(value)) == (code, msgpack.packb(state))
    assert exact(unpack(msgpack.packb(msgpack.ExtType(code, msgpack.packb(state))))) == exact(value)


@pytest.mark.parametrize(
    ("make", "change"),
    [
        (lambda: [1], lambda value: value.append(9)),
        (lambda: {1}, lambda value: value.add(9)),
        (lambda: {"k": date.min}, lambda value: value.clear()),
        (lambda: ([1],), lambda value: value[0].append(9)),
        (lambda: [{"k": ({2},)}], lambda value: value[0]["k"][0].add(9)),
    ],
)
def test_a_copy_shares_nothing_mutable(make, change):
    original = make()
    (copy,) = RULES.detach([original])
    change(original)
    assert copy == make()


@pytest.mark.parametrize(
    "moment",
    [
        pytz.timezone("Europe/Paris").localize(datetime(2026, 10, 25, 2, 30), is_dst=True),
        datetime(2026, 10, 25, 2, 30, fold=1, tzinfo=dateutil.tz.gettz("Europe/Paris")),
        datetime(2026, 1, 1, tzinfo=dateutil.tz.tzutc()),
    ],
)
def test_a_librarys_zone_arrives_as_the_same_instant_and_offset(moment):
    for (arrived,) in unpack(pack([moment])), *RULES.detach([[moment]]), RULES.detach([moment]):
        assert type(arrived.tzinfo) is timezone
        assert arrived.isoformat() == moment.isoformat()
        assert key_hash(arrived) == key_hash(moment) == key_hash(moment.astimezone(UTC))


class Zone(tzinfo):
    pass


@pytest.mark.parametrize(
    "value",
    [
        object(),
        bytearray(),
        Counter(),
        namedtuple("Point", "x")(1),
        IntEnum("Colour", "RED").RED,
        datetime(2026, 1, 1, tzinfo=Zone()),
    ],
    ids=lambda value: type(value).__name__,
)
def test_what_would_change_on_the_way_is_refused(value):
    with pytest.raises(UnsendableValue, match=type(getattr(value, "tzinfo", value)).__name__):
        pack({"inside": [value]})


def test_nesting_is_carried_up_to_the_limit_and_refused_past_it():
    value = datetime.max.replace(tzinfo=timezone(timedelta(hours=1), "\ud800"))
    for _ in range(MAX_DEPTH):
        value = (value,)
    check(value)
    with pytest.raises(UnsendableValue, match="64 deep"):
        pack([value])


def test_a_value_that_doubles_at_each_level_is_given_up_at_the_limit():
    value = []
    for _ in range(60):
        value = [value, value]
    with pytest.raises(ValueTooLarge, match="over 1000 bytes"):
        pack(value, 1000)


@pytest.mark.parametrize("size", [10, 256, 257, 5000])
def test_the_limit_is_exact(size):
    value = [bytes(size), size]
    data = pack(value)
    assert pack(value, len(data)) == data
    with pytest.raises(ValueTooLarge):
        pack(value, len(data) - 1)


def test_small_items_count_for_the_memory_that_they_take():
    assert RULES.size_of(RULES.pack([None] * 1000, 2**30)) >= 8000


def test_deeply_nested_bytes_are_refused():
    data = b"\x90"
    for _ in range(2000):
        data = msgpack.packb([msgpack.ExtType(1, data)])
    with pytest.raises(UnpackError, match="deeply"):
        unpack(data)


@given(st.integers(0, 15), st.binary(max_size=20) | values.map(pack))
def test_a_bad_extension_raises_only_our_error(code, data):
    try:
        value = unpack(msgpack.packb(msgpack.ExtType(code, data)))
    except UnpackError:
        return
    pack(value)
