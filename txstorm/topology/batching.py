"""Bolts that take their tuples a batch at a time."""

from collections.abc import Hashable
from math import inf
from typing import Protocol

from txstorm.errors import TopologyError
from txstorm.topology.components import Bolt, BoltOutput, MaybeAsync
from txstorm.topology.tuples import Tuple

LIMITS = "max_batch_size", "max_held", "ticks_between_batches", "secs_between_batches"


def check_limit(name: str, value: object) -> None:
    if not isinstance(value, int | float) or not 0 <= value < inf:
        raise TopologyError(f"{name} must be a number from 0, not {value!r}")


class BatchOutput(BoltOutput, Protocol):
    """What a worker gives a batching bolt."""

    def hold(self, key: Hashable, tup: Tuple) -> None: ...
    def close_batches(self) -> None: ...


class BatchingBolt(Bolt):
    """Collects tuples by `group_key`, and hands each group to `process_batch` on a tick.

    `auto_anchor`, `auto_ack` and `auto_fail` apply to the whole batch.
    """

    ticks_between_batches = 1
    """How many ticks pass between two that process batches. With no tick set, each is a second."""
    max_batch_size = 1000
    """A batch of this many tuples is processed at once."""
    max_held = 10_000
    """All batches are processed once they hold this many tuples, or `txstorm.queue.bytes`."""

    _output: BatchOutput
    _ticks = 0

    def group_key(self, tup: Tuple) -> Hashable:
        """Tuples with equal keys share a batch. By default all do."""
        return None

    def process_batch(self, key: Hashable, tups: list[Tuple]) -> MaybeAsync:
        """Handle one batch, which is never empty. It may block, unless it is `async def`."""
        raise NotImplementedError(f"{type(self).__name__} needs a process_batch method")

    def process_batches(self) -> None:
        """Process every open batch now. If `process_batch` is async, this only starts them."""
        self._ticks = 0
        self._output.close_batches()

    def process(self, tup: Tuple) -> None:
        self._output.hold(self.group_key(tup), tup)

    def process_tick(self, tup: Tuple) -> MaybeAsync:
        self._ticks += 1
        if self._ticks > self.ticks_between_batches:
            self.process_batches()

    def flush_batches(self) -> MaybeAsync:
        self.process_batches()


class TicklessBatchingBolt(BatchingBolt):
    """A `BatchingBolt` that goes by the clock, and ignores ticks."""

    secs_between_batches: float = 2
    """How long the oldest tuple waits before all batches are processed."""

    def process_tick(self, tup: Tuple) -> MaybeAsync:
        """Ticks do not count."""
