"""The word count of wordcount.py, a list at a time, which is about twice as fast.

txstorm run examples/wordcount_lists.py -o input=README.md
"""

from collections import Counter
from itertools import count

import wordcount

from txstorm import Bolt, Grouping, Topology


class Lines(wordcount.Lines):
    def next_tuple(self):
        self.emit_many(((line,) for line in self.file), tup_ids=count())
        self.finish()


class Split(Bolt):
    outputs = ["word"]

    def process_many(self, tups):
        self.emit_many((word,) for tup in tups for word in tup.values.line.split())


class Count(Bolt):
    outputs = ["word", "count"]

    def initialize(self, conf, context):
        self.counts = Counter()

    def process_many(self, tups):
        self.counts.update([tup.values.word for tup in tups])

    def end_of_input(self):
        self.emit_many(self.counts.items())


class WordCount(Topology):
    config = wordcount.WordCount.config

    lines = Lines.spec()
    split = Split.spec(inputs=[lines], par=2)
    count = Count.spec(inputs={split: Grouping.fields("word")}, par=2)
    report = wordcount.Report.spec(inputs={count: Grouping.GLOBAL})
