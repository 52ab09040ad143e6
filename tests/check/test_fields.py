"""Typed streams: what mypy and `txstorm check` find."""

import re
import sys
from dataclasses import InitVar, dataclass
from typing import Any, ClassVar, NamedTuple, Protocol, TypedDict

import attrs
import msgspec
import pydantic
import pytest

from support.processes import ROOT
from txstorm import BatchingBolt, Bolt, Spout, Stream, Topology, Tuple, ValueType
from txstorm.check.codecs import unused_codecs
from txstorm.check.fields import find_missing_fields
from txstorm.errors import EmitError, TopologyError
from txstorm.testing import BoltHarness
from txstorm.topology.layout import Layout
from txstorm.wire.kryo import Codec

PAGE = (ROOT / "docs/guide/values.md").read_text(encoding="utf-8")
SHOP, RECEIPT, COMPLAINT, LISTED = re.findall(r"^```\w+\n(.*?)^```", PAGE, re.DOTALL | re.MULTILINE)


def test_the_manuals_topology(shell):
    shell.write("shop.py", SHOP + LISTED)
    miswired = SHOP.replace("outputs = Sale", 'outputs = ["user", "when", "price"]')
    shell.write("miswired.py", miswired.replace('Grouping.fields("day")', "Grouping.SHUFFLE"))
    run = shell.start("txstorm", "run", "shop.py:Audited", "--workers=2")
    check = shell.run("txstorm", "check", "miswired.py")
    assert (run.wait().status, run.out) == (0, RECEIPT)
    assert (check.status, check.err) == (1, COMPLAINT)


TYPED = """
from typing import Hashable, assert_type, Any
import attrs, msgspec, pydantic
from txstorm import BatchingBolt, Stream

@attrs.define
class Attrs:
    user: str

class Struct(msgspec.Struct):
    user: str

class Model(pydantic.BaseModel):
    user: str

class Many(Bolt):
    outputs = [Stream(Money, name="money"), Stream(["a"])]

    def process_many(self, tups: list[Tuple[Sale]]) -> None:
        assert_type(tups[0].values.day, date)
        self.emit_many([Money(1, Currency.EUR)], stream="money")
        self.emit(Attrs("a"))
        self.emit(Struct("a"))
        self.emit(Model(user="a"))
        self.emit("text")  # arg-type
        print(tups[0].values.usr)  # attr-defined

class Batch(BatchingBolt):
    def group_key(self, tup: Tuple[Model]) -> Hashable:
        print(tup.values.user + 1)  # operator
        return tup.values.user

    def process_batch(self, key: Hashable, tups: list[Tuple[Money]]) -> None:
        print(tups[0].values.cent)  # attr-defined

class Untyped(Bolt):
    outputs = ["a"]

    def process(self, tup: Tuple) -> None:
        assert_type(tup.values, Any)
"""


@pytest.mark.large
def test_mypy_finds_each_mistake_and_nothing_else(shell):
    text = SHOP + LISTED + TYPED
    shell.write("shop.py", text)
    mypy = shell.run(sys.executable, "-m", "mypy", "--strict", "shop.py")
    found = re.findall(r"^shop.py:(\d+): error: .*\[([\w-]+)\]$", mypy.out, re.MULTILINE)
    lines = enumerate(text.splitlines(), 1)
    assert found == [(str(n), line.split("  # ")[1]) for n, line in lines if "  # " in line], (
        mypy.out
    )
    assert len(found) == 4


class Sale(NamedTuple):
    user: str
    amount: int


class HasAmount(Protocol):
    amount: float


class Refund(NamedTuple):
    order: int


@dataclass
class Data:
    user: str
    amount: "int"
    limit: ClassVar[int] = 1
    hint: InitVar[int] = 0


class Plain:
    user: "OnlyForMypy"  # noqa: F821
    limit: "ClassVar[int]" = 1


class Child(Plain):
    amount: int


@pytest.mark.parametrize(
    "cls",
    [
        Sale,
        Data,
        attrs.make_class("Attrs", ["user", "amount"]),
        msgspec.defstruct("Struct", ["user", "amount"]),
        pydantic.create_model("Model", user=(str, ...), amount=(int, ...)),
    ],
    ids=lambda cls: cls.__name__,
)
def test_a_class_declares_a_stream_and_its_instances_are_emitted(cls):
    class Copy(Bolt):
        outputs = [cls, Stream(Child, name="plain")]

        def process(self, tup):
            self.emit(cls(**tup.values._asdict()))
            self.emit(list(tup.values), "plain")
            with pytest.raises(EmitError, match="put the values in a list"):
                self.emit(Plain(), "plain")

    with BoltHarness(Copy, cls) as harness:
        harness.feed(cls(user="ada", amount=3), ["bo", 4])
        for stream in "default", "plain":
            assert [values._asdict() for values in harness.emitted(stream)] == [
                {"user": "ada", "amount": 3},
                {"user": "bo", "amount": 4},
            ]


