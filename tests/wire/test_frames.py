import copy
import pickle
import runpy
import struct
import sys
import time
import weakref
from itertools import islice, pairwise
from pathlib import Path
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from support import vectors
from txstorm.errors import MessageTooLarge
from txstorm.wire import _framing, frames
from txstorm.wire.frames import (
    MAX_TOKEN_BYTES,
    Backpressure,
    Control,
    FrameError,
    MessageBatch,
    MessageBuffer,
    MessageDecoder,
    SaslToken,
    TaskMessage,
)
from txstorm.wire.message import MAX_PAYLOAD

LIMIT = 1000
EOB = b"\xff\x37"
CONTROLS = {row["name"]: Control(row["code"]) for row in vectors.load("control")}

PLAIN = SimpleNamespace(**runpy.run_path(str(Path(frames.__file__).with_name("_framing.py"))))
TWINS = {"plain": PLAIN} | ({"compiled": _framing} if frames.COMPILED else {})

tasks = st.sampled_from([-1, 0, 127, 128, 255, 256, 32767]) | st.integers(-1, 32767)
payloads = st.sampled_from([b"", EOB, b"\xff" * LIMIT]) | st.binary(max_size=40)
messages = st.builds(TaskMessage, tasks, payloads)
# Either side of the size from which a payload is a piece of its own.
large_payloads = st.sampled_from([b"\xff" * (_framing.LARGE_PAYLOAD + step) for step in (-1, 0, 1)])
any_messages = st.builds(TaskMessage, tasks, payloads | large_payloads)
other_frames = (
    st.sampled_from(Control) | st.builds(SaslToken, payloads) | st.builds(Backpressure, payloads)
)
cuts = st.lists(st.integers(0, 300))


@pytest.fixture(autouse=True, scope="module", params=TWINS)
def twin(request):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(frames, "_framing", TWINS[request.param])
        yield


def by_name(name):
    return pytest.mark.parametrize("row", vectors.load(name), ids=lambda row: row["name"])


def header(code, length):
    return struct.pack(">hi", code, length)


def encode(*events):
    return b"".join(
        header(each.task, len(each.message)) + each.message
        if isinstance(each, TaskMessage)
        else each.serialize()
        for each in events
    )


def split(data, offsets):
    return [data[start:end] for start, end in pairwise([0, *sorted(offsets), None])]


def decode(pieces, decoder=None):
    """Return single messages and other frames, and then the text of any refusal."""
    decoder = decoder or MessageDecoder(LIMIT)
    events = []
    try:
        for piece in pieces:
            for frame in decoder.feed(piece):
                if isinstance(frame, MessageBatch):
                    assert len(frame) == len(list(frame)) > 0
                    events.extend(frame)
                else:
                    events.append(frame)
    except FrameError as error:
        events.append(str(error))
    return events


def drain(buffer):
    batches = []
    while buffer:
        batches.append(buffer.pop())
    assert buffer.size == 0
    return batches


def message_of(row):
    return TaskMessage(row["task"], bytes.fromhex(row["payload"] or ""))


@by_name("control")
def test_control_vectors(row):
    control = CONTROLS[row["name"]]
    assert control.serialize().hex() == row["hex"]
    assert decode([control.serialize()]) == ([] if control is Control.END_OF_BATCH else [control])


@by_name("batches")
def test_batch_vectors(row):
    sent = [message_of(each) for each in row["messages"]]
    if row.get("error"):
        with pytest.raises(ValueError, match="task 32768 is outside"):
            MessageBatch.pack(sent)
        return
    buffer = MessageBuffer(row["batch_size"])
    buffer.pack(sent, MAX_PAYLOAD)
    assert [batch.serialize().hex() for batch in drain(buffer)] == row["batches"]


