"""The TCP protocol of Storm's own Netty transport."""

from txstorm.plugins.netty.client import Client
from txstorm.plugins.netty.server import Server
from txstorm.transport import BaseClient, BaseContext, BaseServer, check_bind_address

__all__ = ["Context"]


class Context(BaseContext):
    """Topology ids are not on the wire: a port and a secret tell topologies apart."""

    def make_server(self, topology_id: str, port: int) -> BaseServer:
        check_bind_address(self.settings, authenticated=self.settings.authentication)
        return Server(self.settings, self.reactor, port)

    def make_client(self, topology_id: str, host: str, port: int) -> BaseClient:
        return Client(self.settings, self.reactor, host, port)
