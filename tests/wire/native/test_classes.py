"""Instances of the classes that a topology lists."""

import enum
import sys
from collections import Counter, deque, namedtuple
from dataclasses import dataclass, field, make_dataclass
from datetime import date
from fractions import Fraction
from functools import cached_property
from ipaddress import IPv4Address
from typing import Generic, Literal, NamedTuple, NewType, TypedDict, TypeVar

import attrs
import msgpack
import msgspec
import pydantic
import pytest

from txstorm import ValueType
from txstorm.errors import EmitError, TopologyError
from txstorm.topology.records import find_value_types
from txstorm.wire.native.packing import Packer, UnpackError
from txstorm.wire.native.values import UnsendableValue
from txstorm.worker.value_rules import ValueRules

T = TypeVar("T")
Colour = enum.Enum("Colour", "RED GREEN")
Level = enum.IntEnum("Level", "LOW HIGH")
Kind = enum.StrEnum("Kind", "a b")
Mode = enum.IntFlag("Mode", "READ WRITE")
Point = namedtuple("Point", "x y")


@dataclass
class Box(Generic[T]):
    item: T
    note: str = field(default="", compare=False)


@dataclass(frozen=True, slots=True, kw_only=True)
class Frozen:
    item: object


@dataclass
class Derived:
    cents: int

    def __post_init__(self):
        self.cents *= 100
        self.history = [self.cents]

    @cached_property
    def unsendable(self):
        return object()


@attrs.frozen(cache_hash=True)
class Tagged:
    _text: str = attrs.field(converter=lambda text: text + "!", eq=str.lower)


@attrs.define(slots=False)
class Loose:
    item: object


class Struct(msgspec.Struct, frozen=True, rename="camel"):
    some_item: object
    maybe: int | msgspec.UnsetType = msgspec.UNSET


class Growing(msgspec.Struct):
    items: list

    def __post_init__(self):
        self.items.append(len(self.items))


class Model(pydantic.BaseModel, extra="allow"):
    item: object = pydantic.Field(alias="Item")
    count: int = 1
    _secret: list = pydantic.PrivateAttr(default_factory=list)

    @pydantic.field_validator("count")
    @classmethod
    def double(cls, count):
        return 2 * count


Numbers = pydantic.RootModel[list[int]]


@dataclass
class ById:
    id: int
    name: str

    def __eq__(self, other):
        return self.id == other.id


def rules(*listed):
    return ValueRules(False, find_value_types(listed, []))


RULES = rules(
    *(Colour, Level, Kind, Mode, Point, Box, Frozen, Derived, Tagged, Loose, Struct, Growing),
    *(Model, Numbers, ById, ValueType(IPv4Address, int, IPv4Address)),
    ValueType(Counter, dict, Counter),
)


def arrivals(value):
    """In another worker, and in this one."""
    return RULES.packer.unpack(RULES.packer.pack(value)), *RULES.detach([value])


@pytest.mark.parametrize(
    "value",
    [
        *(Colour.GREEN, Level.HIGH, Kind.b, Mode.READ | Mode.WRITE, Mode(0), Mode(9), ~Mode.READ),
        *(Point(1, [2]), Box[int](1, "n"), Frozen(item=date.min), Derived(3), Tagged("a")),
        *(Loose(1), Struct(1), Struct(1, 2), Growing([]), Numbers([1]), IPv4Address("10.0.0.1")),
        *(Model(Item=1), Model(Item=1, count=2, more=3), Counter("abb")),
        Box(Loose(Struct(Model(Item={Point(Colour.RED, Frozen(item=Kind.a)): [Level.LOW]})))),
    ],
    ids=lambda value: type(value).__name__,
)
def test_an_instance_arrives_equal_and_of_the_same_type(value):
    for arrived in arrivals(value):
        assert (type(arrived), arrived, repr(arrived)) == (type(value), value, repr(value))
        assert RULES.hash(arrived) == RULES.hash(value)


