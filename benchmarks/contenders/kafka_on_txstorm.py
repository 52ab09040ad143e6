"""Copies JSON from a topic to the folder "out", or from the file "input" to a topic."""

import os
from pathlib import Path

from copying import Event

from txstorm import Topology
from txstorm.connectors.files import FileSink, FileSource
from txstorm.connectors.kafka import KafkaSink, KafkaSource

TOPIC = {"servers": os.environ["BROKER"], "topic": Path.cwd().name, "format": "json"}


class Read(Topology):
    rows = KafkaSource.spec(**TOPIC, fields=Event, stop_at_end=True)
    out = FileSink.spec(path="out", format="jsonl", inputs=[rows])


class Write(Topology):
    rows = FileSource.spec(path="input", format="jsonl", fields=Event)
    out = KafkaSink.spec(**TOPIC, inputs=[rows])
