"""Reads partitions through one consumer, which they share.

A worker asks each partition for its records in turn, but the consumer hands out all partitions'
messages in one queue. So a reader that has run out takes a batch from that queue, and passes each
message to its own reader. It does that only when the others have run out too, or are not being
read, as when they are ahead in event time. A reader that is not being read stops fetching once it
holds its share of `MAX_HELD_BYTES`, and starts again when it has run out.

Offsets have gaps, where there are transactions' markers, aborted messages or compacted ones. So a
reader never waits for the message at some offset. It learns of a gap from the next message, or from
the consumer's word that it has reached the partition's end.
"""

from collections import deque
from collections.abc import Sequence
from itertools import groupby
from typing import Any, NamedTuple, Protocol

from confluent_kafka import Consumer, KafkaError, KafkaException, Message, TopicPartition
from zope.interface import implementer

from txstorm.connectors.interfaces import IPartitionReader
from txstorm.connectors.kafka.formats import MessageDecoder, without

MAX_HELD_BYTES = 32 << 20
FETCH_MESSAGES = 1024
_MESSAGE_BYTES = 200  # What a `Message` costs, beside its key and value.
_FOR_A_READER = KafkaError.NO_ERROR, KafkaError._PARTITION_EOF, KafkaError._AUTO_OFFSET_RESET
_PASSING = KafkaError._TRANSPORT, KafkaError._UNKNOWN_PARTITION, KafkaError.UNKNOWN_TOPIC_OR_PART


class Partition(NamedTuple):
    topic: str
    number: int

    def __str__(self) -> str:
        return f"{self.topic}, partition {self.number}"


class Owner(Protocol):
    """What the readers need of their source."""

    def reject(self, where: str, record: Any, cause: str) -> None: ...
    def _relocate(self, partition: Partition, offset: int) -> int: ...
    def _trying_to(self, doing: str) -> Any: ...
    def _note_error(self, error: KafkaError) -> None: ...


class Fetcher:
    def __init__(self, source: Owner, consumer: Consumer, decoder: MessageDecoder) -> None:
        self.source, self.consumer, self.decoder = source, consumer, decoder
        self.readers: dict[tuple[Any, Any], KafkaReader] = {}
        self.held_bytes = 0
        self.moves = 0
        """How often a reader has taken in messages, or given out rows."""
        self.is_in_touch = True
        """Whether Kafka has lately answered, so that no messages means that there are none."""

    def fetch(self) -> None:
        messages = self.consumer.consume(FETCH_MESSAGES, 0)
        for (topic, number, code), group in groupby(messages, _origin):
            run: list[Any] = list(group)
            if code in _PASSING:
                self.source._note_error(run[0].error())
            elif code not in _FOR_A_READER:
                raise KafkaException(run[0].error())
            elif reader := self.readers.get((topic, number)):
                reader.receive(run, code)


def _origin(message: Message) -> tuple[Any, Any, int]:
    error = message.error()
    return message.topic(), message.partition(), 0 if error is None else error.code()


