"""How many tracked tuples a spout task may have pending, when the configuration does not say.

It works in rounds. A round times the tuples that are pending as it begins, which gives the rate at
which they are acked. The window then becomes what would clear well within the message timeout, but
grows by steps. Tuples that are never acked say nothing of that rate, and are left out.
"""

from collections.abc import Callable
from dataclasses import dataclass

from txstorm.topology.layout import Layout
from txstorm.worker.queues import Queues
from txstorm.worker.spout_task import SpoutTask
from txstorm.worker.sweep import Sweep

LOOK_INTERVAL = 0.1
# While bolts have work, more would only lengthen their queues. But many workers share the tuples
# among many links, and need more for their runs to be worth sending.
BUSY_LIMIT, BUSY_LIMIT_PER_WORKER = 4096, 2048
HELD_LIMIT = 65536  # For bolts that hold tuples, and have shown that they ack them in time.
TRIAL_LIMIT = 1024  # For those that have yet to.
HOLDING_SECONDS = 0.25  # Long enough to hear from every worker that it has nothing to do.
# The parts of the message timeout that a tuple may take. The second is for a window that must be
# that large to keep every task at work, or to cover the time for which a bolt holds its tuples.
USUAL_SHARE, GREATEST_SHARE = 0.1, 0.5


@dataclass(slots=True)
class _Round:
    began: float
    full: bool
    acked: int = 0
    duration: float = 0  # Until the last of those acks.
    held: bool = False  # At some time its tuples were all processed, and yet none was acked.

    def is_over(self, left: int, now: float) -> bool:
        """It does not wait for a few stragglers, which may never be acked."""
        few = self.acked > 0 and left <= max(1, self.acked // 8)
        return left <= 0 or (few and now >= self.began + 2 * self.duration + HOLDING_SECONDS)


class Window:
    def __init__(
        self, task: SpoutTask, layout: Layout, queues: Queues, now: Callable[[], float]
    ) -> None:
        self.size = 1
        self._task = task
        self._sweep = Sweep(task.component, layout, queues)
        self._now = now
        bolts = layout.downstream_of(task.component)
        self._places = sum(len(bolt.tasks) * bolt.concurrency for bolt in bolts)
        for_workers = min(BUSY_LIMIT_PER_WORKER * queues.workers, HELD_LIMIT)
        self._busy_limit = max(BUSY_LIMIT, for_workers, 2 * self._places)
        self._batch = 0  # The size that it last had to open to, for a bolt that held tuples.
        self._timeout = task.component.settings.message_timeout
        self._patience = HOLDING_SECONDS
        self._round: _Round | None = None
        self._verdicts = 0
        self._stirred_at = self._looked_at = now()

    def update(self) -> None:
        """Call this after the spout has emitted or heard verdicts, and often while it is full."""
        task, now, current = self._task, self._now(), self._round
        if current is not None:
            if task.cohort_acked != current.acked:
                current.acked, current.duration = task.cohort_acked, now - current.began
            if current.is_over(task.cohort_pending, now):
                self._resize(current)
                self._round = current = None
        full = task.pending >= self.size
        in_flight = task.pending - len(task.expired)
        if in_flight and (current is None or (full and not current.full)):
            task.begin_cohort()
            self._round = current = _Round(now, full)
        if not full or self._verdicts != task.acked + task.failed:
            self._verdicts = task.acked + task.failed
            self._stirred_at = self._looked_at = now
            self._sweep.restart()
        elif current is not None and now >= self._looked_at + LOOK_INTERVAL / 2:
            self._look_for_holding(current, now)

    def _look_for_holding(self, current: _Round, now: float) -> None:
        """A bolt that waits for a tick, or for a full batch, acks nothing until it gets more."""
        self._looked_at = now
        if not self._sweep.is_through():
            self._stirred_at = now
            return
        current.held |= now >= self._stirred_at + HOLDING_SECONDS
        if now >= self._stirred_at + self._patience and self.size < TRIAL_LIMIT:
            self.size = self._batch = min(4 * self.size, TRIAL_LIMIT)
            current.full = False  # So the round begins again, with all of them.

    def _resize(self, ended: _Round) -> None:
        if not ended.acked:
            if ended.held:
                self._patience = HOLDING_SECONDS  # They were lost, or were too few for a batch.
            else:
                self.size = max(1, self.size // 2)
            return
        if ended.duration > GREATEST_SHARE * self._timeout and ended.held:
            # A bolt that holds tuples may be slow as well, so its silence is no call for more.
            self._patience = GREATEST_SHARE * self._timeout
        elif ended.duration < USUAL_SHARE * self._timeout:
            self._patience = HOLDING_SECONDS
        in_a_timeout = ended.acked * self._timeout / max(ended.duration, 1e-6)
        most = GREATEST_SHARE * in_a_timeout
        needed = most if ended.held else min(most, max(2 * self._places, self._batch))
        fits = max(1, int(max(USUAL_SHARE * in_a_timeout, needed)))
        if fits < ended.acked:
            self.size = min(self.size, fits)
        elif ended.full:
            growth = 8 if ended.held else 2  # A round that waits for a tick is a long one.
            limit = HELD_LIMIT if ended.held else self._busy_limit
            self.size = max(self.size, min(fits, growth * self.size, limit))