def test_what_is_no_field_travels_too_unless_it_is_a_cache():
    derived, model, tagged = Derived(3), Model(Item=1), Tagged("a")
    assert derived.unsendable
    model._secret.append(7)
    for arrived in arrivals([derived, model, tagged]):
        assert vars(arrived[0]) == {"cents": 300, "history": [300]}
        assert (arrived[1]._secret, arrived[1].model_fields_set) == ([7], {"item"})
        assert hash(arrived[2]) == hash(tagged)


@pytest.mark.parametrize("wrap", [Box, Loose, Struct, lambda item: Point(item, 0)])
def test_a_local_copy_shares_nothing_mutable(wrap):
    items = [1]
    (copy,) = RULES.detach([wrap(items)])
    items.append(2)
    assert copy == wrap([1])


@pytest.mark.parametrize(
    "equals",
    [
        [Level.HIGH, 2, 2.0, Mode.WRITE],
        [Kind.a, "a"],
        [Point(1, "b"), (1.0, "b")],
        [Box(1, "one note"), Box(True, "another")],
        [Tagged("a"), Tagged("A")],
        [Struct(frozenset([1])), Struct({1.0})],
        [Model(Item=1), Model(Item=1.0)],
        [Counter("abb"), {"b": 2, "a": 1}],
    ],
    ids=lambda equals: type(equals[0]).__name__,
)
def test_equal_keys_hash_alike(equals):
    assert all(value == equals[0] for value in equals)
    assert len(set(map(RULES.hash, equals))) == 1


@pytest.mark.parametrize("make", [Box, Loose, Struct, IPv4Address, lambda n: Model(Item=n)])
def test_keys_spread(make):
    assert len({RULES.hash(make(number)) for number in range(50)}) == 50


def test_a_class_with_its_own_equality_is_a_key_only_with_a_key_function():
    with pytest.raises(EmitError, match=r"ValueType\(ById, key=\.\.\.\)"):
        RULES.hash(ById(1, "a"))
    keyed = rules(ValueType(ById, key=lambda value: value.id))
    assert keyed.hash(ById(1, "a")) == keyed.hash(ById(1, "b")) != keyed.hash(ById(2, "a"))


@pytest.mark.parametrize(
    ("packer", "value", "line"),
    [
        (Packer(), Box(1), "`value_types = [Box]`"),
        (RULES.packer, type("Sub", (Box,), {})(1), "`value_types = [..., Sub]`"),
        (RULES.packer, make_dataclass("Box", [])(), "lists another class of that name"),
        (Packer(), 1j, "`value_types = [ValueType(complex, encode=..., decode=...)]`"),
    ],
)
def test_the_error_for_an_unlisted_class_shows_the_line_to_add(packer, value, line):
    with pytest.raises(UnsendableValue) as refusal:
        packer.pack([value])
    assert line in str(refusal.value)


def test_an_instance_that_holds_itself_is_refused():
    box = Box(None)
    box.item = box
    with pytest.raises(UnsendableValue, match="contains itself"):
        RULES.packer.pack(box)
    with pytest.raises(UnsendableValue, match="contains itself"):
        rules(ValueType(complex, lambda value: value, complex)).packer.pack(1j)


def test_a_function_that_raises_is_named_at_the_emit():
    with pytest.raises(UnsendableValue, match="a complex that cannot be encoded: TypeError"):
        rules(ValueType(complex, len, complex)).packer.pack(1j)
    with pytest.raises(EmitError, match="invalid literal"):
        rules(ValueType(complex, str, int)).detach([1j])


def instance(name, state):
    return msgpack.packb(msgpack.ExtType(11, msgpack.packb([name, state])))


