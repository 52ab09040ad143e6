"""An endless word count in real files, whose output shows any word that is lost or repeated."""

import json
from collections import Counter

from support.processes import until

JOB = """
from txstorm import Grouping, StatefulBolt, Topology
from txstorm.connectors import Setting
from txstorm.connectors.files import FileSink, FileSource

class Count(StatefulBolt):
    outputs = ["word", "count"]
    def process(self, tup):
        word = tup.values.line
        self.state[word] = self.state.get(word, 0) + 1
        self.emit([word, self.state[word]])

class Job(Topology):
    config = {"txstorm.checkpoint.interval.secs": 0.1}
    lines = FileSource.spec(path=Setting("input", "in"), follow=Setting("follow", True))
    count = Count.spec(inputs={lines: Grouping.fields("line")}, par=3)
    out = FileSink.spec(path=Setting("output", "out"), format="jsonl", inputs=[count])
"""


class Words:
    """The job's input and output, in `folder`."""

    def __init__(self, folder, explain=str):
        self._folder, self._explain = folder, explain
        self.totals = Counter()
        (folder / "in").mkdir()

    def add(self, lines=300):
        words = [f"w{n * n % 23}" for n in range(lines)]
        with open(self._folder / "in" / "words", "a") as file:
            file.write("".join(f"{word}\n" for word in words))
        self.totals.update(words)
        return self

    def rows(self):
        texts = [file.read_text() for file in self._folder.glob("out/[!.]*.jsonl")]
        rows = [json.loads(line) for text in texts for line in text.splitlines()]
        return sorted((row["word"], row["count"]) for row in rows)

    def are_out(self):
        return len(self.rows()) >= self.totals.total()

    def await_exact(self):
        until(self.are_out, self._explain, interval=0.05)
        each = [(word, n + 1) for word, total in self.totals.items() for n in range(total)]
        assert self.rows() == sorted(each)
