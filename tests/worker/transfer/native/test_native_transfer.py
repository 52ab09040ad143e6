"""Credits, numbered segments and the set of connections, on a fake clock."""

from dataclasses import replace

import pytest
from msgpack import ExtType
from msgspec import structs

from support.rig import UNPACED, place, sink, source, topology
from support.segments import segment_of
from txstorm.interfaces import ConnectionStatus
from txstorm.topology.layout import Layout
from txstorm.wire.native import control
from txstorm.wire.native.segments import RECORD, decode, encode
from txstorm.worker.assignment import Address


class Line:
    """A spout that emits what the test feeds it, to the bolts `y` (task 3) and `z` (task 4)."""

    def __init__(self, rig, *hands, conf=None):
        self.rig, self._feed, self.y, self.z = rig, [], [], []

        def next_tuple(spout):
            while self._feed:
                spout.emit([self._feed.pop(0)])

        s = source([], next_tuple=next_tuple).spec()
        self.topology = topology(s=s, y=sink(self.y).spec(inputs=s), z=sink(self.z).spec(inputs=s))
        rig.start(
            self.topology, *(hands or [["__acker", "s"], ["y", "z"]]), conf=UNPACED | (conf or {})
        )

    def feed(self, rows):
        self._feed += rows
        self.rig.settle()

    def queued_for(self, task, worker=1):
        return self.rig.workers[worker]._group.queues.queue_of(task).backlog()

    def inject(self, task, payload):
        self.rig.clients[0].send(task, payload)
        self.rig.settle()

    def inject_next_segment(self, values, second_record=None):
        segment = self.capture_segment()
        records = [RECORD.unpack(segment.records)] * len(values)
        records[1] = second_record or records[1]
        self.inject(4, encode(segment_of(records, values, like=segment, first_tuple=1)))

    def capture_segment(self):
        segments = []
        self.rig.passes = lambda port, message: (
            message.task != 4 or not segments.append(message.message)
        )
        self.feed(["captured"])
        self.rig.passes = lambda *_: True
        return decode(segments[-1])


def test_a_full_task_takes_only_its_credit_and_holds_up_no_other(rig):
    line = Line(rig, conf={"topology.executor.receive.buffer.size": 20})
    rig.paused = {"z"}
    line.feed(range(100))
    rig.advance(3)
    assert (line.y, line.queued_for(4)) == (list(range(100)), 10)
    rig.paused = set()
    rig.settle()
    assert line.z == list(range(100))


def test_credit_is_counted_in_bytes_too(rig):
    line = Line(rig, conf={"txstorm.queue.bytes": 2_000_000})
    rig.paused = {"z"}
    for _ in range(8):
        line.feed([b"x" * 300_000])
    assert line.queued_for(4) == 4
    rig.paused = set()
    rig.settle()
    assert len(line.z) == 8


def test_a_dead_peer_holds_up_no_other(rig):
    line = Line(rig, ["__acker", "s"], ["y"], ["z"])
    rig.kill(rig.workers[2])
    line.feed(range(100))
    assert line.y == list(range(100))


def test_lost_credit_is_sent_again(rig):
    line = Line(rig, conf={"topology.executor.receive.buffer.size": 20})
    rig.passes = lambda port, message: port != 1
    line.feed(range(25))
    assert len(line.z) == 10
    rig.passes = lambda *_: True
    rig.advance(1)
    assert (line.z, rig.stats.dropped) == (list(range(25)), 0)


def test_a_restarted_receiver_gets_what_waited_and_the_unconfirmed_are_counted(rig):
    line = Line(rig)
    rig.paused = {"z"}
    line.feed([1, 2])
    rig.advance(1)
    rig.kill(rig.workers[1])
    rig.paused = set()
    rig.advance(1)
    line.feed([3])
    rig.add_worker(2)
    rig.advance(1)
    assert (line.y, line.z, rig.stats.dropped) == ([1, 2, 3], [3], 2)


