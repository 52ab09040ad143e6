"""Bytes and tuples that are split, wrong or misaddressed."""

import re
import struct

import pytest

from support import transports
from support.rig import bolt, sink, source, topology
from support.transports import receive
from support.workers import STORM
from txstorm import Grouping
from txstorm.errors import TopologyError
from txstorm.topology.layout import Layout
from txstorm.transport import MessageBatch, TaskMessage
from txstorm.wire.frames import Backpressure, Control, MessageDecoder, SaslToken
from txstorm.wire.kryo import Kryo

HI = MessageBatch.pack([TaskMessage(2, b"hi")]).serialize()


def test_f11_every_kind_of_frame_may_be_split_at_every_offset():
    messages = [TaskMessage(-1, b"load"), TaskMessage(0, b""), TaskMessage(32767, b"\xff\x37" * 9)]
    others = [SaslToken(b""), SaslToken(b"token"), Backpressure(b"status")]
    others += [each for each in Control if each is not Control.END_OF_BATCH]
    data = b"".join(MessageBatch.pack(messages).serialize() + each.serialize() for each in others)
    expected = [event for each in others for event in [*messages, each]]
    for offset in range(len(data) + 1):
        decoder, events = MessageDecoder(100), []
        for piece in data[:offset], data[offset:]:
            for frame in decoder.feed(piece):
                events += frame if isinstance(frame, MessageBatch) else [frame]
        assert events == expected


class GarbageTests(transports.ClockedTestCase):
    async def closed_for(self, server, data):
        peer = await self.raw_client(server)
        peer.transport.write(data)
        await peer.lost

    async def test_f12_garbage_closes_only_its_own_link_and_is_counted(self):
        client, server = await self.pair()
        garbage = [b"GET / HTTP/1.1\r\n\r\n" * 10_000, b"\xff\xfe", SaslToken(b"x").serialize()]
        for data in garbage * 10:
            await self.closed_for(server, HI + data)
            client.send(1, b"flowing")
            assert await receive(server, 2) == [TaskMessage(2, b"hi"), TaskMessage(1, b"flowing")]
        http, sasl = self.logs.warnings
        assert "claims 1411395360 bytes" in http
        assert "SASL frame came outside" in sasl

        await self.elapse(30)
        await self.closed_for(server, b"\xff\xfe")
        assert self.logs.warnings[2].endswith("Storm's (19 more like it went unlogged)")
        await server.close()
        assert f"Port {server.port} left 9 more faults unlogged" in self.logs.lines()

    async def test_f13_a_length_of_two_gibibytes_or_below_zero_is_refused_from_the_header(self):
        for length, complaint in (
            (2**31 - 1, "2147483647 bytes"),
            (-1, "negative"),
            (-(2**31), "negative"),
        ):
            for conf in {}, transports.secret("1:2"):
                server = await self.context(conf).bind("test", 0)
                await self.closed_for(server, struct.pack(">hi", 1, length))
                assert complaint in self.logs.warnings[-1]
        assert len(self.logs.warnings) == 6


def word(text, version="2.8.8"):
    return Kryo(version).dump_tuple(2, 4, {}, [text])


def client_of(rig, step, conf=STORM):
    """Start a silent spout (task 2), and in a second worker `step` (from task 3)."""
    s = source([], finish=False).spec()
    rig.start(topology(s=s, z=step.spec(inputs=s)), ["__acker", "s"], ["z"], conf=conf)
    return next(client for client in rig.clients if client.port == 2)


@pytest.mark.parametrize("conf", [{}, STORM], ids=["python", "storm"])
def test_f12_empty_payloads_are_dropped_with_one_line(rig, conf):
    client = client_of(rig, sink([]), conf)
    client.send_batch([TaskMessage(3, b"")] * 100)
    rig.advance(1)
    assert rig.log.count("cannot be decoded") == 1
    assert not any(run.called for run in rig.runs.values())


@pytest.mark.parametrize(
    ("task", "payload", "complaint"),
    [
        (3, b"", "cannot be decoded"),
        (3, word("cut short")[:-1], "cannot be decoded"),
        (3, word("old", "1.2.4"), "likely the wrong Kryo dialect: it reads as Storm"),
        (3, Kryo().dump_tuple(2, 9, {}, ["x"]), "does not subscribe to stream 9 of task 2"),
        (3, Kryo().dump_tuple(2, 4, {}, ["x", "y"]), "it has 2 values"),
        (2, word("elsewhere"), "its task is not in this worker"),
        (-1, word("stop"), "its task is not in this worker"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_f14_a_bad_tuple_is_dropped_alone_and_explained(rig, task, payload, complaint):
    seen = []
    client = client_of(rig, sink(seen))
    batch = (3, word("before")), (task, payload), (3, word("after"))
    client.send_batch([TaskMessage(*each) for each in batch])
    rig.advance(1)
    assert (seen, rig.stats.dropped) == (["before", "after"], 1)
    assert complaint in rig.log


@pytest.mark.parametrize("conf", [{}, STORM], ids=["python", "storm"])
def test_f15_an_executors_second_task_gets_its_tuple_and_a_foreign_task_does_not(rig, conf):
    seen, sent = [], []
    rig.passes = lambda port, message: not sent.append(message)
    s = source(["x"], finish=False).spec()
    z = bolt(lambda self, tup: seen.append(self.task_id), config={"topology.tasks": 2})
    rig.start(topology(s=s, z=z.spec(inputs={s: Grouping.ALL})), ["__acker", "s"], ["z"], conf=conf)
    rig.advance(1)
    assert (rig.layout.components["z"].executors, sorted(seen)) == ([range(3, 5)], [3, 4])

    payload = next(each.message for each in sent if each.task == 4)
    next(client for client in rig.clients if client.port == 2).send(2, payload)
    rig.advance(1)
    assert (len(seen), rig.stats.dropped) == (2, 1)
    assert re.search(r"Dropped 1 tuple: .*its task is not.*task 2", rig.log)


def test_f16_task_32767_is_the_last():
    def last_task(spouts):
        s = source([]).spec(config={"topology.tasks": spouts})
        return max(Layout(topology(s=s, z=sink([]).spec(inputs=s)), {}).component_of)

    assert last_task(32765) == 32767
    with pytest.raises(TopologyError, match="over 32767 tasks"):
        last_task(32766)


class TaskIdTests(transports.TransportTestCase):
    async def test_f16_task_32767_crosses_a_link_and_32768_is_never_wrapped(self):
        client, server = await self.pair()
        with pytest.raises(ValueError, match="task 32768"):
            client.send(32768, b"wrapped")
        client.send(32767, b"last")
        assert await receive(server, 1) == [TaskMessage(32767, b"last")]
