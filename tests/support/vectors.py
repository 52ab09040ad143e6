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
    if kind in ("list", "values", "set"):
        return {"list": list, "values": tuple, "set": set}[kind](map(java_value, value))
    if kind == "map":
        return {_as_key(java_value(key)): java_value(item) for key, item in value}
    return value


def _as_key(value):
    return tuple(map(_as_key, value)) if isinstance(value, list | tuple) else value
