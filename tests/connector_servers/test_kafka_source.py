"""What the Kafka source does beyond the conformance kit's cases."""

import json
import logging
import signal
from contextlib import closing
from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import count
from typing import NamedTuple

import pytest
from confluent_kafka import Consumer, KafkaError, TopicPartition
from confluent_kafka.admin import AdminClient

from support.checkpoints import CheckpointRig, ListSink
from support.kafka import refusing
from support.processes import reserve_port, until
from txstorm import Topology
from txstorm.config import KEYS
from txstorm.connectors.kafka import KafkaSource, client, reader


class Job:
    """Copies a topic to a list. Its clock is fake, and moves only while a test waits."""

    def __init__(self, broker):
        self.rig, self.broker, self._launches = CheckpointRig(), broker, count()
        self._rows, self._letters = {}, {}

    def start(self, topic, source=KafkaSource, **options):
        options = {"servers": self.broker.servers, "group": f"of-{topic}", **options}

        class Copy(Topology):
            messages = source.spec(topic=topic, **options)
            rows = ListSink.spec(inputs=[messages], batches=self._rows)
            letters = ListSink.spec(inputs=[messages["dead_letters"]], batches=self._letters)

        self.rig.deal(Copy, 1, {KEYS["launch_id"]: str(next(self._launches))})
        self.rig.polling = True
        return self

    def until(self, condition):
        until(lambda: condition() or not self.rig.run_for(0.2), lambda: self.rig.log, 30)
        return self

    def wait_for(self, rows):
        self.until(lambda: len(self.rows) >= len(rows) or self.failure)
        assert (self.failure, sorted(self.rows)) == (None, sorted(rows))
        return self

    def finish(self):
        return self.until(self.rig.has_ended)

    def crash(self):
        self.rig.kill(*self.rig.workers)

    @property
    def rows(self):
        return [row for batch in self._rows.values() for row in batch]

    @property
    def letters(self):
        return [(row[2], row[3]) for batch in self._letters.values() for row in batch]

    @property
    def failure(self):
        return next(map(str, self.rig.failures), None)


@pytest.fixture
def job(broker):
    job = Job(broker)
    with closing(job.rig):
        yield job


def send(broker, topic, numbers, **options):
    broker.send(topic, map(str, numbers), **options)


def texts(numbers):
    return [(str(number),) for number in numbers]


def transact(producer, topic, numbers, ending):
    producer.begin_transaction()
    for number in numbers:
        producer.produce(topic, str(number))
    producer.flush()
    ending()


@pytest.mark.parametrize("stop_at_end", [False, True])
def test_transactions_leave_no_rows_and_no_lag(job, broker, stop_at_end):
    topic, producer = broker.create(), broker.transactional_producer()
    transact(producer, topic, [1, 2], producer.commit_transaction)
    transact(producer, topic, [3], producer.abort_transaction)
    transact(producer, topic, [4], producer.commit_transaction)
    transact(producer, topic, [5], producer.abort_transaction)
    job.start(topic, stop_at_end=stop_at_end).wait_for(texts([1, 2, 4]))
    job.until(lambda: broker.lag(f"of-{topic}", topic) == 0)
    assert job.rig.has_ended() == stop_at_end


def test_an_open_transaction_is_beyond_the_end(job, broker):
    topic, producer = broker.create(), broker.transactional_producer()
    send(broker, topic, [1])
    transact(producer, topic, [2], lambda: None)
    assert job.start(topic, stop_at_end=True).finish().rows == texts([1])


def test_a_compacted_topic_is_read_to_its_end(job, broker):
    topic = broker.create(cleanup_policy="compact", segment_ms=1, min_cleanable_dirty_ratio=0)
    for number, key in enumerate("abab"):
        send(broker, topic, [number], key=key, timestamp=1000 * (number + 1))
    send(broker, topic, [4], key="c", timestamp=9000)
    until(lambda: len(broker.read(topic)) == 3)
    assert job.start(topic, stop_at_end=True).finish().rows == texts([2, 3, 4])


def test_the_end_stays_where_it_was_through_a_crash(job, broker):
    class Stuck(KafkaSource):
        def open(self, partition, position):
            opened = super().open(partition, position)
            opened.next_batch = lambda limit: []
            return opened

    topic = broker.create(partitions=2)
    send(broker, topic, range(10))
    job.start(topic, Stuck, stop_at_end=True).until(
        lambda: job.rig.manifest and job.rig.manifest.checkpoint
    )
    send(broker, topic, range(10, 20))
    job.start(topic, stop_at_end=True).finish().wait_for(texts(range(10)))


