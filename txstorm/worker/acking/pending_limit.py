"""How many tracked tuples a spout task may have pending, if the configuration does not say.

With no deadline the limit only bounds memory, so it is a constant. Under Storm's deadline, tuples
that queue too long time out and are repeated. There the limit is twice what gets a verdict in an
eighth of the timeout, so that a tuple takes about a quarter of it.
"""

from math import inf

from txstorm.topology.layout import ComponentLayout
from txstorm.worker.acking.pending import PendingTuples
from txstorm.worker.runtime import Runtime

MAX_PENDING = 100_000
# A bolt that waits for a full batch acks nothing until it gets more. So while the spout hears
# nothing, the limit doubles at this interval, up to this size.
PROBE_INTERVAL, PROBE_LIMIT = 0.5, 1024


class DeadlineLimit:
    """Sets the limit of one task's pending tuples from the rate of their verdicts."""

    def __init__(self, tracked: PendingTuples, spout: ComponentLayout, runtime: Runtime) -> None:
        self.next_probe = inf
        self._tracked = tracked
        self._now = runtime.now
        self._period = spout.settings.tuple_timeout / 8
        bolts = runtime.layout.downstream_of(spout)
        # Enough to keep every task at work, however slow they are.
        tracked.limit = self._least = 1 + sum(len(bolt.tasks) * bolt.concurrency for bolt in bolts)
        self._period_began = self._heard_at = runtime.now()
        self._verdicts = self._verdicts_before_period = self._timed_out = 0
        self._was_full = False
        self._patience = min(PROBE_INTERVAL, self._period)

    def update(self, settled: int) -> None:
        """`settled` is how many tuples the task has acked or failed so far."""
        tracked, now = self._tracked, self._now()
        verdicts = settled + len(tracked.expired) - tracked.timed_out
        if verdicts != self._verdicts:
            if self.next_probe < inf:  # A bolt that is merely slow is often silent for so long.
                self._patience = min(
                    max(PROBE_INTERVAL, 2 * (now - self._heard_at)), 2 * self._period
                )
            self._verdicts, self.next_probe = verdicts, inf
        measured = min(2 * (verdicts - self._verdicts_before_period), MAX_PENDING)
        tracked.limit = max(tracked.limit, measured)
        if tracked.timed_out != self._timed_out:
            self._timed_out, tracked.limit = tracked.timed_out, max(self._least, measured)
        if now >= self._period_began + self._period:
            if measured and self._was_full:  # Otherwise the spout set the rate, not the bolts.
                tracked.limit = max(self._least, measured)
            self._period_began, self._verdicts_before_period = now, verdicts
            self._was_full = False
        self._was_full |= tracked.is_full() or bool(tracked.expired)
        if not tracked.is_full() or tracked.limit >= PROBE_LIMIT:
            self.next_probe = inf
        elif self.next_probe == inf:
            self._heard_at, self.next_probe = now, now + self._patience
        elif now >= self.next_probe:
            tracked.limit = min(2 * tracked.limit, PROBE_LIMIT)
            self.next_probe = now + PROBE_INTERVAL
