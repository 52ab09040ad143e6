"""A worker among Storm 3's: compressed tuples, and upstream feedback."""

import pytest

from support.rig import sink, source, topology
from support.workers import STORM
from txstorm.config import MIB
from txstorm.transport import TaskMessage
from txstorm.wire import zstd
from txstorm.wire.kryo import Kryo
from txstorm.worker.transfer.storm import backpressure

STORM_3 = STORM | {"txstorm.storm.version": "3.0.0"}
COMPRESSION = {"topology.tuple.compression.enable": True}
LIMIT = "topology.tuple.compression.max.decompressed.bytes"
SPOUT, BOLT = 2, 3


def start(rig, seen, conf, values=()):
    s = source(values, tracked=False, finish=False).spec()
    rig.start(topology(s=s, z=sink(seen).spec(inputs=s)), ["__acker", "s"], ["z"], conf=conf)
    return rig.clients[0]


def compressed(value):
    return TaskMessage(BOLT, zstd.compress(Kryo().dump_tuple(SPOUT, 4, {}, [value]), 3))


@pytest.mark.parametrize(
    ("conf", "expected"),
    [
        (STORM_3 | COMPRESSION, [False, True, True]),
        (STORM_3 | COMPRESSION | {LIMIT: 5000}, [False, True, False]),
        (
            STORM_3 | COMPRESSION | {"topology.tuple.compression.threshold": 5000},
            [False] * 2 + [True],
        ),
        (STORM_3, [False] * 3),
        (STORM | COMPRESSION, [False] * 3),
    ],
)
def test_tuples_are_compressed_if_a_jvm_would_read_them(rig, conf, expected):
    values, seen, sent = ["a" * 1000, "a" * 2000, "a" * 9000], [], []
    rig.passes = lambda port, message: not sent.append(message)
    start(rig, seen, conf, values)
    assert seen == values
    assert [zstd.is_compressed(each.message) for each in sent if each.task == BOLT] == expected


@pytest.mark.parametrize(
    ("conf", "advice"),
    [
        (STORM_3, "set topology.tuple.compression.enable"),
        (STORM_3 | COMPRESSION | {LIMIT: 9}, LIMIT),
    ],
)
def test_a_compressed_tuple_that_is_refused_names_the_setting(rig, conf, advice):
    start(rig, [], conf).send_batch([compressed("a" * 2000)])
    rig.advance(1)
    assert rig.stats.dropped == 1
    assert advice in rig.log


@pytest.mark.parametrize("ends", [False, True])
def test_a_small_batch_unpacks_no_faster_than_there_is_room(rig, monkeypatch, ends):
    monkeypatch.setattr(backpressure, "OVERFLOW_BYTES", MIB)
    seen, values = [], [bytes([n]) * (MIB // 4) for n in range(40)]
    client = start(rig, seen, STORM_3 | COMPRESSION | {"txstorm.queue.bytes": MIB})
    rig.paused = {"z"}
    client.send_batch([*map(compressed, values)])
    rig.advance(1)
    (channel,) = rig.workers[1]._group.queues.queue_of(BOLT).channels
    assert MIB < channel.nbytes < 3 * MIB
    if ends:
        rig.workers[1].stop()
        rig.advance(30)
        assert rig.workers[1].stats().dropped + len(seen) == len(values)
    else:
        rig.paused = set()
        rig.advance(1)
        assert (seen == values, rig.stats.dropped) == (True, 0)


@pytest.mark.parametrize("pack", [bytes, lambda plain: zstd.compress(plain, 3)])
def test_feedback_is_no_dropped_tuple(rig, pack):
    feedback, metrics, task_info = 4, 5, b"\x00\x03\x14"  # No anchors, and a class with no codec.
    start(rig, [], STORM_3 | COMPRESSION | {"topology.upstream.feedback.enable": True})
    rig.clients[1].send(SPOUT, pack(bytes([BOLT, feedback]) + task_info))
    rig.advance(1)
    assert rig.stats.dropped == 0
    rig.clients[1].send(SPOUT, pack(bytes([BOLT, metrics]) + task_info))
    rig.advance(1)
    assert rig.stats.dropped == 1