def test_offsets_never_pass_unfinished_work(job, broker):
    topic = broker.create()
    send(broker, topic, range(5))
    job.start(topic).wait_for(texts(range(5))).until(lambda: not broker.lag(f"of-{topic}", topic))
    job.rig.on_event = lambda port: job.rig.frozen.add(port)  # No checkpoint can be written.
    send(broker, topic, range(5, 8))
    job.until(lambda: job.rig.frozen)
    assert broker.lag(f"of-{topic}", topic) == 3
    job.crash()
    job.rig.on_event, job.rig.frozen = lambda port: None, set()
    job.start(topic).wait_for(texts(range(8))).until(lambda: not broker.lag(f"of-{topic}", topic))


def test_partitions_and_tasks_may_be_added(job, broker):
    """What is in a new partition came after the start, so "latest" does not pass over it."""
    topic = broker.create(partitions=2)
    send(broker, topic, [-1, -2])
    job.start(topic, start="latest", par=2)
    job.until(lambda: job.rig.manifest and job.rig.manifest.checkpoint)
    broker.grow(topic, 4)
    send(broker, topic, range(20))
    job.wait_for(texts(range(20))).crash()
    broker.grow(topic, 6)
    send(broker, topic, range(20, 40))
    job.start(topic, start="latest", par=5).wait_for(texts(range(40)))
    send(broker, topic, range(40, 60))
    job.start(topic, start="latest", par=1).wait_for(texts(range(60)))


def test_a_run_can_start_at_a_time_or_where_its_group_is(job, broker):
    topic = broker.create(partitions=2)
    for number in range(3):
        send(broker, topic, [number], timestamp=1000 * (number + 1))
    start = datetime.fromtimestamp(2, UTC)
    assert job.start(topic, start=start, stop_at_end=True).finish().rows == texts([1, 2])
    send(broker, topic, [3, 4])
    job.start(topic, start="committed", stop_at_end=True).finish().wait_for(texts([1, 2, 3, 4]))


@pytest.mark.parametrize(
    ("cls", "method", "code"),
    [
        (Consumer, "committed", KafkaError.NOT_COORDINATOR),
        (AdminClient, "list_offsets", KafkaError.NOT_LEADER_FOR_PARTITION),
    ],
)
def test_a_group_or_partition_that_is_moving_is_waited_for(
    job, broker, monkeypatch, cls, method, code
):
    topic = broker.create()
    send(broker, topic, range(3))
    monkeypatch.setattr(client, cls.__name__, refusing(cls, method, code, 7))
    job.start(topic, start="committed", stop_at_end=True).finish().wait_for(texts(range(3)))


def test_expired_messages_end_the_run_until_the_user_decides(job, broker):
    topic = broker.create()
    send(broker, topic, range(3))
    job.start(topic).wait_for(texts(range(3))).crash()
    send(broker, topic, range(3, 8))
    broker.delete_before(TopicPartition(topic, 0, 6))
    failure = job.start(topic).finish().failure
    assert f"Kafka has deleted offsets 3 to 5 of {topic}, partition 0, unread" in failure
    job.start(topic, fail_on_data_loss=False).wait_for(texts([0, 1, 2, 6, 7]))


@pytest.mark.parametrize("fails", [True, False])
def test_messages_may_expire_while_they_wait_to_be_fetched(job, broker, fails):
    class Overtaken(KafkaSource):
        def _relocate(self, partition, offset):
            offset = super()._relocate(partition, offset)
            broker.delete_before(TopicPartition(topic, 0, 2))
            return offset

    topic = broker.create()
    send(broker, topic, range(4))
    job.start(topic, Overtaken, stop_at_end=True, fail_on_data_loss=fails).finish()
    assert ("deleted offsets 0 to 1" in job.failure) if fails else (job.rows == texts([2, 3]))


def test_a_topic_that_was_made_again_is_not_read_from_the_old_offset(job, broker):
    topic = broker.create()
    send(broker, topic, range(3))
    job.start(topic).wait_for(texts(range(3))).crash()
    broker.delete(topic)
    send(broker, broker.create(topic), range(3, 8))
    assert "or was made again" in job.start(topic).finish().failure
    job.start(topic, fail_on_data_loss=False).wait_for(texts(range(8)))


