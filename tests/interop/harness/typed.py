"""A value as its Java class and its content, with no Kryo involved. Typed.java is its twin."""

import struct
from typing import NamedTuple

from txstorm.wire import java


class Reading(NamedTuple):
    """The twin of the peer's own class."""

    sensor: str
    value: int


_WHOLE = {
    java.Byte: "Byte",
    java.Short: "Short",
    java.Char: "Character",
    java.Integer: "Integer",
    java.BigInteger: "BigInteger",
}
_COLLECTIONS = {
    list: "ArrayList",
    java.ListKey: "ArrayList",
    tuple: "Values",
    set: "HashSet",
    java.SetKey: "HashSet",
    Reading: "Reading",
}


def describe(value):
    kind = type(value)
    if value is None:
        return None
    if kind is bool:
        return ["Boolean", value]
    if kind is int:
        return ["Long" if -(2**63) <= value < 2**63 else "BigInteger", str(value)]
    if kind in _WHOLE:
        return [_WHOLE[kind], str(int(value))]
    if kind is java.Float:
        return ["Float", struct.pack(">f", value).hex()]
    if kind is float:
        return ["Double", struct.pack(">d", value).hex()]
    if kind is str:
        return ["String", value.encode("utf-16-be", "surrogatepass").hex()]
    if kind is bytes:
        return ["byte[]", value.hex()]
    if kind in (dict, java.MapKey):
        return ["HashMap", [describe_all(entry) for entry in value.items()]]
    return [_COLLECTIONS[kind], describe_all(value)]


def describe_all(values):
    return [describe(value) for value in values]


def in_order(description):
    """The same description with its sets and maps sorted, so that two can be compared."""
    match description:
        case ["HashSet" | "HashMap" as kind, items]:
            return [kind, sorted(map(in_order, items), key=repr)]
        case list():
            return [in_order(each) for each in description]
    return description
