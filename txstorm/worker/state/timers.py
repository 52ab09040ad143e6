"""Finds the keys whose time has come."""

from collections.abc import Callable
from heapq import heappop, heappush
from math import inf
from typing import Any


class TimerQueue:
    """Keys by time, and within one time by `order`, or else as they were added.

    Nothing is taken out early: whoever pops a key checks that its time still stands. Keys often
    share a time, such as a window's end, and then cost no object each.
    """

    def __init__(self, order: Callable[[Any], Any] | None = None) -> None:
        self.next_at = inf
        """Another thread may read this."""
        self.size = 0
        self._order = order
        self._times: list[float] = []  # A heap.
        self._keys: dict[float, list[Any]] = {}
        self._due: list[Any] = []  # The keys of `_due_at`, last first. It has left the heap.
        self._due_at = inf

    def add(self, key: Any, at: float) -> None:
        keys = self._keys.get(at)
        if keys is None:
            keys = self._keys[at] = []
            heappush(self._times, at)
            self.next_at = min(self.next_at, at)
        keys.append(key)
        self.size += 1

    def pop(self) -> tuple[Any, float]:
        """Remove a key whose time is `next_at`."""
        at = self.next_at
        return self.pop_many(1)[0], at

    def pop_many(self, limit: int) -> list[Any]:
        """Remove at least one key whose time is `next_at`, and at most `limit`."""
        at = self.next_at
        if self._due and self._due_at != at:  # An earlier time was added meanwhile.
            self.size -= len(self._due)
            for key in reversed(self._due):
                self.add(key, self._due_at)
            self._due = []
        if not self._due:
            self._due, self._due_at = self._keys.pop(heappop(self._times)), at
            if self._order is not None and len(self._due) > 1:
                self._due.sort(key=self._order)
            self._due.reverse()
        keys = self._due[: -limit - 1 : -1]
        del self._due[-limit:]
        self.size -= len(keys)
        if not self._due:
            self.next_at = self._times[0] if self._times else inf
        return keys
