"""Deferreds that wait in line."""

from collections import deque
from typing import Generic, TypeVar

from twisted.internet.defer import Deferred

T = TypeVar("T")


class Waiters(Generic[T]):
    """Callers waiting for one thing, oldest first. One that cancels just leaves the line."""

    def __init__(self) -> None:
        self._line: deque[Deferred[T]] = deque()

    def __bool__(self) -> bool:
        return bool(self._line)

    def wait(self) -> Deferred[T]:
        waiter: Deferred[T] = Deferred(self._line.remove)
        self._line.append(waiter)
        return waiter

    def fire_next(self, result: T) -> None:
        self._line.popleft().callback(result)

    def fire_all(self, result: T) -> None:
        """Fire those in line now. One that joins meanwhile waits for the next time."""
        for waiter in list(self._line):
            if not waiter.called:
                self.fire_next(result)

    def fail_all(self, error: Exception) -> None:
        while self._line:
            self._line.popleft().errback(error)
