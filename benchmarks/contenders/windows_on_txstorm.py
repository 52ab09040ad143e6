"""Sums each user's amounts by the minute, from the file "input" to files in "out"."""

from txstorm import Grouping, Topology, Tumbling, WindowedBolt
from txstorm.connectors.files import FileSink, FileSource


class PerMinute(WindowedBolt):
    outputs = ["user", "start", "total"]
    time = "ts"
    window = Tumbling(60)

    def add(self, total, tup):
        return (total or 0) + tup.values.amount

    def process_window(self, key, window, total):
        self.emit([key, window.start, total])


class Sales(Topology):
    events = FileSource.spec(
        path="input",
        format="jsonl",
        fields=["user", "ts", "amount"],
        time="ts",
        time_unit="ms",
        max_delay=5,
    )
    minutes = PerMinute.spec(inputs={events: Grouping.fields("user")})
    out = FileSink.spec(path="out", format="jsonl", inputs=[minutes])