@by_name("streams")
def test_stream_vectors_at_every_split(row):
    data = bytes.fromhex(row["hex"])
    events = decode([data])
    for event, expected in zip(events, row["events"], strict=True):
        if "task" in expected:
            assert event == message_of(expected)
        elif "control" in expected:
            assert event is CONTROLS[expected["control"]]
        elif "sasl_token" in expected:
            assert event == SaslToken(bytes.fromhex(expected["sasl_token"] or ""))
        else:
            assert isinstance(event, Backpressure)
            assert event.serialize() in data
            assert expected["backpressure"]["worker_id"][:-1].encode() in event.payload
    assert decode(split(data, range(len(data)))) == events
    for offset in range(len(data)):
        assert decode(split(data, [offset])) == events


@given(st.lists(messages | other_frames), cuts)
def test_any_frames_survive_any_split(events, offsets):
    expected = [each for each in events if each is not Control.END_OF_BATCH]
    assert decode(split(encode(*events), offsets)) == expected


@given(st.lists(messages.map(encode) | other_frames.map(encode) | st.binary(max_size=7)), cuts)
def test_damaged_streams_end_the_same_at_any_split(parts, offsets):
    data = b"".join(parts)
    assert decode(split(data, offsets)) == decode([data])


@given(
    st.lists(messages.map(encode) | st.binary(max_size=7)), st.integers(0, 60), st.integers(0, 60)
)
def test_the_twins_agree_on_damaged_input(parts, offset, enough):
    data = b"".join(parts)
    twin = frames._framing
    assert twin.scan(data, offset, enough, 30) == PLAIN.scan(data, offset, enough, 30)
    assert list(twin.unpack([data, *parts])) == list(PLAIN.unpack([data, *parts]))
    assert twin.columns([data, *parts], 3) == PLAIN.columns([data, *parts], 3)


@given(st.lists(any_messages))
def test_columns_hold_what_the_messages_do(sent):
    expected = [each.task for each in sent], [each.message for each in sent]
    assert MessageBatch.pack(sent).columns() == expected
    for batch in MessageDecoder(MAX_PAYLOAD).feed(EOB.join(map(encode, sent))):
        assert batch.columns() == expected


def test_a_decoder_can_be_patched_and_weakly_held_in_either_build(monkeypatch):
    decoder = MessageDecoder(100)
    monkeypatch.setattr(decoder, "feed", list)
    assert weakref.ref(decoder)().feed(b"a") == [97]


def test_a_large_payload_is_never_copied():
    sent = [TaskMessage(task, bytes([task]) * 10_000) for task in range(60)]
    client, server = MessageBuffer(2**18), MessageBuffer(2**16)
    client.pack(sent, MAX_PAYLOAD)
    for batch in drain(client):
        server.add(batch)
    received = [each for batch in drain(server) for each in batch]
    assert received == sent
    assert all(one.message is other.message for one, other in zip(received, sent, strict=True))


def test_a_send_that_fails_after_several_batches_adds_nothing():
    buffer = MessageBuffer(16)
    with pytest.raises(MessageTooLarge):
        buffer.pack([TaskMessage(1, b"a")] * 50 + [TaskMessage(1, b"ab")], 1)
    assert (len(buffer), buffer.size, len(buffer.pop())) == (0, 0, 0)


@given(st.lists(st.lists(any_messages)), st.integers(1, 200) | st.just(9000), st.booleans())
def test_batches_are_cut_by_size_alone(sends, batch_bytes, is_received):
    buffer = MessageBuffer(batch_bytes)
    for send in sends:
        if is_received:
            buffer.add(MessageBatch.pack(send))
        else:
            buffer.pack(send, MAX_PAYLOAD)
    sent = [each for send in sends for each in send]
    assert (len(buffer), buffer.size) == (len(sent), len(encode(*sent)))
    batches = drain(buffer)
    assert [each for batch in batches for each in batch] == sent
    assert all(len(batch.serialize()) >= batch_bytes for batch in batches[:-1])
    assert all(len(batch) == 1 or len(encode(*batch[:-1]) + EOB) < batch_bytes for batch in batches)


