from functools import partial
from itertools import groupby, permutations

import pytest

from support import vectors
from support.rig import DEADLINE, UNPACED, bolt, sink, source, topology
from txstorm.topology import fields_index
from txstorm.topology.tuples import new_tuple
from txstorm.wire.native.segments import RECORD, decode
from txstorm.worker.assignment import Assignment
from txstorm.worker.tasks import acker as acker_module
from txstorm.worker.tasks.spout import LIGHT_LOAD


@pytest.mark.parametrize("case", vectors.load("acker"), ids=lambda case: case["name"])
def test_storms_vectors(rig, case):
    spout = source([], finish=False).spec()
    rig.paused = {"spout"}
    rig.start(topology(spout=spout, bolt=sink([]).spec(inputs=spout, par=7)), conf=DEADLINE)
    group, parts = rig.workers[0]._group, rig.layout.components
    (acker,) = group.ackers[0].tasks.values()
    (verdicts,) = group.queues.queue_of(9).channels
    for step in case["steps"]:
        acker.time += step["advance_ms"] / 1000
        root, value, task = [*(int(each["v"]) for each in step["values"]), 0, 0][:3]
        if step["stream"] == "__tick":
            acker.tick()
        else:
            sender = parts["spout" if task else "bolt"]
            tup = new_tuple(sender.streams[step["stream"]], task or 2, (), 0)
            tup.join_tree(root, value)
            acker.execute(tup)
        emitted = [verdicts.take() for _ in range(verdicts.waiting())]
        assert [(9, tup.stream, [tup.root, tup.edge]) for tup in emitted] == [
            (emit["task"], emit["stream"], [int(each["v"]) for each in emit["values"]])
            for emit in step["emits"]
        ]


def test_a_root_goes_to_the_acker_that_storm_would_pick(rig):
    spout = source(range(50)).spec()
    sent = []
    rig.passes = lambda port, message: port == 1 or not sent.append(message)
    rig.start(topology(spout=spout), ["spout"], ["__acker"], conf={"topology.acker.executors": 3})
    rig.advance(1)
    runs = [(message.task, decode(message.message)) for message in sent if message.task]
    roots = [(task, each[3]) for task, run in runs for each in RECORD.iter_unpack(run.records)]
    assert len(roots) == 50
    assert all(task == 1 + fields_index([root], 3) for task, root in roots)


def test_a_light_load_stays_with_the_acker_beside_its_spout_and_a_heavy_one_goes_round(
    rig, monkeypatch
):
    monkeypatch.setattr("txstorm.worker.tasks.spout.ACKERS_TURN", 100)
    held = []

    def hold(self, tup):
        held.append(tup)

    spout = source(range(LIGHT_LOAD + 1000)).spec()
    holder = bolt(hold, auto_ack=False).spec(inputs=spout)
    conf = {"topology.acker.executors": 2, **UNPACED}
    rig.start(topology(spout=spout, z=holder), ["spout", "z"], ["__acker"], conf=conf, only=[])
    near, far = rig.layout.components["__acker"].executors
    here, there = rig.assignment.executors
    executors = {here: [*rig.assignment.executors[here], near], there: [far]}
    rig.assignment = Assignment(1, executors)
    rig.add_worker(1)
    rig.add_worker(2)
    rig.advance(1)
    ackers = [fields_index([tup.root], 2) for tup in held]
    assert ackers[:LIGHT_LOAD] == [0] * LIGHT_LOAD
    turns = [len(list(run)) for _, run in groupby(ackers[LIGHT_LOAD:])]
    assert turns[1:-1] == [100] * 9


def acker_of(rig):
    (acker,) = rig.workers[0]._group.ackers[0].tasks.values()
    return acker


def tell(rig, stream, root, value=0, sender="bolt"):
    """Hand the acker a message, and return what it then has for the spout."""
    part = rig.layout.components[sender]
    tup = new_tuple(part.streams[stream], part.tasks[0], (), 0)
    tup.join_tree(root, value)
    acker_of(rig).execute(tup)
    (channel,) = (
        rig.workers[0]._group.queues.queue_of(rig.layout.components["spout"].tasks[0]).channels
    )
    return [channel.take().stream for _ in range(channel.waiting())]


