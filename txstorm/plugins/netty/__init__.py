"""The TCP protocol of Storm's own Netty transport."""

from collections.abc import Mapping
from typing import Any

from zope.interface import implementer

from txstorm.config import MIB
from txstorm.interfaces import IExpiringContext, Security
from txstorm.plugins.netty.client import Client
from txstorm.plugins.netty.credentials import CredentialSource
from txstorm.plugins.netty.server import Server
from txstorm.transport import BaseClient, BaseContext, BaseServer, check_bind_address

__all__ = ["Context"]


@implementer(IExpiringContext)
class Context(BaseContext):
    """Topology ids are not on the wire: a port and a secret tell topologies apart."""

    provides = Security.AUTHENTICATION | Security.TLS
    credentials: CredentialSource

    def prepare(self, conf: Mapping[str, Any]) -> None:
        super().prepare(conf)
        # glibc keeps freed blocks up to the largest it has seen freed. Without this it would hand
        # each read's and batch's memory back to the kernel, and fault it in again for the next.
        bytes(4 * MIB)
        self.credentials = CredentialSource(conf, self.reactor)

    def certificate_expiries(self) -> Mapping[str, float]:
        _, *sides = self.credentials.current()
        return {path: end for side in sides if side for path, end in side.expiries.items()}

    def make_server(self, topology_id: str, port: int) -> BaseServer:
        settings = self.settings
        check_bind_address(settings, authenticated=settings.authentication or settings.tls)
        return Server(settings, self.reactor, port, self.credentials)

    def make_client(self, topology_id: str, host: str, port: int) -> BaseClient:
        return Client(self.settings, self.reactor, host, port, self.credentials)
