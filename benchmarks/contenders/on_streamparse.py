"""The word count on streamparse."""

import wordcount
from laps import Laps, Tally
from streamparse import Bolt, Grouping, ReliableSpout, Topology


class Lines(Laps, ReliableSpout):
    outputs = ["line"]

    def ack(self, tup_id):
        Laps.ack(self, tup_id)
        ReliableSpout.ack(self, tup_id)


class Split(Bolt):
    outputs = ["word"]
    process = wordcount.Split.process


class Count(Tally, Bolt):
    config = {"topology.tick.tuple.freq.secs": 1}


class WordCount(Topology):
    lines = Lines.spec()
    split = Split.spec(inputs=[lines], par=2)
    count = Count.spec(inputs={split: Grouping.fields("word")}, par=2)
