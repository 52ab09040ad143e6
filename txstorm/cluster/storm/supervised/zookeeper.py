"""What one slot reads and writes in Storm's ZooKeeper."""

import logging
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from socket import socket
from typing import Any, NamedTuple, Self

from kazoo.client import KazooClient, KazooState
from kazoo.exceptions import KazooException, NodeExistsError, NoNodeError
from kazoo.handlers.threading import KazooTimeoutError, SequentialThreadingHandler
from kazoo.retry import KazooRetry
from kazoo.security import ACL, Id
from twisted.logger import Logger

from txstorm.cluster.storm.security import transport_to_zookeeper
from txstorm.cluster.storm.slot import (
    ALL_PERMISSIONS,
    Slot,
    report_error,
    zookeeper_logins,
    zookeeper_owners,
)
from txstorm.cluster.storm.thrift import ThriftError, pack, storm, unpack
from txstorm.cluster.storm.thrift.transport import LoginError, Transport
from txstorm.errors import AssignmentError
from txstorm.worker import Address, Assignment

KEPT_ERRORS = 10
MAX_RETRY_DELAY = 2.0
ZOOKEEPER_ERRORS = (KazooException, ThriftError)

_log = Logger()


class Placement(NamedTuple):
    assignment: Assignment  # Not yet checked: Nimbus leaves tasks out when it has no room for them.
    address: Address  # The slot's own.

    @property
    def executors(self) -> list[range]:
        return list(self.assignment.executors[self.address])


def report_start_error(slot: Slot, component: str, text: str, host: str | None) -> None:
    """`report_error`, with any kind of store for TLS."""

    def wrap(link: socket, server: str) -> socket:
        return transport_to_zookeeper(slot.read_conf()).wrap(link, server)

    report_error(slot, component, text, host, wrap)


class _Handler(SequentialThreadingHandler):  # type: ignore[misc]
    """kazoo's own TLS would read only PEM, and would trust the system's authorities as well."""

    def __init__(self, transport: Transport) -> None:
        super().__init__()
        self._transport = transport
        self.tls_failure = ""

    def create_connection(self, *arguments: Any, **options: Any) -> Any:
        link = super().create_connection(*arguments, **options)
        try:
            return self._transport.wrap(link, options.get("hostname") or link.getpeername()[0])
        except (LoginError, OSError) as error:
            if self.tls_failure != str(error):
                _log.warn("Cannot log in to ZooKeeper: {error}", error=error)
            self.tls_failure = str(error)
            raise ConnectionError from None  # kazoo then tries the next server.


