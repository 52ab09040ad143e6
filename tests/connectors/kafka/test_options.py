"""Mistakes that are found before anything runs, and so with no broker."""

import pytest

from txstorm import Topology
from txstorm.connectors import Setting
from txstorm.connectors.kafka import KafkaSink, KafkaSource
from txstorm.errors import TxStormError
from txstorm.topology.layout import Layout

PLACE = {"servers": "127.0.0.1:9092", "topic": "t"}


def lay_out(source, sink):
    class Job(Topology):
        messages = KafkaSource.spec(**PLACE | source)
        out = KafkaSink.spec(inputs=[messages], **PLACE | sink)

    return Layout(Job, {})


@pytest.mark.parametrize(
    ("source", "sink", "advice"),
    [
        ({"servers": None}, {}, "servers must name a broker"),
        ({"servers": "ada:hunter2@localhost"}, {}, "give that in properties"),
        ({"topic": ["a", "b c"]}, {}, "topic is 'b c'"),
        ({"format": "jsonl"}, {}, 'use "text", "json" or "raw"'),
        ({"format": Setting("format")}, {}, "format cannot be a Setting"),
        ({"format": "json"}, {}, "needs fields=[...]"),
        ({"fields": ["a", "b"]}, {}, 'give format="json"'),
        ({"metadata": ["ofset"]}, {}, "did you mean 'offset'?"),
        ({"format": "raw", "metadata": ["key"]}, {}, "names a field twice"),
        ({"start": "first"}, {}, 'use "earliest", "latest", "committed"'),
        ({"stop_at_end": "no"}, {}, "stop_at_end must be True or False"),
        ({"properties": {"group.id": "g"}}, {}, "use the source's option group"),
        ({"properties": {"sasl.password": Setting("kafka.password")}}, {}, "-o kafka.password="),
        ({}, {"properties": "hunter2"}, "properties must be a dict"),
        ({}, {"key": "name"}, "the key 'name' is not among ['value']"),
        ({"format": "raw"}, {"format": "text"}, "writes one field beside the key"),
        ({"metadata": ["offset"]}, {"format": "raw"}, 'takes the field "value"'),
    ],
)
def test_a_wrong_option_is_refused(source, sink, advice):
    with pytest.raises(TxStormError) as raised:
        lay_out(source, sink)
    assert advice in str(raised.value)
    assert "hunter2" not in str(raised.value)


def test_a_raw_source_fits_a_raw_sink():
    layout = lay_out({"format": "raw", "metadata": ["headers"]}, {"format": "raw", "key": "key"})
    [stream] = layout.components["out"].inputs
    assert stream.fields == ("key", "value", "timestamp", "headers")
