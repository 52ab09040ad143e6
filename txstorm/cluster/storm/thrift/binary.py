"""Thrift's binary protocol. Importing thriftpy2 for it would add 3 MB to every worker."""

import struct
from collections.abc import Callable
from io import BytesIO
from typing import Any, NewType, get_args

import msgspec

I32 = NewType("I32", int)
I64 = NewType("I64", int)
Time32 = NewType("Time32", int)  # An i32 of seconds, which wraps in 2038 as Java's does.

_STOP, _STRING, _STRUCT, _MAP, _SET, _LIST = 0, 11, 12, 13, 14, 15
_CODES = {bool: 2, float: 4, I32: 8, Time32: 8, I64: 10, str: _STRING, bytes: _STRING}
_CODES |= {dict: _MAP, set: _SET, list: _LIST}
_NUMBER_FORMATS = {2: ">?", 3: ">b", 4: ">d", 6: ">h", 8: ">i", 10: ">q"}


def define(name: str, /, **fields: tuple[int, *tuple[Any, ...]]) -> Any:
    """A struct or a union, from each field's number and type. A field that is None is not sent.

    A field with several types is sent once in each, and a reader skips those that it does not know.
    """
    by_header = {
        (_code(kind), number): (field, kind)
        for field, (number, *kinds) in fields.items()
        for kind in kinds
    }
    attributes = [(field, Any, None) for field in fields]
    return msgspec.defstruct(name, attributes, namespace={"by_header": by_header}, frozen=True)


def encode(kind: Any, value: Any) -> bytes:
    code = _code(kind)
    if kind is Time32:
        return struct.pack(">I", value % 2**32)
    if code in _NUMBER_FORMATS:
        return struct.pack(_NUMBER_FORMATS[code], value)
    if code == _STRING:
        data: bytes = value.encode() if kind is str else value
        return encode(I32, len(data)) + data
    if code == _STRUCT:
        fields = [
            struct.pack(">bh", *header) + encode(field_kind, getattr(value, field))
            for header, (field, field_kind) in kind.by_header.items()
            if getattr(value, field) is not None
        ]
        return b"".join([*fields, bytes([_STOP])])
    kinds, rows = get_args(kind), value.items() if code == _MAP else zip(value)
    items = [b"".join(map(encode, kinds, row)) for row in rows]
    return b"".join([bytes(map(_code, kinds)), encode(I32, len(items)), *items])


def _code(kind: Any) -> int:
    return _CODES.get(getattr(kind, "__origin__", kind), _STRUCT)


class Decoder:
    """Raises ValueError, or RecursionError. Every item takes a byte, so no false count lasts."""

    def __init__(self, data: bytes | Callable[[int], bytes]) -> None:
        """`data` may be a function that reads so many bytes."""
        self._read = BytesIO(data).read if isinstance(data, bytes) else data

    def read(self, kind: Any) -> Any:
        """A set is read as a list, and a list that is a key as a tuple."""
        code = _code(kind)
        if code in _NUMBER_FORMATS:
            return self._unpack(_NUMBER_FORMATS[code])
        if code == _STRING:
            data = self._take(self.read(I32))
            return data.decode() if kind is str else data
        if code == _STRUCT:
            return kind(**self._read_fields(kind.by_header))
        kinds = get_args(kind)
        if self._take(len(kinds)) != bytes(map(_code, kinds)):
            raise ValueError("a collection holds items of the wrong type")
        rows = (map(self.read, kinds) for _ in range(self.read(I32)))
        if code == _MAP:
            return {tuple(key) if isinstance(key, list) else key: item for key, item in rows}
        return [item for (item,) in rows]

    def _read_fields(self, by_header: dict[tuple[int, int], tuple[str, Any]]) -> dict[str, Any]:
        values = {}
        while (code := self._unpack(">b")) != _STOP:
            if declared := by_header.get((code, self._unpack(">h"))):
                field, kind = declared
                values[field] = self.read(kind)
            else:
                self._skip(code)
        return values

    def _skip(self, code: int) -> None:
        if code in _NUMBER_FORMATS:
            self._unpack(_NUMBER_FORMATS[code])
        elif code == _STRING:
            self.read(bytes)
        elif code == _STRUCT:
            self._read_fields({})
        elif code in (_MAP, _SET, _LIST):
            codes = self._take(2 if code == _MAP else 1)
            for _ in range(self.read(I32)):
                for item_code in codes:
                    self._skip(item_code)
        else:
            raise ValueError(f"there is no type {code}")

    def _unpack(self, form: str) -> Any:
        return struct.unpack(form, self._take(struct.calcsize(form)))[0]

    def _take(self, size: int) -> bytes:
        piece = self._read(size)
        if len(piece) != size:
            raise ValueError("it ends too soon")
        return piece
