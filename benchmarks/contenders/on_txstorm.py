"""The word count on txstorm."""

import wordcount
from laps import Laps, PacedLaps, Tally

from txstorm import Bolt, Grouping, ReliableSpout, Topology


class Lines(Laps, ReliableSpout):
    outputs = ["line"]


class PacedLines(PacedLaps, ReliableSpout):
    outputs = ["line"]


class Count(Tally, Bolt):
    config = {"topology.tick.tuple.freq.secs": 1}


def word_count(spout, par, counter=Count):
    class WordCount(Topology):
        config = wordcount.WordCount.config

        lines = spout.spec()
        split = wordcount.Split.spec(inputs=[lines], par=par)
        count = counter.spec(inputs={split: Grouping.fields("word")}, par=par)

    return WordCount


Usual = word_count(Lines, par=2)
Paced = word_count(PacedLines, par=2)
Wide = word_count(Lines, par=20)
