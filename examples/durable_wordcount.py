"""Counts the words of a text file exactly, even if it is killed and run again.

txstorm run examples/durable_wordcount.py --workers 2 -o input=README.md
"""

from itertools import chain

from wordcount import Report

from txstorm import Bolt, Grouping, StatefulBolt, Topology
from txstorm.connectors import Setting
from txstorm.connectors.files import FileSource


class Split(Bolt):
    outputs = ["word"]

    def process_many(self, tups):
        words = chain.from_iterable(tup.values.line.split() for tup in tups)
        self.emit_many(zip(words))  # `zip` makes a row of each.


class Count(StatefulBolt):
    outputs = ["word", "count"]

    def process_many(self, tups):
        state = self.state
        for tup in tups:
            word = tup.values.word
            state[word] = state.get(word, 0) + 1

    def end_of_input(self):
        self.emit_many(self.state.items())


class WordCount(Topology):
    lines = FileSource.spec(path=Setting("input"))
    split = Split.spec(inputs=[lines], par=2)
    count = Count.spec(inputs={split: Grouping.fields("word")}, par=2)
    report = Report.spec(inputs={count: Grouping.GLOBAL})
