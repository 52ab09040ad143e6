"""Extra connections to a worker that has gone silent.

A half-open connection looks well for minutes, and an attempt to connect can hang for seconds. So
spares race the connection in use, which is given up only once one of them has been answered.

Every client also reconnects by itself, so several of them would multiply the transport's backoff.
Two rules keep a worker to one backoff for each peer:

- Only one client at a time may be retrying, and no spare is dialled while one is.
- A spare follows the last attempt by at least the shortest wait of the backoff.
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
    """Each has a number, which its envelopes carry and their receipts repeat."""

    def __init__(self, settings: Settings, dial: Dial) -> None:
        self._dial = dial
        self._spares: dict[int, IConnection] = {}
        self._last = 0
        # One more, because a client's own attempt is noticed only at the beat after it.
        min_wait = ceil(settings.min_wait_ms / 1000 / BEAT_INTERVAL) + 1
        self._beats_between_dials = max(MIN_BEATS_BETWEEN_DIALS, min_wait)
        self._beats_since_dial = 0

    def beat(self, in_use: IConnection, *, wanted: bool) -> None:
        """Apply the two rules, and dial another spare if one is `wanted` and they allow it."""
        is_retrying = _is_retrying(in_use)
        for link, spare in list(self._spares.items()):
            if _is_retrying(spare):
                if is_retrying or spare.status is ConnectionStatus.CLOSED:
                    self._spares.pop(link).close()
                is_retrying = True
        self._beats_since_dial = 0 if is_retrying else self._beats_since_dial + 1
        if wanted and self._beats_since_dial >= self._beats_between_dials:
            self._add()

    def _add(self) -> None:
        self._beats_since_dial = 0
        self._last += 1
        self._spares[self._last] = self._dial()
        peers = [link for link in self._spares if _rank(link) == _rank(self._last)]
        for link in peers[:-2]:
            self._spares.pop(link).close()

    def send(self, make_payload: Callable[[int], bytes]) -> None:
        """Only the last envelope to arrive gets a receipt, so the longest-lived spare goes last."""
        for link in sorted(self._spares, key=_rank):
            connection = self._spares[link]
            if connection.status is ConnectionStatus.READY:
                with suppress(BufferFull):
                    connection.send(CONTROL_TASK, make_payload(link))

    def take(self, link: int) -> IConnection | None:
        """Remove a spare, if it is still there."""
        return self._spares.pop(link, None)

    def close(self) -> None:
        while self._spares:
            self._spares.popitem()[1].close()
        self._last += -self._last % 16  # So that the next is of the highest rank.


def _is_retrying(client: IConnection) -> bool:
    """Whether it has no link, and is not known to be in the middle of an attempt."""
    if client.status is ConnectionStatus.READY:
        return False
    retrying = IRetryingClient(client, None)
    return client.status is ConnectionStatus.CLOSED or retrying is None or retrying.is_backing_off


def _rank(link: int) -> int:
    """Two of each rank are kept: fresh ones for a path's return, and old ones for a slow path."""
    return (link % 4 == 1) + (link % 16 == 1)
