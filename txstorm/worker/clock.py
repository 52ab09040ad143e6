"""The workers' steady clock, which stands still while a debugger waits for its user."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from math import inf

POLL_INTERVAL = 0.05  # How often a paused executor looks whether it may go on.

# When the pause began, and how long all earlier ones took. One value, as any thread reads it.
_state = (inf, 0.0)


def now() -> float:
    began, lost = _state
    return (time.monotonic() if began == inf else began) - lost


def is_paused() -> bool:
    return _state[0] != inf


@contextmanager
def paused() -> Iterator[None]:
    """Meanwhile nothing times out, and no executor starts a step. For one thread at a time."""
    global _state
    began, lost = _state = time.monotonic(), _state[1]
    try:
        yield
    finally:
        _state = inf, lost + time.monotonic() - began
