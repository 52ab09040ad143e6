"""Writes objects, byte for byte as Storm would."""

from typing import Any

from txstorm.wire import java
from txstorm.wire.kryo import _kinds as kinds
from txstorm.wire.kryo import _memory as memory
from txstorm.wire.kryo._errors import KryoError
from txstorm.wire.kryo._layouts import FLOAT32, INT8, INT16, UINT16
from txstorm.wire.kryo._output import Output

KINDS: dict[type, int] = {
    type(None): kinds.NOTHING,
    bool: kinds.BOOLEAN,
    int: kinds.LONG,
    float: kinds.DOUBLE,
    str: kinds.STRING,
    bytes: kinds.BYTES,
    list: kinds.LIST,
    tuple: kinds.VALUES,
    set: kinds.SET,
    dict: kinds.MAP,
    java.Byte: kinds.BYTE,
    java.Short: kinds.SHORT,
    java.Char: kinds.CHAR,
    java.Integer: kinds.INT,
    java.Float: kinds.FLOAT,
    java.BigInteger: kinds.BIG_INTEGER,
    java.ListKey: kinds.LIST,
    java.SetKey: kinds.SET,
    java.MapKey: kinds.MAP,
}
_KINDS = KINDS  # Compiled, this name is found with no search, but cannot be imported.


def write_object(output: Output, value: Any) -> None:
    kind = _kind_of(output, value)
    _write_kind(output, kind)
    if kind != kinds.NOTHING:
        _write_body(output, kind, value)


def write_items(output: Output, items: tuple[Any, ...]) -> None:
    """The body of a list, a set or a tuple's values."""
    if not output.dialect.kryo5:
        output.varlong(len(items))
    else:
        kind = _shared_kind(output, items)
        output.flagged_size(kind != kinds.MIXED, len(items) + 1)
        if kind != kinds.MIXED:
            _write_alike(output, kind, items)
            return
    for item in items:
        write_object(output, item)


def _kind_of(output: Output, value: Any) -> int:
    cls = type(value)
    if cls is str:
        return kinds.STRING
    if cls is int:
        return kinds.LONG if memory.fits_int64(value) else kinds.BIG_INTEGER
    if cls is float:
        return kinds.DOUBLE
    kind = _KINDS.get(cls)
    if kind is None:
        kind = output.dialect.codec_kinds.get(cls)
    if kind is None:
        raise KryoError(
            f"Java has no type for a {cls.__module__}.{cls.__qualname__}: convert it to None, "
            "bool, int, float, str, bytes, list, tuple, set or dict (not a subclass of one), "
            "or register a Codec for it"
        )
    return kind


def _write_kind(output: Output, kind: int) -> None:
    output.varlong(0 if kind == kinds.NOTHING else output.dialect.id_of(kind) + 2)


def _shared_kind(output: Output, items: tuple[Any, ...]) -> int:
    """The one kind that Kryo 5 names for all the items, nulls aside, or `kinds.MIXED`."""
    shared = kinds.NOTHING
    for item in items:
        if item is not None:
            kind = _kind_of(output, item)
            if shared != kind and shared != kinds.NOTHING:
                return kinds.MIXED
            shared = kind
    if shared == kinds.NOTHING:
        # Past what our reader allows, spell the nulls out. Storm takes either form.
        if not items or output.free_items + len(items) > kinds.FREE_ITEMS:
            return kinds.MIXED
        output.free_items += len(items)
    return shared


def _write_alike(output: Output, kind: int, items: tuple[Any, ...]) -> None:
    _write_kind(output, kind)
    if kind == kinds.NOTHING:
        return
    nullable = False
    for item in items:
        if item is None:
            nullable = True
    output.byte(nullable)
    # The other bodies start with a size, which has a value set aside for null.
    marked = nullable and kind != kinds.STRING
    marked = marked and (kind <= kinds.DOUBLE or kind in output.dialect.codecs)
    for item in items:
        if item is None:
            output.byte(0x80 if kind == kinds.STRING else 0)
            continue
        if marked:
            output.byte(1)
        _write_body(output, kind, item)


def _write_body(output: Output, kind: int, value: Any) -> None:
    if kind == kinds.STRING:
        output.string(value)
    elif kind == kinds.LONG or kind == kinds.INT:
        output.signed_varlong(value)
    elif kind == kinds.DOUBLE:
        output.float64(value)
    elif kind == kinds.BOOLEAN:
        output.byte(value is True)
    elif kind == kinds.BYTES:
        _write_array(output, value)
    elif kind == kinds.FLOAT:
        output.fixed(FLOAT32, value)
    elif kind == kinds.SHORT:
        output.fixed(INT16, value)
    elif kind == kinds.CHAR:
        output.fixed(UINT16, value)
    elif kind == kinds.BYTE:
        output.fixed(INT8, value)
    elif kind == kinds.BIG_INTEGER:
        bits = (~value if value < 0 else value).bit_length()
        _write_array(output, value.to_bytes(bits // 8 + 1, signed=True))
    else:
        if output.depth >= kinds.MAX_DEPTH:
            raise KryoError(f"containers are over {kinds.MAX_DEPTH} deep, or one contains itself")
        output.depth += 1
        _write_container(output, kind, value)
        output.depth -= 1


def _write_array(output: Output, data: bytes) -> None:
    output.varlong(len(data) + 1)
    output.raw(data)


def _write_container(output: Output, kind: int, value: Any) -> None:
    if kind == kinds.MAP:
        _write_map(output, value)
    elif kind == kinds.LIST or kind == kinds.VALUES or kind == kinds.SET:
        write_items(output, tuple(value))
    else:
        output.dialect.codecs[kind].write_body(output, value)


def _write_map(output: Output, entries: dict[Any, Any]) -> None:
    output.varlong(len(entries) + output.dialect.kryo5)
    for key, item in entries.items():
        write_object(output, key)
        write_object(output, item)
