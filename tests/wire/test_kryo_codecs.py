"""The ids and bytes here are those of Storm's own Kryo, given two classes to register."""

import re
from dataclasses import dataclass, replace
from pathlib import Path

import pytest

from txstorm.wire.kryo import Codec, Kryo, KryoError


@dataclass
class Empty:
    pass


@dataclass
class Sample:
    fields: list


FIELDS = [
    ("boolean", True),
    ("byte", -2),
    ("short", -3),
    ("char", 0x20AC),
    ("int", 258),
    ("long", -5),
    ("float", 1.5),
    ("double", 2.5),
    ("var_int", -1, True),
    ("var_int", -300, False),
    ("var_long", -1, True),
    ("var_long", -(2**63), False),
    ("string", "hi"),
    ("bytes", b"\1\2"),
    ("object", 7),
]
ENDING = "ffffffff0f d704" + "ff" * 18 + "68e9 0102 090e"
LITTLE = "01 fe fdff ac20 02010000 fbffffffffffffff 0000c03f 0000000000000440" + ENDING
BIG = "01 fe fffd 20ac 00000102 fffffffffffffffb 3fc00000 4004000000000000" + ENDING


def write_sample(writer, sample):
    for name, *arguments in sample.fields:
        getattr(writer, f"write_{name}")(*arguments)


def read_sample(reader):
    fields = []
    for name, _, *options in FIELDS:
        arguments = [2] if name == "bytes" else options
        fields.append((name, getattr(reader, f"read_{name}")(*arguments), *options))
    return Sample(fields)


EMPTY = Codec("example.Empty", Empty, lambda writer, value: None, lambda reader: Empty())
SAMPLE = Codec("example.Sample", Sample, write_sample, read_sample)


@pytest.mark.parametrize(
    ("storm", "with_null", "two_empty"),
    [
        ("2.8.3", f"0d83 19 01 01 {LITTLE} 00", "0d83 18 00"),
        ("2.4.0", f"0e02 1a {BIG} 00", "0e02 19 19"),
        ("1.2.4", f"0e02 2b {BIG} 00", "0e02 2a 2a"),
        ("0.10.2", f"0d02 29 {BIG} 00", "0d02 28 28"),
    ],
    ids=lambda text: text[:6],
)
def test_codecs_match_storm(storm, with_null, two_empty):
    kryo = Kryo(storm, [SAMPLE, EMPTY])
    for value, text in [([Sample(FIELDS), None], with_null), ([Empty(), Empty()], two_empty)]:
        assert kryo.dumps(value) == bytes.fromhex(text)
        assert kryo.loads(bytes.fromhex(text)) == value


def test_ids_start_one_lower_before_storm_2_3():
    assert Kryo("2.2.1", [EMPTY]).dumps(Empty()) == bytes([22 + 2])
    assert Kryo("2.3.0", [EMPTY]).dumps(Empty()) == bytes([23 + 2])


@pytest.mark.parametrize("storm", ["2.8.8", "1.2.4"])
@pytest.mark.parametrize("class_id", [18, 100, 2**31 - 3])
def test_an_explicit_id_is_used_and_takes_no_turn(storm, class_id):
    kryo = Kryo(storm, [replace(EMPTY, id=class_id), SAMPLE])
    tag = kryo.dumps(Empty())
    assert sum((byte & 0x7F) << 7 * place for place, byte in enumerate(tag)) == class_id + 2
    assert kryo.loads(tag) == Empty()
    assert kryo.dumps(Sample([])) == Kryo(storm, [SAMPLE]).dumps(Sample([]))


@pytest.mark.parametrize(
    ("codec", "problem"),
    [
        (replace(EMPTY, id=22), "cannot have id 22"),
        (replace(EMPTY, id=11), "cannot have id 11"),
        (replace(EMPTY, id=-1), "cannot have id -1"),
        (replace(EMPTY, python_type=dict), "a Python type of its own"),
        (replace(EMPTY, python_type=Sample), "a Python type of its own"),
        (replace(EMPTY, java_class="example.Sample"), "has two codecs"),
    ],
)
def test_codecs_that_clash_are_refused(codec, problem):
    with pytest.raises(KryoError, match=problem):
        Kryo(codecs=[SAMPLE, codec])


@pytest.mark.parametrize(
    "field",
    [
        ("byte", 128),
        ("int", 2**31),
        ("long", 2**63),
        ("long", 0.5),
        ("var_long", 0.5, False),
        ("var_int", 2**31, True),
        ("var_long", 2**63, True),
        ("string", b"ab"),
        ("bytes", 3),
    ],
)
def test_a_field_that_does_not_fit_names_its_codec(field):
    with pytest.raises(KryoError, match=r"Codec for example\.Sample cannot write"):
        Kryo(codecs=[SAMPLE]).dumps(Sample([field]))


@pytest.mark.parametrize(
    ("read", "problem"),
    [
        (lambda reader: 1 / 0, r"example\.Empty cannot read: ZeroDivisionError"),
        (lambda reader: reader.read_bytes(-1), "cut short"),
        (lambda reader: reader.read_object(), "over 64 deep"),
    ],
)
def test_a_codec_raises_only_kryo_errors(read, problem):
    with pytest.raises(KryoError, match=problem):
        Kryo(codecs=[replace(EMPTY, read=read)]).loads(b"\x18" * 100)


def test_objects_with_no_body_are_counted():
    with pytest.raises(KryoError, match="too many for so few bytes"):
        Kryo(codecs=[EMPTY]).loads(bytes.fromhex("0d ffffffffff07 18 00"))


def test_an_unhashable_key_is_refused():
    with pytest.raises(KryoError, match="Empty is used as a key"):
        Kryo(codecs=[EMPTY]).loads(bytes.fromhex("0f 02 18"))


def test_the_example_in_the_manual():
    page = (Path(__file__).parents[2] / "docs/guide/java.md").read_text(encoding="utf-8")
    _, example = re.findall(r"```python\n(.*?)```", page, re.DOTALL)
    names = {"__name__": __name__}
    exec(example, names)
    assert names["kryo"].loads(names["data"]) == names["Reading"]("boiler", 71.5)
    assert names["data"].hex(" ") in page
