"""Topologies that measure their own checkpoints, and print the figure."""

import asyncio
import os
import signal
import time
from pathlib import Path

from txstorm import Bolt, Grouping, StatefulBolt, Topology
from txstorm.connectors import Setting, Source

BY_KEY = Grouping.fields("key")
TOUCHED = 1000


class Reader:
    """Its position is how many keys it has given. The source says how far it may go."""

    lag = size = 0
    is_finished = False

    def __init__(self, source, position):
        self.source, self.position = source, position or 0
        self.committed = self.position
        self.began = time.monotonic()

    def next_batch(self, limit):
        start, keys = self.position, self.source.keys
        self.position = min(start + limit, self.source.allowed(self))
        return [(f"key {n % keys}",) for n in range(start, self.position)]

    def commit(self, position):
        self.committed = position

    def close(self):
        pass


class Keys(Source):
    outputs = ["key"]
    keys = Setting("keys", 50_000)

    def partitions(self):
        return ["keys"]

    def open(self, partition, position):
        return Reader(self, position)


class Count(StatefulBolt):
    outputs = ["total"]

    def process_many(self, tups):
        state = self.state
        for tup in tups:
            key = tup.values.key
            state[key] = state.get(key, 0) + 1

    def end_of_input(self):
        self.emit([sum(self.state.values())])


class Timed(Keys):
    """Gives keys as fast as they are taken, and prints how many that was a second."""

    seconds = Setting("seconds")
    warm = None

    def allowed(self, reader):
        now = time.monotonic()
        if self.warm is None and now >= reader.began + 0.5:
            self.warm = now, reader.position
        elif self.warm and now >= self.warm[0] + self.seconds:
            print("figure", (reader.position - self.warm[1]) / (now - self.warm[0]))
            print("given", reader.position)
            reader.is_finished = True
            return reader.position
        return 2**60


class Total(Bolt):
    total = 0

    def process(self, tup):
        self.total += tup.values.total

    def end_of_input(self):
        print("counted", self.total)


class Relay(Bolt):
    outputs = ["key"]

    def process_many(self, tups):
        self.emit_many([tup.values for tup in tups])


class Slow(Bolt):
    outputs = ["key"]

    def process(self, tup):
        time.sleep(0.05)
        self.emit(tup.values)


class Awaiting(Bolt):
    outputs = ["key"]

    async def process(self, tup):
        await asyncio.sleep(1)
        self.emit(tup.values)


def through(step, par):
    class Through(Topology):
        keys = Timed.spec()
        middle = step.spec(inputs=[keys], par=par)
        count = Count.spec(inputs={middle: BY_KEY}, par=par)
        total = Total.spec(inputs=[count])

    return Through


Two, Eight = through(Relay, 2), through(Relay, 8)
BehindSlow, BehindAwaiting = through(Slow, 2), through(Awaiting, 2)


class Touching(Keys):
    """Gives every key, and then 1,000 for each checkpoint. Prints the CPU time of each, in ms."""

    rounds = 300  # Enough that even a million keys are written in full once.
    began = None

    def allowed(self, reader):
        if reader.committed < self.keys:
            return self.keys
        self.began = self.began or time.process_time()
        if (rounds := (reader.committed - self.keys) / TOUCHED) >= self.rounds:
            print("figure", (time.process_time() - self.began) / rounds * 1000)
            print("given", reader.position)
            reader.is_finished = True
            return reader.position
        return reader.committed + TOUCHED


class Touched(Topology):
    config = {"txstorm.checkpoint.interval.secs": 0.015}

    keys = Touching.spec()
    count = Count.spec(inputs={keys: BY_KEY})
    total = Total.spec(inputs=[count])


class Dying(Keys):
    """Kills its worker once every key is in a checkpoint, and prints how long it is until it is
    next asked for rows. No source is asked until every worker has restored its state.
    """

    def allowed(self, reader):
        note = Path("killed")
        if note.exists():
            print("figure", time.time() - float(note.read_text()))
            print("given", reader.position)
            reader.is_finished = True
        elif reader.committed == self.keys:
            note.write_text(str(time.time()))
            os.kill(os.getpid(), signal.SIGKILL)
        return self.keys


class Killed(Topology):
    keys = Dying.spec()
    count = Count.spec(inputs={keys: BY_KEY}, par=2)
    total = Total.spec(inputs=[count])
