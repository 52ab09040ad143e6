"""ZeroMQ's context and threads, which exist only while a connection needs them."""

from typing import Any

import zmq
from twisted.internet.abstract import isIPv6Address

from txstorm.config import KIB, Settings
from txstorm.plugins.zeromq.security import Authenticator

# A link takes three, so ZeroMQ's own limit would allow only 341 links.
_MAX_SOCKETS = 16384
_MAX_OPTION = 2**31 - 1
# A silent peer is probed after 5 s, and given up 10 s later. ZeroMQ's own heartbeats will not do:
# they queue behind messages, so they would cut the link to a server that is only full.
_KEEPALIVE = {
    zmq.TCP_KEEPALIVE: 1,
    zmq.TCP_KEEPALIVE_IDLE: 5,
    zmq.TCP_KEEPALIVE_INTVL: 2,
    zmq.TCP_KEEPALIVE_CNT: 5,
}


class Library:
    def __init__(self, settings: Settings, reactor: Any) -> None:
        self.settings = settings
        self.reactor = reactor
        self._users = 0

    def acquire(self) -> None:
        if not self._users:
            self._context: zmq.Context[zmq.Socket[bytes]] = zmq.Context()
            self._context.set(zmq.MAX_SOCKETS, _MAX_SOCKETS)
            self._authenticator = Authenticator(self.reactor, self._context, self.settings)
        self._users += 1

    def release(self) -> None:
        """The caller's sockets must be gone, so that ending the context waits for nothing."""
        self._users -= 1
        if not self._users:
            self._authenticator.close()
            self._context.term()

    def socket(self, kind: int, address: str) -> zmq.Socket[bytes]:
        socket = self._context.socket(kind)
        socket.linger = 0
        socket.ipv6 = isIPv6Address(address)
        socket.handshake_ivl = min(int(self.settings.handshake_timeout * 1000) + 1, _MAX_OPTION)
        # A closing socket tries its last write, of up to 8 KiB, only once.
        socket.sndbuf = socket.rcvbuf = max(self.settings.socket_buffer_bytes, 64 * KIB)
        for option, value in _KEEPALIVE.items():
            socket.set(option, value)
        return socket


def endpoint(address: str, port: int) -> str:
    return f"tcp://[{address}]:{port}" if isIPv6Address(address) else f"tcp://{address}:{port}"
