import json

import msgspec
import pytest

from txstorm.cli.wire.messages import _parse
from txstorm.cli.wire.records import Describer
from txstorm.transport import TaskMessage
from txstorm.wire.native import greeting
from txstorm.wire.native.greeting import MAGIC, MAX_BYTES, Greeting


def test_its_bytes_are_fixed_and_a_later_releases_fields_are_ignored():
    payload = (
        b'txstorm greeting {"address":"h:1","fingerprint":8,"heard":9,"wants_answer":true,'
        b'"facts":{"a":"b"},"has_all_facts":true,"overheard":[7]}'
    )
    said = Greeting("h:1", 8, 9, True, {"a": "b"}, True, [7])
    assert greeting.encode(said) == payload
    assert greeting.decode(payload[:-1] + b',"new":[1]}') == said


def test_any_number_of_facts_is_cut_to_the_least_frame():
    facts = greeting.fit({f"é\x01{n}": "\x01" * (n % 50) for n in range(10_000)})
    payload = greeting.encode(Greeting("h" * 300, 2**48, 2**48, True, facts))
    assert 0.9 * MAX_BYTES < len(payload) <= MAX_BYTES
    assert greeting.decode(payload).facts == facts


@pytest.mark.parametrize(
    "rest",
    [
        b'"facts":{"a":1}',
        b'"facts":{"a":"\xff"}',
        b'"facts":{"a":"' + b"x" * MAX_BYTES + b'"}',
        b'"new":' + b"[" * 60_000,
    ],
    ids=["not text", "not UTF-8", "too long", "too deep"],
)
def test_a_malformed_one_is_refused(rest):
    with pytest.raises(msgspec.DecodeError):
        greeting.decode(MAGIC + b'{"address":"h:1","fingerprint":8,' + rest + b"}")


def test_wire_decode_shows_it_and_wire_send_takes_that_back():
    message = TaskMessage(0, greeting.encode(Greeting("h:1", 8, 9, facts={"'a' has": "2 tasks"})))
    record = Describer("2.8.8", raw=False).describe(message)
    assert record == {
        "frame": "greeting",
        "task": 0,
        "sender": {"address": "h:1", "fingerprint": 8},
        "heard": 9,
        "wants_answer": False,
        "facts": ["'a' has 2 tasks"],
        "hex": message.message.hex(),
    }
    line = _parse(json.dumps(record).encode())
    assert TaskMessage(line.task, bytes.fromhex(line.hex)) == message