@pytest.fixture
def untimed(rig):
    """Of its two spouts, only `timed` has timeouts."""
    spout, timed = (source([], finish=False).spec(config=conf) for conf in ({}, DEADLINE))
    rig.paused = {"spout", "timed"}
    return rig.start(topology(spout=spout, timed=timed, bolt=sink([]).spec(inputs=[spout, timed])))


# The spout emits edges 1 and 2. Tuple 1 has a child, 4, and fails. So does 2. The child is acked.
STORY = [("__ack_init", 1 ^ 2, "spout"), ("__ack_fail", 1 ^ 4), ("__ack_fail", 2), ("__ack_ack", 4)]


def test_a_failed_tree_gets_one_verdict_and_ends_with_its_last_tuple_in_any_order(untimed):
    for root, story in enumerate(permutations(STORY), 1):
        told = [said for stream, *rest in story for said in tell(untimed, stream, root, *rest)]
        assert (told, acker_of(untimed)._trees) == (["__ack_fail"], {})


def test_with_no_timeout_the_late_acks_of_a_jvms_fail_are_bounded(untimed, monkeypatch):
    monkeypatch.setattr(acker_module, "ACK_BACKLOG", 3)
    for root in range(1, 11):
        tell(untimed, "__ack_init", root, 1 ^ 2, "spout")
        assert tell(untimed, "__ack_fail", root) == ["__ack_fail"]
        assert tell(untimed, "__ack_ack", root, 2) == []
    untimed.advance(90, 30)
    assert list(acker_of(untimed)._trees) == [8, 9, 10]


def test_only_the_trees_of_a_spout_with_timeouts_expire(untimed):
    tell(untimed, "__ack_init", 1, 5, "spout")
    tell(untimed, "__ack_ack", 2, 6)  # Its start is held up.
    tell(untimed, "__ack_init", 3, 7, "timed")
    untimed.advance(300, 30)
    assert tell(untimed, "__ack_ack", 1, 5) == ["__ack_ack"]
    assert tell(untimed, "__ack_init", 2, 6, "spout") == ["__ack_ack"]
    assert acker_of(untimed)._trees == {}


def test_trees_from_before_a_loss_are_bounded_and_later_ones_stay(untimed, monkeypatch):
    monkeypatch.setattr(acker_module, "ACK_BACKLOG", 2)
    for root in range(1, 9):
        tell(untimed, "__ack_init", root, 5, "spout")
        if root == 5:
            untimed.workers[0].group.note_loss()
            untimed.advance(1)
    untimed.advance(90, 30)
    assert list(acker_of(untimed)._trees) == [4, 5, 6, 7, 8]


@pytest.mark.parametrize("hands", [[], [["spout", "__acker", "late"], ["join", "both"]]])
def test_with_no_timeout_nothing_is_left_of_trees_that_failed(rig, hands):
    held, failed, late_acks = [], [], []

    def fail_pairs(self, tup):
        held.append(tup)
        if len(held) == 2:
            self.emit([0], anchors=held)
            self.fail(held.pop())
            self.fail(held.pop())

    spout = source(range(20), finish=False, fail=lambda self, index: failed.append(index)).spec()
    join = bolt(fail_pairs, auto_ack=False).spec(inputs=spout)
    both = bolt(lambda self, tup: self.fail(tup)).spec(inputs=join)
    keeper = bolt(lambda self, tup: late_acks.append(partial(self.ack, tup)), auto_ack=False)
    late = keeper.spec(inputs=[spout, join])
    job = topology(spout=spout, join=join, both=both, late=late)
    rig.start(job, *hands).advance(1)
    assert sorted(failed) == list(range(20))
    for ack in late_acks:
        ack()
    rig.advance(1)
    assert (len(failed), acker_of(rig)._trees) == (20, {})
