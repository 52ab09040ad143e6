"""`txstorm wire decode`, and the JSON form of values."""

import json
import re
import subprocess
from io import StringIO

import pytest
from hypothesis import given
from hypothesis import strategies as st

from support import vectors
from support.processes import ROOT
from support.segments import segment_of
from txstorm.cli.wire.decode import _unhex
from txstorm.cli.wire.options import InputError
from txstorm.cli.wire.records import Describer
from txstorm.cli.wire.streams import FrameStream
from txstorm.cli.wire.values import from_json, to_json
from txstorm.transport import MessageBatch, TaskMessage
from txstorm.wire import java, kryo
from txstorm.wire.frames import Backpressure, Control, SaslToken
from txstorm.wire.native import control
from txstorm.wire.native.segments import encode
from txstorm.wire.reports import BackpressureStatus, dump_backpressure, dump_load

DECODE = ["txstorm", "wire", "decode"]


def framed(task, payload):
    return MessageBatch.pack([TaskMessage(task, payload)]).frames


def tuple_frame(values, storm="2.8.8"):
    return framed(3, kryo.Kryo(storm).dump_tuple(1, 4, {-5: 6}, values))


def decode(shell, data, *options):
    (shell.folder / "capture").write_bytes(data)
    return shell.run(*DECODE, "capture", *options)


def test_every_kind_of_frame(shell):
    sender = control.Sender("h:1", 7, 8)
    state = control.Envelope(
        sender,
        5,
        0,
        control.Receipt(9, 4, 0, False),
        True,
        False,
        [control.WorkerStatus(control.Phase.RUNNING)],
    )
    run = segment_of([(1, 4, 2, 5, 6)], [b"\xff"], b"\x01a\xff", sender=sender, first_tuple=40)
    data = [
        Control.SASL_START.serialize(),
        SaslToken(b"rspauth=1").serialize(),
        Backpressure(dump_backpressure(BackpressureStatus("w", 7, [1], [2]))).serialize(),
        framed(-1, dump_load({1: 0.5})),
        tuple_frame(["a", java.Integer(1)]),
        framed(0, control.encode(state)),
        framed(2, encode(run)),
        framed(2, b"\xff" * 100),
    ]
    done = decode(shell, b"".join(data))
    assert done.status == 1
    assert re.fullmatch(r"txstorm: task 2's message at offset \d+: not decoded.*\n", done.err)
    named = '{"address": "h:1", "incarnation": 7, "fingerprint": 8}'
    *lines, opaque = [line[8:] for line in done.out.splitlines()]
    assert lines == [
        "sasl_start",
        'sasl_token text="rspauth=1"',
        'backpressure worker_id="w" id=7 full=[1] free=[2]',
        'load task=-1 loads={"1": 0.5}',
        'tuple task=3 source=1 stream=4 anchors=[[-5, 6]] values=["a", {"int": 1}]',
        f"worker_control task=0 sender={named} number=5 receipt=4 "
        'messages=[{"state": {"phase": "running", "congested_cycles": [], '
        '"acks_backed_up": false, "losses": 0, "restarts": 0, "stalled_on": null, '
        '"stalls": 0, "attempt": 0}}]',
        f"run task=2 sender={named} in_cycle=false first_tuple=40",
        '  source=1 stream=4 anchors=[[5, 6]] values=["a", {"bytes": "ff"}]',
    ]
    assert re.fullmatch(r'message task=2 note="not decoded.*" hex=f+\.\.\. \(100 bytes\)', opaque)


def test_a_peers_text_cannot_drive_the_terminal(shell):
    done = decode(shell, tuple_frame(["é\x1b[2J\x9b\x7f\n\u202e\ud800"]))
    assert done.out.endswith('values=["é\\u001b[2J\\u009b\\u007f\\n\\u202e\\ud800"]\n')


def test_corruption_is_reported_after_what_came_before(shell):
    good = tuple_frame([1])
    done = decode(shell, good + b"\xff\x37\xff\xfe", "--json")
    *frames, error, totals = map(json.loads, done.out.splitlines())
    assert [frame["offset"] for frame in frames] == [0, len(good)]
    assert (error["kind"], error["connection"]) == ("bad_frame", "capture")
    assert (totals["messages"], totals["errors"], totals["ok"]) == (1, {"bad_frame": 1}, False)
    assert done.status == 1
    assert f"corrupt at offset {len(good) + 2}: the frame code -2" in done.err


