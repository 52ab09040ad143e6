"""Finding the leading Nimbus, and calling it."""

import json
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from txstorm.cluster.storm.security import leader_address, nimbus_port_key, uses_tls
from txstorm.cluster.storm.thrift import CallError, Refusal, ThriftError, connect
from txstorm.cluster.storm.thrift.transport import OPEN, LoginError, Transport
from txstorm.config import KIB
from txstorm.errors import ClusterError, ConfigError

SEEDS = "nimbus.seeds"
LEADER_TIMEOUT = 10
CALL_TIMEOUT = 30
SUBMIT_TIMEOUT = 120  # A submission waits up to a minute for the other Nimbuses to copy it.
_CHUNK = 300 * KIB

Seed = tuple[str, int]


class Unavailable(ClusterError):
    """A Nimbus is away, or none leads. Trying again may help."""


class CallFailed(Unavailable):
    """Nimbus answered only that the call failed, which it also does if it no longer leads."""


class Refused(ClusterError):
    """Nimbus answered with a reason, such as a name that is in use."""


def seeds_of(conf: Mapping[str, Any]) -> list[Seed]:
    """Each of `nimbus.seeds` is a host, or HOST:PORT."""
    names = conf.get(SEEDS) or ["localhost"]
    seeds = []
    for name in names if isinstance(names, list) else [names]:
        host, colon, port = str(name).rpartition(":")
        if not colon or (":" in host and not host.endswith("]")):
            host, port = str(name), str(_default_port(conf))
        if not host or not port.isdecimal() or not 0 < int(port) < 2**16:
            raise ConfigError(f"Nimbus cannot be at {host}:{port}: give HOST or HOST:PORT")
        seeds.append((host.strip("[]"), int(port)))
    return seeds


def _default_port(conf: Mapping[str, Any]) -> object:
    key = nimbus_port_key(conf)
    if not conf.get(key) and uses_tls("nimbus", conf):
        raise ConfigError(f"Nimbus has no usual port for TLS: set {key}, or give HOST:PORT")
    return conf.get(key) or 6627


class Nimbus:
    """One Nimbus. Each call has a connection of its own, and fails with a `ClusterError`."""

    def __init__(self, host: str, port: int, transport: Transport = OPEN) -> None:
        self.address = host, port
        self._transport = transport

    @classmethod
    def find(cls, seeds: list[Seed], transport: Transport = OPEN) -> "Nimbus":
        problems, kind = [], ClusterError
        rejections: list[ClusterError] = []
        for host, port in seeds:
            failed = f"cannot log in to Nimbus at {host}:{port}"
            try:
                with connect(host, port, LEADER_TIMEOUT, transport) as call:
                    leader = call("getLeader")
                return cls(*leader_address(leader, transport), transport)
            except LoginError as error:
                rejections.append(LoginError(f"{failed}: {error}"))
                problem = str(error)
            except Refusal as error:
                problem = f"it refuses us: {error}"
            except CallError as error:
                problem, kind = f"it names no leader ({error})", Unavailable
            except (ThriftError, ConnectionResetError, TimeoutError) as error:
                if transport is not OPEN and not isinstance(error, TimeoutError):
                    # Java may hang up in place of a reason. But so does a Nimbus that dies.
                    rejections.append(ClusterError(f"{failed}: {error}"))
                problem = (
                    f"it names no leader ({error}). It is not a Nimbus, or needs "
                    "another storm.thrift.transport or nimbus.thrift.client.use.tls"
                )
            except (OSError, UnicodeError) as error:
                problem = str(error)
            problems.append(f"\n  {host}:{port}: {problem}")
        if rejections and kind is not Unavailable:
            raise rejections[0]
        raise kind(
            f"found no leading Nimbus; name one with --nimbus, or with {SEEDS} in "
            f"~/.storm/storm.yaml{''.join(problems)}"
        )

    def check_leads(self) -> None:
        """One that has restarted is named as the leader until its old ZooKeeper session expires."""
        if not any(one.is_leader for one in self.call("getClusterInfo").nimbuses):
            raise Unavailable("Nimbus at {}:{} is not leading yet".format(*self.address))

    def conf(self) -> dict[str, Any]:
        return dict(json.loads(self.call("getNimbusConf")))

    def call(self, method: str, *arguments: object) -> Any:
        timeout = SUBMIT_TIMEOUT if method == "submitTopologyWithOpts" else CALL_TIMEOUT
        with self._connection(timeout) as call:
            return call(method, *arguments)

    def upload(self, archive: Path, on_progress: Callable[[int], None]) -> str:
        """Returns where Nimbus put it."""
        with self._connection() as call, archive.open("rb") as file:
            location: str = call("beginFileUpload")
            while chunk := file.read(_CHUNK):
                call("uploadChunk", location, chunk)
                on_progress(file.tell())
            call("finishFileUpload", location)
        return location

    def summary_of(self, name: str) -> Any:
        """The topology's `TopologySummary`."""
        running = {topology.name: topology for topology in self.call("getClusterInfo").topologies}
        if name not in running:
            others = ", ".join(sorted(running)) or "none"
            raise ClusterError(f"there is no topology {name!r}; the cluster has {others}")
        return running[name]

    @contextmanager
    def _connection(self, timeout: float = CALL_TIMEOUT) -> Iterator[Callable[..., Any]]:
        where = "Nimbus at {}:{}".format(*self.address)
        try:
            with connect(*self.address, timeout, self._transport) as call:
                yield call
        except LoginError as error:
            raise LoginError(f"cannot log in to {where}: {error}") from None
        except Refusal as error:
            raise Refused(f"{where} refused: {error}") from None
        except CallError as error:
            raise CallFailed(f"{where} failed, and its log says why: {error}") from None
        except (OSError, ThriftError) as error:
            raise Unavailable(f"{where} did not answer: {error}") from None
