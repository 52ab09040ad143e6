"""Runs calls that may block for ever. Twisted's own pool would wait for them at the exit."""

from collections.abc import Callable
from functools import partial
from threading import Thread
from typing import Any

from twisted.internet.defer import Deferred
from twisted.internet.threads import deferToThreadPool
from twisted.python.threadpool import ThreadPool

InThread = Callable[..., Deferred[Any]]
"""Calls a function that may block, and gives its result on the reactor."""


def make_in_thread(reactor: Any) -> InThread:
    """The calls run in order, on one daemon thread."""
    pool = ThreadPool(1, 1, "blocking")
    pool.threadFactory = partial(Thread, daemon=True)  # type: ignore[assignment]
    pool.start()
    return partial(deferToThreadPool, reactor, pool)
