"""An in-memory transport, for several workers in one process.

Servers are found by topology id and port, from any context. The host is ignored.
"""

from twisted.internet.defer import Deferred, succeed
from twisted.internet.interfaces import IDelayedCall, IReactorTime

from txstorm.config import Settings
from txstorm.errors import BindError
from txstorm.interfaces import Security
from txstorm.transport import BaseClient, BaseContext, BaseServer

__all__ = ["Context"]

_Address = tuple[str, int]

_servers: dict[_Address, "Server"] = {}
_clients: list["Client"] = []


def _clients_of(address: _Address) -> list["Client"]:
    return [client for client in _clients if client.address == address]


class Context(BaseContext):
    provides = Security.ISOLATION

    def make_server(self, topology_id: str, port: int) -> BaseServer:
        if port == 0:
            taken = {*_servers, *(client.address for client in _clients)}
            port = next(port for port in range(1024, 65536) if (topology_id, port) not in taken)
        if (topology_id, port) in _servers:
            raise BindError(f"cannot listen on port {port}: {topology_id!r} has a server there")
        return Server(self.settings, (topology_id, port))

    def make_client(self, topology_id: str, host: str, port: int) -> BaseClient:
        return Client(self.settings, self.reactor, host, (topology_id, port))


class Server(BaseServer):
    def __init__(self, settings: Settings, address: _Address) -> None:
        super().__init__(settings, address[1])
        self._address = address
        _servers[address] = self
        for client in _clients_of(address):
            client.link_up()

    def resume(self) -> None:
        for client in _clients_of(self._address):
            client.flush()

    def stop(self) -> Deferred[None]:
        del _servers[self._address]
        for client in _clients_of(self._address):
            client.link_down()
            client.flush()
        return succeed(None)


class Client(BaseClient):
    def __init__(
        self, settings: Settings, reactor: IReactorTime, host: str, address: _Address
    ) -> None:
        super().__init__(settings, reactor, host, address[1])
        self.address = address
        self._delivery: IDelayedCall | None = None
        self._ended: Deferred[None] = Deferred()
        _clients.append(self)
        if address in _servers:
            self.link_up()

    def flush(self) -> None:
        server = _servers.get(self.address)
        if server is None or not self.pending:
            if self.closed:
                self.abort()
        elif not server.full and self._delivery is None:
            # On a later turn, so that a receiver never runs inside a send.
            self._delivery = self.reactor.callLater(0, self._deliver)

    def disconnect(self) -> Deferred[None]:
        self.flush()
        return self._ended

    def abort(self) -> None:
        if self._delivery is not None:
            self._delivery.cancel()
            self._delivery = None
        if self in _clients:
            _clients.remove(self)
            self._ended.callback(None)

    def _deliver(self) -> None:
        self._delivery = None
        server = _servers.get(self.address)
        if server is not None and not server.full:
            server.deliver(self.take())
        self.flush()
