import copy
import pickle
import struct
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgpack import ExtType

from support.segments import BLANK, segment_of
from txstorm.topology.streams import OutputStream
from txstorm.topology.tuples import Tuple, new_tuple
from txstorm.wire.native.packing import Packer
from txstorm.wire.native.segments import BROKEN, RECORD, Segment, pack_roots
from txstorm.worker._ids import random_id
from txstorm.worker.channels import _segment_codec as codec
from txstorm.worker.channels._tuple_queue import TupleQueue

STREAMS = [
    OutputStream("c", f"s{width}", width + 1, ("f",) * width, False) for width in (0, 1, 600)
]
SOURCES = {task: {stream.number: stream for stream in STREAMS} for task in (1, 32767)}
longs = st.integers(-(2**63), 2**63 - 1).filter(bool)
rows = st.tuples(
    st.sampled_from(STREAMS),
    st.sampled_from(list(SOURCES)),
    st.tuples(longs, longs, st.sampled_from([None, pack_roots([4]), pack_roots([-(2**63), 5])])),
)


def fill(queue, rows):
    for number, (stream, task, trees) in enumerate(rows):
        queue.append(stream, task, [number] * stream.width, 10, *trees)


def export(queue, max_tuples, max_bytes):
    *tuples, nbytes = codec.export(queue, max_tuples, max_bytes)
    return Segment(BLANK.sender, False, 0, *tuples), nbytes


def load(queue, segment, sources, nbytes):
    return codec.load(queue, segment, sources, nbytes, Packer())


def empty(queue):
    tuples = [queue.pop() for _ in range(queue.size())]
    return [(t.origin, t.task, (t.root, t.edge, t.more_roots), t.values) for t in tuples]


@given(st.lists(rows, max_size=5), st.integers(1, 80), st.integers(1, 300))
def test_tuples_come_out_as_they_went_in(some, repeats, segment_length):
    many = some * repeats
    expected = [(*row, (number,) * row[0].width) for number, row in enumerate(many)]
    direct, sender, receiver = TupleQueue(), TupleQueue(), TupleQueue()
    fill(direct, many)
    fill(sender, many)
    while sender.size():
        segment, nbytes = export(sender, segment_length, 10**6)
        assert load(receiver, segment, SOURCES, 10) == nbytes // 10 <= segment_length
    assert empty(direct) == empty(receiver) == expected


def test_a_segment_has_the_documented_layout_and_stops_at_its_size():
    queue = TupleQueue()
    roots = struct.pack("<2q", 4, 5)
    fill(queue, [(STREAMS[1], 32767, (-2, 3, roots))] * 5)
    segment, nbytes = export(queue, 9, 5)
    assert (segment.records, segment.values(Packer()), nbytes) == (
        RECORD.pack(32767, 2, 2, -2, 3),
        [0, roots],
        10,
    )
    segment, nbytes = export(queue, 9, 45)
    assert (segment.values(Packer()), nbytes) == ([1, roots, 2, b""], 20)


def test_roots_are_shared_even_from_a_tuple_that_is_skipped():
    queue, roots = TupleQueue(), pack_roots([4])
    items = ["no roots yet", b"", ExtType(99, b""), roots, "kept", b""]
    assert load(queue, segment_of([(1, 2, 2, 1, 1)] * 3, items), SOURCES, 1) == 1
    assert [row[2:] for row in empty(queue)] == [((1, 1, roots), ("kept",))]


EDGE_VALUES = ["", "a" * 251, "a" * 252, "\x00\x7f", "\x80", "é", "\ud800", None, True, b"a", [1]]
EDGE_VALUES += [0, -1, 2**63 - 1, 2**63, -(2**63), -(2**63) - 1, -0.0, 1.0, float("inf"), 5e-324]


@given(
    st.lists(st.sampled_from(EDGE_VALUES) | st.text() | st.integers() | st.floats(), max_size=40)
)
def test_each_value_keeps_its_type_and_content(values):
    direct, sender, receiver = TupleQueue(), TupleQueue(), TupleQueue()
    for value in values:
        for queue in direct, sender:
            queue.append(STREAMS[1], 1, [value], 1, 0, 0, None)
    segment, _ = export(sender, 99, 99)
    load(receiver, segment, SOURCES, 1)
    found = [[row[3][0] for row in empty(queue)] for queue in (direct, receiver)]
    assert repr(found[0]) == repr(found[1]) == repr(segment.values(Packer())) == repr(values)


def test_either_build_reads_every_kind_of_cell():
    cells = b"\x02ab\x00" + struct.pack("<BqBdB", 253, -5, 254, 1.5, 255) + b"\xfc\x02\x00\x91\x07"
    queue = TupleQueue()
    load(queue, segment_of([(1, 2, 1, 0, 0)] * 6, [None], cells), SOURCES, 1)
    assert [row[3][0] for row in empty(queue)] == ["ab", "", -5, 1.5, None, [7]]


