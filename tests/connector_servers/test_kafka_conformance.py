"""Kafka's connectors pass the conformance kit."""

import json

import pytest
from confluent_kafka import OFFSET_END, TopicPartition

from txstorm.connectors.kafka import KafkaSink, KafkaSource
from txstorm.testing import SinkConformance, SourceConformance


@pytest.fixture(autouse=True)
def _give_broker(request, broker):
    request.instance.broker = broker


class TestSourceThatStops(SourceConformance):
    def make_source(self, partitions):
        self.topic = self.broker.create(partitions=partitions)
        options = {"format": "json", "fields": ["number", "text"], "stop_at_end": self.is_finite}
        return KafkaSource.spec(servers=self.broker.servers, topic=self.topic, **options)

    def add(self, partition, rows):
        values = [json.dumps({"number": number, "text": text}) for number, text in rows]
        self.broker.send(self.topic, values, partition=partition)

    def add_bad(self, partition):
        self.broker.send(self.topic, [b"\xff"], partition=partition)

    def lose(self, partition):
        self.broker.delete_before(TopicPartition(self.topic, partition, OFFSET_END))


class TestEndlessSource(TestSourceThatStops):
    is_finite = False


class TestSink(SinkConformance):
    def make_sink(self):
        self.topic = self.broker.create(partitions=2)
        return KafkaSink.spec(servers=self.broker.servers, topic=self.topic)

    def visible(self):
        return [tuple(json.loads(each.value()).values()) for each in self.broker.read(self.topic)]
