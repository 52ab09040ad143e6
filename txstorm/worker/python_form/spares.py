"""Extra connections to a worker that has gone silent.

A half-open connection looks well for minutes, and a transport that knows of an outage backs off.
So spares race the connection in use, which is given up only once one of them has been answered.
"""

from collections.abc import Callable
from contextlib import suppress

from txstorm.errors import BufferFull
from txstorm.interfaces import ConnectionStatus, IConnection
from txstorm.wire.control import CONTROL_TASK


class Spares:
    """Each has a number, which its envelopes carry and their receipts repeat."""

    def __init__(self) -> None:
        self._spares: dict[int, IConnection] = {}
        self._last = 0

    def add(self, connection: IConnection) -> None:
        self._last += 1
        self._spares[self._last] = connection
        peers = [link for link in self._spares if _rank(link) == _rank(self._last)]
        for link in peers[:-2]:
            self._spares.pop(link).close()

    def send(self, make_envelope: Callable[[int], bytes]) -> None:
        """Only the last envelope to arrive gets a receipt, so the longest-lived spare goes last."""
        for link in sorted(self._spares, key=_rank):
            connection = self._spares[link]
            if connection.status is ConnectionStatus.READY:
                with suppress(BufferFull):
                    connection.send(CONTROL_TASK, make_envelope(link))

    def take(self, link: int) -> IConnection | None:
        """Remove a spare, if it is still there."""
        return self._spares.pop(link, None)

    def close(self) -> None:
        while self._spares:
            self._spares.popitem()[1].close()
        self._last += -self._last % 16  # So that the next is of the highest rank.


def _rank(link: int) -> int:
    """Two of each rank are kept: fresh ones for a path's return, and old ones for a slow path."""
    return (link % 4 == 1) + (link % 16 == 1)
