"""Files as people save them give the same rows, or an error that names the cause."""

import codecs
import csv
import dataclasses
import gzip
import io
from datetime import UTC, date, datetime
from decimal import Decimal
from enum import Enum
from typing import NamedTuple

import attrs
import msgspec
import pydantic
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from support.files import Reading
from txstorm.errors import CheckpointError

GZIPPED = gzip.compress(b"user,order_id\n", mtime=0)  # It is in test ids, which must not vary.
CSV = {"format": "csv", "fields": ["user", "order_id"]}
JSONL = {"format": "jsonl", "fields": ["user", "order_id"]}
ROWS = [("Zoë", "1"), ("bob", "2")]
SAMPLES = [
    ({}, "Zoë\nbob\n", [("Zoë",), ("bob",)]),
    (CSV, "user,order_id\nZoë,1\nbob,2\n", ROWS),
    (JSONL, '{"user":"Zoë","order_id":"1"}\n{"order_id":"2","user":"bob","more":[]}\n', ROWS),
]
SAVINGS = {
    "plain": str.encode,
    "bom": lambda text: text.encode("utf-8-sig"),
    "utf-16": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "utf-16-be": lambda text: codecs.BOM_UTF16_BE + text.encode("utf-16-be"),
    "utf-32": lambda text: text.encode("utf-32"),
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "cr": lambda text: text.replace("\n", "\r").encode(),
    "no last newline": lambda text: text.rstrip().encode(),
    "gzip": lambda text: gzip.compress(text.encode("utf-16")),
    "gzip members": lambda text: b"".join(gzip.compress(c.encode()) for c in text) + bytes(9),
}


@pytest.fixture
def reading(tmp_path):
    def reading(data, **options):
        (path := tmp_path / "input").write_bytes(data.encode() if isinstance(data, str) else data)
        return Reading(path, **options)

    return reading


@pytest.mark.parametrize("saving", SAVINGS)
def test_any_saving_gives_the_same_rows(reading, saving):
    for options, text, rows in SAMPLES:
        for block_bytes in 1, 4096:
            file = reading(SAVINGS[saving](text), block_bytes=block_bytes, **options)
            assert (file.batch(1) + file.restart().rest(), file.bad) == (rows, [])
            assert (file.reader.is_finished, file.reader.lag) == (True, 0)


@pytest.mark.parametrize(
    ("text", "options"),
    [
        ("user;order_id\nZoë;1\nbob;2", {}),
        ("sep=;\nuser;order_id\nZoë;1\nbob;2", {}),
        ("user\torder_id\nZoë\t1\nbob\t2", {}),
        ("a,b,c|user|order_id\n|Zoë|1\n,|bob|2", {}),
        ('"Order\nID",USER \n1,Zoë\n2,bob', {}),
        ('user, "order_id"\nZoë, "1"\nbob, 2', {}),
        ("\n,,\nuser,order_id\n\nZoë,1\n,\n  \nbob,2\n\n", {}),
        ("user,order_id,,\nZoë,1,,\nbob,2", {}),
        ("user,order_id\nZoë,1\n\ufeffuser,order_id\nbob,2", {}),
        ("Report\n\nuser,order_id\nZoë,1\nbob,2", {"skip_lines": 1}),
        ("Zoë:1\nbob:2", {"header": False, "delimiter": ":"}),
        ("user,order_id\nZoë,1\nbob,2".encode("cp1252"), {"encoding": "cp1252"}),
    ],
)
def test_any_layout_of_a_csv_gives_the_same_rows(reading, text, options):
    file = reading(text, **CSV, **options)
    assert (file.rest(), file.bad) == (ROWS, [])


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ("name,order_id\n", "input has no column 'user': its header has 'name' and 'order_id'"),
        ("Report\nuser,order_id\n", "If that line is a title, give skip_lines"),
        ("User,USER,order_id\n", "has 2 columns named 'user'"),
        ('"user,order_id\n', "stray quote in its header"),
        (b"us\xe9r,order_id\n", 'such as encoding="cp1252"'),
        ("user,order_id\n".encode("utf-16-le"), 'give encoding="utf-16-le"'),
        (b"PK\x03\x04....", "is a zip archive or a workbook"),
        (GZIPPED[:-3], "ends in the middle of its gzip data"),
        (GZIPPED[:-8] + bytes(8), "is damaged"),
    ],
)
def test_a_file_that_cannot_be_read_is_refused(reading, data, message):
    file = reading(data, **CSV)
    for _ in range(2):  # A source may be told to outlive its errors.
        with pytest.raises(CheckpointError, match=message):
            file.rest()


