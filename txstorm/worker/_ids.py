"""Ids that are needed for each tuple. Where there is a compiler, the `.pyx` twin replaces this."""

from random import Random
from threading import get_ident

_random_bits = Random().getrandbits  # Not the module's generator, which users may seed.


def random_id() -> int:
    """An edge for acking. It fits a Java long, and is never 0, which means untracked."""
    return _random_bits(63) or 1


def thread_id() -> int:
    return get_ident()
