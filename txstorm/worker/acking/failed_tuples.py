"""A spout task's failed tuples, until each is replayed, dismissed or lost.

A spout may replay a tuple by `replay`, or simply by emitting it again, then or later. A run must
still know whether every tuple was processed in the end. So each failed tuple is kept, and is
matched by its id against what the spout does next. A tuple that is never matched counts as lost.
"""

from collections import OrderedDict
from collections.abc import Iterator
from contextlib import suppress
from contextvars import ContextVar
from math import inf
from threading import RLock
from typing import Any

from txstorm.topology.layout import ComponentLayout
from txstorm.worker.monitoring.stats import describe, log

MAX_FAILED = 100_000  # Past this many, or 1.5 times the pending bytes, the oldest is lost.
MAX_LOGGED = 1000  # Lost tuples that get a line each.
MAX_BACKOFF = 60
REPLAY_GRACE = 10.0

being_handled: ContextVar[Any] = ContextVar("being_handled", default=None)
"""The failed tuple whose `fail` or `give_up` this code is part of."""


def backoff(first: float, doublings: int) -> float:
    return min(first * 2.0 ** min(doublings, 64), max(first, MAX_BACKOFF))


class FailedTuples:
    """Holds a spout task's `Pending` entries, for any thread.

    An id need not be unique, so each has a list. Nor need it be hashable: such an id matches the
    same object, even changed, or one with its repr.
    """

    def __init__(self, spout: ComponentLayout) -> None:
        self.count = self.lost = 0
        self._name = spout.name
        self._nbytes, self._max_bytes = 0, 1.5 * spout.settings.max_pending_bytes
        self._by_key: OrderedDict[int | str, list[Any]] = OrderedDict()
        self._key_by_identity: dict[int, int | str] = {}
        self._lock = RLock()

    def add(self, entry: Any) -> None:
        with self._lock:
            entry.key = self._key_by_identity[id(entry.tup_id)] = self._key(entry.tup_id)
            self._by_key.setdefault(entry.key, []).append(entry)
            self.count += 1
            self._nbytes += entry.nbytes
            while self.count > MAX_FAILED or (self._nbytes > self._max_bytes and self.count > 1):
                self._abandon_oldest()

    def find(self, tup_id: object) -> Any:
        """The failed tuple with that id, or None. Of several, the one that is being handled."""
        return next(self._candidates(tup_id), None)

    def take(self, tup_id: object) -> Any:
        with self._lock:
            entry = self.find(tup_id)
            return entry if entry is not None and self._remove(entry) else None

    def take_replayed(self, tup_id: object, values: tuple[Any, ...]) -> Any:
        """The tuple that an emit replays, or None. Outside its `fail`, values must match too."""
        with self._lock:
            for entry in self._candidates(tup_id):
                if entry is being_handled.get() or _are_alike(entry.values, values):
                    self._remove(entry)
                    return entry
            return None

    def _candidates(self, tup_id: object) -> Iterator[Any]:
        key, handled = self._key(tup_id), being_handled.get()
        entries = self._by_key.get(key, [])
        # Every tuple may have the one id, so only the newest few and the oldest few are tried.
        few = entries[:-9:-1] + entries[:8]
        few.sort(key=lambda entry: entry.tup_id is not tup_id)
        if handled is not None and handled.key == key and handled in reversed(entries):
            few.insert(0, handled)
        for entry in few:
            if entry.tup_id is tup_id or isinstance(key, str) or entry.tup_id == tup_id:
                yield entry

    def abandon(self, entry: Any, remark: str = "") -> None:
        """Count `entry` as lost, unless the spout has already replayed or dismissed it."""
        if not self._remove(entry):
            return
        self.lost += 1
        if self.lost == MAX_LOGGED:
            remark += ". Any more are only counted"
        if self.lost <= MAX_LOGGED:
            log.error(
                "Tuple {tup_id} of {component!r} failed for good, after {replays} replays: "
                "{values}{remark}",
                tup_id=describe(entry.tup_id),
                component=self._name,
                replays=entry.replays,
                values=describe(list(entry.values)),
                remark=remark,
            )

    def abandon_all(self) -> None:
        with self._lock:
            while self.count:
                self._abandon_oldest()

    def _abandon_oldest(self) -> None:
        advice = ". Its spout must call replay(tup_id), or dismiss(tup_id) if it has dealt with it"
        self.abandon(next(iter(self._by_key.values()))[0], advice)

    def _remove(self, entry: Any) -> bool:
        with self._lock:
            entries = self._by_key.get(entry.key, [])
            if entries and entries[-1] is entry:
                entries.pop()
            elif entry in entries:
                entries.remove(entry)
            else:
                return False
            self._key_by_identity.pop(id(entry.tup_id), None)
            if not entries:
                del self._by_key[entry.key]
            self.count -= 1
            self._nbytes -= entry.nbytes
            return True

    def _key(self, tup_id: object) -> int | str:
        key = self._key_by_identity.get(id(tup_id))
        try:
            return hash(tup_id) if key is None else key
        except TypeError:
            return describe(tup_id)


class ReplayGrace:
    """The time that a finished spout gets to emit its failed tuples again, before they are lost."""

    def __init__(self, failures: FailedTuples) -> None:
        self.deadline = inf
        self._failures = failures

    def update(self, now: float, has_pending: bool, is_free: bool) -> None:
        """The grace runs only while nothing is pending, and the spout is free to be called."""
        if now >= self.deadline and not has_pending:
            self._failures.abandon_all()
        if has_pending or not is_free or not self._failures.count:
            self.deadline = inf
        elif self.deadline == inf:
            self.deadline = now + REPLAY_GRACE


def _are_alike(these: tuple[Any, ...], those: tuple[Any, ...]) -> bool:
    with suppress(ValueError):  # Arrays are compared element by element.
        if these == those:
            return True
    with suppress(ValueError):  # A huge number has no repr.
        return repr(these) == repr(those)  # NaN is not equal to itself.
    return False
