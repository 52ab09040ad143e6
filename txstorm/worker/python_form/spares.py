"""Extra connections to a worker that has gone silent.

A half-open connection looks well for minutes, and a transport that knows of an outage backs off.
So spares race the connection in use, which is given up only once one of them has been answered.
"""

from collections import deque
from collections.abc import Callable
from contextlib import suppress

from txstorm.errors import BufferFull
from txstorm.interfaces import ConnectionStatus, IConnection
from txstorm.wire.control import CONTROL_TASK

MAX_SPARES = 4  # The oldest makes way, having had over a second for its handshake.


class Spares:
    def __init__(self) -> None:
        self._spares: deque[tuple[IConnection, set[int]]] = deque()

    def add(self, connection: IConnection) -> None:
        self._spares.append((connection, set()))
        if len(self._spares) > MAX_SPARES:
            self._spares.popleft()[0].close()

    def send(self, make_envelope: Callable[[], tuple[int, bytes]]) -> None:
        """Send each an envelope of its own, so that a receipt's number says which got through."""
        for connection, numbers in self._spares:
            if connection.status is ConnectionStatus.READY:
                number, payload = make_envelope()
                numbers.add(number)
                with suppress(BufferFull):
                    connection.send(CONTROL_TASK, payload)

    def take(self, number: int) -> IConnection | None:
        """Remove the one that carried that envelope, if any did."""
        for spare in self._spares:
            if number in spare[1]:
                self._spares.remove(spare)
                return spare[0]
        return None

    def close(self) -> None:
        while self._spares:
            self._spares.pop()[0].close()
