"""Given a topology, the wire commands show and take its names."""

import json
from io import FileIO

import pytest

from support.rig import sink, source, topology
from support.segments import segment_of
from support.workers import STORM
from txstorm import Grouping
from txstorm.cli.assign import _deal
from txstorm.cli.wire.messages import LineReader
from txstorm.cli.wire.names import Names
from txstorm.cli.wire.options import InputError
from txstorm.cli.wire.records import Describer
from txstorm.errors import AssignmentError
from txstorm.topology.layout import Layout
from txstorm.transport import TaskMessage
from txstorm.wire.kryo import Codec, Kryo
from txstorm.wire.native.segments import encode
from txstorm.worker import Address, Assignment


def layout(conf=STORM):
    """Its tasks: __acker 1, every 2-3, keyed 4-6, partial 7-8, src 9, turns 10-11."""
    src = source([], outputs=["word", "n"]).spec()
    readers = {
        "every": (Grouping.ALL, 2),
        "keyed": (Grouping.fields("word"), 3),
        "partial": (Grouping.partial_key("word"), 2),
        "turns": (Grouping.SHUFFLE, 2),
    }
    specs = {name: sink([]).spec(inputs={src: by}, par=par) for name, (by, par) in readers.items()}
    return Layout(topology(src=src, **specs), conf)


def describe(message):
    return Describer("2.8.8", raw=False, names=Names(layout())).describe(message)


@pytest.fixture
def read(tmp_path):
    def read(*lines, conf=STORM, lenient=False):
        (tmp_path / "lines").write_text("\n".join(map(json.dumps, lines)))
        reader = LineReader(layout(conf).settings, Names(layout(conf)), lenient=lenient)
        with FileIO(tmp_path / "lines") as file:
            return [message for batch in reader.read(file) for message in batch]

    return read


def line(**changes):
    return {"task": "keyed", "source": "src", "values": {"n": 1, "word": "a"}} | changes


def test_names_go_in_and_come_out_and_what_comes_out_goes_in(read):
    (message,) = read(line())
    record = describe(message)
    assert json.loads(json.dumps(record)) == {
        "frame": "tuple",
        "task": 6,
        "source": 9,
        "stream": 4,
        "anchors": [],
        "task_name": "keyed",
        "source_name": "src",
        "stream_name": "default",
        "fields": ["word", "n"],
        "values": ["a", 1],
    }  # Java's hash of ["a"] is 128, which picks the third task.
    assert read(record | {"connection": "-", "from": "client"}, {"frame": "totals"}) == [message]


def test_a_component_gets_a_tuple_by_its_grouping(read):
    lines = [line(task=name) for name in ("every", "turns", "turns", "turns")]
    assert [message.task for message in read(*lines)] == [2, 3, 10, 11, 10]


@pytest.mark.parametrize(
    ("changes", "complaint"),
    [
        ({"task": "keyd"}, "did you mean 'keyed'"),
        ({"task": 12}, "its tasks are 1 to 11"),
        ({"task": "__acker"}, "'__acker' does not read stream 'default' of 'src'"),
        ({"task": "partial"}, "7 to 8"),
        ({"stream": "defalt"}, "did you mean 'default'"),
        ({"stream": 40}, "'src' has no stream 40"),
        ({"values": {"wrd": "a", "n": 1}}, "did you mean 'word'"),
        ({"values": {"word": "a"}}, "the field 'n' .* has no value"),
        ({"values": ["a"]}, "it has 1 value, but"),
    ],
)
def test_what_a_worker_would_drop_is_not_sent(read, changes, complaint):
    with pytest.raises(InputError, match=f"line 1: .*{complaint}"):
        read(line(**changes))


def test_a_native_topology_is_sent_no_kryo_unless_leniently(read):
    with pytest.raises(InputError, match=r"set txstorm\.storm\.protocol to true"):
        read(line(), conf={})
    misfit = line(task=12, stream=40, values=[])
    assert read(misfit, conf={}, lenient=True)[0].task == 12


def test_a_tuple_that_does_not_fit_is_shown_with_a_note():
    record = describe(TaskMessage(4, Kryo("2.8.8").dump_tuple(9, 4, {}, ["a"])))
    assert record["values"] == ["a"]
    assert "not of this topology: it has 1 value" in record["note"]


def test_a_segments_tuples_are_named_with_all_their_anchors():
    segment = segment_of(
        [(9, 4, 3, 5, 6), (9, 4, 2, 5, 6), (9, 4, 3, 5, 1)],
        ["a", 1, (7).to_bytes(8, "little"), "b", bytes(8), "c", 2, b""],
    )
    first, second, third = describe(TaskMessage(4, encode(segment)))["tuples"]
    assert (first["fields"], first["values"]) == (("word", "n"), ["a", 1])
    assert json.dumps(first["anchors"]) == "[[5, 6], [7, 6]]"
    assert third["anchors"] == [(5, 1), (7, 1)]
    assert (second["values"], second["anchors"]) == (["b", {"bytes": "00" * 8}], [(5, 6)])
    acks = describe(TaskMessage(1, encode(segment_of([(4, 1, 0, 5, 6)], []))))
    assert ("note" in acks, acks["tuples"][0]["stream_name"]) == (False, "__ack_ack")


def test_assign_gives_a_worker_just_the_components_that_it_names():
    a, b, c = (Address("h", port) for port in (1, 2, 3))
    assert _deal(layout(), {a: [], b: [], c: []}) == Assignment.deal(layout(), [a, b, c])
    places = _deal(layout(), {a: ["keyed"], b: [], c: ["keyed", "src"]}).address_of
    assert {task: at for task, at in places.items() if at != b} == {4: a, 5: c, 6: a, 9: c}
    for chosen, complaint in (
        ({a: ["scr"]}, "did you mean 'src'"),
        ({a: ["src"]}, "no worker takes"),
    ):
        with pytest.raises(AssignmentError, match=complaint):
            _deal(layout(), chosen)


def test_a_codec_has_its_id_among_the_topologys_registered_classes():
    job = topology(s=source([]).spec())
    job.config = {"topology.kryo.register": ["a.First", "b.Second"]}
    job.kryo_codecs = [Codec("b.Second", complex, print, lambda reader: 1j)]
    second = bytes([2, 4, 0, 0x82, 23 + 2, 0])
    describer = Describer("2.8.8", raw=False, names=Names(Layout(job, {})))
    record = describer.describe(TaskMessage(1, second))
    assert "1j" in str(record["values"])
