"""The spout of a topology that times several kinds of tuple, one after another."""

from txstorm import Spout

SECONDS = 0.1  # For each kind, in each lap.
BURST = 50  # Emits between looks at the clock.


class Turns(Spout):
    """Names each of its `kinds` in each lap, once the last is acked."""

    outputs = ["lap", "kind"]
    config = {"topology.max.spout.pending": 1}
    kinds = ()

    def initialize(self, conf, context):
        self.turns = [(lap, kind) for lap in range(conf["laps"]) for kind in self.kinds]

    def next_tuple(self):
        if self.turns:
            turn = self.turns.pop(0)
            self.emit(turn, tup_id=turn)
        else:
            self.finish()