@given(st.lists(messages | st.just(Control.END_OF_BATCH)), st.integers(1, 30))
def test_received_batches_can_be_buffered_with_their_ends(events, batch_bytes):
    buffer = MessageBuffer(batch_bytes)
    for batch in MessageDecoder(LIMIT).feed(encode(*events)):
        buffer.add(batch)
    batches = drain(buffer)
    assert all(len(batch) == len(list(batch)) > 0 for batch in batches)
    assert [each for batch in batches for each in batch] == decode([encode(*events)])


@given(st.lists(st.lists(messages)), st.integers(1, 200), st.integers(1, 5))
def test_peeking_shows_the_batches_that_come_next(sends, batch_bytes, most):
    buffer = MessageBuffer(batch_bytes)
    for send in sends:
        buffer.pack(send, MAX_PAYLOAD)
    shown = buffer.peek(most)
    batches = drain(buffer)
    assert shown == batches[:most]
    assert [each for batch in batches for each in batch] == [e for send in sends for e in send]


def test_many_small_sends_make_a_batch_of_few_pieces():
    sent = [TaskMessage(1, b"%d" % number) for number in range(2000)]
    buffer = MessageBuffer(2**20)
    for each in sent:
        buffer.pack([each], MAX_PAYLOAD)
    batch = buffer.pop()
    assert (len(batch.pieces), batch.serialize()) == (1, encode(*sent) + EOB)


def test_a_buffer_keeps_no_read_alive():
    read = encode(TaskMessage(1, b"small"), Backpressure(bytes(LIMIT)))
    buffer = MessageBuffer(LIMIT)
    references = sys.getrefcount(read)
    buffer.add(next(MessageDecoder(LIMIT).feed(read)))
    assert (len(buffer), sys.getrefcount(read)) == (1, references)


def test_a_batch_outlives_the_buffer_that_it_was_read_into():
    read = bytearray(encode(TaskMessage(1, b"first")))
    (batch,) = MessageDecoder(LIMIT).feed(read)
    read[:] = encode(TaskMessage(2, b"later"))
    assert list(batch) == [TaskMessage(1, b"first")]


def test_a_received_batch_can_be_copied_and_pickled():
    sent = [TaskMessage(1, b"first"), TaskMessage(2, b"second")]
    (batch,) = MessageDecoder(LIMIT).feed(encode(*sent))
    for twin in copy.deepcopy(batch), pickle.loads(pickle.dumps(batch)):
        assert (list(twin), len(twin), twin.serialize()) == (sent, 2, batch.serialize())


@pytest.mark.parametrize("step", [1, 2, 3, 7])
def test_a_message_that_is_kept_never_changes(step):
    sent = [TaskMessage(task, b"%d" % task) for task in range(300)]
    assert list(islice(MessageBatch.pack(sent), 0, None, step)) == sent[::step]


def test_batches_of_any_size_follow_one_another():
    for count, size in [(0, 0), (1, 0), (3000, 1000), (1, 1), (1, 2**22), (0, 0), (50, 3)]:
        sent = [TaskMessage(number, bytes([number % 256]) * size) for number in range(count)]
        assert MessageBatch.pack(iter(sent)).frames == encode(*sent)


def test_clearing_a_buffer_counts_its_messages():
    buffer = MessageBuffer(16)
    buffer.pack([TaskMessage(1, b"a")] * 5, MAX_PAYLOAD)
    assert buffer.clear() == 5
    assert (len(buffer), buffer.size, len(buffer.pop())) == (0, 0, 0)


def test_one_read_gives_one_batch_that_is_a_sequence():
    sent = [TaskMessage(task, b"x") for task in range(3)]
    (batch,) = MessageDecoder(LIMIT).feed(encode(sent[0]) + EOB + encode(*sent[1:]) + EOB)
    assert (len(batch), batch[0], batch[-1], batch[1:]) == (3, sent[0], sent[2], sent[1:])
    assert list(batch) == list(batch) == sent
    with pytest.raises(TypeError):
        batch[0] = sent[1]


