"""Times tuples from `emit` to `process` under each grouping, with four tasks to choose from.

It runs in one worker, and takes turns as each_value.py does.
"""

import json
import time
from itertools import cycle, islice

from turn_taking import BURST, SECONDS, Turns

from txstorm import Bolt, Grouping, Stream, Topology

TASKS = 4
ROWS = [[f"word{n}", n] for n in range(1000)]
GROUPINGS = {
    "shuffle": Grouping.SHUFFLE,
    "local or shuffle": Grouping.LOCAL_OR_SHUFFLE,
    "global": Grouping.GLOBAL,
    "direct": Grouping.DIRECT,
    "fields": Grouping.fields("word"),
    "two fields": Grouping.fields("word", "number"),
    "partial key": Grouping.partial_key("word"),
    "custom": Grouping.custom(lambda values, tasks: tasks[values.number % TASKS]),
    "all": Grouping.ALL,
}
counts = {}  # The sender's, and each sink's.


class Groupings(Turns):
    kinds = GROUPINGS
    seconds = 0

    def ack(self, turn):
        sent, seconds = counts.pop("sent"), time.process_time()
        is_right = sum(counts.values()) == sent * (TASKS if turn[1] == "all" else 1)
        print(json.dumps([*turn, (seconds - self.seconds) / sent * 1e9, 1, is_right]))
        self.seconds = seconds


class Sender(Bolt):
    outputs = [Stream(["word", "number"], name=kind, direct=kind == "direct") for kind in GROUPINGS]
    outputs += [Stream(["end"], name="marker")]
    auto_anchor = False

    def initialize(self, conf, context):
        self.sinks = context.tasks_of("sink")

    def process(self, tup):
        kind, rows, end = tup.values.kind, cycle(ROWS), time.monotonic() + SECONDS
        counts["sent"] = 0
        while time.monotonic() < end:
            task = self.sinks[counts["sent"] // BURST % TASKS] if kind == "direct" else None
            for row in islice(rows, BURST):
                self.emit(row, kind, direct_task=task)
            counts["sent"] += BURST
        self.emit([True], "marker", [tup])


class Sink(Bolt):
    count = 0

    def process(self, tup):
        if len(tup.values) == 2:
            self.count += 1
        else:
            counts[self.task_id], self.count = self.count, 0


def inputs(sender):
    return {sender[name]: each for name, each in {**GROUPINGS, "marker": Grouping.ALL}.items()}


class EachGrouping(Topology):
    turns = Groupings.spec()
    sender = Sender.spec(inputs=[turns])
    sink = Sink.spec(inputs=inputs(sender), par=TASKS)
