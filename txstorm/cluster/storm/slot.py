"""A Supervisor's slot: its folder, its heartbeat files, and its errors in Storm's UI.

service/boot.py uses this module to say in the UI that nothing else works. So it runs on Python 3.6,
with only the standard library, and writes the few bytes of Thrift and of ZooKeeper's protocol that
it needs.
"""

import gzip
import json
import os
import socket
import ssl
import struct
import sys
import time
import zlib
from base64 import b64encode
from collections.abc import Callable, Sequence
from hashlib import sha1
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import quote_plus

KEPT_BEATS = 60
MAX_ERROR_CHARACTERS = 20_000
ZOOKEEPER_TIMEOUT = 5
NODE_SETTINGS = "node.json"  # What node_settings.py found.

AUTH_SCHEME = "storm.zookeeper.topology.auth.scheme"
SUPER_ACL = "storm.zookeeper.superACL"
ZOOKEEPER_SSL = "storm.zookeeper.ssl."
ALL_PERMISSIONS = 31

_I32, _I64, _STRING, _STRUCT, _MAP, _LIST = 8, 10, 11, 12, 13, 15  # Thrift's types.
_CREATE, _SET_DATA, _AUTH, _CLOSE = 1, 5, 100, -11  # ZooKeeper's requests.
_AUTH_NUMBER = -4  # A login has this in place of a request's number.


class Slot(NamedTuple):
    """One port of a Supervisor, and the folder that it has made for the worker there."""

    folder: str
    topology_id: str
    node: str
    supervisor_port: int
    port: int

    def path(self, *parts: str) -> Path:
        return Path(self.folder, *parts)

    def read_conf(self) -> Any:
        """Nimbus's settings, overlaid with the topology's, and then with the node's own few."""
        packed = self.path("resources", "..", "stormconf.ser").read_bytes()
        conf, own = json.loads(gzip.decompress(packed)), self.path(NODE_SETTINGS)
        return {**conf, **json.loads(own.read_bytes())} if own.exists() else conf

    def record_pid(self) -> None:
        """The Supervisor signals only the processes that are listed."""
        self.path("pids", str(os.getpid())).touch()
        self.path("artifacts", "worker.pid").write_text(f"{os.getpid()}\n")

    def capture_output(self) -> None:
        """Send the standard streams to the file that Storm's UI links to."""
        with self.path("artifacts", "worker.log").open("ab") as log:
            os.dup2(log.fileno(), 1)
            os.dup2(log.fileno(), 2)

    def beat(self, executors: "Sequence[range]" = (), ahead: int = 0) -> None:
        """Tell the Supervisor, and through it Nimbus, that these executors are alive."""
        infos = [_struct((_I32, _i32(tasks[0])), (_I32, _i32(tasks[-1]))) for tasks in executors]
        now = int(time.time()) + ahead
        # Storm 2 requires the time as an i32 and Storm 3 as an i64, and each skips the other. A
        # Supervisor that finds only the wrong one halts, even if it was upgraded under this worker.
        beat = struct.pack(">bhq", _I64, 1, now) + _struct(
            (_I32, _time32(now)),
            (_STRING, _sized(self.topology_id)),
            (_LIST, bytes([_STRUCT]) + _i32(len(infos)) + b"".join(infos)),
            (_I32, _i32(self.port)),
        )
        kind = "org.apache.storm.generated.LSWorkerHeartbeat"
        part = _struct((_STRING, _sized(kind)), (_STRING, _sized(beat)))
        parts = bytes([_STRING, _STRUCT]) + _i32(1) + _sized("worker-heartbeat") + part

        folder = self.path("heartbeats")
        versions = sorted(int(path.stem) for path in folder.glob("*.version"))
        version = max(int(time.time() * 1000), max(versions, default=0) + 1)
        (folder / str(version)).write_bytes(_struct((_MAP, parts)))
        (folder / f"{version}.version").touch()
        for old in versions[:-KEPT_BEATS]:
            (folder / f"{old}.version").unlink()
            (folder / str(old)).unlink()

    def beat_for_start(self) -> None:
        """Any beat ends the Supervisor's time for starting. Dating it ahead keeps that time."""
        conf = self.read_conf()
        allowed = conf["supervisor.worker.start.timeout.secs"]
        self.beat(ahead=max(0, allowed - conf["supervisor.worker.timeout.secs"]))

    def errors_znode(self, component: str) -> str:
        # As Java's URLEncoder writes it.
        name = quote_plus(component, safe="*").replace("~", "%7E")
        return f"/errors/{self.topology_id}/{name}"

    def pack_error(self, text: str, host: str) -> bytes:
        if len(text) > MAX_ERROR_CHARACTERS:
            half = MAX_ERROR_CHARACTERS // 2
            text = f"{text[:half]}\n[see the worker's log for the rest]\n{text[-half:]}"
        now, port = _time32(int(time.time())), _i32(self.port)
        fields = (_STRING, _sized(text)), (_I32, now), (_STRING, _sized(host)), (_I32, port)
        return gzip.compress(_struct(*fields))


