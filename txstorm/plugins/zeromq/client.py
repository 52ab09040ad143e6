"""A PUSH socket for each link, so that what waits for the next link is never ZeroMQ's to lose."""

from contextlib import suppress
from math import inf

import zmq
from twisted.internet.abstract import isIPv6Address
from twisted.internet.defer import Deferred
from twisted.internet.interfaces import IDelayedCall

from txstorm.config import KEYS, KIB
from txstorm.plugins.zeromq.descriptor import Descriptor, Monitor
from txstorm.plugins.zeromq.library import Library, endpoint, secure_client
from txstorm.transport import ReconnectingClient

_EVENTS = (
    zmq.EVENT_CONNECTED | zmq.EVENT_HANDSHAKE_SUCCEEDED | zmq.EVENT_CLOSED | zmq.EVENT_DISCONNECTED
)


class Client(ReconnectingClient):
    def __init__(self, library: Library, host: str, port: int) -> None:
        self.library = library
        self.closing_deadline = inf
        self._link: PushConnection | None = None
        library.acquire()
        super().__init__(library.settings, library.reactor, host, port)

    async def attempt(self) -> str:
        # ZeroMQ would look a name up on the one thread that serves every link.
        host = self.host
        address = host if isIPv6Address(host) else await self.library.reactor.resolve(host)
        link = self._link = PushConnection(self, address)
        try:
            return await link.ended
        finally:
            link.close()
            self.link_down(link.stuck)
            await link.monitor.when_gone()

    def flush(self) -> None:
        if self._link is not None:
            self._link.flush()

    def disconnect(self) -> Deferred[None]:
        self.closing_deadline = self.reactor.seconds() + self.settings.flush_timeout_ms / 1000
        return Deferred.fromCoroutine(self._release_after(super().disconnect()))

    def abort(self) -> None:
        if self._link is not None:
            self._link.end(f"the server did not take everything in {KEYS['flush_timeout_ms']}")

    async def _release_after(self, stopped: Deferred[None]) -> None:
        await stopped
        if self._link is not None:
            await self._link.monitor.when_gone()
        self.library.release()


class PushConnection:
    def __init__(self, client: Client, address: str) -> None:
        self.ended: Deferred[str] = Deferred()
        self.stuck = 0
        """The messages of a batch that ZeroMQ has yet to take from its queue."""
        self._client = client
        self._established = False
        self._tcp_fileno: int | None = None
        socket = client.library.socket(zmq.PUSH, address)
        try:
            socket.sndhwm = 1  # So that being writable means that the queue is empty.
            socket.immediate = True
            socket.reconnect_ivl = -1
            socket.maxmsgsize = 4 * KIB  # A server sends only its handshake.
            secure_client(socket, client.settings)
            self.monitor = Monitor(client.reactor, socket, _EVENTS, self._on_event)
        except zmq.ZMQError:
            socket.close()
            raise
        self._descriptor = Descriptor(client.reactor, socket, self.flush)
        self._handshake_deadline: IDelayedCall = client.reactor.callLater(
            client.settings.handshake_timeout, self.end, f"no answer in {KEYS['handshake_timeout']}"
        )
        try:
            socket.connect(endpoint(address, client.port))
        except zmq.ZMQError as error:
            self.end(str(error))

    def flush(self) -> None:
        client = self._client
        while self._established and self._descriptor.can(zmq.POLLOUT):
            self.stuck = 0
            if not client.pending:
                if client.closed:
                    self._finish()
                return
            batch = client.take()
            self.stuck = len(batch)
            with suppress(zmq.Again):  # The link has just broken, as the monitor will say.
                frames = [message.serialize() for message in batch]
                self._descriptor.socket.send_multipart(frames, zmq.NOBLOCK)

    def end(self, cause: str) -> None:
        if not self.ended.called:
            self.ended.callback(cause)

    def close(self) -> None:
        if self._handshake_deadline.active():
            self._handshake_deadline.cancel()
        self._descriptor.close()

    def _finish(self) -> None:
        """The queue is empty, so ZeroMQ lingers only for the rest of one message."""
        seconds_left = self._client.closing_deadline - self._client.reactor.seconds()
        self._descriptor.close(linger_ms=max(0, int(seconds_left * 1000)))
        self.end("closed")

    def _on_event(self, event: int, value: int) -> None:
        if self.ended.called:
            return
        if event == zmq.EVENT_CONNECTED:
            self._tcp_fileno = value
        elif event == zmq.EVENT_HANDSHAKE_SUCCEEDED:
            self._handshake_deadline.cancel()
            self._established = True
            self._client.link_up()
        elif self._established:
            self.end("the link broke")
        elif self._tcp_fileno is None:
            self.end("the connection was refused, or the host cannot be reached")
        else:
            self.end(
                "the server ended ZeroMQ's handshake: check that both ends have the same "
                f"transport, {KEYS['authentication']} and secret"
            )
