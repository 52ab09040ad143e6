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


def backoff(
    settings: Settings, failures: int, draw: Callable[[float, float], float] = uniform
) -> float:
    """Return the seconds to wait: a draw from a range that doubles, up to `max_wait_ms`."""
    longest = min(settings.max_wait_ms, settings.min_wait_ms << min(failures, 31))
    return draw(max(settings.min_wait_ms, longest / 2), longest) / 1000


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
