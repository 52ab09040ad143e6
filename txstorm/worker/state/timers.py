"""Finds the keys whose time has come."""

from collections import deque
from heapq import heappop, heappush
from math import inf
from typing import Any


class TimerQueue:
    """Keys by time, and within one time in the order that they were added.

    Nothing is taken out early: whoever pops a key checks that its time still stands. Keys often
    share a time, such as a window's end, and then cost no object each.
    """

    def __init__(self) -> None:
        self.next_at = inf
        """Another thread may read this."""
        self.size = 0
        self._times: list[float] = []  # A heap.
        self._keys: dict[float, list[Any]] = {}
        self._due: deque[Any] = deque()  # The keys of `_due_at`, which is no longer in the heap.
        self._due_at = inf

    def add(self, key: Any, at: float) -> None:
        if at not in self._keys:
            self._keys[at] = []
            heappush(self._times, at)
        self._keys[at].append(key)
        self.size += 1
        self.next_at = min(self.next_at, at)

    def pop(self) -> tuple[Any, float]:
        """Remove a key whose time is `next_at`."""
        at = self.next_at
        if self._due and self._due_at != at:  # An earlier time was added meanwhile.
            self.size -= len(self._due)
            for key in self._due:
                self.add(key, self._due_at)
            self._due.clear()
        if not self._due:
            self._due, self._due_at = deque(self._keys.pop(heappop(self._times))), at
        key = self._due.popleft()
        self.size -= 1
        if not self._due:
            self.next_at = self._times[0] if self._times else inf
        return key, at
