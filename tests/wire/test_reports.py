import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from support import vectors
from txstorm.wire.frames import Backpressure, MessageDecoder
from txstorm.wire.kryo import KryoError, dumps
from txstorm.wire.reports import (
    BackpressureStatus,
    dump_backpressure,
    dump_load,
    load_backpressure,
    load_load,
)

HEADER = 6
STATUS = BackpressureStatus("w1", 7, [1, 2], [3])
FORMS = {
    "2.0.0": "17 0e0201020104 0e 0e010106 77b1",
    "2.4.0": "17 0e0201020104 0e 0e010106 77b1",
    "2.5.0": "17 0e0202020204 0e 0e010206 77b1",
    "2.6.0": "16 0d030204 0e 0d0206 77b1",
}


def status_of(row):
    full, free = row["bp_tasks"] or [], row["non_bp_tasks"] or []
    return BackpressureStatus(row["worker_id"], int(row["id"]), full, free)


@pytest.mark.parametrize("row", vectors.load("backpressure"), ids=lambda row: row["name"])
def test_backpressure_vectors(row):
    payload = bytes.fromhex(row["hex"])[HEADER:]
    assert load_backpressure(payload, "2.8.8") == status_of(row)
    if None not in (row["bp_tasks"], row["non_bp_tasks"]):  # We never write a null list.
        assert dump_backpressure(status_of(row), "2.8.8") == payload
    for storm in FORMS:
        assert load_backpressure(dump_backpressure(status_of(row), storm), storm) == status_of(row)


def test_backpressure_among_other_frames():
    read, expected = [], []
    for row in vectors.load("streams"):
        frames = MessageDecoder(2**16).feed(bytes.fromhex(row["hex"]))
        read += [load_backpressure(f.payload) for f in frames if isinstance(f, Backpressure)]
        expected += [status_of(e["backpressure"]) for e in row["events"] if "backpressure" in e]
    assert read == expected
    assert len(read) == 8


@pytest.mark.parametrize("storm", FORMS)
def test_each_form_of_backpressure(storm):
    payload = bytes.fromhex(FORMS[storm])
    assert dump_backpressure(STATUS, storm) == payload
    assert load_backpressure(payload, storm) == STATUS
    others = {bytes.fromhex(form) for form in FORMS.values()} - {payload}
    for wrong in [*others, payload + b"\0", *(payload[:end] for end in range(len(payload)))]:
        with pytest.raises(KryoError):
            load_backpressure(wrong, storm)


@pytest.mark.parametrize("storm", ["1.2.4", "2.4.0", "2.5.0", "2.6.0", "2.8.8"])
def test_load_vectors(storm):
    for row in vectors.load("load_metrics"):
        payload = bytes.fromhex(row["hex"])[HEADER:-2]
        if storm < "2.6":
            payload = bytes.fromhex(row["payload_hex_1_2_4"])
        assert dump_load(dict(row["load"]), storm) == payload
        assert repr(load_load(payload, storm)) == repr(dict(row["load"]))


@pytest.mark.parametrize("values", [[], [None], [{1: 0.5}], [{"a": 0.5}], [{}, {}], [[]]])
def test_other_values_are_no_load_report(values):
    with pytest.raises(KryoError, match="one map from Integer to Double"):
        load_load(dumps(values)[1:], "2.8.8")


def test_releases_that_lack_a_report():
    with pytest.raises(KryoError, match="no backpressure reports"):
        dump_backpressure(STATUS, "1.2.4")
    with pytest.raises(KryoError, match="no load reports"):
        load_load(b"", "0.10.2")


def test_numbers_that_java_cannot_hold():
    for status in (STATUS._replace(id=2**63), STATUS._replace(full=[2**31])):
        with pytest.raises(KryoError, match="-bit int"):
            dump_backpressure(status, "2.8.8")
    with pytest.raises(KryoError, match="32-bit int"):
        dump_load({2**31: 0.0}, "2.8.8")


tasks = st.lists(st.integers(-(2**31), 2**31 - 1))


@settings(derandomize=True, deadline=None, max_examples=50)
@given(
    st.builds(BackpressureStatus, st.text(), st.integers(-(2**63), 2**63 - 1), tasks, tasks),
    st.sampled_from(list(FORMS)),
)
def test_backpressure_round_trip(status, storm):
    assert load_backpressure(dump_backpressure(status, storm), storm) == status
