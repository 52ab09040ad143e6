"""Who may link: with authentication on, only a peer whose CURVE key comes from the secret."""

import hmac
from typing import Any

import zmq
from zmq.utils import z85

from txstorm.config import Settings
from txstorm.plugins.zeromq.descriptor import Descriptor

# What CURVE adds to each frame, all of which counts towards ZeroMQ's limit on its size.
CURVE_OVERHEAD = 33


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


class Authenticator:
    """Answers ZeroMQ's questions (ZAP) about each client. CURVE alone would admit any key."""

    def __init__(self, reactor: Any, context: zmq.Context[Any], settings: Settings) -> None:
        self._expected = b"NULL"
        if settings.authentication:
            self._expected = b"CURVE" + z85.decode(_public_key(settings, b"client"))
        socket = context.socket(zmq.REP)
        socket.bind("inproc://zeromq.zap.01")
        self._descriptor = Descriptor(reactor, socket, self._answer)
        self._answer()

    def close(self) -> None:
        self._descriptor.close()

    def _answer(self) -> None:
        socket = self._descriptor.socket
        while self._descriptor.can(zmq.POLLIN):
            version, number, _domain, _address, _identity, *proof = socket.recv_multipart()
            status = b"200" if hmac.compare_digest(b"".join(proof), self._expected) else b"400"
            socket.send_multipart([version, number, status, b"", b"", b""])


def _private_key(settings: Settings, role: bytes) -> bytes:
    key: bytes = z85.encode(
        hmac.digest(settings.secret.encode(), b"txstorm zeromq " + role, "sha256")
    )
    return key


def _public_key(settings: Settings, role: bytes) -> bytes:
    return zmq.curve_public(_private_key(settings, role))
