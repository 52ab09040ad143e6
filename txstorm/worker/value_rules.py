"""Which values a tuple may hold, and how they are sized, copied and hashed."""

from typing import Any

from txstorm.topology.hashing import key_hash
from txstorm.wire.native.packing import pack, unpack
from txstorm.wire.native.values import copy_values, has_containers, size_of


class ValueRules:
    """The rules of an all-Python topology, for local and remote tuples alike.

    Storm's protocol has a subclass with Kryo's rules.
    """

    def __init__(self, always_serialize: bool) -> None:
        self.always_serialize = always_serialize

    def size_of(self, value: Any, budget: int) -> int:
        """A bound on the value's size, or anything over `budget`. Raises `UnsendableValue`."""
        return size_of(value, budget, 0)

    def detach(self, values: list[Any]) -> Any:
        """`values`, or a copy if any of them is mutable."""
        if self.always_serialize:
            return unpack(pack(values))
        return copy_values(values) if has_containers(values) else values

    def hash(self, value: Any) -> int:
        return key_hash(value)
