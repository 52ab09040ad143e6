"""Numbers of a fixed width: big-endian before Kryo 5, and little-endian in it."""

from struct import Struct


def _both_orders(fields: str) -> tuple[Struct, Struct]:
    return Struct(f">{fields}"), Struct(f"<{fields}")


INT8 = _both_orders("b")
INT16 = _both_orders("h")
UINT16 = _both_orders("H")
INT32 = _both_orders("i")
FLOAT32 = _both_orders("f")
