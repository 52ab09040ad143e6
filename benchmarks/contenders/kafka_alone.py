"""`kafka_alone.py Read|Write`: the jobs of kafka_on_txstorm.py, as loops on confluent-kafka."""

import gc
import os
import sys
from pathlib import Path

import msgspec
from confluent_kafka import Consumer, Message, Producer, TopicPartition

SERVERS, TOPIC = {"bootstrap.servers": os.environ["BROKER"]}, Path.cwd().name


class Event(msgspec.Struct, gc=False):
    user: str
    ts: int
    amount: int


decoder, encoder = msgspec.json.Decoder(Event), msgspec.json.Encoder()


def read():
    # A short queue of fetched messages is much quicker than the default of 100,000.
    queue = {"queued.min.messages": 10_000, "fetch.queue.backoff.ms": 10, "fetch.wait.max.ms": 10}
    consumer = Consumer({**SERVERS, **queue, "group.id": TOPIC, "enable.auto.commit": False})
    partition = TopicPartition(TOPIC, 0, 0)
    _, left = consumer.get_watermark_offsets(partition)
    consumer.assign([partition])
    Path("out").mkdir()
    with open("out/part-0", "wb") as out:
        while left:
            messages = consumer.consume(min(left, 1000))
            out.write(encoder.encode_lines(map(decoder.decode, map(Message.value, messages))))
            left -= len(messages)
    consumer.close()


def write():
    batches = {"linger.ms": 100, "queue.buffering.max.messages": 0}
    producer = Producer(
        {**SERVERS, **batches, "transactional.id": TOPIC, "delivery.report.only.error": True}
    )
    producer.init_transactions()
    producer.begin_transaction()
    produce = producer.produce
    with open("input", "rb") as file:
        while lines := file.read(2**16) + file.readline():
            for value in map(encoder.encode, decoder.decode_lines(lines)):
                produce(TOPIC, value)
    producer.commit_transaction()


gc.disable()
{"Read": read, "Write": write}[sys.argv[1]]()
