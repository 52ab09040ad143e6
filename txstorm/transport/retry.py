"""When a client tries again, and when failures are worth a warning."""

from collections import Counter
from collections.abc import Callable
from functools import lru_cache
from random import uniform

from twisted.internet.interfaces import IReactorTime
from twisted.logger import Logger

from txstorm.config import Settings

REPEAT_SECONDS = 30.0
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
    return max(1, draw(least, most)) / 1000


class Throttle:
    """Keeps a fault that recurs at every attempt from filling the log."""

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
