"""The word count with a call for each tuple, tuned for one process with no acks.

As in Bytewax's, each step has one task, and no line is tracked.
"""

import wordcount

from txstorm import Bolt, Grouping, Spout, Topology


class Lines(Spout):
    outputs = ["line"]

    def initialize(self, conf, context):
        self.path = conf["input"]

    def next_tuple(self):
        with open(self.path) as file:
            while text := file.read(2**16) + file.readline():
                for line in text.splitlines():
                    self.emit((line,))
        self.finish()


class Split(Bolt):
    outputs = ["word"]

    def process(self, tup):
        for word in tup.values.line.split():
            self.emit((word,))


class WordCount(Topology):
    lines = Lines.spec()
    split = Split.spec(inputs=[lines])
    count = wordcount.Count.spec(inputs={split: Grouping.fields("word")})
    report = wordcount.Report.spec(inputs=[count])
