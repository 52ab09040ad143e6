"""What acking pays for each tuple. Where there is a compiler, the `.pyx` twin replaces this."""

from collections import deque
from random import Random
from threading import get_ident

_random_bits = Random().getrandbits  # Not the module's generator, which users may seed.


def random_id() -> int:
    """A root or an edge for acking. It fits a Java long, and is never 0, which means untracked."""
    return _random_bits(63) or 1


def thread_id() -> int:
    return get_ident()


Ack = tuple[int, bytes | None, int]
"""A root, the packed roots of any other trees, and a value to XOR into each of those trees."""


class XorLog:
    """Acks, which any thread may add and one thread may drain."""

    def __init__(self) -> None:
        self._acks: deque[Ack] = deque()

    def add(self, root: int, more_roots: bytes | None, value: int) -> None:
        self._acks.append((root, more_roots, value))

    def drain(self) -> list[Ack]:
        """Remove the acks, with the values of neighbours for the same trees XORed together."""
        folded: list[Ack] = []
        for _ in range(len(self._acks)):
            root, more_roots, value = self._acks.popleft()
            if folded and folded[-1][0] == root and folded[-1][1] is more_roots:
                value ^= folded.pop()[2]
            folded.append((root, more_roots, value))
        return folded
