"""How one thread tells another that there is work for it."""

from collections.abc import Callable


class Waker:
    """Wakes a consumer once, however many tuples follow. It arms the waker before it looks."""

    def __init__(self, wake: Callable[[], object]) -> None:
        self._wake = wake
        self._armed = False

    def arm(self) -> None:
        self._armed = True

    def wake(self) -> None:
        if self._armed:
            self._armed = False
            self._wake()
