"""What Storm 3 stores and the heartbeats that it reads, against bytes from its own classes."""

import io
import time

import pytest
import thriftpy2
from thriftpy2.utils import deserialize, serialize

from support import vectors
from support.slots import make_slot
from txstorm.cluster.storm.thrift import MAX_BYTES, ThriftError, storm, unpack
from txstorm.cluster.storm.thrift.binary import Decoder, encode
from txstorm.wire import zstd

STORED = {row["name"]: bytes.fromhex(row["hex"]) for row in vectors.load("storm3/stored")}
BEATS = {row["name"]: row for row in vectors.load("storm3/heartbeats")}

IDL = """
struct Executor { 1: i32 first, 2: i32 last }
struct Local { 1: TIME time, 2: string id, 3: list<Executor> executors, 4: i32 port }
struct Supervisor { 1: string id, 2: list<Executor> executors, 3: TIME time }
struct Cluster { 1: string id, 3: TIME time, 4: i32 uptime }
struct Part { 1: string name, 2: binary bits }
struct State { 1: map<string, Part> parts }
"""
storm2, storm3 = (
    thriftpy2.load_fp(io.StringIO(IDL.replace("TIME", width)), f"beats_{width}_thrift")
    for width in ("i32", "i64")
)
either_side_of_2038 = pytest.mark.parametrize(
    ("suffix", "wrapped"), [("", 1_800_000_000), ("_after_2038", 4_102_444_800 - 2**32)]
)


def test_what_nimbus_stores_is_read():
    a, b = storm.NodeInfo("node-a", [6700]), storm.NodeInfo("node-b", [6701])
    assert unpack(storm.Assignment, STORED["assignment"]) == storm.Assignment(
        {"node-a": "a.example", "node-b": "b.example"}, {(1, 1): a, (2, 2): b, (3, 3): a, (4, 5): b}
    )
    assert unpack(storm.StormBase, STORED["storm_base_active"]).status == 1
    assert unpack(storm.StormBase, STORED["storm_base_inactive"]).status == 2
    assert unpack(storm.Credentials, STORED["credentials"]).creds == {"example.key": "made-up"}
    assert unpack(storm.ErrorInfo, STORED["error"]).error == "boom"


def test_no_part_of_a_frame_passes_for_the_whole():
    for length in range(len(STORED["assignment"])):
        with pytest.raises(ThriftError):
            unpack(storm.Assignment, STORED["assignment"][:length])


def test_zstd_that_unpacks_past_the_bound_is_refused():
    with pytest.raises(ThriftError, match="unpacks to over"):
        unpack(storm.StormBase, zstd.compress(bytes(MAX_BYTES + 1), 1))


@either_side_of_2038
def test_both_releases_read_the_heartbeat_file(tmp_path, monkeypatch, suffix, wrapped):
    row = BEATS[f"local{suffix}"]
    slot = make_slot(tmp_path, port=6700)._replace(topology_id=row["value"]["topology_id"])
    monkeypatch.setattr(time, "time", lambda: row["value"]["time_secs"])
    slot.beat([range(1, 2), range(4, 6)])
    (marker,) = slot.path("heartbeats").glob("*.version")
    state = deserialize(storm3.State(), marker.with_suffix("").read_bytes())
    part = state.parts["worker-heartbeat"]
    assert deserialize(storm2.Local(), part.bits).time == wrapped
    part.bits = serialize(deserialize(storm3.Local(), part.bits))
    assert serialize(state).hex() == row["hex"]


@either_side_of_2038
@pytest.mark.parametrize("name", ["Supervisor", "Cluster"])
def test_both_releases_read_the_other_heartbeats(name, suffix, wrapped):
    row, kind = BEATS[name.lower() + suffix], getattr(storm, f"{name}WorkerHeartbeat")
    theirs = bytes.fromhex(row["plain_hex"])
    beat = Decoder(theirs).read(kind)
    ours = encode(kind, beat)
    assert beat.time_secs == row["value"]["time_secs"]
    assert Decoder(ours).read(kind) == beat
    assert deserialize(getattr(storm2, name)(), ours).time == wrapped
    assert deserialize(getattr(storm3, name)(), ours) == deserialize(
        getattr(storm3, name)(), theirs
    )
