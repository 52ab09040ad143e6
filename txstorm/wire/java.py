"""Java's types that no plain Python type stands for. A plain `int` is a long, a `float` a double.

Each equals the plain value that it holds, and arithmetic on one gives a plain value.
"""

from operator import index
from struct import Struct
from typing import Any, ClassVar, NamedTuple, Self, SupportsFloat, SupportsIndex

_SINGLE = Struct(">f")


class _Whole(int):
    __slots__ = ()
    _range: ClassVar[range | None] = None

    def __new__(cls, value: SupportsIndex = 0) -> Self:
        number = int(index(value))
        if cls._range is not None and number not in cls._range:
            raise ValueError(f"a Java {cls.__name__} is from {cls._range[0]} to {cls._range[-1]}")
        return super().__new__(cls, number)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self})"

    def __str__(self) -> str:
        return int.__repr__(self)


class Byte(_Whole):
    """A `java.lang.Byte`."""

    __slots__ = ()
    _range = range(-(2**7), 2**7)


class Short(_Whole):
    """A `java.lang.Short`."""

    __slots__ = ()
    _range = range(-(2**15), 2**15)


class Char(_Whole):
    """A `java.lang.Character`: one UTF-16 unit."""

    __slots__ = ()
    _range = range(2**16)


class Integer(_Whole):
    """A `java.lang.Integer`."""

    __slots__ = ()
    _range = range(-(2**31), 2**31)


class BigInteger(_Whole):
    """A `java.math.BigInteger`, even if it would fit a long."""

    __slots__ = ()


class Float(float):
    """A `java.lang.Float`: the value is rounded to 32 bits."""

    __slots__ = ()

    def __new__(cls, value: SupportsFloat = 0.0) -> Self:
        try:
            return super().__new__(cls, *_SINGLE.unpack(_SINGLE.pack(float(value))))
        except OverflowError:
            raise ValueError("a finite Java Float is from -3.4028235e38 to 3.4028235e38") from None

    def __repr__(self) -> str:
        return f"Float({self})"

    def __str__(self) -> str:
        return float.__repr__(self)


class DetachedTuple(NamedTuple):
    """A tuple as a value, which is how a windowed bolt of Storm 3 emits a late one."""

    component: str
    task: int
    stream: str
    fields: list[str]
    values: list[Any]


# Java lets any container be a map's key or a set's member. Reading gives these in such places.


class ListKey(tuple[Any, ...]):
    """An `ArrayList` that can be hashed. It equals the tuple of its items."""

    __slots__ = ()

    def __repr__(self) -> str:
        return f"ListKey({list(self)})"


class SetKey(set[Any]):
    """A `HashSet` that can be hashed. It equals the frozenset of its members. Do not change it."""

    __slots__ = ()

    def __hash__(self) -> int:  # type: ignore[override]
        return hash(frozenset(self))


class MapKey(dict[Any, Any]):
    """A `HashMap` that can be hashed. Do not change it."""

    __slots__ = ()

    def __hash__(self) -> int:  # type: ignore[override]
        return hash(frozenset(self.items()))

    def __repr__(self) -> str:
        return f"MapKey({dict(self)})"
