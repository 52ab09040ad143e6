"""ZeroMQ's context and threads, which exist only while a connection needs them.

With authentication on, only a peer whose CURVE key comes from the secret may link.
"""

import hmac
from typing import Any

import zmq
from twisted.internet.abstract import isIPv6Address
from zmq.utils import z85

from txstorm.config import KIB, Settings
from txstorm.plugins.zeromq.descriptor import Descriptor

# What CURVE adds to each frame, all of which counts towards ZeroMQ's limit on its size.
CURVE_OVERHEAD = 33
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
        self._expected = b"NULL"
        if settings.authentication:
            self._expected = b"CURVE" + z85.decode(_public_key(settings, b"client"))

    def acquire(self) -> None:
        if not self._users:
            self._context: zmq.Context[zmq.Socket[bytes]] = zmq.Context()
            self._context.set(zmq.MAX_SOCKETS, _MAX_SOCKETS)
            questions = self._context.socket(zmq.REP)
            questions.bind("inproc://zeromq.zap.01")
            self._zap = Descriptor(self.reactor, questions, self._authenticate)
            self._authenticate()
        self._users += 1

    def release(self) -> None:
        """The caller's sockets must be gone, so that ending the context waits for nothing."""
        self._users -= 1
        if not self._users:
            self._zap.close()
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

    def _authenticate(self) -> None:
        """Answer ZeroMQ's questions (ZAP) about each client. CURVE alone would admit any key."""
        while self._zap.can(zmq.POLLIN):
            version, number, _domain, _host, _identity, *proof = self._zap.socket.recv_multipart()
            status = b"200" if hmac.compare_digest(b"".join(proof), self._expected) else b"400"
            self._zap.socket.send_multipart([version, number, status, b"", b"", b""])


def endpoint(address: str, port: int) -> str:
    return f"tcp://[{address}]:{port}" if isIPv6Address(address) else f"tcp://{address}:{port}"


def secure_server(socket: zmq.Socket[bytes], settings: Settings) -> None:
    # This also refuses ZeroMQ's oldest protocol, in which almost any bytes pass for messages.
    socket.zap_domain = b"txstorm"
    if settings.authentication:
        socket.curve_server = True
        socket.curve_secretkey = _private_key(settings, b"server")


def secure_client(socket: zmq.Socket[bytes], settings: Settings) -> None:
    if settings.authentication:
        socket.curve_secretkey = _private_key(settings, b"client")
        socket.curve_publickey = _public_key(settings, b"client")
        socket.curve_serverkey = _public_key(settings, b"server")


def _private_key(settings: Settings, role: bytes) -> bytes:
    key = hmac.digest(settings.secret.encode(), b"txstorm zeromq " + role, "sha256")
    return bytes(z85.encode(key))


def _public_key(settings: Settings, role: bytes) -> bytes:
    return zmq.curve_public(_private_key(settings, role))
