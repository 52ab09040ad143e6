"""What this process holds: timers, descriptors and threads."""

import os
import socket
import stat
import threading
from collections import Counter
from collections.abc import Hashable, Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import Any, NamedTuple, Self

_NETWORKS = socket.AF_INET, socket.AF_INET6


class Resources(NamedTuple):
    timers: list[str]
    held: dict[Hashable, str]
    """Each descriptor and thread, by its identity."""

    @classmethod
    def now(cls, reactor: Any) -> Self:
        calls = [_name(call.func) for call in reactor.getDelayedCalls()]
        timers = [f"a timer for {name}" for name in calls if not name.startswith(__package__)]
        held: dict[Hashable, str] = {
            (number, status.st_ino): _kind(number, status) for number, status in _descriptors()
        }
        pooled = reactor.threadpool.threads if reactor.threadpool else ()
        for thread in threading.enumerate():
            if thread not in pooled:
                held[thread] = f"the thread {thread.name!r}"
        return cls(timers, held)


def describe(names: Iterable[str]) -> str:
    counts = Counter(names).most_common(5)
    return ", ".join(name if count == 1 else f"{name} ({count} times)" for name, count in counts)


def network_sockets() -> set[tuple[str, int, int]]:
    """The IP address, port and type of each socket that this process has."""
    sockets = set()
    for number, _ in _descriptors():
        with suppress(OSError), _borrowed(number) as found:
            if found.family in _NETWORKS:
                host, port, *_ = found.getsockname()
                sockets.add((host.removeprefix("::ffff:"), port, int(found.type)))
    return sockets


def addresses_on(port: int, kind: int | None = None) -> set[str]:
    """The IP addresses at which this process has a socket bound to `port`."""
    return {host for host, at, its in network_sockets() if at == port and kind in (None, its)}


def _descriptors() -> Iterator[tuple[int, os.stat_result]]:
    for number in map(int, os.listdir("/dev/fd")):
        with suppress(OSError):  # It was the listing's own.
            yield number, os.fstat(number)


def _kind(number: int, status: os.stat_result) -> str:
    if not stat.S_ISSOCK(status.st_mode):
        return "an open file descriptor"
    with suppress(OSError), _borrowed(number) as found:
        if found.getsockopt(socket.SOL_SOCKET, socket.SO_ACCEPTCONN):
            return "a listening socket"
    return "a socket"


@contextmanager
def _borrowed(number: int) -> Iterator[socket.socket]:
    found = socket.socket(fileno=number)
    try:
        yield found
    finally:
        found.detach()


def _name(function: Any) -> str:
    function = getattr(function, "f", function)  # A LoopingCall's.
    return f"{getattr(function, '__module__', '')}.{getattr(function, '__qualname__', function)}"
