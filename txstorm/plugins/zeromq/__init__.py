"""Storm's original transport: ZeroMQ's PUSH and PULL, with one task message in each frame."""

from collections.abc import Mapping
from typing import Any

from txstorm.config import KEYS
from txstorm.errors import ConfigError
from txstorm.interfaces import Security
from txstorm.transport import BaseClient, BaseContext, BaseServer, check_bind_address

try:
    import zmq
except ImportError as error:
    raise ConfigError(
        f"the zeromq transport needs the zeromq extra ({error}): pip install 'txstorm[zeromq]'"
    ) from None

from txstorm.plugins.zeromq.client import Client
from txstorm.plugins.zeromq.library import Library
from txstorm.plugins.zeromq.server import Server

__all__ = ["Context"]


class Context(BaseContext):
    """Topology ids are not on the wire: a port and a secret tell topologies apart."""

    provides = Security.AUTHENTICATION

    def prepare(self, conf: Mapping[str, Any]) -> None:
        super().prepare(conf)
        if self.settings.tls:
            raise ConfigError(
                f"{KEYS['tls']} is on, but the zeromq transport has no TLS: use netty, or turn "
                f"that off and {KEYS['authentication']} on, which here also encrypts"
            )
        if self.settings.authentication and not zmq.has("curve"):
            raise ConfigError(
                f"{KEYS['authentication']} is on, but this libzmq was built without CURVE: "
                "install pyzmq from its wheel"
            )
        self._library = Library(self.settings, self.reactor)

    def make_server(self, topology_id: str, port: int) -> BaseServer:
        check_bind_address(self.settings, authenticated=self.settings.authentication)
        return Server(self._library, port)

    def make_client(self, topology_id: str, host: str, port: int) -> BaseClient:
        return Client(self._library, host, port)
