"""The Kafka sink. `txstorm.connectors.transactional` says how it writes each row exactly once.

A writer's marker is a consumer group's offset, since a transaction can commit one of those.
The group has the same name as the writer's transactional id. Whoever takes that id ends any
transaction that an earlier holder left open, and fences the holder off. Then it reads the marker.

One more group is shared by all of the sink's runs. It names the last run that wrote anything.
"""

import time
from collections.abc import Iterable, Sequence
from contextlib import closing, suppress
from functools import partial
from typing import Any

from confluent_kafka import KafkaError, KafkaException, Producer, TopicPartition
from confluent_kafka.admin import ConfigResource, ResourceType

from txstorm.connectors.interfaces import BatchId, SinkContext
from txstorm.connectors.kafka.client import KafkaConnector, check_topic, code_of
from txstorm.connectors.kafka.formats import MessageEncoder, Record, check_format, size_of
from txstorm.connectors.transactional import TransactionalSink
from txstorm.errors import CheckpointError, TopologyError
from txstorm.topology.groupings import Grouping

RENEWAL_SECS = 3600  # Kafka forgets an offset, and a transactional id, that is long unused.
DEFAULT_MAX_BYTES = 1_000_000

_PRODUCER_DEFAULTS = {
    "partitioner": "murmur2_random",  # A key then goes where a Java producer would send it.
    "retry.backoff.ms": 10,  # A transaction must wait until the broker has closed the last one.
}
_REFUSALS = {
    KafkaError.MSG_SIZE_TOO_LARGE: "Raise the topic's max.message.bytes",
    KafkaError.RECORD_LIST_TOO_LARGE: "Raise the topic's segment.bytes",
    KafkaError.INVALID_RECORD: "If the topic is compacted, change its cleanup.policy for a while",
    KafkaError.INVALID_TIMESTAMP: "Raise the topic's limits on timestamps",
    KafkaError.TOPIC_AUTHORIZATION_FAILED: "Allow this user to write to the topic",
}
_HOW_LOST = "Kafka keeps it only for offsets.retention.minutes, and only while the topic exists"


class KafkaSink(KafkaConnector, TransactionalSink):
    """Writes a message for each tuple. Consumers must use `isolation.level=read_committed`."""

    topic: Any = None
    """The topic's name."""
    format: str = "json"
    """One of "json", "text" and "raw"."""
    prefix: str | None = None
    """How its transactional ids and groups begin. By default "txstorm-TOPOLOGY-SINK"."""

    def identify(self) -> dict[str, str]:
        check_format(self.format)
        facts = {"topic": check_topic(self.topic), "prefix": self.prefix or "the default"}
        return {**super().identify(), **facts}

    def check_input(self, fields: Sequence[str], grouping: Grouping, task_count: int) -> None:
        super().check_input(fields, grouping, task_count)
        others = set(fields) - set(self._key_fields)
        if self.format == "text" and len(others or fields) != 1:
            raise TopologyError(
                f'format="text" writes one field beside the key, and the input has {list(fields)}: '
                'use format="json"'
            )
        is_raw = "value" in fields and set(fields) <= {"key", "value", "timestamp", "headers"}
        if self.format == "raw" and not (is_raw and self._key_fields in ((), ("key",))):
            raise TopologyError(
                'format="raw" takes the field "value", and maybe "key", "timestamp" and "headers". '
                f'Its key can only be "key". The input has {list(fields)}'
            )

    def open(self, context: SinkContext) -> None:
        super().open(context)
        self._encoder = MessageEncoder(self.format, context.fields, self._key_fields)
        self._prefix = self.prefix or f"txstorm-{context.topology}-{context.name}"
        self._writers: dict[int, _Writer] = {}
        self._renew_at = time.monotonic() + RENEWAL_SECS
        with self._trying_to(f"open the topic {self.topic!r}"):
            self._read_topic()
            if self._must_not_repeat and context.task_index == 0:
                last_run, _ = self._read_offset(self._prefix, "read_uncommitted")
                if last_run.offset >= 0 and last_run.metadata != context.run_id:
                    raise self._refuse_repeat(f"the topic {self.topic!r}", "delete the topic")

    def _read_topic(self) -> None:
        self._result(self._admin.describe_cluster(request_timeout=self.timeout))
        # As for any producer, this makes the topic if the brokers are set to allow that.
        deadline = time.monotonic() + min(self.timeout, 3)
        while fault := self._admin.list_topics(self.topic, self.timeout).topics[self.topic].error:
            if time.monotonic() < deadline:
                time.sleep(0.1)
            elif fault.code() == KafkaError.UNKNOWN_TOPIC_OR_PART:
                raise CheckpointError(
                    f"Kafka at {self._servers} has no topic {self.topic!r}: create it"
                )
            else:
                raise KafkaException(fault)
        self._max_bytes = int(self.properties.get("message.max.bytes", DEFAULT_MAX_BYTES))
        self._needs_key = False
        resource = ConfigResource(ResourceType.TOPIC, self.topic)
        try:
            asked = self._admin.describe_configs([resource], request_timeout=self.timeout)
            config = self._result(asked[resource])
        except KafkaException as error:
            if code_of(error) != KafkaError.TOPIC_AUTHORIZATION_FAILED:  # A writer need not know.
                raise
        else:
            self._max_bytes = int(config["max.message.bytes"].value)
            self._needs_key = "compact" in config["cleanup.policy"].value

    def _read_offset(self, group: str, isolation: str) -> tuple[TopicPartition, Any]:
        """The group's offset, and what a producer needs in order to change it."""
        with closing(self._make_consumer(group, {"isolation.level": isolation})) as consumer:
            return self._committed(consumer, self.topic, 0), consumer.consumer_group_metadata()

    def _encode(self, rows: Sequence[Sequence[Any]]) -> list[Any]:
        records = self._encoder.encode(rows)
        if (size := max(map(size_of, records), default=0)) > self._max_bytes:
            raise ValueError(
                f"a message of {size:,} bytes is too large for the topic {self.topic!r}, which "
                f"takes {self._max_bytes:,}: raise its max.message.bytes"
            )
        if self._needs_key and any(record[1] is None for record in records):
            raise ValueError(f"the topic {self.topic!r} is compacted, so each message needs a key")
        return records

    def prepare(self, is_last: bool) -> dict[str, Any] | None:
        batch = super().prepare(is_last)
        if batch is None and time.monotonic() < self._renew_at:
            return None
        self._renew_at = time.monotonic() + RENEWAL_SECS
        return batch or self._take_batch()

    def commit(self, batch_id: BatchId, batch: Any) -> None:
        with self._trying_to(f"write to the topic {self.topic!r}"):
            writer = self._writer(batch_id.writer)
            if self._is_unwritten(batch_id, batch, writer.marker, _HOW_LOST):
                self._write(writer, batch_id.number, self._pieces(batch))
            elif (writer.marker or 0) < batch_id.number:
                writer.commit(batch_id.number)

    def _write(self, writer: "_Writer", number: int, pieces: Iterable[list[Record]]) -> None:
        try:
            writer.commit(number, pieces)
        except KafkaException as error:
            if fix := _REFUSALS.get(error.args[0].code()):
                raise CheckpointError(
                    f"the topic {self.topic!r} refuses a message: {self._explain(error.args[0])}. "
                    f"Its batch is safe in the checkpoint. {fix}, and run again"
                ) from None
            raise

    def _writer(self, index: int) -> "_Writer":
        if index not in self._writers:
            self._writers[index] = _Writer(self, f"{self._prefix}-{self._context.run_id}-{index}")
        return self._writers[index]

    def abort(self) -> None:
        # This fences off each earlier writer, and makes or renews its marker.
        with self._trying_to(f"begin to write to the topic {self.topic!r}"):
            for writer in map(self._writer, range(self._context.task_count)):
                writer.commit(writer.marker or 0)
        for index in self._writers.keys() - {self._context.task_index}:
            del self._writers[index]

    def cleanup(self) -> None:
        vars(self).pop("_writers", None)
        super().cleanup()


