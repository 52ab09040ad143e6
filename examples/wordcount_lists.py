"""The word count of wordcount.py, a list at a time, with one task for each step and no acks.

txstorm run examples/wordcount_lists.py -o input=README.md
"""

from collections import Counter
from itertools import chain

import wordcount

from txstorm import Bolt, Grouping, Spout, Topology


class Lines(Spout):
    outputs = ["line"]

    def initialize(self, conf, context):
        self.path = str(conf["input"])

    def next_tuple(self):
        with open(self.path, encoding="utf-8-sig") as file:
            while text := file.read(2**16) + file.readline():
                self.emit_many(zip(text.splitlines()))  # `zip` makes a row of each.
        self.finish()


class Split(Bolt):
    outputs = ["word"]

    def process_many(self, tups):
        self.emit_many(zip(chain.from_iterable(tup.values.line.split() for tup in tups)))


class Count(Bolt):
    outputs = ["word", "count"]

    def initialize(self, conf, context):
        self.counts = Counter()

    def process_many(self, tups):
        self.counts.update([tup.values.word for tup in tups])

    def end_of_input(self):
        self.emit_many(self.counts.items())


class WordCount(Topology):
    lines = Lines.spec()
    split = Split.spec(inputs=[lines])
    count = Count.spec(inputs={split: Grouping.fields("word")})
    report = wordcount.Report.spec(inputs=[count])
