"""How Thrift's messages cross a connection. Storm calls each way a transport plugin."""

import socket
from io import BufferedIOBase

from txstorm.errors import ClusterError


class LoginError(ClusterError):
    """We and a daemon do not accept each other, and trying again will not help. It is one line."""


class Transport:
    """Storm's default, which is open to anyone. `security/` has the others."""

    is_tls = False
    """With TLS, Nimbus has another port, and messages do not follow their length."""

    def wrap(self, link: socket.socket, host: str) -> socket.socket:
        """Returns the socket to use in place of a new one."""
        return link

    def log_in(self, stream: BufferedIOBase, host: str) -> None:
        """Do whatever must come before the first call."""


OPEN = Transport()


def receive(stream: BufferedIOBase, size: int) -> bytes:
    data = stream.read(size)
    if len(data) < size:
        raise ConnectionResetError("the connection closed before the reply")
    return data