def test_bad_json_records_are_rejected_with_their_lines(reading):
    good, deep = b'{"user": 1, "order_id": 2}', b'{"user": ' + b"[" * 100_000
    bad = [b"nope", b'{"user": 1}', b'{"user": "\xff"}', good + good, b"[1, 2]", b"{", deep]
    file = reading(b"\n".join([good, *bad, b" ", codecs.BOM_UTF8 + good]), **JSONL)
    assert (file.rest(), file.places) == ([(1, 2), (1, 2)], [1, 10])
    assert [line for line, *_ in file.bad] == [2, 3, 4, 5, 6, 7, 8]
    assert [record for _, record, _ in file.bad[:3]] == ["nope", '{"user": 1}', bad[2]]
    causes = "malformed", "`order_id`", "not text", "trailing", "jq -c", "too soon", "too deeply"
    assert all(cause in letter[2] for cause, letter in zip(causes, file.bad, strict=True))


def test_bad_csv_records_are_rejected_with_their_lines(reading):
    data = b'user,order_id\n"a\nb",1\nshort\na,2,3\n\xff,4\n"stray,5\nc,6\n"d",7\n"open,8\ne,9\n'
    file = reading(data, **CSV)
    assert file.rest() == [("a\nb", "1"), ("c", "6"), ("d", "7"), ("e", "9")]
    assert file.places == [2, 8, 9, 11]
    assert [letter[:2] for letter in file.bad] == [
        (4, "short"),
        (5, "a,2,3"),
        (6, b"\xff,4"),
        (7, '"stray,5'),
        (10, '"open,8'),
    ]
    assert file.bad[0][2] == "it has 1 cell between ',', and should have 2"


@pytest.mark.parametrize(
    "data", [b"a\n\xff\n\nb", "a\n\ud800\n\nb".encode("utf-16", "surrogatepass")]
)
def test_bad_bytes_cost_only_their_line(reading, data):
    file = reading(data)
    assert (file.lines(), file.places, [n for n, *_ in file.bad]) == (
        ["a", "", "b"],
        [1, 3, 4],
        [2],
    )


def test_a_long_line_is_rejected_and_never_held(reading):
    file = reading(gzip.compress(b"a\n" + b"x" * 2**23 + b"\nb", 1), max_record_bytes=2000)
    assert file.batch() + file.batch() == [("a",)]
    assert len(file.reader._lines._partial) <= 2000
    assert (file.restart().lines(), file.places) == (["b"], [1, 3])
    assert file.bad == [(2, "x" * 1000, "it is longer than max_record_bytes, which is 2,000")]


class Colour(Enum):
    RED = "red"


class Typed(NamedTuple):
    n: int
    price: Decimal
    share: float
    paid: bool
    day: date
    at: datetime
    colour: Colour
    tags: list[str]
    code: str
    note: str | None
    count: int = 1


def test_a_class_converts_a_csvs_cells(reading):
    header = ",".join(Typed._fields[:-1])
    row = ' 07,1.10,1e-3,Yes,2030-01-02,2030-01-02 03:04Z,red,"[""a""]",007,'
    bad = [row.replace(*pair) for pair in [("07,", "7.000,"), ("1.10", ""), ("red", "blue")]]
    at = datetime(2030, 1, 2, 3, 4, tzinfo=UTC)
    typed = 7, Decimal("1.10"), 0.001, True, at.date(), at, Colour.RED, ["a"], "007", None, 1
    for rows in [row, row.replace(" 07", "7.0")], [row, *bad, row]:
        file = reading("\n".join([header, *rows]), format="csv", fields=Typed)
        assert repr(file.rest()) == repr([typed, typed])
    assert [cause for *_, cause in file.bad] == [
        "'n' is ' 7.000', which is not a whole number, with no marks between its digits",
        "'price' is empty: give the field a default, or allow None",
        "'colour' is 'blue': Invalid enum value 'blue'",
    ]


