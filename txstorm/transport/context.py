"""The maker and owner of any transport's connections."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any, TypeVar

from twisted.internet.defer import Deferred, execute, gatherResults
from zope.interface import implementer

from txstorm.config import KEYS, Settings
from txstorm.errors import BindError, ConfigError
from txstorm.interfaces import IConnection, IContext, IDeclaringContext, Security
from txstorm.secret_sources import with_secrets
from txstorm.transport.addresses import is_loopback
from txstorm.transport.client import BaseClient
from txstorm.transport.connection import BaseConnection
from txstorm.transport.options import TransportOptions
from txstorm.transport.server import BaseServer

_Connection = TypeVar("_Connection", bound=BaseConnection)
_PORTS = range(65536)


@implementer(IContext, IDeclaringContext)
class BaseContext(ABC):
    """Holds the settings and the open connections. A subclass makes the two kinds."""

    provides: Security = Security.NONE
    options_type: type[TransportOptions] | None = None
    settings: Settings
    options: Any
    """The transport's own keys, as an `options_type`, if there is one."""

    def __init__(self, reactor: Any = None) -> None:
        if reactor is None:
            from twisted.internet import reactor
        self.reactor: Any = reactor
        self._connections: list[BaseConnection] = []

    @abstractmethod
    def make_server(self, topology_id: str, port: int) -> BaseServer:
        """Return a server that is listening, or raise `BindError`."""

    @abstractmethod
    def make_client(self, topology_id: str, host: str, port: int) -> BaseClient:
        """Return a client that has started to connect."""

    def prepare(self, conf: Mapping[str, Any]) -> None:
        self.settings = Settings.from_conf(with_secrets(conf))
        if self.options_type is not None:
            self.options = self.options_type.from_conf(conf)

    def bind(self, topology_id: str, port: int) -> Deferred[IConnection]:
        def listen() -> IConnection:
            if port not in _PORTS:
                raise BindError(f"cannot listen on port {port!r}: use a number from 0 to 65535")
            return self._own(self.make_server(topology_id, port))

        return execute(listen)

    def connect(self, topology_id: str, host: str, port: int) -> IConnection:
        if port not in _PORTS[1:]:
            raise ValueError(f"cannot connect to port {port!r}: use a number from 1 to 65535")
        return self._own(self.make_client(topology_id, host, port))

    def term(self) -> Deferred[None]:
        closing = [connection.close() for connection in list(self._connections)]
        return gatherResults(closing, consumeErrors=True).addCallback(lambda _: None)

    def _own(self, connection: _Connection) -> _Connection:
        self._connections.append(connection)
        connection.when_closed().addCallback(lambda _: self._connections.remove(connection))
        return connection


def check_bind_address(settings: Settings, *, authenticated: bool) -> None:
    """Raise `ConfigError` if listening would let anyone on the network send tuples."""
    if not (authenticated or settings.insecure or is_loopback(settings.bind_host)):
        raise ConfigError(
            f"{KEYS['bind_host']} is {settings.bind_host!r}, which is not loopback, so anyone who "
            f"reaches it could send tuples: turn on {KEYS['authentication']} and set "
            f"{KEYS['secret']}, or turn on {KEYS['tls']}, or set {KEYS['insecure']} to true"
        )
