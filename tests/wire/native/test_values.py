"""Python's own values, and the bytes that they pack to."""

import random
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

from support.segments import BLANK, segment_of
from support.values import EXTREMES, exact, values
from txstorm.topology.hashing import key_hash
from txstorm.topology.streams import OutputStream
from txstorm.wire.native.packing import Packer, UnpackError
from txstorm.wire.native.segments import Segment
from txstorm.wire.native.values import MAX_DEPTH, UnsendableValue, ValueTooLarge, is_scalar
from txstorm.worker.channels import _segment_codec as codec
from txstorm.worker.channels._tuple_queue import TupleQueue
from txstorm.worker.value_rules import ValueRules

RULES = ValueRules(always_serialize=False)
STREAM = OutputStream("c", "s", 0, ("value",), False)
pack, unpack = Packer().pack, Packer().unpack


def check(value):
    packed = value if is_scalar(value) else RULES.pack(value, 2**30)
    local, sender, receiver = TupleQueue(), TupleQueue(), TupleQueue()
    for queue in local, sender:
        queue.append(STREAM, 1, RULES.hand_over([packed], queue is local), 1, 0, 0, None)
    segment = Segment(BLANK.sender, False, 0, *codec.export(sender, 1, 1)[:3])
    # The list's header is not the value's.
    assert RULES.size_of(packed) >= len(segment.cells + segment.packed_items) - 1
    assert codec.load(receiver, segment, {1: {0: STREAM}}, 1, Packer()) == 1
    arrivals = [unpack(pack(value)), *RULES.copy([packed]), *segment.values(Packer())]
    arrivals += [*local.pop().values, *receiver.pop().values]
    assert exact(arrivals) == exact([value] * 5)


@pytest.mark.parametrize("value", [*EXTREMES, "\ud800"], ids=lambda value: ascii(value)[:30])
def test_extremes_arrive_unchanged(value):
    check(value)


@given(values)
def test_any_value_arrives_unchanged(value):
    check(value)


@pytest.mark.parametrize("size", [65531, 65532, 65533])
def test_values_on_either_side_of_the_largest_cell_arrive(size):
    check([[bytes(size - 2)]])


def test_every_day_of_a_leap_year_and_a_century_arrives():
    for year in 1900, 2000, 2024, 2026:
        check([[date(year, 1, 1) + timedelta(day) for day in range(366)]])


def test_dicts_whose_keys_are_alike_keep_their_own_keys_and_order():
    keys = [f"key{number}" for number in range(8)]
    unlike = [
        [*keys[:at], other, *keys[at + 1 :]] for at in (1, 7) for other in ("é", "key", 7, "")
    ]
    for other in [*unlike, keys[:1] + keys[:0:-1]]:
        for names in [*[keys] * 40, other]:
            value = {name: [number] for number, name in enumerate(names)}
            assert list(unpack(pack(value)).items()) == list(value.items())


def test_a_damaged_cell_is_refused_as_it_arrives_or_else_can_be_taken():
    draw, queue, loaded = random.Random(1), TupleQueue(), 0
    moments = [date(2024, 2, 29), datetime(2026, 4, 30, 1, 2, 3, 400_000, UTC), datetime.max]
    whole = pack({"é": moments, (1, (2,)): [-1.5, b"a", None, -300], **dict.fromkeys("abcde", 1)})
    for _ in range(5000):
        data = bytearray(whole[: draw.choice([len(whole)] * 4 + [draw.randint(1, len(whole))])])
        data[draw.randrange(len(data))] = draw.choice([draw.randrange(256), *whole])
        cell = b"\xfc" + len(data).to_bytes(2, "little") + data
        if codec.load(
            queue, segment_of([(1, 0, 1, 0, 0)], [], cell), {1: {0: STREAM}}, 1, Packer()
        ):
            loaded += 1
            assert repr(queue.pop().values.value) == repr(unpack(bytes(data)))
    assert 500 < loaded < 4500


def test_every_form_of_msgpack_is_read():
    forms = "ca3fc00000 cc01 d0ff d1ff00 d2ffff0000 d3ffffffffffffffff cfffffffffffffffff da000161"
    forms += " db0000000161 c5000161 dc000101 dd0000000101 de00010101 df000000010101"
    for data in map(bytes.fromhex, forms.split()):
        assert repr(unpack(data)) == repr(msgpack.unpackb(data, strict_map_key=False))


@pytest.mark.parametrize("text", ["a", "\x7f\x80", "\u07ff\u0800", "\uffff\U00010000", "\ud800"])
def test_long_text_counts_as_its_utf8(text):
    size = RULES.size_of(text * 200) - RULES.size_of(text * 100)
    assert size == 100 * len(text.encode("utf-8", "surrogatepass"))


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
