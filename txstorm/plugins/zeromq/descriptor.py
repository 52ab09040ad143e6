"""ZeroMQ sockets on the reactor."""

from collections.abc import Callable
from itertools import count
from typing import Any, cast

import zmq
from twisted.internet.defer import Deferred, succeed
from twisted.internet.interfaces import IReadDescriptor
from twisted.python.failure import Failure
from zmq.utils.monitor import parse_monitor_message
from zope.interface import implementer

from txstorm.transport.waiters import Waiters

_monitor_numbers = count()


@implementer(IReadDescriptor)
class Descriptor:
    """Calls `on_change` when a socket may have become readable or writable.

    ZeroMQ signals only the change, and any call on the socket can swallow that signal. So whoever
    stops before `can` says no must arrange to look again.
    """

    def __init__(self, reactor: Any, socket: zmq.Socket[bytes], on_change: Callable[[], object]):
        self.socket = socket
        self._reactor = reactor
        self._on_change = on_change
        self._fileno = socket.fileno()
        reactor.addReader(self)

    def can(self, event: int) -> bool:
        """Whether the socket is open, and ready for `zmq.POLLIN` or `zmq.POLLOUT`."""
        return not self.socket.closed and bool(cast(int, self.socket.get(zmq.EVENTS)) & event)

    def close(self, linger_ms: int = 0) -> None:
        if not self.socket.closed:
            self._reactor.removeReader(self)
            self.socket.close(linger_ms)

    def fileno(self) -> int:
        return self._fileno

    def doRead(self) -> None:
        self.can(zmq.POLLIN)  # Clears the signal, even if `on_change` has nothing to do.
        self._on_change()

    def connectionLost(self, reason: Failure) -> None:
        """The reactor is stopping. The socket is its owner's to close."""

    def logPrefix(self) -> str:
        return "zeromq"


class Monitor:
    """Passes a socket's `events` to `on_event`, each with its value."""

    def __init__(
        self,
        reactor: Any,
        socket: zmq.Socket[bytes],
        events: int,
        on_event: Callable[[int, int], object],
    ) -> None:
        self._awaiting_end: Waiters[None] = Waiters()
        self._on_event = on_event
        address = f"inproc://monitor.{next(_monitor_numbers)}"
        pair = socket.context.socket(zmq.PAIR)
        try:
            socket.monitor(address, events | zmq.EVENT_MONITOR_STOPPED)
            pair.connect(address)
        except zmq.ZMQError:
            pair.close(0)
            raise
        self._pair = Descriptor(reactor, pair, self._read)
        self._read()  # ZeroMQ signals only a reader that has found nothing.

    def when_gone(self) -> Deferred[None]:
        """Fire once the socket, which closes on ZeroMQ's threads, has really ended."""
        return succeed(None) if self._pair.socket.closed else self._awaiting_end.wait()

    def _read(self) -> None:
        while self._pair.can(zmq.POLLIN):
            report = parse_monitor_message(self._pair.socket.recv_multipart())
            if report["event"] == zmq.EVENT_MONITOR_STOPPED:
                self._pair.close()
                self._awaiting_end.fire_all(None)
            else:
                self._on_event(report["event"], report["value"])
