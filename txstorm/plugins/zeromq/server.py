"""A PULL socket that is read while the inbox has room."""

from socket import gethostbyname
from typing import Any

import zmq
from twisted.internet.abstract import isIPv6Address
from twisted.internet.defer import Deferred
from twisted.internet.interfaces import IDelayedCall

from txstorm.config import KEYS
from txstorm.errors import BindError
from txstorm.plugins.zeromq.descriptor import Descriptor, Monitor
from txstorm.plugins.zeromq.library import CURVE_OVERHEAD, Library, endpoint, secure_server
from txstorm.transport import BaseServer, MessageBatch, TaskMessage

_HANDSHAKE_FAILED = (
    zmq.EVENT_HANDSHAKE_FAILED_AUTH
    | zmq.EVENT_HANDSHAKE_FAILED_PROTOCOL
    | zmq.EVENT_HANDSHAKE_FAILED_NO_DETAIL
)
# ZeroMQ bounds its queues by count, and a client's whole batch counts as one.
_QUEUED_BATCHES = 4
_TASK_BYTES = 2
# What each frame counts for beside its length, so that a turn ends however short they are.
_FRAME_COST = 32


class Server(BaseServer):
    def __init__(self, library: Library, port: int) -> None:
        super().__init__(library.settings, port, library.reactor)
        self._library = library
        self._next_turn: IDelayedCall | None = None
        library.acquire()
        try:
            socket = self._listen()
        except (OSError, UnicodeError, zmq.ZMQError) as error:
            library.release()
            host = self.settings.bind_host
            raise BindError(f"cannot listen on {host}:{port}: {error}") from error
        self._monitor = Monitor(library.reactor, socket, _HANDSHAKE_FAILED, self._refused)
        self._descriptor = Descriptor(library.reactor, socket, self._read)
        self.resume()

    def resume(self) -> None:
        if self._next_turn is None and not self.closed:
            self._next_turn = self.reactor.callLater(0, self._read_again)

    def stop(self) -> Deferred[Any]:
        if self._next_turn is not None:
            self._next_turn.cancel()
        self._descriptor.close()
        return self._monitor.when_gone().addCallback(lambda _: self._library.release())

    def _listen(self) -> zmq.Socket[bytes]:
        settings = self.settings
        host = settings.bind_host
        address = host if isIPv6Address(host) else gethostbyname(host)
        socket = self._library.socket(zmq.PULL, address)
        socket.rcvhwm = _QUEUED_BATCHES
        socket.backlog = settings.backlog
        overhead = _TASK_BYTES + (CURVE_OVERHEAD if settings.authentication else 0)
        socket.maxmsgsize = settings.max_frame_bytes + overhead
        secure_server(socket, settings)
        try:
            socket.bind(endpoint(address, self.port))
        except zmq.ZMQError:
            socket.close()
            raise
        self.port = int(socket.get_string(zmq.LAST_ENDPOINT).rpartition(":")[2])
        return socket

    def _refused(self, event: int, value: int) -> None:
        # A client that merely leaves during its handshake ends it with a broken pipe or a reset.
        if event != zmq.EVENT_HANDSHAKE_FAILED_NO_DETAIL or value == zmq.EAGAIN:
            self.note_fault(
                "refused a client that did not finish ZeroMQ's handshake: check that both ends "
                f"have the same transport, {KEYS['authentication']} and secret",
                kind="handshake",
            )

    def _read_again(self) -> None:
        self._next_turn = None
        self._read()

    def _read(self) -> None:
        if self.full or self.closed:
            return
        messages = []
        room = self.settings.batch_bytes
        while room > 0:
            try:
                frame = self._descriptor.socket.recv(zmq.NOBLOCK)
            except zmq.Again:
                break
            room -= len(frame) + _FRAME_COST
            try:
                messages.append(TaskMessage.deserialize(frame))
            except ValueError as fault:
                self.note_fault(f"dropped a frame: {fault}")
        if self._descriptor.can(zmq.POLLIN):
            self.resume()
        self.deliver(MessageBatch.pack(messages))