@pytest.mark.parametrize(
    ("value", "state"),
    [
        (Box(1), {"item": 1, "note": ""}),
        (Derived(1), {"cents": 100, "__dict__": {"history": [100]}}),
        (Tagged("a"), {"_text": "a!"}),
        (Point(1, 2), {"x": 1, "y": 2}),
        (Struct(1), {"some_item": 1, "__unset__": ["maybe"]}),
        (
            Model(Item=1, more=2),
            {"item": 1, "count": 1, "__unset__": ["count"], "__extra__": {"more": 2}}
            | {"__private__": {"_secret": []}},
        ),
        (Level.HIGH, "HIGH"),
        (Mode(11), [["READ", "WRITE"], 8]),
        (IPv4Address(7), 7),
    ],
    ids=lambda value: type(value).__name__,
)
def test_the_packed_form_is_fixed(value, state):
    """Stored values must open in later releases: add to this table, and never change it."""
    data = instance(type(value).__name__, state)
    assert msgpack.unpackb(RULES.packer.pack(value)) == msgpack.unpackb(data)
    assert RULES.packer.unpack(data) == value


class LaterTuple(NamedTuple):
    b: int
    a: int
    c: int = 3


@pytest.mark.parametrize(
    "later",
    [
        LaterTuple,
        make_dataclass("Later", ["b", "a", ("c", int, field(default_factory=lambda: 3))]),
        attrs.make_class(
            "Later", {"b": attrs.field(), "a": attrs.field(), "c": attrs.field(default=3)}
        ),
        msgspec.defstruct("Later", ["b", "a", ("c", int, 3)]),
        pydantic.create_model("Later", b=(int, ...), a=(int, ...), c=(int, 3)),
    ],
)
def test_stored_values_outlive_a_new_name_order_and_field(later):
    unpack = rules(Colour, ValueType(later, name="Earlier")).packer.unpack
    value = unpack(instance("Earlier", {"a": 1, "b": 2}))
    assert (type(value), value.a, value.b, value.c) == (later, 1, 2, 3)
    with pytest.raises(UnpackError, match="needs a default for its field 'b'"):
        unpack(instance("Earlier", {"a": 1}))
    with pytest.raises(UnpackError, match="has no field 'gone'"):
        unpack(instance("Earlier", {"a": 1, "b": 2, "gone": 0}))


def test_a_name_on_the_wire_imports_nothing():
    with pytest.raises(UnpackError, match=r"lists no value type named 'tabnanny\.NannyNag'"):
        RULES.packer.unpack(instance("tabnanny.NannyNag", {}))
    assert "tabnanny" not in sys.modules


class Extras(TypedDict):
    level: Level


@dataclass
class Order:
    lines: "dict[Kind, list[Box[Point]]] | None"
    colour: Literal[Colour.RED]
    mode: NewType("Access", Mode)
    extras: Extras
    unknown: "tuple[OnlyForMypy, Frozen]"  # noqa: F821
    parent: "Order"
    address: IPv4Address


def test_the_classes_in_a_listed_ones_fields_are_found():
    found = {each.cls for each in find_value_types([Order], [])}
    assert found == {Order, Kind, Box, Point, Colour, Mode, Level, Frozen}


@pytest.mark.parametrize(
    ("listed", "message"),
    [
        (Box, "must be a list of classes"),
        ([Box(1)], "must be a class"),
        ([date], "take it out of value_types"),
        ([IPv4Address], r"ValueType\(IPv4Address, encode=..., decode=...\)"),
        ([make_dataclass("Both", ["a"], bases=(dict,))], "needs two functions"),
        ([make_dataclass("Queue", ["a"], bases=(deque,))], "needs two functions"),
        ([make_dataclass("Slotted", ["a"], bases=(Fraction,))], "needs two functions"),
        ([Box, make_dataclass("Box", [])], r"list one as ValueType\(Box, name=...\)"),
    ],
)
def test_a_wrong_list_is_explained(listed, message):
    with pytest.raises(TopologyError, match=message):
        find_value_types(listed, [])
