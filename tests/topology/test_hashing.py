from datetime import UTC, datetime, time, timedelta, timezone
from decimal import Decimal
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given
from hypothesis import strategies as st

from support import vectors
from support.values import EXTREMES, values
from txstorm.topology import fields_index
from txstorm.topology.hashing import as_int32, java_hash, key_hash
from txstorm.wire.native.packing import Packer


@pytest.mark.parametrize("case", vectors.load("fields_grouping"))
def test_storms_vectors(case):
    key = [vectors.java_value(value) for value in case["values"]]
    assert as_int32(java_hash(key)) == case["hash"]
    assert {count: fields_index(key, int(count)) for count in case["index"]} == case["index"]


NOON = datetime(2026, 6, 1, 12, tzinfo=UTC)
TWICE = datetime(2026, 10, 25, 2, 30, tzinfo=ZoneInfo("Europe/Paris"))


@pytest.mark.parametrize(
    "equals",
    [
        [1, 1.0, True, Decimal("1.00")],
        [0, -0.0, False, Decimal("-0"), Decimal("0E+500")],
        [0.5, Decimal("0.50")],
        [Decimal("0.1"), Decimal("0.100")],
        [2**70, float(2**70), Decimal(2**70)],
        [10**30 + 1, Decimal(10**30 + 1)],
        [10**350, Decimal("1E+350")],
        [10**500, Decimal("1E+500")],
        [float("inf"), Decimal("Infinity")],
        [NOON, NOON.astimezone(ZoneInfo("Asia/Tokyo"))],
        [TWICE, TWICE.replace(fold=1)],
        [time(12, tzinfo=UTC), time(14, tzinfo=timezone(timedelta(hours=2)))],
        [timedelta(1), timedelta(hours=24)],
        [frozenset([1, "a"]), {"a", 1.0}],
        [(1, [2]), (True, [2.0])],
        [{1, "a", 8, 16}, {16.0, 8, "a", True}],
        [{"a": 1, 2: 2}, {2.0: 2, "a": True}],
    ],
    ids=lambda equals: type(equals[0]).__name__,
)
def test_equal_keys_hash_alike(equals):
    assert all(value == equals[0] for value in equals)
    assert len(set(map(key_hash, equals))) == 1


@given(st.text() | st.integers(-(2**200), 2**200) | st.binary() | st.none())
def test_canonical_keys_keep_storms_hash(value):
    assert key_hash(value) == java_hash(value)


@given(values | st.sampled_from(EXTREMES))
def test_a_key_hashes_alike_after_a_journey(value):
    assert 0 <= key_hash(value) == key_hash(Packer().unpack(Packer().pack(value))) < 2**32
