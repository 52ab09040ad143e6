"""Counts the words of a UTF-8 file, and prints each with its count, the commonest first.

txstorm run examples/wordcount.py --workers 2 -o input=README.md
"""

from collections import defaultdict

from txstorm import Bolt, Grouping, ReliableSpout, Topology


class Lines(ReliableSpout):
    outputs = ["line"]

    def initialize(self, conf, context):
        if conf.get("input") is None:
            raise ValueError("name the file to count with -o input=FILE")
        self.file = open(str(conf["input"]), encoding="utf-8-sig")  # noqa: SIM115
        self.number = 0

    def next_tuple(self):
        if line := self.file.readline():
            self.number += 1
            self.emit([line], tup_id=self.number)
        else:
            self.finish()

    def cleanup(self):
        self.file.close()


class Split(Bolt):
    outputs = ["word"]

    def process(self, tup):
        for word in tup.values.line.split():
            self.emit([word])


class Count(Bolt):
    outputs = ["word", "count"]

    def initialize(self, conf, context):
        self.counts = defaultdict(int)

    def process(self, tup):
        self.counts[tup.values.word] += 1

    def end_of_input(self):
        for word, count in self.counts.items():
            self.emit([word, count])


class Report(Bolt):
    def initialize(self, conf, context):
        self.totals = []

    def process(self, tup):
        self.totals.append(tup.values)

    def end_of_input(self):
        self.totals.sort(key=lambda total: (-total.count, total.word))
        print("".join(f"{word} {count}\n" for word, count in self.totals), end="")


class WordCount(Topology):
    # These bolts are quick, so more may be in flight, in larger batches.
    config = {"topology.transfer.buffer.size": 4096}

    lines = Lines.spec()
    split = Split.spec(inputs=[lines], par=2)
    count = Count.spec(inputs={split: Grouping.fields("word")}, par=2)
    report = Report.spec(inputs={count: Grouping.GLOBAL})
