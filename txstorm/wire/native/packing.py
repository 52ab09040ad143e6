"""Turns a value into bytes and back. One pass over the value checks, measures and packs it.

The bytes are msgpack. A value that msgpack has no type for is an extension, whose body is itself
one packed value: its state. docs/internals/values.md lists the states. They may be stored, so a
code or a state that has been released never changes its meaning.

The bytes stand alone. They name a class, and the name is only ever looked up among the classes
that the `Packer` was given.
"""

import sys
from collections.abc import Callable, Iterable
from datetime import UTC, date, datetime, time, timedelta, timezone, tzinfo
from decimal import Decimal
from functools import cache, partial
from typing import Any
from uuid import UUID

from txstorm.wire.native import libraries
from txstorm.wire.native._input import Reader
from txstorm.wire.native._output import Output, Packed, is_plain_moment, new_output
from txstorm.wire.native.classes import Unlisted, ValueType, explain_unlisted
from txstorm.wire.native.values import MAX_DEPTH, UnsendableValue

MAX_BYTES = _LARGEST = 2**31 - 1
_DEEPEST = MAX_DEPTH  # Compiled, the private names are C variables.

_BIG_INT = 0
_TUPLE = 1
_SET = 2
_DATETIME = 3
_DECIMAL = 4
_UUID = 5
_FROZENSET = 6
_DATE = 7
_TIME = 8
_TIMEDELTA = 9
_SURROGATE_TEXT = 10
_INSTANCE = 11  # The codes from 12 are in `libraries`.

_LEAF_BYTES = 32
_MICROSECOND = timedelta(microseconds=1)
_UTC_STATE = [0, "UTC"]


class UnpackError(ValueError):
    """Bytes that `pack` did not make, or that hold a class which cannot be rebuilt."""


class Packer:
    """Packs Python's own values and instances of `value_types`. Threads may share one.

    With `keep_unlisted`, an instance of any other class unpacks as an `Unlisted`.
    """

    def __init__(self, value_types: Iterable[ValueType] = (), keep_unlisted: bool = False) -> None:
        self.value_types = {each.cls: each for each in value_types}
        self._named = {each.name: each for each in self.value_types.values()}
        self._keep_unlisted = keep_unlisted
        self._reader = Reader(self._restore)

    def pack(self, value: Any, limit: int = MAX_BYTES) -> bytes:
        """Raises `UnsendableValue`, as soon as the bytes would pass `limit` too."""
        return self.prepare(value, limit).data

    def unpack(self, data: bytes) -> Any:
        """Raises only `UnpackError`."""
        try:
            return self._reader.read(data)
        except Exception as error:  # A user's function may raise anything.
            raise UnpackError(f"cannot unpack a value: {error!r}") from error

    def prepare(self, value: Any, limit: int) -> Packed:
        """`pack`, with what else the pass has learnt."""
        output = new_output(min(limit, _LARGEST))
        self._write(output, value, 0)
        return output.finish(value)

    def _write(self, output: Output, value: Any, depth: int) -> None:
        if not output.scalar(value):
            self._write_other(output, value, depth)

    def _write_other(self, output: Output, value: Any, depth: int) -> None:
        kind = type(value)
        if kind is dict:
            output.unshared += 1
            self._write_map(output, value, _deeper(depth))
        elif kind is list:
            output.unshared += 1
            self._write_array(output, value, _deeper(depth))
        elif kind is tuple or kind is set or kind is frozenset:
            output.unshared += kind is set
            code = _TUPLE if kind is tuple else _SET if kind is set else _FROZENSET
            start = output.begin_extension(code)
            self._write_array(output, list(value), _deeper(depth))
            output.end_extension(start)
        elif kind is datetime:
            day = [value.year, value.month, value.day]
            self._write_state(output, _DATETIME, day + _time_state(output, value))
        elif kind is date:
            self._write_state(output, _DATE, [value.year, value.month, value.day])
        elif kind is time:
            self._write_state(output, _TIME, _time_state(output, value))
        elif kind is timedelta:
            self._write_state(output, _TIMEDELTA, [value.days, value.seconds, value.microseconds])
        elif kind is Decimal:
            self._write_state(output, _DECIMAL, str(value))
        elif kind is UUID:
            self._write_state(output, _UUID, value.bytes)
        elif kind is int:
            size = value.bit_length() // 8 + 1
            self._write_state(output, _BIG_INT, value.to_bytes(size, signed=True))
        elif kind is str:
            self._write_state(output, _SURROGATE_TEXT, value.encode("utf-8", "surrogatepass"))
        elif kind in self.value_types:
            self._write_instance(output, self.value_types[kind], value, depth)
        elif (found := libraries.split(value, output.limit)) is not None:
            code, state, is_mutable = found
            output.unshared += is_mutable
            self._write_state(output, code, state)
        else:
            raise UnsendableValue(explain_unlisted(kind, self._named))

    def _write_array(self, output: Output, items: list[Any], depth: int) -> None:
        count = len(items)
        output.array(count)
        for index in range(count):  # Whatever another thread does, the count stays true.
            self._write(output, items[index], depth)

    def _write_map(self, output: Output, entries: dict[Any, Any], depth: int) -> None:
        output.map(len(entries))
        for key, item in entries.items():
            self._write(output, key, depth)
            self._write(output, item, depth)

    def _write_state(self, output: Output, code: int, state: Any) -> None:
        """The state of a value that holds no others, so its own lists count for nothing."""
        start = output.begin_extension(code)
        items, unshared = output.items, output.unshared
        self._write(output, state, 0)
        output.items, output.unshared = items, unshared
        output.end_extension(start)

    def _write_instance(self, output: Output, listed: Any, value: Any, depth: int) -> None:
        try:
            state = listed.encode(value)
        except Exception as error:
            raise UnsendableValue(f"a {listed.name} that cannot be encoded: {error!r}") from error
        output.unshared += not listed.is_immutable
        start = output.begin_extension(_INSTANCE)
        output.array(2)
        self._write(output, listed.name, depth)
        if type(state) is dict:
            self._write_map(output, state, _deeper(depth))
        else:
            self._write(output, state, _deeper(depth))
        output.end_extension(start)

    def _restore(self, code: int, state: Any) -> Any:
        if code == _INSTANCE:
            name, state = state
            if name in self._named:
                return self._named[name].decode(state)
            if self._keep_unlisted:
                return Unlisted(name, state)
            raise ValueError(f"the topology lists no value type named {name!r:.100}")
        if code in _RESTORERS:
            return _RESTORERS[code](state)
        return libraries.join(code, state)


