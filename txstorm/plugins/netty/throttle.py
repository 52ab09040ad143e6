"""Keeps a fault that recurs at every attempt from filling the log."""

from twisted.internet.interfaces import IReactorTime

REPEAT_SECONDS = 30.0


class Throttle:
    def __init__(self, clock: IReactorTime) -> None:
        self._clock = clock
        self._quiet_until: dict[object, float] = {}

    def allows(self, kind: object) -> bool:
        """Whether it is time to report `kind` again. There must be few kinds."""
        now = self._clock.seconds()
        if now < self._quiet_until.get(kind, now):
            return False
        self._quiet_until[kind] = now + REPEAT_SECONDS
        return True
