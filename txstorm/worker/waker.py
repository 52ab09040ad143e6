"""Tells a consumer on another thread that there is work, cheaply and without losing a signal.

Signalling a thread or the reactor costs far more than queueing a tuple, so a producer cannot do it
for every tuple. Instead the consumer calls `arm`, then looks for work, and sleeps if it finds none.
A producer queues its work, then calls `wake`. Only the first `wake` after each `arm` signals.

The order of the calls prevents a lost signal. Work that is queued before `arm` is found when the
consumer looks, and work that is queued after `arm` finds the waker armed.
"""

from collections.abc import Callable


class Waker:
    def __init__(self, wake: Callable[[], object]) -> None:
        self._wake = wake
        self._armed = False

    def arm(self) -> None:
        self._armed = True

    def wake(self) -> None:
        if self._armed:
            self._armed = False
            self._wake()
