"""Keeps a cycle of bolts from deadlocking.

If every channel round a cycle filled, each bolt would wait for the next for ever. So those channels
have spare room (see `CycleChannel`), and the cycle's bolts take no tuple from outside while any of
those channels, in any worker, is over its usual bounds. The tuples inside can then drain.
"""

from txstorm.worker.channels.channel import Channel
from txstorm.worker.waker import Waker


class Cycle:
    """This worker's share of one cycle."""

    def __init__(self, number: int) -> None:
        self.number = number
        self._open = True
        self._asked = False
        self._channels: list[tuple[Channel, int, int]] = []
        self._wakers: list[Waker] = []

    def watch(self, channel: Channel, usual_capacity: int, usual_bytes: int) -> None:
        self._channels.append((channel, usual_capacity, usual_bytes))

    def join(self, executor_waker: Waker) -> None:
        self._wakers.append(executor_waker)

    def is_congested(self) -> bool:
        return any(
            channel.waiting() > min(capacity, channel.capacity) or channel.nbytes > nbytes
            for channel, capacity, nbytes in self._channels
        )

    def admits(self) -> bool:
        """Asked by a member, before each tuple that it takes from outside the cycle."""
        self._asked = True  # Set first, so that the reactor cannot miss it.
        return self._open and not self.is_congested()

    def update(self, congested_anywhere: bool) -> None:
        self._open = not congested_anywhere
        if self._open and self._asked:
            self._asked = False
            for waker in self._wakers:
                waker.wake()