class _Writer:
    """The present holder of one transactional id."""

    def __init__(self, sink: KafkaSink, name: str) -> None:
        self._topic, self._timeout, self._run_id = sink.topic, sink.timeout, sink._context.run_id
        # The topic's limit is on a whole batch of messages.
        limits = {"message.max.bytes": min(max(sink._max_bytes, 1000), 1_000_000_000)}
        limits["batch.size"] = min(sink._max_bytes, DEFAULT_MAX_BYTES)
        limits["queue.buffering.max.kbytes"] = max(16_384, sink._max_bytes // 1000)
        config = sink._config({**_PRODUCER_DEFAULTS, **limits})
        self._refusals: list[KafkaError] = []
        ours = {"transactional.id": name, "on_delivery": partial(_note_refusal, self._refusals)}
        self._producer = Producer({**config, **ours, "delivery.report.only.error": True})
        self._producer.init_transactions(self._timeout)
        found, self._group = sink._read_offset(name, "read_committed")
        self.marker: int | None = found.offset if found.offset >= 0 else None
        with closing(sink._make_consumer(sink._prefix, {})) as consumer:
            self._shared_group = consumer.consumer_group_metadata()

    def commit(self, number: int, pieces: Iterable[list[Record]] | None = None) -> None:
        producer = self._producer
        offsets = [TopicPartition(self._topic, 0, number, self._run_id)]
        producer.begin_transaction()
        try:
            if pieces is not None:
                for records in pieces:
                    self._produce(records)
                producer.send_offsets_to_transaction(offsets, self._shared_group, self._timeout)
            producer.send_offsets_to_transaction(offsets, self._group, self._timeout)
            producer.commit_transaction(self._timeout)
        except Exception:
            with suppress(KafkaException):  # Until it is aborted, it holds up every consumer.
                producer.abort_transaction(min(self._timeout, 5))
            if self._refusals:  # Later calls say only that the transaction has failed.
                raise KafkaException(self._refusals[0]) from None
            raise
        self.marker = number

    def _produce(self, records: list[Record]) -> None:
        produce, topic = self._producer.produce, self._topic
        for value, key, timestamp, headers in records:
            while True:
                try:
                    if timestamp or headers:
                        produce(topic, value, key, timestamp=timestamp, headers=headers)
                    else:
                        produce(topic, value, key)  # Keywords nearly double this call's time.
                    break
                except BufferError:  # It ends: a message is sent, or fails, by its own timeout.
                    self._producer.poll(0.01)


def _note_refusal(refusals: list[KafkaError], error: KafkaError, message: object) -> None:
    if not refusals and error.code() in _REFUSALS:
        refusals.append(error)
