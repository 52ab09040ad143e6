"""When a client tries again, and when its failures are worth a warning."""

from collections.abc import Callable
from functools import lru_cache
from random import uniform

from twisted.internet.interfaces import IReactorTime
from twisted.logger import Logger

from txstorm.config import Settings
from txstorm.transport.throttle import REPEAT_SECONDS, Throttle

# Peers start and stop a few seconds apart when all is well.
GRACE_SECONDS = 5.0
# Enough for a peer to be late, and then to restart.
_NEWS_BURST = 4
_ADDRESSES_REMEMBERED = 1024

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
    # The curve stops short, so that the handshakes too fit within the longest wait.
    most = min(most, (settings.min_wait_ms + 3 * settings.max_wait_ms) // 4)
    if least >= most:  # Storm stops jittering here, which would let clients retry in step.
        least = max(settings.min_wait_ms, most * 9 // 10)
    return draw(least, most) / 1000


class PeerLog:
    """Speaks for all the clients of one address, so that many say no more than one.

    It reports each new cause of failure as news, and warns when the failures go on.
    """

    def __init__(self, clock: IReactorTime, host: str, port: int) -> None:
        self._clock = clock
        self._peer = f"{host}:{port}"
        self._warnings = Throttle(clock)
        self._news = Throttle(clock, _NEWS_BURST)
        self._link_is_news = True
        self._warned_of_reports = False
        self._restart()

    def _restart(self) -> None:
        self._since = self._last_failure = self._clock.seconds()
        self._cause = ""
        self._was_linked = False

    def client_made(self) -> None:
        if self._clock.seconds() - self._last_failure > REPEAT_SECONDS:
            self._restart()

    def linked(self) -> None:
        if self._link_is_news:
            self._link_is_news = False
            _log.info("Linked to {peer}", peer=self._peer)

    def failed(self, cause: str, *, urgent: bool, was_linked: bool, was_healthy: bool) -> None:
        """`urgent` marks a fault that waiting will not cure."""
        if was_healthy or (was_linked and not self._was_linked):
            self._restart()
        self._was_linked = was_linked
        self._last_failure = self._clock.seconds()
        seconds = self._last_failure - self._since
        if (urgent or seconds >= GRACE_SECONDS) and self._warnings.allows(urgent):
            self._link_is_news = True
            _log.warn(
                "No link to {peer} for {seconds:.0f} s: {cause}{repeats}",
                peer=self._peer,
                seconds=seconds,
                cause=cause,
                repeats=self._warnings.repeats(urgent),
            )
        elif cause != self._cause and self._news.allows(None):
            self._link_is_news = True
            _log.info(
                "No link to {peer}: {cause}{repeats}",
                peer=self._peer,
                cause=cause,
                repeats=self._news.repeats(None),
            )
        self._cause = cause

    def may_report_giving_up(self) -> bool:
        """A worker replaces a client that has given up, and the next may well give up too."""
        return self._warnings.allows("giving up")

    def report_unreadable(self, fault: Exception) -> None:
        if not self._warned_of_reports:
            self._warned_of_reports = True
            _log.warn(
                "Ignoring unreadable reports from {peer}: {fault}", peer=self._peer, fault=fault
            )


log_of = lru_cache(_ADDRESSES_REMEMBERED)(PeerLog)
"""The process's one log for an address."""