@pytest.mark.parametrize("authenticated", [True, False])
@pytest.mark.parametrize(
    ("data", "complaint"),
    [
        (header(1, LIMIT + 1), "claims 1001 bytes, over txstorm.messaging.max.frame.bytes"),
        (header(1, 2**31 - 1), "claims 2147483647 bytes"),
        (header(-600, LIMIT + 1), "claims 1001 bytes"),
        (header(-500, MAX_TOKEN_BYTES + 1), "SASL token claims 4097 bytes"),
        (header(1, -1), "negative length -1"),
        (header(-500, -(2**31)), "negative length -2147483648"),
        (b"\xff\xfe", "code -2 "),
        (b"\x80\x00", "code -32768 "),
        (b"GET / ", "claims 1411395360 bytes"),
    ],
)
def test_bad_frames_are_refused_from_the_header(data, complaint, authenticated):
    (refusal,) = decode([data], MessageDecoder(LIMIT, authenticated=authenticated))
    assert complaint in refusal


@pytest.mark.parametrize("following", [b"\xff\x38", header(-600, 0), b"\xff\xfe"])
def test_messages_are_not_lost_to_what_follows_them(following):
    message = TaskMessage(1, b"kept")
    first, _ = decode([encode(message) + following])
    assert first == message


def test_task_frames_are_skipped_unbuffered_before_authentication():
    decoder = MessageDecoder(2**26, authenticated=False)
    for code in 3, Backpressure.code:
        for piece in [header(code, 64 * 2**16)] + [bytes(2**16)] * 64:
            assert list(decoder.feed(piece)) == []
            assert decoder.buffered == 0
    assert decode([encode(SaslToken(b"t"))], decoder) == [SaslToken(b"t")]
    assert decoder.skipped == 1


@given(st.lists(messages), st.lists(messages), cuts)
def test_authentication_applies_from_the_next_frame(early, late, offsets):
    decoder = MessageDecoder(LIMIT, authenticated=False)
    received = []
    for piece in split(encode(*early, SaslToken(b"proof"), *late), offsets):
        for frame in decoder.feed(piece):
            if isinstance(frame, SaslToken):
                decoder.authenticated = True
            else:
                received.extend(frame)
    assert (decoder.skipped, received) == (len(early), late)


def test_a_large_frame_in_small_pieces_takes_linear_time():
    message = TaskMessage(1, bytes(2**25))
    pieces = split(encode(message), range(0, 2**25, 1024))
    started = time.process_time()
    assert decode(pieces, MessageDecoder(2**25)) == [message]
    assert time.process_time() - started < 5  # Copying what is held each time would move 500 GB.


@pytest.mark.parametrize(
    ("task", "payload", "error"),
    [
        (-2, b"", ValueError),
        (32768, b"", ValueError),
        (2**32 + 1, b"", ValueError),
        (2**64, b"", ValueError),
        (-(2**64), b"", ValueError),
        (1.0, b"", TypeError),
        (1, "text", TypeError),
        (1, None, TypeError),
        (1, bytearray(1), TypeError),
        (1, bytes(LIMIT + 1), MessageTooLarge),
    ],
    ids=lambda value: repr(value)[:20],
)
def test_what_cannot_be_framed_is_refused(task, payload, error):
    with pytest.raises(error, match="task"):
        MessageBatch.pack([TaskMessage(1, b"fine"), TaskMessage(task, payload)], LIMIT)


def test_anything_with_a_task_and_a_message_can_be_framed():
    class Payload(bytes):
        pass

    batch = MessageBatch.pack(iter([SimpleNamespace(task=True, message=Payload(b"x"))]))
    assert list(batch) == [TaskMessage(1, b"x")]


@given(messages)
def test_a_message_serializes_as_its_task_and_payload(message):
    data = message.serialize()
    assert data == struct.pack(">h", message.task) + message.message
    assert TaskMessage.deserialize(data) == message


def test_serializing_never_wraps_a_task():
    with pytest.raises(ValueError, match="task 32768"):
        TaskMessage(32768, b"").serialize()
    with pytest.raises(ValueError, match="task -32768"):
        TaskMessage.deserialize(b"\x80\x00")
    with pytest.raises(ValueError, match="at least 2 bytes"):
        TaskMessage.deserialize(b"\x01")
