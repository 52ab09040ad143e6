"""What Storm 3 adds to the wire, against bytes from its own classes."""

import subprocess
import sys
from dataclasses import replace

import pytest

from support import vectors
from txstorm.wire import java, zstd
from txstorm.wire.kryo import Codec, Kryo, KryoError, likely_versions
from txstorm.wire.reports import dump_backpressure, load_backpressure, load_load

STORM = "3.0.0"
HEADER = 6
TUPLES = {row["name"]: row for row in vectors.load("storm3/tuples")}
COMPRESSED = bytes.fromhex(TUPLES["over_threshold"]["hex"])


class Date:
    pass


DATE = Codec("java.util.Date", Date, lambda writer, value: None, lambda reader: Date())


@pytest.mark.parametrize("name", TUPLES)
def test_tuples_are_read_and_written(name):
    row = TUPLES[name]
    anchors = {int(root): int(edge) for root, edge in row["anchors"]}
    parts = row["task"], row["stream_id"], anchors, [*map(vectors.java_value, row["values"])]
    read = Kryo(STORM).load_tuple(bytes.fromhex(row["hex"]))
    assert vectors.exactly(read) == vectors.exactly(parts)
    assert Kryo(STORM).dump_tuple(*parts).hex() == row.get("plain_hex", row["hex"])


def test_reports_are_as_in_storm_2():
    for row in vectors.load("storm3/backpressure"):
        payload = bytes.fromhex(row["hex"])[HEADER:]
        status = load_backpressure(payload, STORM)
        assert status == (row["worker_id"], int(row["id"]), row["bp_tasks"], row["non_bp_tasks"])
        assert dump_backpressure(status, STORM) == payload
    for row in vectors.load("storm3/load_metrics"):
        assert load_load(bytes.fromhex(row["hex"])[HEADER:-2], STORM) == dict(row["load"])


def test_a_class_has_its_id_by_all_that_are_registered():
    rows = vectors.load("storm3/kryo_registrations")
    listed = [row["class"] for row in rows if "." in row["class"]]  # Storm's own take no new id.
    (expected,) = [row["id"] for row in rows if row["class"] == DATE.java_class]
    kryo = Kryo(STORM, [DATE], registered=listed[::-1])
    assert kryo.dumps(Date()) == bytes([expected + 2])
    with pytest.raises(KryoError, match=r"class id 24 \(java.math.BigDecimal\)"):
        kryo.loads(bytes([24 + 2]))


def test_a_codec_for_a_class_that_java_would_not_know_is_refused():
    with pytest.raises(KryoError, match=r"Date has a Codec, but gets no id from topology\.kryo"):
        Kryo(STORM, [DATE], registered=["java.math.BigDecimal"])


@pytest.mark.parametrize("class_id", [22, 23])
def test_an_id_that_storm_3_has_taken_is_refused(class_id):
    Kryo("2.8.8", [replace(DATE, id=class_id)])
    with pytest.raises(KryoError, match=f"cannot have id {class_id}"):
        Kryo(STORM, [replace(DATE, id=class_id)])


def test_a_detached_tuple_is_read_to_its_last_byte():
    payload = bytes.fromhex(TUPLES["detached"]["hex"])
    for length in range(len(payload)):
        with pytest.raises(KryoError):
            Kryo(STORM).decode(payload[:length])
    with pytest.raises(KryoError, match="Java has no type for"):
        Kryo("2.8.8").dumps(java.DetachedTuple("count", 3, "default", [], []))


@pytest.mark.parametrize("name", ["over_threshold", "detached"])
def test_what_only_storm_3_writes_is_recognised(name):
    payload = bytes.fromhex(TUPLES[name]["hex"])
    with pytest.raises(KryoError):
        Kryo("2.8.8").decode(payload)
    assert likely_versions(payload) == [STORM]


def test_a_compressed_tuple_has_a_bound():
    size = len(TUPLES["over_threshold"]["plain_hex"]) // 2
    assert Kryo(STORM, max_decompressed_bytes=size).decode(COMPRESSED).task == 10
    with pytest.raises(KryoError, match=rf"over {size - 1} bytes \(topology\.tuple\.compression"):
        Kryo(STORM, max_decompressed_bytes=size - 1).decode(COMPRESSED)


def test_only_one_whole_frame_is_a_compressed_tuple():
    cut = [COMPRESSED[:length] for length in range(len(zstd.MAGIC), len(COMPRESSED))]
    for payload in *cut, COMPRESSED + b"\0", zstd.MAGIC + b"\xff" * 9:
        with pytest.raises(KryoError, match="the zstd frame is"):
            Kryo(STORM).decode(payload)
    with pytest.raises(KryoError):
        Kryo(STORM).decode(zstd.compress(COMPRESSED, 3))


def test_without_the_library_only_a_compressed_tuple_fails_and_names_the_extra():
    program = f"""
import sys
sys.modules["backports.zstd"] = sys.modules["compression.zstd"] = None
from txstorm.wire.kryo import Kryo
print(Kryo("3.0.0").decode(bytes.fromhex({TUPLES["unanchored"]["hex"]!r})).values)
Kryo("3.0.0").decode({COMPRESSED!r})
"""
    done = subprocess.run([sys.executable, "-P", "-c", program], capture_output=True, text=True)
    assert done.stdout == "['the cow']\n"
    assert "KryoError: Storm 3's zstd needs the `zstd` extra" in done.stderr