def _i32(number: int) -> bytes:
    return struct.pack(">i", number)


def _time32(seconds: int) -> bytes:
    """It wraps in 2038, as Java's does."""
    return struct.pack(">I", seconds % 2**32)


def _sized(data: "str | bytes") -> bytes:
    data = data.encode(errors="backslashreplace") if isinstance(data, str) else data
    return _i32(len(data)) + data


def _struct(*fields: "tuple[int, bytes]") -> bytes:
    """A Thrift struct, from the type and bytes of its fields 1, 2 and so on."""
    numbered = enumerate(fields, 1)
    return b"".join(struct.pack(">bh", kind, n) + data for n, (kind, data) in numbered) + b"\0"


def zookeeper_logins(conf: Any) -> "list[tuple[str, str]]":
    """The scheme and secret that Nimbus has let into the topology's znodes, if they are secured."""
    scheme = conf.get(AUTH_SCHEME)
    return [(scheme, conf["storm.zookeeper.topology.auth.payload"])] if scheme else []


def zookeeper_owners(conf: Any) -> "list[tuple[str, str]]":
    """The scheme and id of all who may use a worker's znodes: its topology, and the daemons.

    ZooKeeper's "whoever made it" would include a certificate, which topologies may share.
    """
    own = [(scheme, digest_id(payload)) for scheme, payload in zookeeper_logins(conf)]
    return [*own, conf[SUPER_ACL].partition(":")[::2]] if own else [("world", "anyone")]


def digest_id(payload: str) -> str:
    """How an ACL names whoever logs in with `payload`, which is USER:PASSWORD."""
    return payload.partition(":")[0] + ":" + b64encode(sha1(payload.encode()).digest()).decode()


def report_error(
    slot: Slot,
    component: str,
    text: str,
    host: "str | None" = None,
    wrap: "Callable[[socket.socket, str], socket.socket] | None" = None,
) -> None:
    """Show in Storm's UI why a slot cannot start, in place of what it said at its last try.

    `wrap` adds TLS, if ZooKeeper wants it. Without `wrap`, its stores must be PEM files.
    """
    conf = slot.read_conf()
    folder = conf["storm.zookeeper.root"].rstrip("/") + slot.errors_znode(component)
    # Storm keeps the ten errors with the highest numbers, and counts its own up from 0. A fixed
    # negative number gives each slot one entry, which never displaces one of Storm's.
    number = -zlib.crc32(f"{slot.node}:{slot.port}".encode())
    error = _sized(slot.pack_error(text, host or socket.gethostname()))
    owners = [_i32(ALL_PERMISSIONS) + _sized(a) + _sized(b) for a, b in zookeeper_owners(conf)]
    acl = _i32(len(owners)) + b"".join(owners)
    requests = [(_AUTH, _i32(0) + _sized(a) + _sized(b)) for a, b in zookeeper_logins(conf)]
    requests.append((_CREATE, _sized(folder) + _sized(b"") + acl + _i32(0)))
    for path in f"{folder}/e{number}", f"{folder}-last-error":
        requests.append((_CREATE, _sized(path) + error + acl + _i32(0)))
        requests.append((_SET_DATA, _sized(path) + error + _i32(-1)))  # It may have existed.
    for server in conf["storm.zookeeper.servers"]:
        try:
            address = server, conf["storm.zookeeper.port"]
            with socket.create_connection(address, ZOOKEEPER_TIMEOUT) as plain:
                link = wrap(plain, server) if wrap else _wrap_by_pem(plain, server, conf)
                return _tell_zookeeper(link, requests)
        except Exception as failure:  # The error that it was to show matters more.
            print(
                f"txstorm: cannot tell ZooKeeper at {server} of an error: {failure}",
                file=sys.stderr,
            )


def _wrap_by_pem(link: socket.socket, host: str, conf: Any) -> socket.socket:
    if not conf.get(ZOOKEEPER_SSL + "enable"):
        return link
    context = ssl.create_default_context(cafile=conf[ZOOKEEPER_SSL + "truststore.path"])
    context.check_hostname = conf.get(ZOOKEEPER_SSL + "hostnameVerification") is not False
    password = conf.get(ZOOKEEPER_SSL + "keystore.password") or ""
    context.load_cert_chain(conf[ZOOKEEPER_SSL + "keystore.path"], password=password)
    return context.wrap_socket(link, server_hostname=host)


def _tell_zookeeper(link: socket.socket, requests: "list[tuple[int, bytes]]") -> None:
    frames = [struct.pack(">iqiq", 0, 0, ZOOKEEPER_TIMEOUT * 1000, 0) + _sized(bytes(16))]
    for number, (kind, body) in enumerate([*requests, (_CLOSE, b"")], 1):
        frames.append(_i32(_AUTH_NUMBER if kind == _AUTH else number) + _i32(kind) + body)
    with link, link.makefile("rb") as reply:
        for frame in frames:
            link.sendall(_sized(frame))
            size = int.from_bytes(reply.read(4), "big")
            if not 0 < size < 2**16 or len(reply.read(size)) < size:
                raise ConnectionError("it did not answer")
