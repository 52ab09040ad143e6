import copy
import pickle
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from txstorm.topology.streams import OutputStream
from txstorm.topology.tuples import Tuple, new_tuple
from txstorm.wire.runs import RECORD
from txstorm.worker._acking import XorLog, random_id
from txstorm.worker._tuple_queue import TupleQueue

STREAMS = [
    OutputStream("c", f"s{width}", width + 1, ("f",) * width, False) for width in (0, 1, 600)
]
SOURCES = {task: {stream.number: stream for stream in STREAMS} for task in (1, 32767)}
longs = st.integers(-(2**63), 2**63 - 1).filter(bool)
rows = st.tuples(
    st.sampled_from(STREAMS),
    st.sampled_from(list(SOURCES)),
    st.dictionaries(longs, longs, max_size=3),
)


def fill(queue, rows):
    for number, (stream, task, edges) in enumerate(rows):
        tup = new_tuple(stream, task, [number] * stream.width, 10)
        for root, edge in edges.items():
            tup.join_tree(root, edge)
        queue.append(tup)


def empty(queue):
    tuples = [queue.pop() for _ in range(queue.size())]
    return [
        (
            tup.origin,
            tup.task,
            ({tup.root: tup.edge} if tup.root else {}) | (tup.more_edges or {}),
            tup.values,
        )
        for tup in tuples
    ]


@given(st.lists(rows, max_size=5), st.integers(1, 80), st.integers(1, 300))
def test_tuples_come_out_as_they_went_in(some, repeats, run_length):
    many = some * repeats
    expected = [(*row, (number,) * row[0].width) for number, row in enumerate(many)]
    direct, sender, receiver = TupleQueue(), TupleQueue(), TupleQueue()
    fill(direct, many)
    fill(sender, many)
    while sender.size():
        records, items, weight = sender.export(run_length, 10**6)
        assert receiver.load(records, items, SOURCES, 10) == weight // 10 <= run_length
    assert empty(direct) == empty(receiver) == expected


def test_a_run_has_the_documented_layout_and_stops_at_its_weight():
    queue = TupleQueue()
    fill(queue, [(STREAMS[1], 32767, {-2: 3, 4: 5})] * 4)
    assert queue.export(9, 5) == (RECORD.pack(32767, 2, 2, -2, 3), [0, {4: 5}], 10)
    assert queue.export(9, 29)[2] == 20


def test_a_malformed_tuple_is_skipped_alone():
    good = (1, 2, 1, 0, 0)
    records = [good, (9, 2, 1, 0, 0), (1, 9, 1, 0, 0), (1, 2, 2, 1, 1), (1, 2, 0, 0, 0), good]
    records.append((1, 2, 2**32 - 1, 0, 0))
    items = ["first", "no such task", "no such stream", "bad edges", {1: 2**64}, "last"]
    queue = TupleQueue()
    assert queue.load(b"".join(RECORD.pack(*one) for one in records), items, SOURCES, 1) == 2
    assert [row[3] for row in empty(queue)] == [("first",), ("last",)]


def test_values_that_are_kept_do_not_change_and_none_leaks():
    value = object()
    references = sys.getrefcount(value)
    queue = TupleQueue()
    for number in range(1000):
        queue.append(new_tuple(STREAMS[1], 1, [value if number % 2 else number], 1))
    kept = []
    for number in range(600):
        values = queue.pop().values
        if number % 4 == 0:
            kept.append(values)
        del values
    assert kept == [(number,) for number in range(0, 600, 4)]
    del queue
    assert sys.getrefcount(value) == references


def test_an_empty_queue_refuses_to_pop():
    with pytest.raises(IndexError):
        TupleQueue().pop()


def test_neighbouring_acks_of_one_root_are_folded():
    log = XorLog()
    for root, value in [(1, 0b011), (1, 0b110), (-(2**63), 2**63 - 1), (1, 8)] + [
        (n, n) for n in range(2, 99)
    ]:
        log.add(root, value)
    assert log.drain() == [(1, 0b101), (-(2**63), 2**63 - 1), (1, 8)] + [
        (n, n) for n in range(2, 99)
    ]
    assert log.drain() == []


def test_ids_are_distinct_positive_longs_that_use_every_bit():
    ids = {random_id() for _ in range(10_000)}
    assert len(ids) == 10_000
    assert 0 < min(ids) <= max(ids) < 2**63
    assert all(4500 < sum(number >> bit & 1 for number in ids) < 5500 for bit in range(63))


def test_values_hash_and_pickle_as_the_tuples_that_they_equal():
    queue = TupleQueue()
    fill(queue, [(STREAMS[1], 1, {})] * 5)
    assert [hash(queue.pop().values) for _ in range(4)] == [hash((n,)) for n in range(4)]
    assert repr(pickle.loads(pickle.dumps(queue.pop().values))) == "Values(f=4)"


def test_a_tuple_is_neither_made_nor_copied_by_users():
    with pytest.raises(TypeError, match="only a worker"):
        Tuple()
    with pytest.raises(TypeError, match="use its values"):
        copy.copy(new_tuple(STREAMS[0], 1, (), 0))
