"""Counts each page's views by the minute, from one Kafka topic to another, exactly once.

txstorm run examples/kafka_windows.py -o kafka=localhost:9092
"""

from txstorm import Grouping, Topology, Tumbling, WindowedBolt
from txstorm.connectors import Setting
from txstorm.connectors.kafka import KafkaSink, KafkaSource


class PerMinute(WindowedBolt):
    outputs = ["page", "start", "views"]
    time = "timestamp"
    window = Tumbling(60)

    def add(self, views, tup):
        return (views or 0) + 1

    def process_window(self, page, window, views):
        self.emit([page, window.start, views])


class Views(Topology):
    views = KafkaSource.spec(
        servers=Setting("kafka"),
        topic="views",
        format="json",
        fields=["page"],
        metadata=["timestamp"],  # The message's own.
        time="timestamp",
        max_delay=5,
    )
    minutes = PerMinute.spec(inputs={views: Grouping.fields("page")}, par=2)
    out = KafkaSink.spec(inputs=[minutes], servers=Setting("kafka"), topic="minutes", key="page")