def test_the_wrong_dialect_is_named(shell):
    done = decode(shell, tuple_frame(["word", 1], "1.2.4"))
    assert done.status == 1
    assert re.search("likely the wrong Kryo dialect.*1.2.4", done.err)


def test_storm_3s_tuples_are_described():
    rows = {row["name"]: bytes.fromhex(row["hex"]) for row in vectors.load("storm3/tuples")}
    describe = Describer("3.0.0", raw=False).describe
    ack = describe(TaskMessage(1, rows["ack_threshold_zero"]))
    assert (ack["values"], ack["compressed"]) == ([1, 2], True)
    values = json.loads(json.dumps(describe(TaskMessage(1, rows["detached"]))["values"]))
    assert from_json(values) == kryo.Kryo("3.0.0").decode(rows["detached"]).values
    mistaken = Describer("2.8.8", raw=False).describe(TaskMessage(1, rows["ack_threshold_zero"]))
    assert "it reads as Storm 3.0.0" in mistaken["note"]


def test_standard_input_is_shown_as_it_comes(shell):
    process = shell.start(*DECODE, "--storm=1.2.4", stdin=subprocess.PIPE)
    with process.popen.stdin as pipe:
        pipe.write(tuple_frame(["early"], "1.2.4"))
        pipe.flush()
        process.expect("early")
    assert process.wait().status == 0


@pytest.mark.parametrize("stream", vectors.load("streams"), ids=lambda stream: stream["name"])
def test_each_frame_is_at_its_offset_however_the_input_is_split(stream):
    data = bytes.fromhex(stream["hex"])
    results = []
    for step in 1, 7, len(data):
        frames = FrameStream(2**20)
        pieces = [data[start : start + step] for start in range(0, len(data), step)]
        results.append([each for piece in pieces for each in frames.feed(piece)])
    assert results[0] == results[1] == results[2]
    end = 0
    for offset, frame in results[0]:
        is_message = isinstance(frame, TaskMessage)
        own = framed(frame.task, frame.message) if is_message else frame.serialize()
        assert (offset, data[offset : offset + len(own)]) == (end, own)
        end += len(own)
    assert end == len(data) or stream["name"] == "partial_tail"


@pytest.mark.parametrize(
    ("data", "hint"),
    [
        (b"ff37 ff37", "add --hex"),
        (b"\x1f\x8b\x08\x08\0\0", "zcat"),
        (b"\x16\x03\x01\x02\x00\x01\x00\x01\xfc\x03\x03", "is TLS"),
    ],
)
def test_the_wrong_kind_of_input_is_named(data, hint):
    with pytest.raises(InputError, match=hint):
        list(FrameStream(2**26).feed(data))


def test_hex_may_be_spaced_in_any_way():
    assert b"".join(_unhex(StringIO("0xFF 0x37\r\n f\nf:37"))) == b"\xff\x37" * 2
    for text, complaint in ("ff37\nffzz", "offset 3: line 2 has 'z'"), ("ff3", "half a byte"):
        with pytest.raises(InputError, match=complaint):
            list(_unhex(StringIO(text)))


@given(st.integers(-1, 2), st.binary())
def test_any_payload_can_be_described(task, payload):
    record = Describer("2.8.8", raw=False).describe(TaskMessage(task, payload))
    assert json.loads(json.dumps(record, allow_nan=False))["task"] == task


def test_values_keep_their_java_types_through_json():
    key = java.ListKey([java.SetKey({java.Short(1)}), java.MapKey({"a": (java.ListKey([1]),)})])
    numbers = [java.Byte(-1), java.Char(97), java.Float(0.1), java.Float(float("inf")), -0.0]
    values = [*numbers, float("nan"), java.BigInteger(1), -(7**9000), 2**63 - 1, {key: [b"\0"]}]
    text = json.dumps(to_json(values), allow_nan=False)
    assert kryo.dumps(from_json(json.loads(text))) == kryo.dumps(values)


def test_the_manuals_values_are_read_and_written_as_it_says():
    table = (ROOT / "docs/reference/commands.md").read_text().partition("## Values in JSON")[2]
    forms = re.findall("`(.*?)`", table.partition("A segment")[0])
    assert len(forms) > 15
    for form in forms:
        payload = kryo.dumps(from_json(json.loads(form)), "3.0.0")
        assert json.dumps(to_json(kryo.loads(payload, "3.0.0"))) == form
