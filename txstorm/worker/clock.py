"""The workers' steady clock, which stands still while a debugger waits for its user."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from math import inf

POLL_INTERVAL = 0.05  # How often a paused executor looks whether it may go on.

# When the current pause began, and the length of all earlier pauses. They share a tuple so that
# any thread reads a consistent pair.
_pauses = (inf, 0.0)


def now() -> float:
    began, lost = _pauses
    return (time.monotonic() if began == inf else began) - lost


def is_paused() -> bool:
    return _pauses[0] != inf


@contextmanager
def paused() -> Iterator[None]:
    """Stop timeouts and new executor steps. Only one thread may pause at a time."""
    global _pauses
    began, lost = _pauses = time.monotonic(), _pauses[1]
    try:
        yield
    finally:
        _pauses = inf, lost + time.monotonic() - began
