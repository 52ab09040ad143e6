"""Finding the leading Nimbus, and calling it."""

import json
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from txstorm.cluster.storm.thrift import CallError, Refusal, ThriftError, connect
from txstorm.config import KIB
from txstorm.errors import ClusterError, ConfigError

SEEDS = "nimbus.seeds"
PORT = "nimbus.thrift.port"
LEADER_TIMEOUT = 10
CALL_TIMEOUT = 30
SUBMIT_TIMEOUT = 120  # A submission waits up to a minute for the other Nimbuses to copy it.
_CHUNK = 300 * KIB

Seed = tuple[str, int]


class Unavailable(ClusterError):
    """A Nimbus is away, or none leads. Trying again may help."""


class CallFailed(Unavailable):
    """Nimbus answered only that the call failed, which it also does if it no longer leads."""


def seeds_of(conf: Mapping[str, Any]) -> list[Seed]:
    """Each of `nimbus.seeds` is a host, or HOST:PORT."""
    names = conf.get(SEEDS) or ["localhost"]
    seeds = []
    for name in names if isinstance(names, list) else [names]:
        host, colon, port = str(name).rpartition(":")
        if not colon or (":" in host and not host.endswith("]")):
            host, port = str(name), str(conf.get(PORT) or 6627)
        if not host or not port.isdecimal() or not 0 < int(port) < 2**16:
            raise ConfigError(f"Nimbus cannot be at {host}:{port}: give HOST or HOST:PORT")
        seeds.append((host.strip("[]"), int(port)))
    return seeds


class Nimbus:
    """One Nimbus. Each call has a connection of its own, and fails with a `ClusterError`."""

    def __init__(self, host: str, port: int) -> None:
        self.address = host, port

    @classmethod
    def find(cls, seeds: list[Seed]) -> "Nimbus":
        problems, kind = [], ClusterError
        for host, port in seeds:
            try:
                with connect(host, port, LEADER_TIMEOUT) as call:
                    leader = call("getLeader")
                return cls(leader.host, leader.port)
            except Refusal as error:
                problem = f"it refuses us: {error}"
            except CallError as error:
                problem, kind = f"it names no leader ({error})", Unavailable
            except (ThriftError, ConnectionResetError, TimeoutError) as error:
                problem = (
                    f"it names no leader ({error}). It is not a Nimbus, or wants "
                    "SASL or TLS, which txstorm does not support"
                )
            except (OSError, UnicodeError) as error:
                problem = str(error)
            problems.append(f"\n  {host}:{port}: {problem}")
        raise kind(
            f"found no leading Nimbus; name one with --nimbus, or with {SEEDS} in "
            f"~/.storm/storm.yaml{''.join(problems)}"
        )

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
            with connect(*self.address, timeout) as call:
                yield call
        except Refusal as error:
            raise ClusterError(f"{where} refused: {error}") from None
        except CallError as error:
            raise CallFailed(f"{where} failed, and its log says why: {error}") from None
        except (OSError, ThriftError) as error:
            raise Unavailable(f"{where} did not answer: {error}") from None
