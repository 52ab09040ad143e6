"""A spout task's pending tuples, and the three ways in which one expires without a verdict.

- A timeout, where Storm's deadline applies. No tuple has a timer. Each is young at first, and each
  timeout makes the young old and expires the old. So a tuple gets between one timeout and two.
- A loss: some tuples were dropped, as with a worker that died, and nobody can tell whose trees
  they were in. Every pending tuple becomes a suspect, and expires unless it is acked soon.
- A stall: nothing can move, since a bolt holds tuples that it never acks. All expire at once.
"""

from collections import deque
from math import inf
from typing import Any

from txstorm.worker.routing.route import Route

LOSS_GRACE = 2.0  # After a loss, the time that tuples get to show by their ack that they survived.


class Pending:
    """One emit of a tracked tuple."""

    __slots__ = (
        *("direct_task", "key", "losses", "replays", "route", "sampled_at", "tup_id"),
        *("values", "nbytes"),
    )

    direct_task: int | None
    key: int | str  # Where `FailedTuples` files it.
    losses: int  # How many of its failures were for a loss.
    replays: int
    route: Route
    sampled_at: float | None
    tup_id: object
    values: Any
    nbytes: int


class PendingTuples:
    """One task's tuples that await a verdict, by root, and the limits on them."""

    def __init__(self, limit: int, max_bytes: int) -> None:
        self.limit, self.max_bytes = limit, max_bytes
        # These include the tuples that wait for a replay. A failed tuple is counted out only after
        # the spout's `fail`, which may replay it, so the task never looks idle in between.
        self.count = self.nbytes = 0
        self.timed_out = 0
        # With checkpoints: the acks that wait for one, and a limit on them and `count` together.
        self.held_acks, self.max_unacked = 0, 2**60
        self.expired: deque[Pending] = deque()  # The spout has yet to be told.
        self._young: dict[int, Pending] = {}
        self._old: dict[int, Pending] = {}
        self._suspects: dict[int, Pending] = {}

    def count_in(self, entry: Pending) -> None:
        self.count += 1
        self.nbytes += entry.nbytes

    def count_out(self, entry: Pending) -> None:
        self.count -= 1
        self.nbytes -= entry.nbytes

    def is_full(self) -> bool:
        return (
            self.count >= self.limit
            or self.nbytes >= self.max_bytes
            or self.count + self.held_acks >= self.max_unacked
        )

    def put(self, root: int, entry: Pending) -> None:
        """Start the tuple's timeout."""
        self._young[root] = entry

    def pop(self, root: int) -> Pending | None:
        return (
            self._young.pop(root, None)
            or self._old.pop(root, None)
            or self._suspects.pop(root, None)
        )

    def age(self) -> None:
        """One timeout has passed."""
        self.timed_out += len(self._old)
        self.expired.extend(self._old.values())
        self._old, self._young = self._young, {}

    def suspect_all(self) -> None:
        old, young, self._old, self._young = self._old, self._young, {}, {}
        self._suspects |= old | young

    def expire_suspects(self) -> None:
        for entry in self._suspects.values():
            entry.losses += 1
        self.expired.extend(self._suspects.values())
        self._suspects = {}

    def expire_all(self) -> None:
        groups = self._suspects, self._old, self._young
        self._suspects, self._old, self._young = {}, {}, {}
        for group in groups:
            self.expired.extend(group.values())


class Expiry:
    """Decides when the pending tuples of one executor's tasks expire."""

    def __init__(self, tracked: list[PendingTuples], timeout: float, has_ackers: bool) -> None:
        self.losses = self.stalls = 0
        """The reactor counts these up, and the executor's thread acts on each rise."""
        self._losses_seen = self._stalls_seen = 0
        self._tracked = tracked
        # Without ackers, a tuple's ack is queued as it is emitted: no loss or stall can stop it.
        self._at_risk = tracked if has_ackers else []
        self._timeout = timeout
        self._next_timeout = self._suspects_due = inf

    def start(self, now: float) -> None:
        self._next_timeout = now + self._timeout

    def next_deadline(self) -> float:
        return min(self._next_timeout, self._suspects_due)

    def update(self, now: float) -> None:
        if now >= self._next_timeout:
            self.start(now)
            for tuples in self._tracked:
                tuples.age()
        if self.losses != self._losses_seen:
            self._losses_seen = self.losses
            self._suspects_due = min(self._suspects_due, now + LOSS_GRACE)
            for tuples in self._at_risk:
                tuples.suspect_all()
        if self.stalls != self._stalls_seen:
            self._stalls_seen, self._suspects_due = self.stalls, inf
            for tuples in self._at_risk:
                tuples.expire_all()
        if now >= self._suspects_due:
            self._suspects_due = inf
            for tuples in self._at_risk:
                tuples.expire_suspects()
