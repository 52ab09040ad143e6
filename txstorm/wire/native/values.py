"""Which values a tuple may hold, how large they are, and how they are copied.

The same rules apply wherever a tuple is going, so that no result depends on placement.
"""

from datetime import datetime, timezone
from decimal import Decimal
from typing import Any
from uuid import UUID
from zoneinfo import ZoneInfo

MAX_DEPTH = 64
_HEADER = 11  # The most that msgpack puts before a body: an extension's header, then an array's.
_SHORT_TEXT = 64


class UnsendableValue(ValueError):
    """A value that no tuple may hold. The message completes "the field holds ..."."""


def size_of(value: Any, budget: int, depth: int) -> int:
    """Check `value` and return a bound on its packed size, giving up once past `budget`."""
    kind = type(value)
    if kind is str:
        if len(value) <= _SHORT_TEXT:
            return 4 * len(value) + 4
        text = value if value.isascii() else value.encode("utf-8", "surrogatepass")
        return len(text) + _HEADER
    if kind is int:
        bits: int = value.bit_length()
        return _HEADER + bits // 8 + 1
    if kind is float or kind is bool or value is None:
        return 10
    if kind is bytes:
        return len(value) + _HEADER
    if kind is list or kind is tuple or kind is set:
        return _size_of_items(value, budget, depth)
    if kind is dict:
        nbytes = _size_of_items(value, budget, depth)
        return nbytes + _size_of_items(value.values(), budget - nbytes, depth)
    if kind is datetime:
        return 48 + size_of(_zone_name(value), budget, depth)
    if kind is Decimal:
        return len(str(value)) + _HEADER
    if kind is UUID:
        return 16 + _HEADER
    raise UnsendableValue(
        f"a {kind.__module__}.{kind.__qualname__}: convert it to None, bool, int, float, str, "
        "bytes, list, tuple, dict, set, datetime, Decimal or UUID (not a subclass of one)"
    )


def _size_of_items(items: Any, budget: int, depth: int) -> int:
    if depth >= MAX_DEPTH:
        raise UnsendableValue(f"containers over {MAX_DEPTH} deep, or one that contains itself")
    nbytes = _HEADER
    for item in items:
        if nbytes > budget:
            break
        nbytes += size_of(item, budget - nbytes, depth + 1)
    return nbytes


def _zone_name(moment: datetime) -> str | None:
    zone = moment.tzinfo
    if zone is None or type(zone) is timezone:
        return moment.tzname()
    if type(zone) is ZoneInfo and zone.key is not None:
        return zone.key
    raise UnsendableValue(
        f"a datetime whose zone is a {type(zone).__qualname__}: use astimezone() to give it a "
        "datetime.timezone or a named zoneinfo.ZoneInfo"
    )


def has_containers(values: list[Any]) -> bool:
    for value in values:
        kind = type(value)
        if kind is list or kind is tuple or kind is dict or kind is set:
            return True
    return False


def copy_values(values: Any) -> list[Any]:
    """List values that `size_of` accepted, sharing nothing mutable with the originals."""
    return [_copy(value) for value in values]


def _copy(value: Any) -> Any:
    kind = type(value)
    if kind is list:
        return copy_values(value)
    if kind is tuple:
        return tuple(copy_values(value))
    if kind is dict:
        return {key: _copy(item) for key, item in value.items()}
    return value.copy() if kind is set else value
