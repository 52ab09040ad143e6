"""msgpack, with extensions for the values that it lacks. `values` says which are allowed."""

from datetime import datetime, timedelta, timezone, tzinfo
from decimal import Decimal
from functools import partial
from itertools import pairwise
from typing import Any
from uuid import UUID
from zoneinfo import ZoneInfo

import msgpack

from txstorm.wire.native.values import MAX_DEPTH

_BIG_INT, _TUPLE, _SET, _DATETIME, _DECIMAL, _UUID = range(6)
_MICROSECOND = timedelta(microseconds=1)
_TRUSTED_BYTES = 256  # Shorter input cannot claim an array large enough to matter.
_MALFORMED = (
    ValueError,
    TypeError,
    LookupError,
    ArithmeticError,
    OSError,
    RecursionError,  # From looking up a zone whose name has hundreds of parts.
    msgpack.OutOfData,
)


class UnpackError(ValueError):
    """Bytes that `pack` did not make."""


def pack(value: object) -> bytes:
    packed: bytes = msgpack.packb(
        value, default=_extend, strict_types=True, unicode_errors="surrogatepass", buf_size=4096
    )
    return packed


def unpack(data: bytes) -> Any:
    try:
        return _unpack(data, 0)
    except _MALFORMED as error:
        raise UnpackError(f"not packed values: {error!r}") from error


def split(data: bytes) -> list[bytes]:
    """The items of a packed list, each still packed."""
    skimmer = _skim(data)
    try:
        count = skimmer.read_array_header()
        bounds = [skimmer.tell()]
        for _ in range(count):
            skimmer.skip()
            bounds.append(skimmer.tell())
    except _MALFORMED as error:
        raise UnpackError(f"not a packed list: {error!r}") from error
    return [data[start:end] for start, end in pairwise(bounds)]


def _skim(data: bytes) -> Any:
    skimmer = msgpack.Unpacker(read_size=len(data), max_buffer_size=len(data))
    skimmer.feed(data)
    return skimmer


def _unpack(data: bytes, depth: int) -> Any:
    if depth > MAX_DEPTH + 1:
        raise ValueError("nested too deeply")
    if len(data) > _TRUSTED_BYTES:
        # msgpack allocates each array at its claimed size, so first see that the items are there.
        _skim(data).skip()
    return msgpack.unpackb(
        data,
        ext_hook=partial(_restore, depth + 1),
        strict_map_key=False,
        unicode_errors="surrogatepass",
    )


def _extend(value: Any) -> Any:
    if type(value) is tuple:
        return msgpack.ExtType(_TUPLE, pack(list(value)))
    if type(value) is set:
        return msgpack.ExtType(_SET, pack(list(value)))
    if type(value) is int:
        return msgpack.ExtType(_BIG_INT, value.to_bytes(value.bit_length() // 8 + 1, signed=True))
    if type(value) is datetime:
        wall_clock = (value.replace(tzinfo=None) - datetime.min) // _MICROSECOND
        return msgpack.ExtType(_DATETIME, pack([wall_clock, value.fold, _name_zone(value.tzinfo)]))
    if type(value) is Decimal:
        return msgpack.ExtType(_DECIMAL, str(value).encode())
    if type(value) is UUID:
        return msgpack.ExtType(_UUID, value.bytes)
    raise TypeError(f"cannot pack a {type(value).__qualname__}")


def _restore(depth: int, code: int, data: bytes) -> object:
    if code == _TUPLE:
        return tuple(_unpack(data, depth))
    if code == _SET:
        return set(_unpack(data, depth))
    if code == _BIG_INT:
        return int.from_bytes(data, signed=True)
    if code == _DATETIME:
        wall_clock, fold, zone = _unpack(data, depth)
        moment: datetime = datetime.min + wall_clock * _MICROSECOND
        return moment.replace(fold=fold, tzinfo=_find_zone(zone))
    if code == _DECIMAL:
        return Decimal(data.decode())
    if code == _UUID:
        return UUID(bytes=data)
    raise ValueError(f"unknown extension {code}")


def _name_zone(zone: Any) -> object:
    if type(zone) is timezone:
        return [zone.utcoffset(None) // _MICROSECOND, zone.tzname(None)]
    return None if zone is None else zone.key


def _find_zone(name: Any) -> tzinfo | None:
    if type(name) is list:
        offset, label = name
        unnamed = timezone(offset * _MICROSECOND)
        return unnamed if unnamed.tzname(None) == label else timezone(offset * _MICROSECOND, label)
    return None if name is None else ZoneInfo(name)
