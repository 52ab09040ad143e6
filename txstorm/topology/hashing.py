"""Java's `hashCode`, by which Storm routes keys. Python's own `hash` differs between processes."""

from collections.abc import Sequence
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from struct import pack
from typing import Any
from uuid import UUID

from txstorm.wire.java import BigInteger, Float
from txstorm.wire.native import libraries
from txstorm.wire.native.packing import keeps_zone

_MASK = 0xFFFFFFFF
_SIGN = 0x80000000
# An integer past these is routed by Python's numeric hash, so that no Decimal is ever expanded.
_HUGE_DIGITS = 400
_HUGE_BITS = 1100
_MICROSECOND = timedelta(microseconds=1)


def fields_index(values: Sequence[Any], task_count: int) -> int:
    """The index, among the sorted target tasks, that Storm's fields grouping picks for a key."""
    return as_int32(java_hash(list(values))) % task_count


def as_int32(code: int) -> int:
    """Read an unsigned 32-bit hash as Java's int."""
    return (code ^ _SIGN) - _SIGN


def fold(code: int, item: int) -> int:
    """One step of Java's hash of a sequence."""
    return (31 * code + item) & _MASK


def java_hash(value: Any) -> int:
    """The hash of the Java value that `value` stands for, unsigned. Bytes hash by content."""
    if type(value) is str:
        return text_hash(value)
    if type(value) is int:
        try:
            return long_hash(value)
        except OverflowError:
            return _big_integer_hash(value)
    if value is None:
        return 0
    if type(value) is bool:
        return 1231 if value else 1237
    if isinstance(value, BigInteger):
        return _big_integer_hash(value)
    if isinstance(value, int):
        return value & _MASK
    if isinstance(value, Float):
        return int.from_bytes(pack(">f", value)) if value == value else 0x7FC00000
    if isinstance(value, float):
        bits = int.from_bytes(pack(">d", value), signed=True) if value == value else 0x7FF8 << 48
        return long_hash(bits)
    return _container_hash(value)


def _container_hash(value: Any) -> int:
    if type(value) is bytes:
        code = 1
        for byte in value:
            code = fold(code, byte - 256 if byte > 127 else byte)
    elif isinstance(value, (list, tuple)):
        code = 1
        for item in value:
            code = fold(code, java_hash(item))
    elif isinstance(value, set):
        code = sum([java_hash(item) for item in value])
    elif isinstance(value, dict):
        code = sum([java_hash(key) ^ java_hash(item) for key, item in value.items()])
    else:
        raise TypeError(f"Java's hash of a {type(value).__qualname__} is not known here")
    return code & _MASK


def text_hash(text: str) -> int:
    code = 0
    for character in text:
        point = ord(character)
        if point > 0xFFFF:  # Java sees a surrogate pair.
            code = fold(code, 0xD7C0 + (point >> 10))
            point = 0xDC00 + (point & 0x3FF)
        code = (31 * code + point) & _MASK
    return code


def long_hash(number: int) -> int:
    high = number >> 32
    if not -_SIGN <= high < _SIGN:  # Compiled, the call itself has already raised this.
        raise OverflowError
    return (number ^ high) & _MASK


def _big_integer_hash(number: int) -> int:
    magnitude = abs(number).to_bytes((number.bit_length() + 31) // 32 * 4)
    code = 0
    for start in range(0, len(magnitude), 4):
        code = fold(code, int.from_bytes(magnitude[start : start + 4]))
    return (-code if number < 0 else code) & _MASK


def key_hash(value: Any, value_types: dict[type, Any] | None = None) -> int:
    """Like `java_hash`, but the same for any two values that Python calls equal.

    `value_types` has the `ValueType` of each listed class.
    """
    if type(value) is str:
        return text_hash(value)
    if type(value) is int:
        try:
            return long_hash(value)
        except OverflowError:
            pass
    return java_hash(_canonical(value, value_types))


def _canonical(value: Any, value_types: dict[type, Any] | None) -> Any:
    kind = type(value)
    if kind is str or kind is bytes or value is None:
        return value
    if kind is int:
        return value if value.bit_length() < _HUGE_BITS else hash(value)
    if kind is bool:
        return int(value)
    if kind is float:
        return int(value) if value.is_integer() else value
    if kind is Decimal:
        return _canonical_decimal(value)
    if kind is datetime:
        return _canonical_datetime(value)
    if kind is UUID:
        return value.int
    if kind is list or kind is tuple:
        return [_canonical(item, value_types) for item in value]
    if kind is set or kind is frozenset:
        return as_int32(sum([key_hash(item, value_types) for item in value]) & _MASK)
    if kind is dict:
        codes = [key_hash(k, value_types) ^ key_hash(v, value_types) for k, v in value.items()]
        return as_int32(sum(codes) & _MASK)
    if kind is date:  # numpy's days equal both a date and its midnight.
        return _canonical_datetime(datetime(value.year, value.month, value.day))
    if kind is time:
        wall_clock = datetime.combine(date.min, value, None) - datetime.min
        return (wall_clock - (value.utcoffset() or timedelta())) // _MICROSECOND
    if kind is timedelta:
        return value // _MICROSECOND
    if value_types and kind in value_types:
        return _canonical(value_types[kind].key(value), value_types)
    if libraries.is_numpy(kind) or libraries.is_record_batch(kind):
        return _canonical(libraries.key(value), value_types)
    return value


def _canonical_decimal(number: Decimal) -> Any:
    if number.is_nan():
        return float("nan")
    if Decimal.from_float(float(number)) == number:
        return _canonical(float(number), None)
    if number.adjusted() < _HUGE_DIGITS and number == number.to_integral_value():
        return _canonical(int(number), None)
    return hash(number)


def _canonical_datetime(moment: datetime) -> int:
    # Equality ignores `fold` within a zone, and never holds across zones where `fold` matters.
    # A library's zone arrives as a plain offset, though, so there the instant is all that counts.
    if moment.fold and keeps_zone(moment.tzinfo):
        moment = moment.replace(fold=0)
    epoch = datetime(1970, 1, 1, tzinfo=None if moment.utcoffset() is None else UTC)
    return (moment - epoch) // _MICROSECOND
