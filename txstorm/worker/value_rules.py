"""Which values a tuple may hold, and how they are packed, sized, copied and hashed.

A scalar waits in a queue as it is. Any other value is packed once, as it is emitted, which also
checks and measures it. A task in another worker is then sent those bytes, and one in this worker
gets what they would unpack to.
"""

from collections.abc import Iterable
from typing import Any

from msgspec import Raw

from txstorm.errors import EmitError
from txstorm.topology.hashing import key_hash
from txstorm.wire.native.classes import ValueType
from txstorm.wire.native.packing import MAX_BYTES, Packed, Packer, UnpackError
from txstorm.wire.native.values import are_scalars, is_scalar

_HEADER = 11  # The most that msgpack puts before a body: an extension's header, then its state's.
_SHORT_TEXT = 64


class ValueRules:
    """The rules of an all-Python topology, for local and remote tuples alike.

    Storm's protocol has a subclass with Kryo's rules.
    """

    def __init__(self, always_serialize: bool, value_types: Iterable[ValueType] = ()) -> None:
        self.always_serialize = always_serialize
        self.packer = Packer(value_types)

    def pack(self, value: Any, limit: int) -> Any:
        """Make a value that is no scalar ready for `size_of` and `copy`.

        Raises `UnsendableValue`.
        """
        return self.packer.prepare(value, limit)

    def size_of(self, value: Any) -> int:
        """A bound on the size of a scalar, or of what `pack` returned."""
        if type(value) is str:
            if len(value) <= _SHORT_TEXT:
                return 4 * len(value) + 9  # With a surrogate, it is an extension.
            text = value if value.isascii() else value.encode("utf-8", "surrogatepass")
            return len(text) + _HEADER + 1
        if type(value) is int:
            bits: int = value.bit_length()
            return _HEADER + bits // 8 + 2
        if type(value) is Packed:
            packed = value
            return packed.nbytes + 1
        return len(value) + _HEADER if type(value) is bytes else 10

    def copy(self, values: list[Any], is_local: bool) -> list[Any]:
        """One receiver's values, from scalars and what `pack` returned: maybe the same list."""
        if are_scalars(values):
            return values
        copies = list(values)
        for index in range(len(copies)):
            if type(copies[index]) is Packed:
                copies[index] = self._hand_over(copies[index], is_local)
        return copies

    def _hand_over(self, packed: Packed, is_local: bool) -> Any:
        if not is_local:
            return Raw(packed.data)
        try:
            if self.always_serialize:
                return self.packer.unpack(packed.data)
            return self.packer.copy(packed)
        except UnpackError as error:
            raise EmitError(f"no task could receive what was emitted: {error}") from error

    def detach(self, values: list[Any]) -> Any:
        """`values`, or a copy that shares nothing mutable with them."""
        if are_scalars(values):
            return values
        packed = [value if is_scalar(value) else self.pack(value, MAX_BYTES) for value in values]
        return self.copy(packed, True)

    def hash(self, value: Any) -> int:
        return key_hash(value, self.packer.value_types)

    def partial_key(self, value: Any) -> bytes:
        """What a partial key grouping with no fields hashes, for a first value that is no text."""
        return self.hash(value).to_bytes(4)
