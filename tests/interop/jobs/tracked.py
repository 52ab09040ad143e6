"""A Python spout whose tuples fork in a Python bolt. Every seventh fails in the next."""

from txstorm import Bolt, Spout, Topology

COUNT = 600


class Numbers(Spout):
    outputs = ["number"]

    def initialize(self, conf, context):
        self.numbers = iter(range(1, COUNT + 1))

    def next_tuple(self):
        if number := next(self.numbers, None):
            self.emit([number], tup_id=number)

    def ack(self, tup_id):
        self.record("ack", tup_id)

    def fail(self, tup_id):
        self.record("fail", tup_id)

    def record(self, verdict, number):
        with open("verdicts.txt", "a") as verdicts:
            verdicts.write(f"{verdict} {number}\n")


class Fork(Bolt):
    outputs = ["number", "branch"]

    def process(self, tup):
        for branch in range(3):
            self.emit([tup.values.number, branch])


class Judge(Bolt):
    auto_ack = False

    def process(self, tup):
        if tup.values.number % 7 == 0 and tup.values.branch == 2:
            self.fail(tup)
        else:
            self.ack(tup)


class TrackedJob(Topology):
    numbers = Numbers.spec()
    fork = Fork.spec(inputs=[numbers], par=6)
    judge = Judge.spec(inputs=[fork], par=2)
