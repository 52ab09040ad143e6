import signal
import sys
from collections import Counter

from streamparse import Bolt, TicklessBatchingBolt

totals = Counter()


class Gather(TicklessBatchingBolt):
    outputs = ["customer", "amount"]
    secs_between_batches = 0.05

    def group_key(self, tup):
        return tup.values.customer

    def process_batch(self, key, tups):
        self.emit([key, sum(tup.values.amount for tup in tups)])


class Total(Bolt):
    def initialize(self, storm_conf, context):
        signal.signal(signal.SIGTERM, self.report)

    def process(self, tup):
        totals[tup.values.customer] += tup.values.amount

    def report(self, number, frame):
        for customer, total in totals.items():
            print("total", customer, total)
        sys.exit(0)
