"""Two Python tasks that pass numbers on. The first waits until a file named `open` exists."""

import os
import time

from txstorm import Bolt, Grouping, Spout, Topology


class Source(Spout):
    outputs = ["number"]


class Gate(Bolt):
    outputs = ["number"]

    def initialize(self, conf, context):
        self.is_slow = context.task_index == 0

    def process(self, tup):
        while self.is_slow and not os.path.exists("open"):
            time.sleep(0.01)
        self.emit(tup.values)


class Sink(Bolt):
    pass


class GatedJob(Topology):
    source = Source.spec()
    gate = Gate.spec(inputs=[source], par=2)
    sink = Sink.spec(inputs={gate: Grouping.ALL}, par=2)
