"""Which values a tuple may hold, and how they are packed, sized, copied and hashed.

A scalar or a plain date waits in a queue as it is. Any other value is packed once, as it is
emitted, which also checks and measures it. A task in another worker is then sent those bytes, and
one in this worker gets what they would unpack to. A `Decimal`, a few long texts or a flat dict can
be checked and measured at less cost, so they are packed only to be sent.
"""

from collections.abc import Iterable
from typing import Any

from msgspec import Raw

from txstorm.errors import EmitError
from txstorm.topology.hashing import key_hash
from txstorm.wire.native._output import Packed, is_plain_moment, measure_flat, utf8_size
from txstorm.wire.native.classes import ValueType
from txstorm.wire.native.packing import MAX_BYTES, Packer, UnpackError, leaf_size
from txstorm.wire.native.values import are_scalars, is_scalar

_HEADER = 11  # The most that msgpack puts before a body: an extension's header, then its state's.
_LARGEST = MAX_BYTES  # Compiled, the private names are C variables.
_SHORT_TEXT = 64
_SHORT_LIST = 16
_LONG_TEXT = 1024


class ValueRules:
    """The rules of an all-Python topology, for local and remote tuples alike.

    Storm's protocol has a subclass with Kryo's rules.
    """

    def __init__(self, always_serialize: bool, value_types: Iterable[ValueType] = ()) -> None:
        self.always_serialize = always_serialize
        self.packer = Packer(value_types)

    def needs_packing(self, value: Any) -> bool:
        """Unless a channel to any worker can take the value as it is."""
        return self.always_serialize or not (is_scalar(value) or is_plain_moment(value))

    def pack(self, value: Any, limit: int, stays_local: bool = False) -> Any:
        """Make a value ready for `size_of`, `hand_over` and `copy`. Raises `UnsendableValue`."""
        if not self.always_serialize:
            if stays_local and (measured := measure_flat(value)) is not None:
                return measured
            if leaf_size(value) or _is_mostly_text(value):
                return value
        return self.packer.prepare(value, limit)

    def size_of(self, value: Any) -> int:
        """A bound on the size of a scalar, or of what `pack` returned."""
        if type(value) is str:
            text = value
            if len(text) <= _SHORT_TEXT:
                return 4 * len(text) + 9  # With a surrogate, it is an extension.
            return utf8_size(value) + _HEADER + 1
        if type(value) is int:
            bits: int = 30 if -0x3FFFFFFF <= value <= 0x3FFFFFFF else value.bit_length()
            return _HEADER + bits // 8 + 2
        if type(value) is Packed:
            packed = value
            return packed.nbytes + 3  # The header of its cell.
        if type(value) is bytes:
            return len(value) + _HEADER
        if type(value) is list:
            return self._size_of_list(value)
        return 10 if is_scalar(value) else leaf_size(value)

    def _size_of_list(self, items: list[Any]) -> int:
        size = _HEADER
        for item in items:
            size += self.size_of(item)
        return size

    def hand_over(self, values: list[Any], is_local: bool) -> list[Any]:
        """One channel's values, from scalars and what `pack` returned: maybe the same list."""
        copies = values
        for index in range(len(values)):
            value = values[index]
            if not is_scalar(value):
                own = self._hand_over(value, is_local)
                if own is not value:
                    copies = values[:] if copies is values else copies
                    copies[index] = own
        return copies

    def _hand_over(self, value: Any, is_local: bool) -> Any:
        if type(value) is Packed:
            packed = value
        elif is_local:
            return value[:] if type(value) is list else value
        else:
            packed = self.packer.prepare(value, _LARGEST)
        if is_local and not self.always_serialize:
            value = packed.value
            if packed.unshared == 0:
                return value
            if packed.unshared == 1 and type(value) is list:
                return list(value)
            if packed.unshared == 1 and type(value) is dict:
                entries = value
                return entries.copy()
            if packed.unshared == 1 and type(value) is set:
                return value.copy()
        if packed.fits_a_cell:
            return packed
        return self._unpack(packed) if is_local else Raw(packed.data)

    def _unpack(self, packed: Packed) -> Any:
        try:
            return self.packer.unpack(packed.data)
        except UnpackError as error:
            raise EmitError(f"no task could receive what was emitted: {error}") from error

    def copy(self, values: list[Any]) -> list[Any]:
        """What a task would get, from scalars and what `pack` returned."""
        copies = self.hand_over(values, True)
        return [self._unpack(value) if type(value) is Packed else value for value in copies]

    def detach(self, values: list[Any]) -> Any:
        """`values`, or a copy that shares nothing mutable with them."""
        if are_scalars(values):
            return values
        packed = [each if is_scalar(each) else self.pack(each, _LARGEST, True) for each in values]
        return self.copy(packed)

    def hash(self, value: Any) -> int:
        return key_hash(value, self.packer.value_types)

    def partial_key(self, value: Any) -> bytes:
        """What a partial key grouping with no fields hashes, for a first value that is no text."""
        return self.hash(value).to_bytes(4)


def _is_mostly_text(value: Any) -> bool:
    """Whether it is a short list of scalars that is quicker to measure than to pack."""
    if type(value) is not list or len(value) > _SHORT_LIST:
        return False
    items = value
    for item in items:
        if (type(item) is str or type(item) is bytes) and len(item) >= _LONG_TEXT:
            return are_scalars(items)
    return False
