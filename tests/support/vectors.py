import json
import struct
from pathlib import Path

from txstorm.wire import java

FOLDER = Path(__file__).parent.parent / "vectors"
_WHOLE_NUMBERS = {
    "byte": java.Byte,
    "short": java.Short,
    "char": java.Char,
    "int": java.Integer,
    "long": int,
    "bigint": java.BigInteger,
}


def load(name):
    lines = (FOLDER / f"{name}.jsonl").read_text(encoding="utf-8").splitlines()
    return [json.loads(line) for line in lines]


def java_value(typed):
    """The Python value for a vector's `{"t": ..., "v": ...}`."""
    kind, value = typed["t"], typed.get("v")
    if kind in _WHOLE_NUMBERS:
        return _WHOLE_NUMBERS[kind](int(value))
    if kind == "float":
        return java.Float(*struct.unpack(">f", bytes.fromhex(typed["bits"])))
    if kind == "double":
        return struct.unpack(">d", bytes.fromhex(typed["bits"]))[0]
    if kind == "bytes":
        return bytes.fromhex(value)
    if kind in ("list", "values"):
        return {"list": list, "values": tuple}[kind](map(java_value, value))
    if kind == "set":
        return {_as_key(java_value(member)) for member in value}
    if kind == "DetachedTuple":
        origin = value["srcComponent"], value["srcTask"], value["srcStream"], value["fieldNames"]
        return java.DetachedTuple(*origin, [*map(java_value, value["values"])])
    if kind == "map":
        return {_as_key(java_value(key)): java_value(item) for key, item in value}
    return value


def _as_key(value):
    if type(value) is dict:
        return java.MapKey({key: _as_key(item) for key, item in value.items()})
    if type(value) in (list, tuple):
        return (java.ListKey if type(value) is list else tuple)(map(_as_key, value))
    return java.SetKey(value) if type(value) is set else value


def exactly(value):
    """A form that is equal only for values with the same Java types and the same bits."""
    if isinstance(value, float):
        return type(value), struct.pack(">d", value)
    if isinstance(value, list | tuple):
        return type(value), tuple(map(exactly, value))
    if isinstance(value, set):
        return type(value), frozenset(map(exactly, value))
    if isinstance(value, dict):
        return type(value), tuple(map(exactly, value.items()))
    return type(value), value
