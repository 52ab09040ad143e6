"""Sums a file of numbers, in a plain bolt or in an async one that never waits."""

from math import tanh

from txstorm import Bolt, ReliableSpout, Topology


class Lines(ReliableSpout):
    outputs = ["line"]

    def initialize(self, conf, context):
        self.lines = enumerate(open(conf["input"]))  # noqa: SIM115

    def next_tuple(self):
        for number, line in self.lines:
            self.emit([line], tup_id=number)
            return
        self.finish()


class Sum(Bolt):
    total = 0.0

    def process(self, tup):
        self.total += tanh(float(tup.values.line))

    def end_of_input(self):
        print("sum", self.total)


class AsyncSum(Sum):
    async def process(self, tup):
        self.total += tanh(float(tup.values.line))


class Plain(Topology):
    lines = Lines.spec()
    total = Sum.spec(inputs=[lines])


class Async(Topology):
    lines = Lines.spec()
    total = AsyncSum.spec(inputs=[lines])
