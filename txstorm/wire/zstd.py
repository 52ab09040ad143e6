"""Zstandard, in which Storm 3 stores its data and may send tuples.

The library is imported at its first use, so that nothing else pays for it.
"""

import sys
from functools import cache
from importlib import import_module
from typing import Any

from txstorm.errors import TxStormError

MAGIC = b"\x28\xb5\x2f\xfd"


class ZstdError(TxStormError, ValueError):
    """The bytes are not one whole frame within the limit, or the library is missing."""


class TooLarge(ZstdError):
    """The frame's content is over the limit."""


@cache
def library() -> Any:
    try:
        return import_module(
            "compression.zstd" if sys.version_info >= (3, 14) else "backports.zstd"
        )
    except ImportError:
        raise ZstdError(
            "Storm 3's zstd needs the `zstd` extra: pip install '.[zstd]' in txstorm's folder. "
            "From 3.14 on, it needs a Python that was built with libzstd"
        ) from None


def is_compressed(data: bytes) -> bool:
    return data[:4] == MAGIC


def compress(data: bytes, level: int) -> bytes:
    frame: bytes = library().compress(data, level)
    return frame


def decompress(frame: bytes, limit: int) -> bytes:
    """Storm's frames do not state their size, so this stops as soon as it passes `limit`."""
    zstd = library()
    decompressor = zstd.ZstdDecompressor()
    try:
        data: bytes = decompressor.decompress(frame, limit + 1)
    except zstd.ZstdError as error:
        raise ZstdError(f"the zstd frame is damaged: {error}") from None
    if len(data) > limit:
        raise TooLarge(f"the data unpacks to over {limit} bytes")
    if not decompressor.eof or decompressor.unused_data:
        raise ZstdError("the zstd frame is cut short, or has bytes after it")
    return data