def test_a_topic_may_be_added_but_not_taken_away(job, broker):
    first, second = broker.create(), broker.create()
    send(broker, first, [1])
    send(broker, second, [2])
    job.start(first).wait_for(texts([1]))
    job.start([first, second], group="both").wait_for(texts([1, 2]))
    assert f"its checkpoint is of the topic '{first}'" in job.start(second).finish().failure


@dataclass
class Place:
    city: str


class Visit(NamedTuple):
    place: Place
    n: int = 1


def test_bad_bytes_become_dead_letters_with_their_offsets(job, broker):
    topic, good = broker.create(), json.dumps({"place": {"city": "Oslo"}})
    broker.send(topic, [good, b"\xff", b'{"place": 1}', None, good], key="k")
    job.start(topic, format="json", fields=Visit, metadata=["offset", "key"], stop_at_end=True)
    assert job.finish().rows == [(Place("Oslo"), 1, offset, b"k") for offset in (0, 4)]
    assert [(values, error.partition(": ")[0]) for values, error in job.letters] == [
        ([value], f"{topic}, partition 0, offset {offset}")
        for offset, value in enumerate([b"\xff", b'{"place": 1}', None], 1)
    ]
    assert "it is a tombstone" in job.letters[2][1]


def test_raw_rows_have_every_part_of_a_message(job, broker):
    topic = broker.create()
    broker.send(topic, [b"\xff", None], key=b"k", timestamp=1500, headers=[("h", b"v")])
    job.start(topic, format="raw", metadata=["headers", "topic", "partition"], stop_at_end=True)
    assert job.finish().rows == [
        (b"k", value, 1.5, [("h", b"v")], topic, 0) for value in (b"\xff", None)
    ]


def make_source(broker, topic):
    source = KafkaSource.with_options({"servers": broker.servers, "topic": topic}).configured({})
    source.component_name, source.logger = "source", logging.getLogger()
    return source


def test_a_partition_is_not_idle_while_its_broker_is_silent(broker):
    source = make_source(broker, broker.create())
    quiet = source.open(*source.partitions(), None)

    def lag():
        assert (len(source.partitions()), quiet.next_batch(1)) == (1, [])  # Neither waits.
        return quiet.lag

    until(lambda: lag() == 0)
    broker.process.send_signal(signal.SIGSTOP)
    try:
        until(lambda: lag() > 0)
    finally:
        broker.process.send_signal(signal.SIGCONT)
    until(lambda: lag() == 0)
    source.cleanup()


def test_a_partition_that_is_not_read_holds_little_and_loses_nothing(broker, monkeypatch):
    monkeypatch.setattr(reader, "MAX_HELD_BYTES", 100_000)
    topic = broker.create(partitions=2)
    send(broker, topic, range(20_000), partition=1)
    source = make_source(broker, topic)
    empty, full = (source.open(name, None) for name in source.partitions())
    assert (empty.lag, full.lag) == (0, 20_000)
    rows = []
    while full.lag:
        for _ in range(50):
            assert not empty.next_batch(1000)
        assert sum(len(held) for held, _ in full._held) <= 2 * reader.FETCH_MESSAGES
        rows += full.next_batch(1000)
    source.cleanup()
    assert rows == texts(range(20_000))


def test_partitions_that_are_read_in_turn_hold_one_batch_between_them(broker):
    topic = broker.create(partitions=10)
    send(broker, topic, range(20_000))
    source = make_source(broker, topic)
    readers, rows = [source.open(name, None) for name in source.partitions()], []
    while len(rows) < 20_000:
        for each in readers:
            rows += each.next_batch(100)
        assert sum(len(held) for each in readers for held, _ in each._held) <= reader.FETCH_MESSAGES
    source.cleanup()
    assert sorted(rows) == sorted(texts(range(20_000)))


def test_a_missing_topic_is_named(job, broker):
    broker.create("visits")
    assert "has no topic 'vists': did you mean 'visits'?" in job.start("vists").finish().failure


def test_a_broker_that_is_down_is_named(job):
    servers = f"127.0.0.1:{reserve_port()}"
    failure = job.start("visits", servers=servers, timeout=1).finish().failure
    assert f"on Kafka at {servers}: " in failure
    assert "Connection refused" in failure
