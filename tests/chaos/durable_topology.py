"""Keeps a running total for each user, and writes every step of it to each kind of sink."""

import os
import time

from txstorm import Bolt, Grouping, StatefulBolt, Topology
from txstorm.connectors import Setting
from txstorm.connectors.files import FileSink, FileSource
from txstorm.connectors.kafka import KafkaSink
from txstorm.connectors.sql import SqlSink

PAR = int(os.environ["CHAOS_PAR"])
RATE = 800  # Rows a second, for as long as the file `slow` exists.


class Pace(Bolt):
    outputs = ["user", "amount"]

    def process_many(self, tups):
        for start in range(0, len(tups), 10):
            if os.path.exists("slow"):
                time.sleep(10 * PAR / RATE)
            self.emit_many(tup.values for tup in tups[start : start + 10])


class Total(StatefulBolt):
    """Emits how many rows each user has had, and at the end their total, negated."""

    outputs = ["name", "n"]

    def process(self, tup):
        amounts = self.state.setdefault(tup.values.user, [0, 0])
        amounts[0] += 1
        amounts[1] += tup.values.amount
        self.emit([tup.values.user, amounts[0]])

    def end_of_input(self):
        self.emit_many((user, -total) for user, (_, total) in self.state.items())


class Durable(Topology):
    config = {"txstorm.checkpoint.interval.secs": 0.2}

    rows = FileSource.spec(path="in/*.jsonl", format="jsonl", fields=["user", "amount"], par=PAR)
    pace = Pace.spec(inputs=[rows], par=PAR)
    total = Total.spec(inputs={pace: Grouping.fields("user")}, par=PAR)
    to_files = FileSink.spec(path="out", format="jsonl", inputs=[total], par=PAR)
    to_sql = SqlSink.spec(
        url=Setting("database"),
        table="steps",
        columns={"name": str, "n": int},
        inputs=[total],
        par=PAR,
    )
    to_kafka = KafkaSink.spec(servers=Setting("kafka"), topic="steps", inputs=[total], par=PAR)
