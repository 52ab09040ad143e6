"""Keeps a fault that recurs at every attempt from filling the log."""

from collections import Counter

from twisted.internet.interfaces import IReactorTime

REPEAT_SECONDS = 30.0


class Throttle:
    def __init__(self, clock: IReactorTime, burst: int = 1) -> None:
        self.suppressed: Counter[object] = Counter()
        """How often each kind was not allowed, since `repeats` last told of it."""
        self._clock = clock
        self._burst = burst
        self._periods: dict[object, tuple[float, int]] = {}

    def allows(self, kind: object) -> bool:
        """Whether it is time to report `kind` again. There must be few kinds."""
        now = self._clock.seconds()
        end, used = self._periods.get(kind, (now, 0))
        if now >= end:
            end, used = now + REPEAT_SECONDS, 0
        self._periods[kind] = end, used + 1
        if used >= self._burst:
            self.suppressed[kind] += 1
        return used < self._burst

    def repeats(self, kind: object) -> str:
        """The end of a line about `kind`, which counts the lines left out before it."""
        count = self.suppressed.pop(kind, 0)
        return f" ({count} more like it went unlogged)" if count else ""
