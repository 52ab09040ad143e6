import struct
import tracemalloc

import msgpack
import msgspec
import pytest

from txstorm.wire.native import control
from txstorm.wire.native.packing import Packer, UnpackError

DATETIME = 3
unpack = Packer().unpack


def test_nested_arrays_are_not_allocated_at_their_claimed_sizes():
    data = (b"\xdd" + struct.pack(">I", 50_000)) * 1000 + bytes(50_000)
    tracemalloc.start()
    try:
        with pytest.raises(UnpackError):
            unpack(data)
        assert tracemalloc.get_traced_memory()[1] < 20 * len(data)
    finally:
        tracemalloc.stop()


def test_a_zone_name_of_many_parts_is_refused():
    moment = msgpack.ExtType(
        DATETIME, msgpack.packb([2026, 1, 1, 0, 0, 0, 0, 0, "a/" * 2000 + "b"])
    )
    with pytest.raises(UnpackError):
        unpack(msgpack.packb(moment))


def test_a_control_message_with_a_deep_surplus_item_is_refused():
    sender, receipt = control.Sender("a", 1, 2), control.Receipt(3, 4, 0, False)
    envelope = control.encode(control.Envelope(sender, 1, 0, receipt, False, False, []))
    with pytest.raises(msgspec.DecodeError):
        control.decode(b"\x98" + envelope[1:] + b"\x91" * 100_000)
