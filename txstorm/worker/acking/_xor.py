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


class XorLog:
    """Pairs of a root and a value, which any thread may add and one thread may drain."""

    def __init__(self) -> None:
        self._pairs: deque[tuple[int, int]] = deque()

    def add(self, root: int, value: int) -> None:
        self._pairs.append((root, value))

    def drain(self) -> list[tuple[int, int]]:
        """Remove the pairs, with the values of neighbours that share a root XORed together."""
        folded: list[tuple[int, int]] = []
        for _ in range(len(self._pairs)):
            root, value = self._pairs.popleft()
            if folded and folded[-1][0] == root:
                value ^= folded.pop()[1]
            folded.append((root, value))
        return folded
