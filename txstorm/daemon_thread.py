"""Runs calls that may block for ever. Twisted's own pool would wait for them at the exit."""

from collections import deque
from collections.abc import Callable
from functools import partial
from threading import Lock, Thread
from typing import Any

from twisted.internet.defer import Deferred
from twisted.python.failure import Failure

InThread = Callable[..., Deferred[Any]]
"""Calls a function that may block, and gives its result on the reactor."""


def make_in_thread(reactor: Any) -> InThread:
    """The calls run in order, on a daemon thread. It ends when idle, so it needs no stopping."""
    calls: deque[tuple[Callable[[], Any], Deferred[Any]]] = deque()  # The first is running.
    lock = Lock()

    def work() -> None:
        has_more = True
        while has_more:
            call, done = calls[0]
            try:
                result = call()
            except BaseException:
                result = Failure()
            with lock:
                calls.popleft()
                has_more = bool(calls)
            reactor.callFromThread(done.callback, result)

    def in_thread(function: Callable[..., Any], *arguments: Any) -> Deferred[Any]:
        done: Deferred[Any] = Deferred()
        with lock:
            calls.append((partial(function, *arguments), done))
            if len(calls) == 1:
                Thread(target=work, name="blocking", daemon=True).start()
        return done

    return in_thread
