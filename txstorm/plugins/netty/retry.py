"""When a client tries again, and when its failures are worth a warning."""

from collections.abc import Callable
from random import uniform

from twisted.internet.interfaces import IReactorTime
from twisted.logger import Logger

from txstorm.config import Settings
from txstorm.plugins.netty.throttle import Throttle

# Peers start and stop a few seconds apart when all is well.
GRACE_SECONDS = 5.0

_log = Logger()


def storm_wait_range(settings: Settings, failures: int) -> tuple[int, int]:
    """The least and most milliseconds that Storm 2.8 waits: doubling at first, then creeping up."""
    shortest, longest = settings.min_wait_ms, settings.max_wait_ms
    doublings = max(1, ((longest - shortest) // 2 - 1).bit_length() - 1)
    if failures < doublings:
        return shortest + (1 << failures), shortest + (2 << failures) - 1
    wait = min(longest, shortest + (1 << doublings) + failures - doublings)
    return wait, wait


def backoff(
    settings: Settings, failures: int, draw: Callable[[float, float], float] = uniform
) -> float:
    """Return the seconds to wait, on Storm's curve."""
    least, most = storm_wait_range(settings, failures)
    if least == most:  # Storm stops jittering here, which would let clients retry in step.
        least = max(settings.min_wait_ms, most * 9 // 10)
    return draw(least, most) / 1000


class OutageLog:
    """Reports each new cause of failure as news, and warns when the failures go on."""

    def __init__(self, clock: IReactorTime, peer: str) -> None:
        self._clock = clock
        self._peer = peer
        self._throttle = Throttle(clock)
        self.restart()

    def restart(self) -> None:
        self._since = self._clock.seconds()
        self._cause = ""

    def failed(self, cause: str, *, urgent: bool) -> None:
        """`urgent` marks a fault that waiting will not cure."""
        seconds = self._clock.seconds() - self._since
        if (urgent or seconds >= GRACE_SECONDS) and self._throttle.allows(urgent):
            _log.warn(
                "No link to {peer} for {seconds:.0f} s: {cause}",
                peer=self._peer,
                seconds=seconds,
                cause=cause,
            )
        elif cause != self._cause:
            _log.info("No link to {peer}: {cause}", peer=self._peer, cause=cause)
        self._cause = cause
