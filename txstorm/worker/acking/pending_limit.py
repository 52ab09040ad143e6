"""How many tracked tuples a spout task may have pending, if the configuration does not say.

With no deadline the limit only bounds memory, so it is a constant. Under Storm's deadline, tuples
that queue too long time out and are repeated. There the limit is twice what gets a verdict in an
eighth of the timeout, so that a tuple takes about a quarter of it.
"""

from collections.abc import Callable
from math import inf

from txstorm.topology.layout import Layout
from txstorm.worker.tasks.spout import SpoutTask

MAX_PENDING = 100_000
# A bolt that waits for a full batch acks nothing until it gets more. So while the spout hears
# nothing, the limit doubles at this interval, up to this size.
PROBE_INTERVAL, PROBE_LIMIT = 0.5, 1024


class DeadlineLimit:
    """Sets `task.limit` from the rate of its verdicts."""

    def __init__(self, task: SpoutTask, layout: Layout, now: Callable[[], float]) -> None:
        self.next_probe = inf
        self._task = task
        self._now = now
        self._period = task.component.settings.tuple_timeout / 8
        bolts = layout.downstream_of(task.component)
        # Enough to keep every task at work, however slow they are.
        task.limit = self._least = 1 + sum(len(bolt.tasks) * bolt.concurrency for bolt in bolts)
        self._period_began = self._heard_at = now()
        self._verdicts = self._verdicts_before_period = self._timed_out = 0
        self._was_full = False
        self._patience = min(PROBE_INTERVAL, self._period)

    def update(self) -> None:
        task, now = self._task, self._now()
        verdicts = task.acked + task.failed + len(task.expired) - task.timed_out
        if verdicts != self._verdicts:
            if self.next_probe < inf:  # A bolt that is merely slow is often silent for so long.
                self._patience = min(
                    max(PROBE_INTERVAL, 2 * (now - self._heard_at)), 2 * self._period
                )
            self._verdicts, self.next_probe = verdicts, inf
        measured = min(2 * (verdicts - self._verdicts_before_period), MAX_PENDING)
        task.limit = max(task.limit, measured)
        if task.timed_out != self._timed_out:
            self._timed_out, task.limit = task.timed_out, max(self._least, measured)
        if now >= self._period_began + self._period:
            if measured and self._was_full:  # Otherwise it is not the bolts that set the rate.
                task.limit = max(self._least, measured)
            self._period_began, self._verdicts_before_period = now, verdicts
            self._was_full = False
        self._was_full |= task.is_full() or bool(task.expired)
        if not task.is_full() or task.limit >= PROBE_LIMIT:
            self.next_probe = inf
        elif self.next_probe == inf:
            self._heard_at, self.next_probe = now, now + self._patience
        elif now >= self.next_probe:
            task.limit = min(2 * task.limit, PROBE_LIMIT)
            self.next_probe = now + PROBE_INTERVAL