def test_a_restarted_sender_numbers_its_segments_afresh(rig):
    line = Line(rig)
    line.feed([1, 2])
    rig.kill(rig.workers[0])
    rig.add_worker(1)
    rig.advance(1)
    line.feed([3])
    assert (line.z, rig.stats.dropped) == ([1, 2, 3], 0)


def test_a_repeated_segment_is_ignored(rig):
    line = Line(rig)
    line.inject(4, encode(line.capture_segment()))
    assert line.z == ["captured"]


def test_a_segment_without_credit_is_refused(rig):
    line = Line(rig, conf={"topology.executor.receive.buffer.size": 20})
    line.inject_next_segment(["more"] * 11)
    assert (line.z, rig.stats.dropped) == (["captured"], 11)


def test_a_malformed_tuple_is_dropped_alone(rig):
    line = Line(rig)
    line.inject_next_segment(["before", "bad", "after"], second_record=(2, 99, 1, 0, 0))
    assert (line.z, rig.stats.dropped) == (["captured", "before", "after"], 1)


def test_a_value_that_will_not_unpack_costs_only_its_tuple(rig):
    line = Line(rig)
    line.inject_next_segment(["before", ExtType(99, b""), "after"])
    assert (line.z, rig.stats.dropped) == (["captured", "before", "after"], 1)


@pytest.mark.parametrize("task", [-1, 2, 32767])
def test_a_segment_for_a_foreign_task_is_dropped_and_stops_nothing(rig, task):
    line = Line(rig)
    line.inject(task, encode(line.capture_segment()))
    line.feed(["still running"])
    assert (line.z, rig.stats.dropped) == (["captured", "still running"], 1)


@pytest.mark.parametrize("task", [-1, 0, 4])
@pytest.mark.parametrize(
    "payload", [b"", b"\xc1", b"\x90", b"\x91" * 5000, b"\xdd\x7f\xff\xff\xff"], ids=len
)
def test_garbage_costs_one_log_line(rig, task, payload):
    line = Line(rig)
    for _ in range(3):
        line.inject(task, payload)
    line.feed(["still running"])
    assert line.z == ["still running"]
    assert rig.log.count("Dropped a message: it cannot be decoded") == 1


def test_several_receivers_keep_each_tasks_order(rig):
    line = Line(
        rig,
        conf={
            "topology.worker.receiver.thread.count": 3,
            "topology.executor.receive.buffer.size": 8,
        },
    )
    line.feed(range(200))
    assert line.y == line.z == list(range(200))


def test_workers_with_different_topologies_say_so_and_exchange_nothing(rig):
    line = Line(rig)
    rig.kill(rig.workers[1])
    s = source([], outputs=["other"]).spec()
    other = topology(s=s, y=sink(line.y).spec(inputs=s), z=sink(line.z).spec(inputs=s))
    rig.add_worker(2, Layout(other, rig.layout.conf))
    line.feed([1])
    rig.advance(2)
    assert line.z == []
    assert "give every worker the same topology and configuration" in rig.log


def test_connections_follow_the_assignment(rig):
    line = Line(rig, ["__acker", "s"], ["y"], ["z"])
    to_y, to_z = sorted(rig.clients[:2], key=lambda client: client.port)
    rig.kill(rig.workers[2])
    rig.advance(1)
    line.feed(["waited"])
    executors = dict(rig.assignment.executors)
    executors[Address("127.0.0.1", 9)] = executors.pop(Address("127.0.0.1", 3))
    rig.assignment = replace(rig.assignment, version=2, executors=executors)
    rig.add_worker(9)
    made = len(rig.clients)
    rig.workers[0].assign(rig.assignment)
    rig.advance(1)
    assert (to_y.status, to_z.status) == (ConnectionStatus.READY, ConnectionStatus.CLOSED)
    assert sum(client.port == 9 for client in rig.clients[made:]) == 1
    assert (line.z, rig.stats.dropped) == (["waited"], 0)


