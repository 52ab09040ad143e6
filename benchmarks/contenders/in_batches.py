"""The word count, with each kind of batching bolt as its last step."""

from laps import Tally
from on_txstorm import Count, Lines, word_count

from txstorm import BatchingBolt, TicklessBatchingBolt


class ByTicks(BatchingBolt):
    # A round's last batches wait for a tick.
    config = {"topology.tick.tuple.freq.secs": 0.1}
    initialize = Tally.initialize

    def group_key(self, tup):
        return tup.values.word[0]

    def process_batch(self, initial, tups):
        for tup in tups:
            self.counts[tup.values.word] += 1

    def process_tick(self, tup):
        super().process_tick(tup)
        Tally.process_tick(self, tup)


class ByClock(ByTicks, TicklessBatchingBolt):
    secs_between_batches = 0.2


class Singly(Count):
    config = ByTicks.config


Plain = word_count(Lines, par=1, counter=Singly)
Ticks = word_count(Lines, par=1, counter=ByTicks)
Tickless = word_count(Lines, par=1, counter=ByClock)
