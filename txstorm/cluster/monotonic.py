"""Keeps Twisted's timers steady when the system's clock is set."""

import time
from functools import cache

from twisted.internet.base import ReactorBase


@cache
def use_monotonic_clock() -> None:
    """Make `seconds()`, and so `callLater` and `LoopingCall`, monotonic on every reactor.

    Twisted reads `time.time`, so setting the clock back an hour would delay each timer by an hour.
    The new clock starts at the present time, which keeps timers that are already set valid. It
    does not follow later changes: a time that people will see comes from `time.time`.
    """
    monotonic = time.monotonic
    offset = time.time() - monotonic()
    ReactorBase.seconds = staticmethod(lambda: monotonic() + offset)
