"""The TCP protocol of Storm's own Netty transport."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from txstorm.config import KEYS, MIB
from txstorm.errors import ConfigError
from txstorm.interfaces import Security
from txstorm.plugins.netty.client import Client
from txstorm.plugins.netty.server import Server
from txstorm.transport import BaseClient, BaseContext, BaseServer, check_bind_address

if TYPE_CHECKING:
    from txstorm.plugins.netty.tls import TlsSide

__all__ = ["Context"]


class Context(BaseContext):
    """Topology ids are not on the wire: a port and a secret tell topologies apart."""

    provides = Security.AUTHENTICATION | Security.TLS
    server_tls: "TlsSide | None" = None
    client_tls: "TlsSide | None" = None

    def prepare(self, conf: Mapping[str, Any]) -> None:
        super().prepare(conf)
        # glibc keeps freed blocks up to the largest it has seen freed. Without this it would hand
        # each read's and batch's memory back to the kernel, and fault it in again for the next.
        bytes(4 * MIB)
        if self.settings.tls:
            try:
                from txstorm.plugins.netty.tls import TlsSide
            except ImportError as error:
                raise ConfigError(
                    f"{KEYS['tls']} is on, which needs the tls extra ({error}): "
                    "pip install 'txstorm[tls]'"
                ) from None
            self.server_tls = TlsSide(self.settings, is_client=False)
            self.client_tls = TlsSide(self.settings, is_client=True)

    def make_server(self, topology_id: str, port: int) -> BaseServer:
        settings = self.settings
        check_bind_address(settings, authenticated=settings.authentication or settings.tls)
        return Server(settings, self.reactor, port, self.server_tls)

    def make_client(self, topology_id: str, host: str, port: int) -> BaseClient:
        return Client(self.settings, self.reactor, host, port, self.client_tls)
