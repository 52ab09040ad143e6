"""Reads msgpack. Where there is a compiler, the `.pyx` twin replaces this module."""

from collections.abc import Callable
from functools import partial
from typing import Any

from msgspec.msgpack import Decoder

from txstorm.wire.native.values import MAX_DEPTH


class Reader:
    """`restore` makes the value of an extension, from its code and its state."""

    def __init__(self, restore: Callable[[int, Any], object]) -> None:
        self._restore = restore
        # One for each depth of extensions. The deepest value's own state may have two more.
        self._decoders: list[Any] = [None] * (MAX_DEPTH + 3)

    def read(self, data: bytes) -> Any:
        return self._read(data, 0)

    def _read(self, data: Any, depth: int) -> Any:
        if depth >= len(self._decoders):
            raise ValueError("nested too deeply")
        if self._decoders[depth] is None:
            self._decoders[depth] = Decoder(ext_hook=partial(self._extension, depth + 1)).decode
        return self._decoders[depth](data)

    def _extension(self, depth: int, code: int, body: memoryview) -> object:
        return self._restore(code, self._read(body, depth))
