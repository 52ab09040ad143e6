"""Scores each number of a file, and prints the sum: in numpy a list at a time, or one by one."""

import math

import numpy as np

from txstorm import Bolt, Spout, Topology


class Lines(Spout):
    outputs = ["line"]

    def initialize(self, conf, context):
        self.path = conf["input"]

    def next_tuple(self):
        with open(self.path) as file:
            while text := file.read(2**16) + file.readline():
                self.emit_many(zip(text.splitlines()))
        self.finish()


class ScoreMany(Bolt):
    outputs = ["score"]

    def process_many(self, tups):
        numbers = np.array([tup.values.line for tup in tups], float)
        self.emit_many(zip(np.tanh(numbers).tolist()))


class Score(Bolt):
    outputs = ["score"]

    def process(self, tup):
        self.emit([math.tanh(float(tup.values.line))])


class Sum(Bolt):
    total = 0.0

    def process_many(self, tups):
        self.total += sum([tup.values.score for tup in tups])

    def end_of_input(self):
        print("sum", self.total)


class Lists(Topology):
    lines = Lines.spec()
    score = ScoreMany.spec(inputs=[lines])
    total = Sum.spec(inputs=[score])


class Singly(Topology):
    lines = Lines.spec()
    score = Score.spec(inputs=[lines])
    total = Sum.spec(inputs=[score])
