"""Keeps an ordinary spout from hearing of an ack until a checkpoint covers the tuple.

Such a spout cannot go back to a position. But if it sends again what was not acked, as a queue's
consumer does, then a recovery loses none of its tuples, though it may repeat some.
"""

from collections import deque
from collections.abc import Iterator
from typing import Any, NamedTuple

from txstorm.worker.state.task_state import StateContext, TaskState

MAX_HELD_ACKS = 250_000  # Unless `topology.max.spout.pending` is set.


class Acked(NamedTuple):
    """As much of a pending tuple as the spout's `ack` needs."""

    tup_id: object
    nbytes: int = 0


class HeldAcks(TaskState):
    """The spout may be blocked in `next_tuple`, so the reactor calls `prepare` and `commit`."""

    def __init__(self, context: StateContext, task: Any) -> None:
        super().__init__(context, task)
        self._ids: deque[object] = deque()
        # Each of these counts acks from the start of the attempt.
        self._heard = self._packed = self._covered = self._told = 0
        self._has_hurried = False
        task.tracked.max_unacked = self.component.settings.max_spout_pending or MAX_HELD_ACKS

    def hold(self, entry: Any) -> None:
        tracked = self.task.tracked
        self._ids.append(entry.tup_id)
        self._heard += 1
        tracked.held_acks += 1
        if 2 * (self._heard - self._packed) >= tracked.max_unacked and not self._has_hurried:
            self._has_hurried = True
            self.context.hurry()

    def prepare(self, checkpoint: int, is_last: bool) -> None:
        self._packed, self._has_hurried = self._heard, False

    def commit(self) -> None:
        self._covered = self._packed

    def has_acks_to_release(self) -> bool:
        return self._told < self._covered

    def release(self) -> Iterator[Acked]:
        while self._told < self._covered:
            self._told += 1
            self.task.tracked.held_acks -= 1
            yield Acked(self._ids.popleft())
