"""A time limit that does not hold our own absence against a peer."""

from collections.abc import Callable

from twisted.internet.interfaces import IReactorTime

STEPS = 10


class Deadline:
    """Calls `expire` after `seconds`, and starts afresh whenever it finds the peer `excused`.

    It runs in steps, so a process that was stopped for any length of time has used up only one,
    and reads what came meanwhile before the next.
    """

    def __init__(
        self,
        clock: IReactorTime,
        seconds: float,
        expire: Callable[[], object],
        excused: Callable[[], bool] | None = None,
    ) -> None:
        self._clock = clock
        self._step_seconds = seconds / STEPS
        self._expire = expire
        self._excused = excused
        self._call = clock.callLater(self._step_seconds, self._step, STEPS)

    def cancel(self) -> None:
        if self._call.active():
            self._call.cancel()

    def _step(self, steps_left: int) -> None:
        steps_left = STEPS if self._excused and self._excused() else steps_left - 1
        if steps_left:
            self._call = self._clock.callLater(self._step_seconds, self._step, steps_left)
        else:
            self._expire()
