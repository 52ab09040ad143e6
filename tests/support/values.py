"""Every kind of value that a tuple may hold."""

from datetime import UTC, date, datetime, time, timedelta, timezone
from decimal import Decimal
from uuid import UUID
from zoneinfo import ZoneInfo

from hypothesis import strategies as st

EXTREMES = [
    None,
    True,
    *(sign * 2**bits + step for sign in (1, -1) for bits in (31, 63, 64, 999) for step in (-1, 0)),
    -0.0,
    float("inf"),
    float("nan"),
    "",
    "é😀\x00\ud800" * 30,
    b"\x00\xff",
    [[], (), {}, set(), frozenset()],
    {frozenset([(1, "\ud800")]): {frozenset([2])}},
    {1: {(2, "b"): {3, 4.5}}, None: (b"", [()])},
    datetime.min,
    datetime.max.replace(fold=1, tzinfo=timezone(timedelta(hours=-23), "")),
    datetime.max.replace(tzinfo=UTC),
    datetime(2026, 10, 25, 2, 30, fold=1, tzinfo=ZoneInfo("Europe/Paris")),
    datetime(2026, 1, 1, tzinfo=timezone(timedelta(hours=-3, microseconds=1), "Here")),
    date.min,
    date.max,
    time.max.replace(fold=1, tzinfo=ZoneInfo("Europe/Paris")),
    time(tzinfo=timezone(timedelta(hours=5))),
    timedelta.min,
    timedelta.max,
    Decimal("1.10"),
    Decimal("-Infinity"),
    Decimal("1E+999999999"),
    UUID(int=2**128 - 1),
]

_hashable = st.one_of(
    st.none(),
    st.booleans(),
    st.integers(),
    st.floats(allow_nan=False),
    st.text(st.characters(exclude_categories=())),
    st.binary(),
    st.datetimes(timezones=st.sampled_from([None, UTC, ZoneInfo("Asia/Tokyo")])),
    st.dates(),
    st.times(timezones=st.sampled_from([None, UTC])),
    st.timedeltas(),
    st.decimals(allow_nan=False),
    st.uuids(),
)
values = st.recursive(
    _hashable,
    lambda inner: st.one_of(
        st.lists(inner),
        st.lists(inner).map(tuple),
        st.dictionaries(_hashable, inner),
        st.sets(_hashable),
        st.frozensets(_hashable),
    ),
    max_leaves=10,
)


def exact(value):
    """A form that is equal only for values of the same types throughout."""
    if isinstance(value, list | tuple):
        return type(value) is list, [exact(item) for item in value]
    if isinstance(value, dict):
        return "dict", [(exact(key), exact(item)) for key, item in value.items()]
    if isinstance(value, set | frozenset):
        return type(value), sorted(map(repr, value))
    return type(value), repr(value)
