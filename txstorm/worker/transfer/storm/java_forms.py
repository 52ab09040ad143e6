"""Python's values that have no Java class of their own, but lose nothing as one of Kryo's."""

from typing import Any

from txstorm.wire import java
from txstorm.wire.kryo import KryoError
from txstorm.wire.native.libraries import is_numpy
from txstorm.wire.native.values import MAX_DEPTH

# By a dtype's kind and size. Java has no unsigned numbers, so those take the next size up.
_NUMBERS: dict[tuple[str, int], Any] = {
    ("b", 1): bool,
    ("i", 1): java.Byte,
    ("i", 2): java.Short,
    ("i", 4): java.Integer,
    ("i", 8): int,
    ("u", 1): java.Short,
    ("u", 2): java.Integer,
    ("u", 4): int,
    ("u", 8): java.BigInteger,
    ("f", 2): java.Float,
    ("f", 4): java.Float,
    ("f", 8): float,
}


def java_form(value: Any, registered: set[type], depth: int = 0, is_key: bool = False) -> Any:
    """`value`, with its frozensets and numpy scalars replaced, unless they have a codec."""
    kind = type(value)
    if kind in registered:
        return value
    if kind in (list, tuple, set, frozenset, dict):
        if depth >= MAX_DEPTH:
            raise KryoError(f"containers are over {MAX_DEPTH} deep, or one contains itself")
        if kind is dict:
            keys = [java_form(key, registered, depth + 1, True) for key in value]
            return dict(zip(keys, java_form([*value.values()], registered, depth), strict=True))
        are_keys = is_key or kind in (set, frozenset)
        items = [java_form(item, registered, depth + 1, are_keys) for item in value]
        return (java.SetKey if is_key else set)(items) if kind is frozenset else kind(items)
    if is_numpy(kind) and kind.__name__ != "ndarray":
        if isinstance(value, str):
            return str.__str__(value)
        if isinstance(value, bytes):
            return bytes(memoryview(value))
        if number := _NUMBERS.get((value.dtype.kind, value.dtype.itemsize)):
            return number(value.item())
    return value
