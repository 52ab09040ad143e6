"""`windows_on_quix.py BROKER`: the same job on Quix Streams, from the working folder's topic."""

import sys
from pathlib import Path

from quixstreams import Application
from quixstreams.dataframe.windows import Sum


def time_of(event, *_):
    if event["user"] == "end":
        app.stop()
    return event["ts"]


def write(window, key, *_):
    user = key.decode() if isinstance(key, bytes) else key
    out.write(f"{user},{window['start']},{window['total']}\n")


topic = Path.cwd().name
app = Application(
    sys.argv[1], consumer_group=topic, auto_offset_reset="earliest", commit_interval=1.0
)
events = app.dataframe(app.topic(topic, key_deserializer="str", timestamp_extractor=time_of))
sums = events.tumbling_window(60_000, grace_ms=5000).agg(total=Sum("amount"))
sums.final(closing_strategy="partition").update(write, metadata=True)
Path("out").mkdir()
with open("out/rows.csv", "w") as out:
    app.run()
