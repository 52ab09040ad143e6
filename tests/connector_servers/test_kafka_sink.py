"""What the Kafka sink does beyond the conformance kit's cases."""

import json
from contextlib import closing

import pytest
from confluent_kafka import Consumer, KafkaError, TopicPartition

from support.kafka import PASSWORD, USER, refusing
from support.processes import until
from support.sinks import SinkRig, crashing, run_with_kills, stored_bytes
from txstorm.connectors.kafka import KafkaSink, client, sink

FIELDS = ["name", "n"]
ROWS = [("a", 1), ("b", 2), ("c", 3)]


@pytest.fixture
def topic(broker):
    return broker.create(partitions=3)


@pytest.fixture
def rig():
    rig = SinkRig()
    with closing(rig.rig):
        yield rig


@pytest.fixture
def run(rig, broker, topic):
    def run(rows=ROWS, fields=FIELDS, sink=KafkaSink, **options):
        return rig.run(sink, fields, rows, **{"servers": broker.servers, "topic": topic, **options})

    return run


def rows_in(broker, topic):
    return sorted(tuple(json.loads(each.value()).values()) for each in broker.read(topic))


def test_kills_around_a_commit_repeat_and_lose_nothing(shell, broker, topic):
    login = {
        "security.protocol": "SASL_PLAINTEXT",
        "sasl.mechanism": "PLAIN",
        "sasl.username": USER,
    }
    properties = f"{{**{login}, 'sasl.password': Setting('kafka.password')}}"
    options = f"servers={broker.sasl_servers!r}, topic={topic!r}, properties={properties}"
    run, due = run_with_kills(shell, KafkaSink, options, "-o", f"kafka.password={PASSWORD}")
    assert rows_in(broker, topic) == due
    assert PASSWORD not in run.out + run.err
    assert PASSWORD.encode() not in stored_bytes(shell)


def test_a_keys_messages_keep_their_order_through_several_tasks(run, broker, topic):
    rows = [(f"k{n % 7}", n) for n in range(700)]
    assert run(rows, key="name", format="text", par=3) is None
    by_key = sorted(broker.read(topic), key=lambda each: each.key())
    assert [(each.key().decode(), int(each.value())) for each in by_key] == sorted(rows)
    assert len({(each.key(), each.partition()) for each in by_key}) == 7


def test_a_key_of_several_fields_is_json(run, broker, topic):
    assert run(ROWS[:1], key=FIELDS) is None
    assert [each.key() for each in broker.read(topic)] == [b'{"name":"a","n":1}']


def test_raw_rows_give_every_part_of_a_message(run, rig, broker, topic):
    rows = [
        (b"k", b"\xff", 1_700_000_000.25, {"h": "v"}),
        (b"k", None, 5, None),
        (b"k", b"", -1, []),
    ]
    fields = ["key", "value", "timestamp", "headers"]
    assert run(rows, fields, format="raw", dead_letters=True) is None
    assert [(m.key(), m.value(), m.timestamp()[1], m.headers()) for m in broker.read(topic)] == [
        (b"k", b"\xff", 1_700_000_000_250, [("h", b"v")]),
        (b"k", None, 5000, None),
    ]
    [(_, error)] = rig.dead_letters
    assert "the timestamp is -1" in error


def test_what_the_topic_would_refuse_becomes_a_dead_letter(run, rig, broker):
    topic = broker.create(max_message_bytes=2000, cleanup_policy="compact")
    largest = [("k", "x" * 1871)] * 50
    rows = [*largest, ("k", "x" * 1872), (None, "x")]
    assert run(rows, topic=topic, format="text", key="name", dead_letters=True) is None
    assert len(broker.read(topic)) == len(largest)
    too_large, no_key = (error for _, error in rig.dead_letters)
    assert "a message of 2,001 bytes is too large" in too_large
    assert "each message needs a key" in no_key


def test_a_batch_that_is_refused_waits_until_the_topic_is_mended(run, broker, topic):
    rows = [*ROWS, ("d" * 5000, 4)]
    assert "crashed" in run(rows, sink=crashing(KafkaSink))
    broker.configure(topic, "max.message.bytes", 2000)
    assert "safe in the checkpoint. Raise the topic's max.message.bytes" in run(rows)
    assert rows_in(broker, topic) == []
    broker.configure(topic, "max.message.bytes", 9000)
    assert run(rows) is None
    assert rows_in(broker, topic) == rows


def test_the_brokers_own_refusal_is_named_in_a_long_batch(run, broker, topic):
    rows = [("x" * 100, n) for n in range(5000)]
    properties = {"queue.buffering.max.messages": 500}
    assert "crashed" in run(rows, sink=crashing(KafkaSink))
    broker.configure(topic, "cleanup.policy", "compact")
    assert "change its cleanup.policy" in run(rows, properties=properties)
    broker.configure(topic, "cleanup.policy", "delete")
    assert run(rows, properties=properties) is None
    assert rows_in(broker, topic) == rows


def test_a_lost_marker_ends_the_run_until_the_user_decides(run, rig, broker, topic):
    assert "crashed" in run(sink=crashing(KafkaSink), prefix=topic)
    group = f"{topic}-{rig.rig.manifest.run_id}-0"
    broker.admin.delete_consumer_groups([group])[group].result()
    assert "is missing: Kafka keeps it only for offsets.retention.minutes" in run(prefix=topic)
    assert run(prefix=topic, on_lost_marker="write") is None
    assert rows_in(broker, topic) == ROWS


def test_a_sink_with_no_rows_renews_its_marker(run, rig, broker, topic, monkeypatch):
    monkeypatch.setattr(sink, "RENEWAL_SECS", 0)
    assert run([], prefix=topic) is None
    with broker.consumer(f"{topic}-{rig.rig.manifest.run_id}-0") as consumer:
        [marker] = consumer.committed([TopicPartition(topic, 0)])
    assert marker.offset > 0
    assert run(prefix=topic) is None  # There are no earlier rows to repeat.


def test_a_second_run_needs_fresh_or_a_new_topic(run, broker, topic):
    assert run() is None
    assert "would repeat: delete the topic, write elsewhere, or add to them with --fresh" in run()
    broker.delete(topic)
    broker.create(topic)
    until(lambda: run() is None)
    assert rows_in(broker, topic) == ROWS


def test_a_group_that_is_moving_is_waited_for(run, broker, topic, monkeypatch):
    moving = refusing(Consumer, "committed", KafkaError.NOT_COORDINATOR, 2)
    monkeypatch.setattr(client, "Consumer", moving)
    assert run() is None
    assert rows_in(broker, topic) == ROWS


def test_a_group_that_never_settles_is_given_up_on(run, monkeypatch):
    moving = refusing(Consumer, "committed", KafkaError.NOT_COORDINATOR, 10**6)
    monkeypatch.setattr(client, "Consumer", moving)
    assert "Not coordinator" in run(timeout=1)


def test_a_missing_topic_is_named(run):
    assert "has no topic 'absent': create it" in run(topic="absent", timeout=1)


def test_a_wrong_password_is_refused_at_once_and_not_shown(run, rig, broker):
    login = {"security.protocol": "SASL_PLAINTEXT", "sasl.mechanism": "PLAIN"}
    login |= {"sasl.username": USER, "sasl.password": "hunter2"}
    failure = run(servers=broker.sasl_servers, properties=login, timeout=300)
    assert "Invalid username or password" in failure
    assert "hunter2" not in failure + rig.rig.log
