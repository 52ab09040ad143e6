"""Tuple values as JSON that keeps their types.

Null, booleans, strings, longs, finite doubles and lists are themselves. Any other value is an
object whose one key names its type, such as {"int": 7}.
"""

import json
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from math import isfinite
from typing import Any
from uuid import UUID

import msgspec

from txstorm.wire import java
from txstorm.wire.native.classes import Unlisted
from txstorm.wire.native.libraries import is_numpy, is_record_batch

_WHOLE = {"int": java.Integer, "short": java.Short, "byte": java.Byte, "char": java.Char}
_WHOLE_NAMES: dict[type, str] = {kind: name for name, kind in _WHOLE.items()}
_PYTHON_ONLY: dict[type, str] = {
    kind: kind.__name__.lower() for kind in (datetime, date, time, timedelta, Decimal, UUID)
}
_DECIMAL_BITS = 1024  # Beyond this an integer is in hex, which converts in linear time.
_NAMES = ", ".join(
    [*_WHOLE, "bigint", "float", "double", "bytes", "values", "set", "map", "detached"]
)


def to_json(value: Any) -> Any:
    kind = type(value)
    if kind is str or kind is bool or value is None:
        return value
    if is_numpy(kind) or is_record_batch(kind):
        return {"numpy" if is_numpy(kind) else "arrow": repr(value)}
    if kind in _WHOLE_NAMES:
        return {_WHOLE_NAMES[kind]: int(value)}
    if isinstance(value, int):
        if kind is int and -(2**63) <= value < 2**63:
            return value
        return {"bigint": int(value) if value.bit_length() <= _DECIMAL_BITS else hex(value)}
    if isinstance(value, float):
        number = float(value) if isfinite(value) else json.dumps(value)
        if kind is java.Float:
            return {"float": number}
        return number if isfinite(value) else {"double": number}
    if kind is bytes:
        return {"bytes": value.hex()}
    if kind is list or kind is java.ListKey:
        return list(map(to_json, value))
    if kind is java.DetachedTuple:
        return {"detached": value._asdict() | {"values": to_json(value.values)}}
    if kind is tuple:
        return {"values": list(map(to_json, value))}
    if isinstance(value, set | frozenset):
        name = "frozenset" if kind is frozenset else "set"
        return {name: sorted(map(to_json, value), key=json.dumps)}
    if kind is Unlisted:
        return {"instance": [str(value.name), to_json(value.state)]}
    if isinstance(value, dict):
        return {"map": [[to_json(key), to_json(item)] for key, item in value.items()]}
    return {_PYTHON_ONLY.get(kind, "unknown"): str(value)}


def from_json(form: Any, *, is_key: bool = False) -> Any:
    """Reverse `to_json`, for Java's types. Raises `ValueError`."""
    if isinstance(form, list):
        items = [from_json(each, is_key=is_key) for each in form]
        return java.ListKey(items) if is_key else items
    if not isinstance(form, dict):
        return form
    match list(form.items()):
        case [(_, bool())]:
            pass  # The cases below would take it for an int.
        case [(name, int(number))] if name in _WHOLE:
            return _WHOLE[name](number)
        case [("bigint", int() | str() as number)]:
            return java.BigInteger(int(str(number), 0))
        case [("float", int() | float() | str() as number)]:
            return java.Float(float(number))
        case [("double", int() | float() | str() as number)]:
            return float(number)
        case [("bytes", str(digits))]:
            return bytes.fromhex(digits)
        case [("values", list(items))]:
            return tuple(from_json(items, is_key=is_key))
        case [("detached", dict(parts))] if parts.keys() == {*java.DetachedTuple._fields}:
            tup = msgspec.convert(java.DetachedTuple(**parts), java.DetachedTuple)
            return tup._replace(values=from_json(tup.values))
        case [("set", list(members))]:
            kind = java.SetKey if is_key else set
            return _all_kept(kind(from_json(members, is_key=True)), members)
        case [("map", list(pairs))] if all(type(each) is list and len(each) == 2 for each in pairs):
            entries = {from_json(k, is_key=True): from_json(v, is_key=is_key) for k, v in pairs}
            return _all_kept(java.MapKey(entries) if is_key else entries, pairs)
    raise ValueError(
        f"{json.dumps(form):.60} is not a value: an object has one key, which names its type "
        f'({_NAMES}), as in {{"int": 7}} or {{"map": [["key", "value"]]}}'
    )


def _all_kept(container: Any, given: list[Any]) -> Any:
    if len(container) < len(given):
        raise ValueError("a set or a map has two keys that are equal in Python: keep one")
    return container