@pytest.mark.parametrize("cls", [str, TypedDict("Row", {"a": int})])
def test_a_class_with_no_attributes_declares_nothing(cls):
    with pytest.raises(TopologyError, match="cannot declare a stream's fields"):
        Stream(cls)


def findings(bolt, *outputs):
    sources = [type("Source", (Spout,), {"outputs": each}).spec() for each in outputs]
    specs = {f"s{number}": spec for number, spec in enumerate(sources)}
    topology = type("Job", (Topology,), {"bolt": bolt.spec(inputs=sources), **specs})
    return list(find_missing_fields(Layout(topology, {})))


def taking(hint):
    class Taker(Bolt):
        def process(self, tup: hint): ...

    return Taker


@pytest.mark.parametrize(
    ("hint", "outputs"),
    [
        (Tuple[Sale], [Sale, Data, ["amount", "more", "user"]]),
        (Tuple[HasAmount], [Sale]),
        (Tuple[Sale | Refund], [Sale, Refund]),
        (Tuple[Sale] | Tuple[Refund], [Sale, Refund]),
        (Tuple[Sale | Any], [Refund]),
        (Tuple, [Refund]),
        ("Tuple[OnlyForMypy]", [Refund]),
    ],
)
def test_inputs_that_fit(hint, outputs):
    assert findings(taking(hint), *outputs) == []


class Many(Bolt):
    def process_many(self, tups: "list[Tuple[Sale]]"): ...


class Batch(BatchingBolt):
    async def process_batch(self, key, tups: list[Tuple[Sale]]): ...


class Keyed(BatchingBolt):
    def group_key(self, tup: Tuple[Sale]): ...


@pytest.mark.parametrize("bolt", [taking(Tuple[Sale]), taking("Tuple[Sale]"), Many, Batch, Keyed])
def test_an_input_that_lacks_a_field(bolt):
    (finding,) = findings(bolt, Sale, ["user", "total"])
    assert finding.startswith("'bolt' reads stream 'default' of 's1', but ")
    assert finding.endswith("Tuple[Sale]: the stream has ['user', 'total'], and lacks ['amount']")


def test_an_input_whose_field_has_another_type():
    (finding,) = findings(
        taking(Tuple[Sale]), NamedTuple("Other", [("user", int), ("amount", int)])
    )
    assert finding.endswith("the stream's 'user' is int, not str")


class Typo(Bolt):
    def process(self, tup: Tuple):
        print(tup.values.user, tup.values._asdict(), tup.values.usr)


class TypoInMany(Bolt):
    def process_many(self, tups):
        print([each.values.usr for each in tups])


@pytest.mark.parametrize("bolt", [Typo, TypoInMany])
def test_a_misspelt_field_is_found_with_no_annotation(bolt):
    (finding,) = findings(bolt, ["user"])
    assert re.search(
        r"test_fields.py, line \d+: \w+.process\w* reads 'usr', .*mean 'user'", finding
    )
    assert findings(bolt, ["user"], ["usr"]) == []


class Rebinds(Bolt):
    def process(self, tup):
        tup = self.earlier
        print(tup.values.usr)


class Shadows(Bolt):
    def process(self, tup):
        self.others.sort(key=lambda tup: tup.values.usr)


class Asks(Bolt):
    def process(self, tup):
        if tup.stream == "wired in another topology":
            print(tup.values.usr)


class Configured(Bolt):
    def process(self, tup):
        print(tup.values.weight if self.is_weighted else 1)


@pytest.mark.parametrize("bolt", [Rebinds, Shadows, Asks, Configured])
def test_a_read_that_could_be_right_is_let_be(bolt):
    assert findings(bolt, ["user"]) == []


def test_values_read_by_position_must_be_in_the_classs_order():
    class Unpacks(Bolt):
        def process(self, tup: Tuple[Sale]):
            _user, _amount = tup.values

    assert findings(Unpacks, Data) == []
    (finding,) = findings(Unpacks, ["amount", "user"])
    assert "reads values by position, as ['user', 'amount']" in finding


def test_codecs_that_will_not_be_used_are_named():
    class Job(Topology):
        value_types = [ValueType(complex, str, complex)]
        kryo_codecs = [Codec("a.Data", Data, print, print), Codec("a.Range", range, print, print)]
        source = Spout.spec()

    data, other = unused_codecs(Layout(Job, {}))
    assert data == "the Kryo codec for a.Data will not be used, since no worker is a JVM"
    assert "list ValueType(range, encode=..., decode=...)" in other
    (warning,) = unused_codecs(Layout(Job, {"txstorm.storm.protocol": True}))
    assert warning.startswith("the value type complex will not be used")
