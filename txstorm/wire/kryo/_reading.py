"""Reads objects: a class, then a body. A claimed size gets room for only a few items."""

from typing import Any

from txstorm.wire import java
from txstorm.wire.kryo import _kinds as kinds
from txstorm.wire.kryo import _memory as memory
from txstorm.wire.kryo._input import Input
from txstorm.wire.kryo._layouts import FLOAT32, INT8, INT16, UINT16

# What is read is in range already, so the wrappers' own checks are passed over.
_new_float = float.__new__
_Integer = java.Integer

_ITEMS_ON_TRUST = 32
_MISPLACED_NULL = "a null stands where a value must"


def read_object(source: Input) -> Any:
    kind = _read_kind(source)
    return None if kind == kinds.NOTHING else _read_body(source, kind, False)


def _read_key(source: Input) -> Any:
    kind = _read_kind(source)
    if kind != kinds.STRING:
        return None if kind == kinds.NOTHING else _as_key(source, _read_body(source, kind, False))
    key = source.string(True)
    if key is None:
        raise source.error(_MISPLACED_NULL)
    return key


def read_items(source: Input) -> list[Any]:
    """The body of a list, a set or a tuple's values."""
    items = _read_items_or_null(source)
    if items is None:
        raise source.error("a null stands where a list must")
    return items


def _read_kind(source: Input) -> int:
    tag = source.size()
    if tag == 0:
        return kinds.NOTHING
    if tag == 1:
        raise _class_by_name(source)
    class_id = tag - 2
    if class_id <= kinds.DOUBLE:
        return class_id
    if class_id - source.dialect.shift == kinds.DOUBLE:
        raise _unknown_class(source, class_id)
    return class_id - source.dialect.shift


def _read_body(source: Input, kind: int, nullable: bool) -> Any:
    if kind == kinds.STRING:
        value: Any = source.string()
    elif kind <= kinds.DOUBLE:
        return _read_primitive(source, kind) if not nullable or source.boolean() else None
    elif kind == kinds.BYTES or kind == kinds.BIG_INTEGER:
        size = source.size()
        value = source.raw(size - 1) if size else None
        if size and kind == kinds.BIG_INTEGER:
            value = memory.wrap_int(java.BigInteger, int.from_bytes(value, signed=True))
    else:
        if source.depth >= kinds.MAX_DEPTH:
            raise source.error(f"containers are over {kinds.MAX_DEPTH} deep")
        source.depth += 1
        value = _read_container(source, kind, nullable)
        source.depth -= 1
    if value is None and not nullable:
        raise source.error(_MISPLACED_NULL)
    return value


def _read_primitive(source: Input, kind: int) -> Any:
    if kind == kinds.LONG:
        return source.signed_varlong()
    if kind == kinds.INT:
        return memory.wrap_int(_Integer, source.signed_varint())
    if kind == kinds.DOUBLE:
        return source.float64()
    if kind == kinds.BOOLEAN:
        return source.boolean()
    if kind == kinds.FLOAT:
        return _new_float(java.Float, source.fixed(FLOAT32))
    if kind == kinds.SHORT:
        return memory.wrap_int(java.Short, source.fixed(INT16))
    if kind == kinds.CHAR:
        return memory.wrap_int(java.Char, source.fixed(UINT16))
    return memory.wrap_int(java.Byte, source.fixed(INT8))


def _read_container(source: Input, kind: int, nullable: bool) -> Any:
    if kind == kinds.MAP:
        return _read_map(source)
    if kind != kinds.LIST and kind != kinds.VALUES and kind != kinds.SET:
        return _read_registered(source, kind, nullable)
    items = _read_items_or_null(source)
    if items is None or kind == kinds.LIST:
        return items
    return tuple(items) if kind == kinds.VALUES else _as_set(source, items)


def _read_items_or_null(source: Input) -> list[Any] | None:
    if not source.dialect.kryo5:
        return _read_list(source, source.size(), kinds.MIXED, False)
    first = source.byte()
    count = source.flagged_size(first) - 1
    if count < 0:
        return None
    if count == 0 or first < 0x80:
        return _read_list(source, count, kinds.MIXED, False)
    kind = _read_kind(source)
    if kind == kinds.NOTHING:
        _allow_free_items(source, count)
        return [None] * count
    return _read_list(source, count, kind, source.boolean())


def _read_list(source: Input, count: int, kind: int, nullable: bool) -> list[Any]:
    items: list[Any] = [None] * min(count, _ITEMS_ON_TRUST)
    for index in range(count):
        item = read_object(source) if kind == kinds.MIXED else _read_body(source, kind, nullable)
        if index < _ITEMS_ON_TRUST:
            items[index] = item
        else:
            items.append(item)
    return items


def _allow_free_items(source: Input, count: int) -> None:
    source.free_items += count
    if source.free_items > kinds.FREE_ITEMS + source.end:
        raise source.error(
            f"{source.free_items} nulls or empty objects are too many for so few bytes"
        )


def _read_map(source: Input) -> dict[Any, Any] | None:
    count = source.size() - source.dialect.kryo5
    if count < 0:
        return None
    entries: dict[Any, Any] = {}
    for index in range(count):
        key = _read_key(source)
        entries[key] = read_object(source)
        if len(entries) <= index:
            raise _merged_key(source, key)
    return entries


def _as_set(source: Input, items: list[Any]) -> set[Any]:
    members = set()
    for item in items:
        key = _as_key(source, item)
        if key in members:
            raise _merged_key(source, key)
        members.add(key)
    return members


def _as_key(source: Input, value: Any) -> Any:
    """`value`, in a form that Python can hash and that is written as the same Java class."""
    cls = type(value)
    if cls is str or cls is int:
        return value
    if cls is list or cls is tuple:
        items = [_as_key(source, item) for item in value]
        return java.ListKey(items) if cls is list else tuple(items)
    if cls is set:
        return java.SetKey(value)
    if cls is dict:
        return java.MapKey({key: _as_key(source, item) for key, item in value.items()})
    try:
        hash(value)
    except TypeError:
        raise source.error(f"a {cls.__qualname__} is used as a key, so make it hashable") from None
    return value


def _read_registered(source: Input, kind: int, nullable: bool) -> Any:
    codec = source.dialect.codecs.get(kind)
    if codec is None:
        raise _unknown_class(source, source.dialect.id_of(kind))
    if nullable and not source.boolean():
        return None
    start = source.position
    value = codec.read_body(source)
    if source.position == start:
        _allow_free_items(source, 1)
    return value


def _merged_key(source: Input, key: object) -> Exception:
    return source.error(
        f"a map or set has two keys that Python calls equal, the second of type "
        f"{type(key).__qualname__}: give its keys one Java type, or send a list"
    )


def _unknown_class(source: Input, class_id: int) -> Exception:
    classes = source.dialect.storm_classes() + source.dialect.listed_classes
    name = f" ({classes[class_id]})" if class_id < len(classes) else ""
    return source.error(
        f"no Codec is registered for class id {class_id}{name} in Storm {source.dialect.storm}"
    )


def _class_by_name(source: Input) -> Exception:
    source.size()  # The number by which later uses would refer to the name.
    return source.error(
        f"the class {source.string()!r:.200} comes by name, as Java serialisation sends it, and "
        "is refused: list it in topology.kryo.register and give it a Codec"
    )
