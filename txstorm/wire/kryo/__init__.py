"""Kryo, as each release of Storm sets it up: single values, and whole tuples."""

from functools import lru_cache
from typing import Any

from txstorm.wire import zstd
from txstorm.wire.kryo._codec import Codec, Reader, Writer
from txstorm.wire.kryo._errors import KryoError
from txstorm.wire.kryo._kryo import Kryo, decompress
from txstorm.wire.kryo.tuples import KryoTuple

__all__ = [
    "Codec",
    "Kryo",
    "KryoError",
    "KryoTuple",
    "Reader",
    "Writer",
    "decompress",
    "dumps",
    "likely_versions",
    "loads",
]

_ONE_FOR_EACH_DIALECT = ("2.8.8", "1.2.4", "0.10.2")
_STORM_3 = "3.0.0"  # It reads whatever 2.8 does, so it is named only for what is new in it.
_LARGEST_ID = 32767  # A frame cannot address a higher task.

_shared = lru_cache(maxsize=32)(Kryo)


def dumps(value: object, storm: str = "2.8.8") -> bytes:
    """One object, its class and its body, as that release of Storm writes it."""
    return _shared(storm).dumps(value)


def loads(data: bytes, storm: str = "2.8.8") -> Any:
    """The object that `data` starts with."""
    return _shared(storm).loads(data)


def likely_versions(payload: bytes) -> list[str]:
    """A release of Storm for each dialect in which `payload` is a whole, plausible tuple."""
    if zstd.is_compressed(payload):
        return [_STORM_3]
    likely = [storm for storm in _ONE_FOR_EACH_DIALECT if _is_tuple(payload, storm)]
    return likely or [_STORM_3] * _is_tuple(payload, _STORM_3)


def _is_tuple(payload: bytes, storm: str) -> bool:
    try:
        task, stream, _, _ = _shared(storm).load_tuple(payload)
    except KryoError:
        return False
    return -1 <= task <= _LARGEST_ID and 1 <= stream <= _LARGEST_ID
