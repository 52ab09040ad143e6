"""Lets segments fill while a busy worker spreads its tuples over many peers.

A batch costs about as much to send and to receive as a few hundred tuples. Split twenty ways, what
a busy emitter makes between two turns of the reactor is far less than that, and each receiver then
splits its share again. So once tuples come thickly, a link waits until it has a channel that is
half full. The wait ends early when every executor rests, and is bounded by a time that grows with
the number of peers. A light load, or a worker with one peer, never waits.
"""

from collections.abc import Callable

from twisted.internet.interfaces import IDelayedCall

from txstorm.worker.channels.channel import Channel
from txstorm.worker.runtime import Runtime

THICK = 32  # Tuples between two turns.
SECONDS_A_PEER, MOST_SECONDS = 0.002, 0.04
POLL_INTERVAL = 0.002  # An executor does not say when it rests.


class Linger:
    def __init__(
        self, runtime: Runtime, transfer_queue: list[Channel], is_busy: Callable[[], bool]
    ) -> None:
        self._runtime = runtime
        self._channels = transfer_queue
        self._is_busy = is_busy
        self._added = 0
        self._until: float | None = None
        self._poll: IDelayedCall | None = None

    def goes_on(self, peers: int) -> bool:
        """Whether this turn is to leave small segments waiting. If so, another turn will come."""
        if peers < 2:
            return False
        runtime, added = self._runtime, 0
        for channel in self._channels:
            added += channel.added
        if self._until is None and added - self._added >= THICK:
            self._until = runtime.now() + min(SECONDS_A_PEER * (peers - 1), MOST_SECONDS)
        self._added = added
        if self._until is None or runtime.now() >= self._until or not self._is_busy():
            self._until = None
            return False
        if self._poll is None or not self._poll.active():
            self._poll = runtime.reactor.callLater(POLL_INTERVAL, runtime.reactor_waker.wake)
        return True


def any_is_half_full(channels: list[Channel]) -> bool:
    for channel in channels:
        if 2 * channel.waiting() >= channel.capacity or 2 * channel.nbytes >= channel.max_bytes:
            return True
    return False
