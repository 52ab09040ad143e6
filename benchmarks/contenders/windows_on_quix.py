"""`windows_on_quix.py load|run BROKER`: the same job on Quix Streams, which reads only Kafka."""

import json
import sys
from pathlib import Path

step, broker = sys.argv[1:]
topic = Path.cwd().name.strip("_")


def load():
    from confluent_kafka import Producer

    producer = Producer(
        {"bootstrap.servers": broker, "enable.idempotence": True, "queue.buffering.max.messages": 0}
    )
    last = json.dumps({"user": "end", "ts": 2 * 10**12, "amount": 0})  # Closes the last windows.
    for line in [*Path("input").read_text().splitlines(), last]:
        producer.produce(topic, line, key=json.loads(line)["user"])
    sys.exit(producer.flush(120))


def run():
    from quixstreams import Application
    from quixstreams.dataframe.windows import Sum

    def time_of(event, *_):
        if event["user"] == "end":
            app.stop()
        return event["ts"]

    def write(window, key, *_):
        user = key.decode() if isinstance(key, bytes) else key
        out.write(f"{user},{window['start']},{window['total']}\n")

    app = Application(
        broker, consumer_group=topic, auto_offset_reset="earliest", commit_interval=1.0
    )
    events = app.dataframe(app.topic(topic, key_deserializer="str", timestamp_extractor=time_of))
    sums = events.tumbling_window(60_000, grace_ms=5000).agg(total=Sum("amount"))
    sums.final(closing_strategy="partition").update(write, metadata=True)
    Path("out").mkdir()
    with open("out/rows.csv", "w") as out:
        app.run()


{"load": load, "run": run}[step]()