@pytest.mark.parametrize(
    "cell",
    [b"", b"\x03ab", b"\x02a\x80\x01b", b"\xfd" + bytes(7), b"\xff\x01b", b"\xfc", b"\xfc\1\0\x91"],
)
def test_a_malformed_cell_ends_its_segment(cell):
    queue = TupleQueue()
    assert load(queue, segment_of([(1, 2, 1, 0, 0)] * 3, [], b"\x01a" + cell), SOURCES, 1) == 1
    assert [row[3] for row in empty(queue)] == [("a",)]


@given(
    st.lists(st.tuples(st.sampled_from([1, 2, 9]), st.integers(0, 2)), max_size=6),
    st.lists(st.sampled_from([0, 1, 2, 97, 128, 252, 253, 254, 255, 255]), max_size=30).map(bytes),
    st.lists(st.sampled_from([None, bytes(8), b"", ExtType(99, b"")]), max_size=4),
)
def test_any_cells_load_as_the_values_that_they_stand_for(shapes, cells, items):
    records = [(1, stream, count, 3, 4) for stream, count in shapes]
    segment = segment_of(records, items, cells)
    values = [ExtType(99, b"") if value is BROKEN else value for value in segment.values(Packer())]
    from_cells, from_items = TupleQueue(), TupleQueue()
    load(from_cells, segment, SOURCES, 1)
    load(from_items, segment_of(records, values), SOURCES, 1)
    assert repr(empty(from_cells)) == repr(empty(from_items))


def test_a_malformed_tuple_is_skipped_alone():
    good = (1, 2, 1, 0, 0)
    records = [good, (9, 2, 1, 0, 0), (1, 9, 1, 0, 0), (1, 2, 2, 1, 1), (1, 2, 0, 0, 0), good]
    records.append((1, 2, 2**32 - 1, 0, 0))
    items = ["first", "no such task", "no such stream", "bad roots", bytes(7), "last"]
    queue = TupleQueue()
    assert load(queue, segment_of(records, items), SOURCES, 1) == 2
    assert [row[3] for row in empty(queue)] == [("first",), ("last",)]


def test_values_that_are_kept_do_not_change_and_none_leaks():
    value = object()
    references = sys.getrefcount(value)
    queue = TupleQueue()
    for number in range(1000):
        queue.append(STREAMS[1], 1, [value if number % 2 else number], 1, 0, 0, None)
    kept = []
    tup = None
    for number in range(600):
        tup = queue.pop(tup)
        if number % 4 == 0:
            kept.append(tup.values)
    del tup
    assert kept == [(number,) for number in range(0, 600, 4)]
    del queue
    assert sys.getrefcount(value) == references


@given(st.lists(st.tuples(st.integers(0, 260), st.sampled_from(["keep", "intern", "hash", ""]))))
def test_a_text_that_is_filled_in_again_is_like_any_other(steps):
    texts = [chr(97 + number % 26) * length for number, (length, _) in enumerate(steps)]
    queue, kept, tup = TupleQueue(), [], None
    for text in texts:
        queue.append(STREAMS[1], 1, [text], 1, 0, 0, None)
    for text, (_, use) in zip(texts, steps, strict=True):
        spent, tups = [tup] if tup else [], []
        del tup
        queue.pop_many(tups, spent, 1, False)
        tup = tups.pop()
        assert (tup.values[0], tup.values[0].encode()) == (text, text.encode())
        if use == "keep":
            kept.append((tup.values[0], text))
        elif use == "intern":
            assert sys.intern(tup.values[0] + "") == sys.intern(text.upper().lower()) == text
        elif use == "hash":
            assert hash(tup.values[0]) == hash(text)
    assert all(found == text for found, text in kept)


def test_many_are_popped_up_to_a_limit_or_another_root():
    queue, tups = TupleQueue(), []
    fill(queue, [(STREAMS[1], 1, (root, 1, None)) for root in (5, 5, 5, 6, 7, 7)])
    for limit, one_root, count in (2, True, 2), (9, True, 1), (9, False, 3):
        assert queue.pop_many(tups, [], limit, one_root) == 10 * count
    assert [tup.values for tup in tups] == [(number,) for number in range(6)]


def test_an_empty_queue_refuses_to_pop():
    with pytest.raises(IndexError):
        TupleQueue().pop()


def test_ids_are_distinct_positive_longs_that_use_every_bit():
    ids = {random_id() for _ in range(10_000)}
    assert len(ids) == 10_000
    assert 0 < min(ids) <= max(ids) < 2**63
    assert all(4500 < sum(number >> bit & 1 for number in ids) < 5500 for bit in range(63))


def test_values_hash_and_pickle_as_the_tuples_that_they_equal():
    queue = TupleQueue()
    fill(queue, [(STREAMS[1], 1, (0, 0, None))] * 5)
    assert [hash(queue.pop().values) for _ in range(4)] == [hash((n,)) for n in range(4)]
    assert repr(pickle.loads(pickle.dumps(queue.pop().values))) == "Values(f=4)"


def test_a_tuple_is_neither_made_nor_copied_by_users():
    with pytest.raises(TypeError, match="only a worker"):
        Tuple()
    with pytest.raises(TypeError, match="use its values"):
        copy.copy(new_tuple(STREAMS[0], 1, (), 0))