@pytest.mark.parametrize("kind", [int, float, Decimal])
def test_a_code_with_an_underscore_is_not_a_number(reading, kind):
    file = reading("n\n2030_01\n7", format="csv", fields=NamedTuple("Row", [("n", kind)]))
    assert (file.rest(), len(file.bad)) == ([(7,)], 1)


def test_a_decimal_comma_is_never_guessed(reading):
    options = {"format": "csv", "fields": NamedTuple("Sale", [("id", str), ("price", float)])}
    file = reading("id;price\na;1,5\nb;1.234", **options)
    assert file.rest() == [("b", 1.234)]
    assert "the source's option decimal" in file.bad[0][2]
    file = reading("id;price\na;1,5\nb;1.234", decimal=",", **options)
    assert (file.rest(), len(file.bad)) == ([("a", 1.5)], 1)


class Place(pydantic.BaseModel):
    city: str


@pytest.mark.parametrize("kind", ["plain", "dataclass", "attrs", "struct", "pydantic"])
def test_any_class_gives_types_and_defaults(reading, kind):
    body = {"__annotations__": {"day": date, "place": Place, "n": int}, "n": 3}
    base = {"struct": msgspec.Struct, "pydantic": pydantic.BaseModel}.get(kind, object)
    decorate = {"dataclass": dataclasses.dataclass, "attrs": attrs.define}.get(kind, lambda c: c)
    fields = decorate(type(base)("Event", (base,), {"__module__": __name__, **body}))
    line = '{"day": "2030-01-02", "place": {"city": "Oslo"}}\n'
    file = reading(line + line.replace("city", "town"), format="jsonl", fields=fields)
    assert file.rest() == [(date(2030, 1, 2), Place(city="Oslo"), 3)]
    assert [line for line, *_ in file.bad] == [2]


def test_a_struct_can_rename_a_field(reading):
    fields = msgspec.defstruct("Event", [("user_id", int)], rename="camel")
    assert reading('{"userId": 1}', format="jsonl", fields=fields).rest() == [(1,)]
    assert reading("UserID\n1", format="csv", fields=fields).rest() == [(1,)]


@settings(max_examples=60)
@given(st.lists(st.tuples(st.text('a",\r\né ').map("x{}".format), st.text('a",\r\n')), max_size=6))
def test_whatever_python_writes_as_csv_is_read_back(tmp_path_factory, rows):
    csv.writer(text := io.StringIO()).writerows([CSV["fields"], *rows])
    (path := tmp_path_factory.getbasetemp() / "written.csv").write_bytes(text.getvalue().encode())
    assert Reading(path, block_bytes=5, **CSV).rest(limit=2) == rows


@settings(max_examples=150)
@given(
    st.lists(
        st.sampled_from([b"a", b"bcdef", b",", b'"', b"\n", b"\r", b"x,y\n", b"\xff"]), min_size=8
    ),
    st.sampled_from([{}, {**CSV, "header": False}]),
    st.integers(1, 9),
    st.integers(1, 3),
)
def test_blocks_batches_and_restarts_change_nothing(tmp_path_factory, pieces, options, size, limit):
    (path := tmp_path_factory.getbasetemp() / "any").write_bytes(b"".join(pieces))
    whole = Reading(path, max_record_bytes=12, **options)
    cut, rows = Reading(path, max_record_bytes=12, block_bytes=size, **options), []
    while not cut.reader.is_finished:
        path.touch()  # So that the restart reads from the start.
        rows += cut.restart().batch(limit) + cut.batch(limit)
    assert (rows, cut.places) == (whole.rest(), whole.places)
    assert [(line, cause) for line, _, cause in cut.bad] == [(n, c) for n, _, c in whole.bad]