def _deeper(depth: int) -> int:
    if depth >= _DEEPEST:
        raise UnsendableValue(f"containers over {MAX_DEPTH} deep, or one that contains itself")
    return depth + 1


def is_built_in(cls: type) -> bool:
    """Whether its instances are packed without being listed."""
    plain = type(None), bool, int, float, str, bytes, list, tuple, dict, set, frozenset
    is_standard = cls in (*plain, datetime, date, time, timedelta, Decimal, UUID)
    return is_standard or libraries.is_numpy(cls) or libraries.is_record_batch(cls)


def leaf_size(value: Any) -> int:
    """A bound on the packed size of a value that is immutable and holds no other, or else 0."""
    if is_plain_moment(value):
        return _LEAF_BYTES
    kind = type(value)
    if kind is datetime or kind is time:
        zone = value.tzinfo
        if zone is None or zone is UTC:
            return _LEAF_BYTES
        if not keeps_zone(zone):
            return 0
        return 2 * _LEAF_BYTES + 4 * len(value.tzname() if type(zone) is timezone else zone.key)
    if kind is Decimal:
        return _LEAF_BYTES + len(str(value))
    return _LEAF_BYTES if kind is timedelta or kind is UUID else 0


def keeps_zone(zone: Any) -> bool:
    """Whether the zone arrives as it is. A library's own arrives as its offset."""
    if zone is None or type(zone) is timezone:
        return True
    zoneinfo = sys.modules.get("zoneinfo")  # A worker that has no such zone is smaller without it.
    return type(zone) is getattr(zoneinfo, "ZoneInfo", None) and bool(zone.key)


def _time_state(output: Output, value: Any) -> list[Any]:
    zone = _zone_state(output, value)
    return [value.hour, value.minute, value.second, value.microsecond, value.fold, zone]


def _zone_state(output: Output, value: Any) -> Any:
    zone = value.tzinfo
    if zone is None:
        return None
    if zone is UTC:
        return _UTC_STATE
    if type(zone) is timezone:
        return [value.utcoffset() // _MICROSECOND, value.tzname()]
    if keeps_zone(zone):
        return zone.key
    output.unshared += 1
    try:
        offset = value.utcoffset()
    except Exception as error:
        raise UnsendableValue(f"a time whose {type(zone).__name__} has no offset") from error
    return None if offset is None else [offset // _MICROSECOND, None]


def _find_zone(state: Any) -> tzinfo | None:
    if type(state) is not list:
        return None if state is None else _zone_class()(state)
    if state == _UTC_STATE:
        return UTC
    offset, name = state
    unnamed = timezone(offset * _MICROSECOND)
    return (
        unnamed if name in (None, unnamed.tzname(None)) else timezone(offset * _MICROSECOND, name)
    )


@cache
def _zone_class() -> Callable[[str], tzinfo]:
    from zoneinfo import ZoneInfo

    return ZoneInfo


def _restore_clock(kind: Any, state: Any) -> Any:
    zone, fold = _find_zone(state.pop()), state.pop()
    return kind(*state, zone, fold=fold) if fold else kind(*state, zone)


_RESTORERS: dict[int, Callable[[Any], object]] = {
    _BIG_INT: partial(int.from_bytes, signed=True),
    _TUPLE: tuple,
    _SET: set,
    _DATETIME: partial(_restore_clock, datetime),
    _DECIMAL: Decimal,
    _UUID: lambda state: UUID(bytes=state),
    _FROZENSET: frozenset,
    _DATE: lambda state: date(*state),
    _TIME: partial(_restore_clock, time),
    _TIMEDELTA: lambda state: timedelta(*state),
    _SURROGATE_TEXT: lambda state: state.decode("utf-8", "surrogatepass"),
}