@implementer(IPartitionReader)
class KafkaReader:
    """`offsets` are those that are there to be read. It reads on beyond them, up to any `stop`."""

    def __init__(
        self,
        fetcher: Fetcher,
        partition: Partition,
        topic_id: str,
        offsets: range,
        stop: int | None,
    ) -> None:
        self._fetcher, self._partition, self._topic_id = fetcher, partition, topic_id
        self._fetched, self._end, self._stop = offsets.start, offsets.stop, stop
        self._held: deque[tuple[list[Message], int]] = deque()  # Each list comes with its bytes.
        self._held_bytes = self._moves_seen = 0
        self._knows_end = True
        self._is_fetching = False
        self._committed: int | None = None
        self._batch: list[Message] = []
        self.size = 0 if stop is None else max(0, stop - offsets.start)
        fetcher.readers[partition] = self
        self._start_fetching()

    @property
    def _offset(self) -> Any:
        return self._held[0][0][0].offset() if self._held else self._fetched

    @property
    def position(self) -> dict[str, Any]:
        return {"offset": self._offset, "stop": self._stop, "topic_id": self._topic_id}

    @property
    def _has_fetched_all(self) -> bool:
        return self._stop is not None and self._fetched >= self._stop

    @property
    def is_finished(self) -> bool:
        return self._has_fetched_all and not self._held

    @property
    def lag(self) -> int:
        """It is 0 only if there is known to be nothing to read."""
        if self._stop is not None:
            return int(max(0, self._stop - self._offset))
        here = TopicPartition(*self._partition)
        _, end = self._fetcher.consumer.get_watermark_offsets(here, cached=True)
        self._end = max(self._end, end)
        is_sure = self._knows_end and self._fetcher.is_in_touch
        return int(max(self._end - self._offset, 0 if is_sure else 1))

    def next_batch(self, limit: int) -> Sequence[Sequence[Any]]:
        if not self._held:
            self._refill()
            if not self._held:
                return []
        self._fetcher.moves += 1
        held, size = self._held[0]
        messages = held[:limit]
        del held[:limit]
        if not held:
            self._held.popleft()
            self._count_held(-size)
        rows, causes = self._fetcher.decoder.decode(messages)
        for index, cause in causes.items():
            self._fetcher.source.reject(
                self._where(messages[index]), messages[index].value(), cause
            )
        self._batch = without(messages, causes)
        return rows

    def _refill(self) -> None:
        fetcher = self._fetcher
        if not self._is_fetching:
            with fetcher.source._trying_to(f"read {self._partition}"):
                self._start_fetching()
        if not fetcher.held_bytes or fetcher.moves == self._moves_seen:
            with fetcher.source._trying_to("read messages"):
                fetcher.fetch()
        self._moves_seen = fetcher.moves

    def receive(self, messages: list[Any], code: int) -> None:
        self._knows_end = self._is_fetching  # Each fetch tells the consumer where the end is.
        if code == KafkaError.NO_ERROR:
            self._hold(messages)
            self._fetched = max(self._fetched, messages[-1].offset() + 1)
        elif code == KafkaError._PARTITION_EOF:
            self._fetched = max(self._fetched, messages[-1].offset())
        else:
            self._stop_fetching()
            self._fetched = self._fetcher.source._relocate(self._partition, self._fetched)
        if self._stop is not None:
            self._fetched = min(self._fetched, self._stop)
        if self._has_fetched_all or self._held_bytes > MAX_HELD_BYTES // len(self._fetcher.readers):
            self._stop_fetching()

    def _hold(self, messages: list[Any]) -> None:
        wanted = range(self._fetched, 1 << 63 if self._stop is None else self._stop)
        if messages[0].offset() not in wanted or messages[-1].offset() not in wanted:
            messages = [each for each in messages if each.offset() in wanted]
        if messages:
            keys = filter(None, map(Message.key, messages))
            size = sum(map(len, messages)) + sum(map(len, keys)) + _MESSAGE_BYTES * len(messages)
            self._held.append((messages, size))
            self._count_held(size)
            self._fetcher.moves += 1

    def _count_held(self, size: int) -> None:
        self._held_bytes += size
        self._fetcher.held_bytes += size

    def _start_fetching(self) -> None:
        if not (self._is_fetching or self._has_fetched_all):
            here = TopicPartition(*self._partition, self._fetched)
            self._fetcher.consumer.incremental_assign([here])
            self._is_fetching = True

    def _stop_fetching(self) -> None:
        if self._is_fetching:
            self._fetcher.consumer.incremental_unassign([TopicPartition(*self._partition)])
            self._is_fetching = self._knows_end = False

    def locate(self, index: int) -> str:
        return self._where(self._batch[index])

    def _where(self, message: Message) -> str:
        return f"{self._partition}, offset {message.offset()}"

    def commit(self, position: Any) -> None:
        """This only shows the progress to Kafka's tools. A restart goes by the checkpoint."""
        if position["offset"] != self._committed:
            self._committed = position["offset"]
            offsets = [TopicPartition(*self._partition, position["offset"])]
            self._fetcher.consumer.commit(offsets=offsets, asynchronous=True)

    def forget_commit(self) -> None:
        self._committed = None

    def close(self) -> None:
        self._stop_fetching()
        self._fetcher.readers.pop(self._partition, None)
        self._count_held(-self._held_bytes)
        self._batch = []