def test_a_refresh_replaces_a_connection_that_gave_up(rig):
    line = Line(rig)
    rig.clients[0].close()
    line.feed([1])
    rig.workers[0].assign(rig.assignment)
    rig.advance(1)
    assert line.z == [1]


def test_a_worker_whose_own_tasks_move_ends(rig):
    Line(rig)
    worker = rig.workers[1]
    worker.assign(replace(place(rig.layout, ["__acker", "s", "y"], ["z"]), version=2))
    rig.advance(1, 0.01)
    assert rig.runs[worker].called
    assert worker.failure == "version 2 of the assignment moves its tasks"


def test_a_transport_that_keeps_raising_ends_the_worker(rig):
    line = Line(rig)
    rig.passes = lambda port, message: port == 1 or 1 / 0
    line.feed([1])
    rig.advance(2, 0.01)
    worker = rig.workers[0]
    assert rig.runs[worker].called
    assert worker.failure.endswith("in the worker or its transport")


@pytest.mark.parametrize("number", [2**62, 2**64 - 1, -(2**63)])
@pytest.mark.parametrize(
    "field", ["number", "receipt", "position", "received", "processed", "room", "room_bytes"]
)
def test_an_envelope_with_an_impossible_number_is_dropped_and_stops_nothing(rig, field, number):
    line, envelopes = Line(rig), {}

    def note(port, message):
        if message.task == control.CONTROL_TASK:
            envelopes[port] = control.decode(message.message)
        return True

    rig.passes = note
    line.feed(["before"])
    rig.advance(0.5)
    rig.passes = lambda *_: True
    if field == "number":
        client, port, changes = 1, 1, {"number": number}
    elif field == "receipt":
        receipt = structs.replace(envelopes[1].receipt, number=number)
        client, port, changes = 1, 1, {"receipt": receipt}
    elif field == "position":
        client, port, changes = 0, 2, {"messages": [control.Positions([((4, False), number)])]}
    else:
        credit = structs.replace(control.Credit((4, False), 1, 1, 9, 9999, 9), **{field: number})
        client, port, changes = 1, 1, {"messages": [control.Credits([credit])]}
    forged = structs.replace(envelopes[port], **{"number": envelopes[port].number + 1} | changes)
    rig.clients[client].send(control.CONTROL_TASK, control.encode(forged))
    rig.settle()
    line.feed(["after"])
    rig.advance(0.5)
    assert [worker.failure for worker in rig.workers] == [None, None]
    assert line.z == ["before", "after"]
    assert rig.log.count("Dropped a message: it cannot be decoded") == 1


def test_segments_of_wide_tuples_fit_in_the_least_frame(rig):
    def next_tuple(spout):
        for _ in range(200):
            spout.emit([0.5] * 100)
        spout.finish()

    seen = []
    s = source([], next_tuple=next_tuple, outputs=[f"f{n}" for n in range(100)]).spec()
    conf = {"txstorm.messaging.max.frame.bytes": 65536}
    rig.start(topology(s=s, z=sink(seen).spec(inputs=s)), ["__acker", "s"], ["z"], conf=conf)
    assert [worker.failure for worker in rig.workers] == [None, None]
    assert seen == [0.5] * 200


def test_a_busy_links_envelopes_go_with_its_segments_or_else_a_beat_later(rig):
    line, batches = Line(rig), []
    rig.advance(1.05, 0.05)
    send_batch = rig.clients[0].send_batch

    def note(batch):
        batches.append([message.task for message in batch])
        send_batch(batch)

    rig.clients[0].send_batch = note
    for number in range(20):
        line.feed([number])
        rig.advance(0.1, 0.05)
    assert batches == [[3, 4]] + [[3, 4, control.CONTROL_TASK]] * 19
    rig.advance(0.1, 0.05)
    assert batches[20:] == [[control.CONTROL_TASK]]
