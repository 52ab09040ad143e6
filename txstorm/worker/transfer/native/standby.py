"""Extra connections to a worker that has gone silent.

A half-open connection looks well for minutes, and an attempt to connect can hang for seconds. So
standbys race the connection in use, which is given up only once a standby has been answered.

Every client also reconnects by itself, so several of them would multiply the transport's backoff.
Two rules keep a worker to one backoff for each peer:

- Only one client at a time may be retrying, and no standby is dialled while one is.
- A standby follows the last attempt by at least the shortest wait of the backoff.
"""

from collections.abc import Callable
from contextlib import suppress
from math import ceil

from txstorm.config import Settings
from txstorm.errors import BufferFull
from txstorm.interfaces import ConnectionStatus, IConnection, IRetryingClient
from txstorm.wire.native.control import CONTROL_TASK
from txstorm.worker.transfer.connections import Dial
from txstorm.worker.transfer.native.failure_detector import BEAT_INTERVAL

MIN_BEATS_BETWEEN_DIALS = 3


class StandbyConnections:
    """Each standby has a link number, which its envelopes carry and their receipts repeat."""

    def __init__(self, settings: Settings, dial: Dial) -> None:
        self._dial = dial
        self._standbys: dict[int, IConnection] = {}
        self._last = 0
        # One more, because a client's own attempt is noticed only at the beat after it.
        min_wait = ceil(settings.min_wait_ms / 1000 / BEAT_INTERVAL) + 1
        self._beats_between_dials = max(MIN_BEATS_BETWEEN_DIALS, min_wait)
        self._beats_since_dial = 0

    def beat(self, in_use: IConnection, *, wanted: bool) -> None:
        """Apply the module's two rules, and dial a standby if one is `wanted` and they allow."""
        is_retrying = _is_retrying(in_use)
        for link, standby in list(self._standbys.items()):
            if _is_retrying(standby):
                if is_retrying or standby.status is ConnectionStatus.CLOSED:
                    self._standbys.pop(link).close()
                is_retrying = True
        self._beats_since_dial = 0 if is_retrying else self._beats_since_dial + 1
        if wanted and self._beats_since_dial >= self._beats_between_dials:
            self._add()

    def _add(self) -> None:
        self._beats_since_dial = 0
        self._last += 1
        self._standbys[self._last] = self._dial()
        same_rank = [link for link in self._standbys if _rank(link) == _rank(self._last)]
        for link in same_rank[:-2]:
            self._standbys.pop(link).close()

    def send(self, make_payload: Callable[[int], bytes]) -> None:
        """Send on each, the longest-lived last: only the last envelope to come gets a receipt."""
        for link in sorted(self._standbys, key=_rank):
            connection = self._standbys[link]
            if connection.status is ConnectionStatus.READY:
                with suppress(BufferFull):
                    connection.send(CONTROL_TASK, make_payload(link))

    def take(self, link: int) -> IConnection | None:
        """Remove a standby, if it is still there."""
        return self._standbys.pop(link, None)

    def close(self) -> None:
        while self._standbys:
            self._standbys.popitem()[1].close()
        self._last += -self._last % 16  # The next standby will have the highest rank.


def _is_retrying(client: IConnection) -> bool:
    """Whether `client` has no link, and is not known to be in the middle of an attempt."""
    if client.status is ConnectionStatus.READY:
        return False
    retrying = IRetryingClient(client, None)
    return client.status is ConnectionStatus.CLOSED or retrying is None or retrying.is_backing_off


def _rank(link: int) -> int:
    """0 for most standbys, 1 for every 4th and 2 for every 16th. The last two of each are kept.

    So there are always fresh standbys, which find a path that has come back, and old ones, which
    have had the time to connect over a slow path.
    """
    return (link % 4 == 1) + (link % 16 == 1)
