"""Every expected byte here came out of Storm's own classes."""

from hashlib import sha256

import pytest

from support import vectors
from support.vectors import exactly, java_value
from txstorm.wire import java
from txstorm.wire.kryo import Kryo, KryoError, dumps, likely_versions, loads

COLUMNS = {
    "0.9.7": "hex_0_10_2",
    "0.10.2": "hex_0_10_2",
    "1.2.4": "hex_1_2_4",
    "2.4.0": "hex_1_2_4",
    "2.5.0": "hex_1_2_4",
    "2.6.0": "hex",
    "2.8.8": "hex",
}
ORDERS = {}  # For each set that `in_wire_order` made, by its id: the set, and its members in order.
every_release = pytest.mark.parametrize("storm", COLUMNS)


def rows(name):
    return pytest.mark.parametrize("row", vectors.load(name), ids=lambda row: row.get("name"))


def in_wire_order(typed):
    """The vector's value, with sets that list their members as Java did."""
    kind = typed["t"]
    if kind == "map":
        return {
            key: in_wire_order(item)
            for key, (_, item) in zip(java_value(typed), typed["v"], strict=True)
        }
    if kind in ("list", "values"):
        return type(java_value(typed))(map(in_wire_order, typed["v"]))
    if kind == "set":
        members = java.SetKey(java_value(typed))
        ORDERS[id(members)] = members, [in_wire_order(member) for member in typed["v"]]
        return members
    return java_value(typed)


@pytest.fixture
def java_set_order(monkeypatch):
    monkeypatch.setattr(java.SetKey, "__iter__", lambda self: iter(ORDERS[id(self)][1]))
    yield
    ORDERS.clear()


@every_release
def test_values_are_read(storm):
    for row in vectors.load("kryo_values"):
        value = loads(bytes.fromhex(row[COLUMNS[storm]]), storm)
        assert exactly(value) == exactly(java_value(row["value"])), row["name"]


@every_release
def test_values_are_written(storm, java_set_order):
    for row in vectors.load("kryo_values"):
        assert dumps(in_wire_order(row["value"]), storm).hex() == row[COLUMNS[storm]], row["name"]


@rows("kryo_large")
def test_large_values(row):
    unit = java_value(row["unit"])
    value = ([unit] if row["t"] == "list" else unit) * row["repeat"]
    data = dumps(value)
    assert (len(data), data[:12].hex()) == (row["length"], row["head"])
    assert sha256(data).hexdigest() == row["sha256"]
    for storm in ("2.8.8", "1.2.4", "0.10.2"):
        assert loads(dumps(value, storm), storm) == value


@rows("kryo_decode")
def test_forms_that_storm_reads_but_does_not_write(row):
    array_list = bytes.fromhex("0d" + row["hex"])
    if "error" in row:
        with pytest.raises(KryoError):
            loads(array_list)
    else:
        assert exactly(loads(array_list)) == exactly([*map(java_value, row["values"])])


def header(row):
    return row["task"], row["stream_id"], {int(root): int(edge) for root, edge in row["anchors"]}


@every_release
def test_tuples_are_read_to_their_last_byte(storm):
    kryo = Kryo(storm)
    for row in vectors.load("tuples"):
        payload = bytes.fromhex(row[COLUMNS[storm]])
        expected = (*header(row), [*map(java_value, row["values"])])
        assert exactly(kryo.load_tuple(payload)) == exactly(expected), row["name"]
        with pytest.raises(KryoError, match="left over"):
            kryo.load_tuple(payload + b"\0")
        for length in range(len(payload)):
            with pytest.raises(KryoError, match="cut short"):
                kryo.load_tuple(payload[:length])


@every_release
def test_tuples_are_written(storm, java_set_order):
    for row in vectors.load("tuples"):
        payload = Kryo(storm).dump_tuple(*header(row), [*map(in_wire_order, row["values"])])
        assert payload.hex() == row[COLUMNS[storm]], row["name"]


def test_the_dialect_of_a_tuple_is_recognised():
    for row in vectors.load("tuples"):
        assert likely_versions(bytes.fromhex(row["hex"])) == ["2.8.8"], row["name"]
        for storm in ("1.2.4", "0.10.2"):
            likely = likely_versions(bytes.fromhex(row[COLUMNS[storm]]))
            assert storm in likely, row["name"]
            assert "2.8.8" not in likely, row["name"]
