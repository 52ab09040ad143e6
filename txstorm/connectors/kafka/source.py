"""The Kafka source. The worker deals out its partitions, so it never joins its consumer group."""

from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from functools import cached_property
from typing import Any

from confluent_kafka import (
    IsolationLevel,
    KafkaError,
    TopicCollection,
    TopicPartition,
)
from confluent_kafka.admin import OffsetSpec

from txstorm.config import KEYS
from txstorm.connectors.components import Setting, Source
from txstorm.connectors.decoding import Fields, read_fields
from txstorm.connectors.kafka.client import KafkaConnector, check_topic, code_of
from txstorm.connectors.kafka.formats import PARTS, RAW_FIELDS, MessageDecoder, check_format
from txstorm.connectors.kafka.reader import Fetcher, KafkaReader, Partition
from txstorm.connectors.options import check_flags
from txstorm.errors import CheckpointError, ConnectorError, TopologyError
from txstorm.mistakes import suggest
from txstorm.topology.records import stream_fields
from txstorm.topology.specs import Stream

_CONSUMER_DEFAULTS = {
    "auto.offset.reset": "error",
    "enable.partition.eof": True,
    "isolation.level": "read_committed",
    "queued.max.messages.kbytes": 16_384,
    "fetch.queue.backoff.ms": 10,  # By default, a queue that was full gets nothing for a second.
    "fetch.wait.max.ms": 100,  # A partition that starts fetching again waits for this.
}