class ClusterState:
    """Each call blocks, even for a whole outage, and may raise one of `ZOOKEEPER_ERRORS`."""

    def __init__(self, client: Any, slot: Slot) -> None:
        self._client = client
        self.slot = slot
        self._on_change: Callable[[], object] = lambda: None
        self._credentials = f"/credentials/{slot.topology_id}"
        # Nimbus deletes this folder with the topology, and reads only its workers' znodes in it.
        self._beats = f"/workerbeats/{slot.topology_id}"
        self._statistics = f"{self._beats}/{slot.node}-{slot.port}"

    @classmethod
    def connect(cls, slot: Slot, conf: Mapping[str, Any]) -> Self:
        servers, port = conf["storm.zookeeper.servers"], conf["storm.zookeeper.port"]
        hosts = ",".join(str(Address(host, port)) for host in servers)
        logging.getLogger("kazoo").setLevel(logging.ERROR)  # It warns of each attempt.
        handler = _Handler(transport_to_zookeeper(conf))
        client = KazooClient(
            hosts + conf["storm.zookeeper.root"].rstrip("/"),
            timeout=conf["storm.zookeeper.session.timeout"] / 1000,
            connection_retry=KazooRetry(max_tries=-1, max_delay=MAX_RETRY_DELAY),
            handler=handler,
            auth_data=zookeeper_logins(conf),
            default_acl=[ACL(ALL_PERMISSIONS, Id(*owner)) for owner in zookeeper_owners(conf)],
        )
        try:
            client.start(conf["storm.zookeeper.connection.timeout"] / 1000)
        except KazooTimeoutError:
            if failure := handler.tls_failure:
                raise AssignmentError(f"cannot log in to ZooKeeper at {hosts}: {failure}") from None
            raise AssignmentError(
                f"cannot reach ZooKeeper at {hosts}: check that it is up, and the "
                "storm.zookeeper.servers in this node's storm.yaml"
            ) from None
        return cls(client, slot)

    def close(self) -> None:
        self._client.stop()
        self._client.close()

    def watch(self, on_change: Callable[[], object]) -> None:
        """Call `on_change`, on some thread, when what `read_placement` last gave may be stale."""
        self._on_change = on_change
        self._client.add_listener(self._notice_connection)

    def read_placement(self) -> Placement | None:
        """None if the topology has nothing in this slot."""
        slot = self.slot
        base = self._read(f"/storms/{slot.topology_id}", storm.StormBase, self._notice_change)
        try:
            data, status = self._client.get(f"/assignments/{slot.topology_id}", self._notice_change)
        except NoNodeError:
            return None
        found = unpack(storm.Assignment, data)
        executors: dict[Address, list[range]] = {}
        ours = None
        try:
            for (first, last), at in sorted((found.executor_node_port or {}).items()):
                address = Address(found.node_host[at.node], at.port[0])
                executors.setdefault(address, []).append(range(first, last + 1))
                if (at.node, address.port) == (slot.node, slot.port):
                    ours = address
        except (LookupError, TypeError, ValueError) as error:
            raise ThriftError(f"the assignment is not complete: {error!r}") from None
        active = base is not None and base.status == storm.TopologyStatus.ACTIVE
        return ours and Placement(Assignment(status.version + 1, executors, active), ours)

    def read_credentials(self) -> dict[str, str]:
        credentials = self._read(self._credentials, storm.Credentials)
        return (credentials and credentials.creds) or {}

    def follow_credentials(self, on_credentials: Callable[[dict[str, str]], object]) -> None:
        """Call `on_credentials` now, and on some thread whenever Nimbus renews them."""

        def notice(data: bytes | None, status: object) -> None:
            on_credentials((data and unpack(storm.Credentials, data).creds) or {})

        self._client.DataWatch(self._credentials, notice)

    def read_statistics(self) -> Any:
        return self._read(self._statistics, storm.ClusterWorkerHeartbeat)

    def write_statistics(self, heartbeat: Any) -> None:
        self._write(self._statistics, pack(heartbeat))

    def delete_statistics(self) -> None:
        with suppress(NoNodeError):
            self._client.delete(self._statistics)

    def report_errors(self, component: str, texts: Sequence[str], host: str) -> None:
        folder = self.slot.errors_znode(component)
        errors = [self.slot.pack_error(text, host) for text in texts]
        with suppress(NodeExistsError):
            self._client.create(folder)
        for error in errors:
            self._client.create(f"{folder}/e", error, sequence=True)
        self._write(f"{folder}-last-error", errors[-1])
        names = sorted(self._client.get_children(folder), key=lambda name: int(name[1:]))
        for name in names[:-KEPT_ERRORS]:
            with suppress(NoNodeError):  # Another worker was quicker.
                self._client.delete(f"{folder}/{name}")

    def note_start(self, executors: Sequence[range]) -> bool:
        """Mark the executors as started. Return whether any ran before, and so has lost work."""
        again = self.was_cut_short(executors)
        for path in self._start_marks(executors):
            self._write(path, b"")
        return again

    def note_end(self, executors: Sequence[range]) -> None:
        """Unmark the executors, which have seen the end of the input and have cleaned up."""
        for path in self._start_marks(executors):
            with suppress(NoNodeError):
                self._client.delete(path)

    def was_cut_short(self, executors: Sequence[range]) -> bool:
        return any(map(self._client.exists, self._start_marks(executors)))

    def mark_finished(self) -> None:
        self._write(f"{self._beats}/txstorm-finished", b"")

    def is_finished(self) -> bool:
        return bool(self._client.exists(f"{self._beats}/txstorm-finished"))

    def _start_marks(self, executors: Sequence[range]) -> list[str]:
        return [f"{self._beats}/txstorm-started-{tasks[0]}" for tasks in executors]

    def _read(self, path: str, kind: Any, watch: Callable[[object], None] | None = None) -> Any:
        try:
            return unpack(kind, self._client.get(path, watch)[0])
        except NoNodeError:
            return None

    def _write(self, path: str, data: bytes) -> None:
        """Parent znodes are never made here, so that a killed topology leaves nothing behind."""
        try:
            self._client.set(path, data)
        except NoNodeError:
            try:
                self._client.create(path, data)
            except NodeExistsError:
                self._client.set(path, data)

    def _notice_change(self, event: object) -> None:
        self._on_change()

    def _notice_connection(self, state: str) -> None:
        if state == KazooState.CONNECTED:
            _log.info("ZooKeeper is back")
            self._on_change()
        elif state == KazooState.SUSPENDED:
            _log.warn("ZooKeeper is out of reach: carrying on with the last assignment")
