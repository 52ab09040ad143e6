"""The task of a `BatchingBolt`, which sorts tuples into batches by their keys."""

from collections import deque
from collections.abc import Callable, Hashable
from math import inf
from typing import Any, NamedTuple

from txstorm.config import KEYS
from txstorm.topology.batching import LIMITS, TicklessBatchingBolt, check_limit
from txstorm.topology.tuples import Tuple
from txstorm.worker.channels.registry import ChannelRegistry
from txstorm.worker.monitoring.stats import log
from txstorm.worker.runtime import Runtime
from txstorm.worker.tasks.bolt import BoltTask


class Batch(NamedTuple):
    key: Hashable
    tups: list[Tuple]
    nbytes: int


def _size_of(tups: list[Tuple]) -> int:
    total = 0
    for tup in tups:
        total += tup.nbytes
    return total


class BatchingTask(BoltTask):
    """A batch is open while it takes tuples, and then closed until it has been processed."""

    on_close: Callable[["BatchingTask"], None]

    def __init__(self, runtime: Runtime, task_id: int, queues: ChannelRegistry) -> None:
        super().__init__(runtime, task_id, queues)
        self.waiting: deque[Batch] = deque()
        """Closed batches whose call has yet to start."""
        self.due_at = inf
        self._clock = runtime.now
        self._open: dict[Hashable, list[Tuple]] = {}
        self._open_count = self._open_bytes = self._closed_count = self._closed_bytes = 0
        self._max_bytes = self.component.settings.queue_bytes
        self._last_held: Tuple | None = None
        self._outlasts_timeout = False

    def use_instance(self, instance: Any) -> None:
        settings = self.component.settings
        for name in LIMITS:
            check_limit(name, getattr(instance, name, 0))
        if isinstance(instance, TicklessBatchingBolt):
            self._wait = longest = instance.secs_between_batches
        else:
            longest = (instance.ticks_between_batches + 1) * (settings.tick_interval or 1)
            self._wait = inf if settings.tick_interval else longest
        self.longest_hold = max(self.longest_hold, longest)
        self._outlasts_timeout = longest >= settings.tuple_timeout
        super().use_instance(instance)

    def hold(self, key: Hashable, tup: Tuple) -> None:
        if tup is None:  # Compiled code would take it for a Tuple.
            raise TypeError("expected a tuple that `process` was given, not None")
        tups = self._open.get(key)
        if tups is None:
            tups = self._open[key] = []
        tups.append(tup)
        self._last_held = tup
        if not self._open_count:
            self.due_at = self._clock() + self._wait
        self._open_count += 1
        self._open_bytes += tup.nbytes
        if self._outlasts_timeout and tup.root:
            self._outlasts_timeout = False  # Warn only once.
            log.warn(
                "{name!r} holds tuples until they may time out: batch more often, or raise {key}",
                name=self.component.name,
                key=KEYS["message_timeout"],
            )
        if self._is_too_much(self._open_count, self._open_bytes):
            self.close_batches()
        elif len(tups) >= self.instance.max_batch_size:
            self._close([key])

    def end(self, tup: Tuple, among: int) -> None:
        """A tuple that an overriding `process` did not pass on is acked as usual."""
        self.auto_ack = self.instance.auto_ack and tup is not self._last_held
        BoltTask.end(self, tup, among)  # Unlike `super()`, this compiles to a C call.

    def close_batches(self) -> None:
        self._close(list(self._open))

    def _close(self, keys: list[Hashable]) -> None:
        for key in keys:
            tups = self._open.pop(key)
            count, nbytes = len(tups), _size_of(tups)
            self.waiting.append(Batch(key, tups, nbytes))
            self._open_count -= count
            self._open_bytes -= nbytes
            self._closed_count += count
            self._closed_bytes += nbytes
        if not self._open:
            self.due_at = inf
        self.on_close(self)

    def is_behind(self) -> bool:
        """Whether the closed batches hold so much that the task should take no more input."""
        return bool(self.waiting) or self._is_too_much(self._closed_count, self._closed_bytes)

    def _is_too_much(self, count: int, nbytes: int) -> bool:
        return count > 0 and (count >= self.instance.max_held or nbytes >= self._max_bytes)

    def ack_batch(self, tups: list[Tuple]) -> None:
        if self.instance.auto_ack:
            for tup in tups:
                self.ack(tup)

    def note_processed(self, batch: Batch) -> None:
        self._closed_count -= len(batch.tups)
        self._closed_bytes -= batch.nbytes