class KafkaSource(KafkaConnector, Source):
    """Reads topics' committed messages. A bad one goes to the stream "dead_letters"."""

    topic: Any = None
    """A name, or a list of them."""
    format: str = "text"
    """One of "text", "json" and "raw"."""
    fields: Fields | None = None
    """The keys to read from JSON: their names, or a class that also gives types and defaults."""
    metadata: Sequence[str] = ()
    """More fields, from "key", "timestamp", "headers", "topic", "partition" and "offset"."""
    start: Any = "earliest"
    """Where a new run begins: "earliest", "latest", "committed", or a time."""
    stop_at_end: bool = False
    """Whether the input ends with the messages that were there when the run began."""
    group: str | None = None
    """The consumer group that shows its progress. By default "txstorm-TOPOLOGY-SOURCE"."""
    fail_on_data_loss: bool = True
    """If False, unread messages that Kafka has deleted are passed over, with a warning."""

    outputs = ["value"]
    discovery_secs = 2

    _topology: str

    def __init_subclass__(cls) -> None:
        if shaping := {"format", "fields", "metadata"} & vars(cls).keys():
            for name in shaping:
                if isinstance(getattr(cls, name), Setting):
                    raise TopologyError(f"{name} cannot be a Setting, as the stream depends on it")
            cls.outputs = [cls._stream()]
        super().__init_subclass__()

    @classmethod
    def _stream(cls) -> Stream:
        metadata = Stream(cls.metadata).fields
        for name in set(metadata) - PARTS.keys():
            raise TopologyError(f"metadata has {name!r}, not {list(PARTS)}: {suggest(name, PARTS)}")
        own = Stream(RAW_FIELDS if cls.format == "raw" else cls.fields or ["value"])
        if not metadata:
            return own
        stream = Stream([*own.fields, *metadata])  # This refuses a name that is there twice.
        if own.declared_by is None:
            return stream
        hints = {**stream_fields(own.declared_by), **dict.fromkeys(metadata, Any)}
        return Stream(type(own.declared_by.__name__, (), {"__annotations__": hints}))

    @classmethod
    def settings(cls, conf: Mapping[str, Any]) -> dict[str, Any]:
        return {**super().settings(conf), "_topology": conf.get(KEYS["topology_name"], "topology")}

    @property
    def is_finite(self) -> bool:  # type: ignore[override]
        return self.stop_at_end

    def identify(self) -> dict[str, str]:
        check_format(self.format)
        check_flags(self, "stop_at_end", "fail_on_data_loss")
        if self.format == "json" and not self.fields:
            raise TopologyError('format="json" needs fields=[...], to say what to read')
        most = {"raw": 0, "text": 1}.get(self.format)
        if most is not None and len(read_fields(self.fields or ())) > most:
            raise TopologyError(f'format="{self.format}" has no such fields: give format="json"')
        self._decoder, self._start_time, self._topics  # noqa: B018 (each checks its option)
        # A topic may be added to the list. One that is taken from it is refused when it is opened.
        return super().identify()

    @cached_property
    def _decoder(self) -> MessageDecoder:
        return MessageDecoder(self.format, self.fields, self.metadata)

    @cached_property
    def _topics(self) -> list[str]:
        names = self.topic if self.topic and isinstance(self.topic, list | tuple) else [self.topic]
        return sorted(set(map(check_topic, names)))

    @cached_property
    def _start_time(self) -> datetime | None:
        if self.start in ("earliest", "latest", "committed"):
            return None
        try:
            time = datetime.fromisoformat(str(self.start))
        except ValueError:
            raise TopologyError(
                f'start is {self.start!r}: use "earliest", "latest", "committed", a datetime, or '
                'text such as "2026-03-01T12:00Z"'
            ) from None
        return time.replace(tzinfo=time.tzinfo or UTC)

    def __init__(self) -> None:
        super().__init__()
        self._topic_ids: dict[str, str] = {}
        self._first: list[str] = []  # The partitions that there were at the start of the attempt.
        self._listed: list[str] = []
        self._asked: Mapping[str, Any] = {}

    @cached_property
    def _group(self) -> str:
        return self.group or f"txstorm-{self._topology}-{self.component_name}"

    @cached_property
    def _fetcher(self) -> Fetcher:
        defaults = {**_CONSUMER_DEFAULTS, "on_commit": self._note_commit}
        return Fetcher(self, self._make_consumer(self._group, defaults), self._decoder)

    def partitions(self) -> list[str]:
        # Only the first call waits. Each later one has the answer to the question before it.
        with self._trying_to(f"list the partitions of {', '.join(self._topics)}"):
            if not self._asked:
                self._ask()
                self._first = self._listed = self._read_answers()
                return self._listed
            self._admin.poll(0)
            answers = self._asked.values()
            is_answered = all(answer.done() for answer in answers)
            is_in_touch = is_answered and not any(answer.exception() for answer in answers)
            self._fetcher.is_in_touch = is_in_touch
            if is_answered:
                if is_in_touch or any(map(_is_missing, answers)):
                    self._listed = self._read_answers()
                self._ask()
        return self._listed

    def _ask(self) -> None:
        topics = TopicCollection(self._topics)
        self._asked = self._admin.describe_topics(topics, request_timeout=self.timeout)

    def _read_answers(self) -> list[str]:
        names = []
        for topic, answer in self._asked.items():
            try:
                found = self._result(answer)
            except Exception:
                if answer.done() and _is_missing(answer):
                    hint = suggest(topic, self._admin.list_topics(timeout=self.timeout).topics, "")
                    missing = f"Kafka at {self._servers} has no topic {topic!r}"
                    raise ConnectorError(f"{missing}: {hint or 'create it'}") from None
                raise
            if self._topic_ids.setdefault(topic, str(found.topic_id)) != str(found.topic_id):
                raise ConnectorError(f"the topic {topic!r} was deleted and made again")
            names += [f"{topic}:{number}" for number in sorted(p.id for p in found.partitions)]
        return names

    def open(self, partition: str, position: Any) -> KafkaReader:
        topic, _, number = partition.rpartition(":")
        if topic not in self._topics:
            raise CheckpointError(
                f"its checkpoint is of the topic {topic!r}, and it now reads {self._topics}: "
                "change that back, or discard the checkpoint with --fresh"
            )
        here = Partition(topic, int(number))
        with self._trying_to(f"open {here}"):
            if not self._topic_ids:
                self.partitions()
            if position is not None and position["topic_id"] != self._topic_ids[topic]:
                self._lose(f"the topic {topic!r} is not the one that was read, or was made again")
                position = None
                if partition not in self._listed:
                    position = {"offset": 0, "stop": 0}
            if partition not in self._first:
                self._fetcher.consumer.list_topics(topic, self.timeout)  # Or it would not know it.
            end = self._find(here, OffsetSpec.latest())
            offset = self._begin(here, end) if position is None else position["offset"]
            offset = self._relocate(here, offset)
            stop = None if position is None else position["stop"]
            stop = (end if stop is None else stop) if self.stop_at_end else None
            return KafkaReader(
                self._fetcher, here, self._topic_ids[topic], range(offset, end), stop
            )

    def _begin(self, partition: Partition, end: int) -> int:
        """Where to start a partition that no checkpoint has."""
        if self._start_time is not None:
            milliseconds = max(0, round(self._start_time.timestamp() * 1000))
            found = self._find(partition, OffsetSpec.for_timestamp(milliseconds))
            return found if found >= 0 else end
        if self.start == "committed":
            committed = self._committed(self._fetcher.consumer, *partition)
            if committed.offset >= 0:
                return committed.offset
        # All that is in a partition that was added came after the run began.
        is_added = self.is_resumed or f"{partition.topic}:{partition.number}" not in self._first
        if self.start == "latest" and not is_added:
            return end
        return self._find(partition, OffsetSpec.earliest())

    def _relocate(self, partition: Partition, offset: int) -> int:
        """Return `offset` if the partition has it. Otherwise messages have been lost."""
        first = self._find(partition, OffsetSpec.earliest())
        end = self._find(partition, OffsetSpec.latest(), IsolationLevel.READ_UNCOMMITTED)
        if offset < first:
            self._lose(f"Kafka has deleted offsets {offset} to {first - 1} of {partition}, unread")
        elif offset > end:
            self._lose(f"{partition} was read up to offset {offset}, and now ends at {end}")
        return min(max(first, offset), end)

    def _lose(self, loss: str) -> None:
        if self.fail_on_data_loss:
            raise CheckpointError(
                f"{loss}: to go on with what there is, give the source fail_on_data_loss=False, or "
                "start again with --fresh"
            )
        self.logger.warning("%s. Going on with what there is.", loss)

    def _find(
        self,
        partition: Partition,
        which: Any,
        isolation: IsolationLevel = IsolationLevel.READ_COMMITTED,
    ) -> int:
        def ask() -> int:
            wanted = {TopicPartition(*partition): which}
            asked = self._admin.list_offsets(
                wanted, isolation_level=isolation, request_timeout=self.timeout
            )
            return int(self._result(*asked.values()).offset)

        return self._look_up(ask)

    def _note_commit(self, error: KafkaError | None, partitions: list[TopicPartition]) -> None:
        for each in partitions:
            if cause := error or each.error:
                self._warn(
                    f"the lag of the group {self._group!r} is out of date: {self._explain(cause)}. "
                    "No other consumer may be in that group"
                )
                if reader := self._fetcher.readers.get((each.topic, each.partition)):
                    reader.forget_commit()

    def cleanup(self) -> None:
        if fetcher := vars(self).pop("_fetcher", None):
            fetcher.consumer.close()  # This waits for the last commits.
        super().cleanup()


def _is_missing(answer: Any) -> bool:
    return code_of(answer.exception()) == KafkaError.UNKNOWN_TOPIC_OR_PART
