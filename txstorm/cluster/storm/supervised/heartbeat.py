"""Tells Storm each second that a slot is alive, and which processes it has."""

import os
import socket
import sys
import threading
import time
import traceback
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from math import inf
from pathlib import Path
from typing import Any

from twisted.logger import Logger

from txstorm.cluster.storm import security
from txstorm.cluster.storm.manifest import with_passwords
from txstorm.cluster.storm.slot import Slot
from txstorm.cluster.storm.supervised.zookeeper import ClusterState
from txstorm.cluster.storm.thrift import Refusal, connect, storm
from txstorm.cluster.storm.thrift.transport import LoginError, Transport
from txstorm.errors import ConfigError, TxStormError

INTERVAL = 1.0
CALL_TIMEOUT = 2.0
_SEND = "sendSupervisorWorkerHeartbeat"

_log = Logger()


class Heartbeat:
    """Beats from a thread, so that a slow import does not get the worker killed.

    A thread would also beat for a worker whose reactor is stuck. So the main thread holds a lease,
    and the beats stop unless it calls `renew` in time.
    """

    def __init__(
        self, slot: Slot, conf: Mapping[str, Any], now: Callable[[], float] = time.monotonic
    ) -> None:
        self.executors: Sequence[range] = ()
        self._slot = slot
        self._conf = conf
        self._is_open = all(security.is_open(daemon, conf) for daemon in ("nimbus", "supervisor"))
        self._logins = _Logins(conf, {}) if self._is_open else None
        self._now = now
        self._renewed_until = inf
        self._trouble = ""

    def start(self) -> None:
        threading.Thread(target=self._beat_until_exit, name="heartbeat", daemon=True).start()

    def log_in(self, state: ClusterState) -> None:
        """On a secured cluster, only the file is written until this has found the credentials."""
        if not self._is_open:
            state.follow_credentials(self._use_credentials)

    def _use_credentials(self, credentials: Mapping[str, str]) -> None:
        self._logins = _Logins(self._conf, credentials)

    def renew(self, seconds: float) -> None:
        """Extend the main thread's lease to `seconds` from now."""
        self._renewed_until = self._now() + seconds

    def beat(self) -> None:
        trouble = self._try_to_beat()
        if trouble and trouble.partition("\n")[0] != self._trouble:
            _log.warn("{trouble}", trouble=trouble)
        elif self._trouble and not trouble:
            _log.info("Heartbeats reach the Supervisor again")
        self._trouble = trouble.partition("\n")[0]

    def _beat_until_exit(self) -> None:
        while True:
            self.beat()
            with suppress(OSError):  # The beat has complained of the folder.
                record_children(self._slot)
            time.sleep(INTERVAL)

    def _try_to_beat(self) -> str:
        if self._now() > self._renewed_until:
            frame = sys._current_frames().get(threading.main_thread().ident or 0)
            stack = "".join(traceback.format_stack(frame))
            return f"The main thread is stuck, so the Supervisor will restart the worker\n{stack}"
        try:
            self._slot.beat(self.executors)
        except OSError as error:
            return f"Cannot write the heartbeat: {error.strerror}"
        infos = [storm.ExecutorInfo(tasks[0], tasks[-1]) for tasks in self.executors]
        beat = storm.SupervisorWorkerHeartbeat(self._slot.topology_id, infos, int(time.time()))
        return self._send(beat, self._logins) if self._logins else ""

    def _send(self, beat: Any, logins: "_Logins") -> str:
        rejections: dict[str, str] = {}
        # This call only shows that the Supervisor is there to pass the file on.
        with logins.trying("supervisor", rejections):
            transport = logins.to("supervisor")
            # With TLS, a Supervisor listens only on the address of its node's name.
            host = socket.gethostname() if transport.is_tls else "127.0.0.1"
            _call((host, self._slot.supervisor_port), transport, _SEND, beat)
            return ""
        for seed in self._conf["nimbus.seeds"]:
            with logins.trying("nimbus", rejections):
                transport = logins.to("nimbus")
                port = self._conf[security.nimbus_port_key(self._conf)]
                leader = _call((seed, port), transport, "getLeader")
                _call(security.leader_address(leader, transport), transport, _SEND, beat)
                why = rejections.get("supervisor", "The Supervisor is out of reach")
                return f"{why}: beating to Nimbus instead"
        return ". ".join(rejections.values()) or "Both the Supervisor and Nimbus are out of reach"


class _Logins:
    """A transport to each daemon, for one issue of the topology's credentials."""

    def __init__(self, conf: Mapping[str, Any], credentials: Mapping[str, str]) -> None:
        self._conf = with_passwords(conf, credentials)
        self._credentials = credentials
        self._transports: dict[security.Daemon, Transport] = {}

    def to(self, daemon: security.Daemon) -> Transport:
        if daemon not in self._transports:
            self._transports[daemon] = security.transport_to(daemon, self._conf, self._credentials)
        return self._transports[daemon]

    @contextmanager
    def trying(self, daemon: security.Daemon, rejections: dict[str, str]) -> Iterator[None]:
        """Swallows a failure, and notes one that is more than the daemon's absence."""
        try:
            yield
        except (OSError, TxStormError) as error:
            self._transports.pop(daemon, None)  # A certificate's file may have been renewed.
            if isinstance(error, ConfigError | LoginError | Refusal):
                name = "Nimbus" if daemon == "nimbus" else "the Supervisor"
                rejections[daemon] = f"Cannot beat to {name}: {error}"


def _call(address: tuple[str, int], transport: Transport, name: str, *arguments: object) -> Any:
    with connect(*address, CALL_TIMEOUT, transport) as call:
        return call(name, *arguments)


def record_children(slot: Slot) -> None:
    """List the processes that components start, so that the Supervisor ends them with the worker.

    Those that have ended are taken off the list, since their pids will be reused.
    """
    listed = {path.name for path in slot.path("pids").iterdir()}
    running = set(_family(str(os.getpid())))
    for pid in running - listed:
        slot.path("pids", pid).touch()
    for pid in listed - running:
        slot.path("pids", pid).unlink()


def _family(pid: str) -> Iterator[str]:
    yield pid
    with suppress(OSError):  # It has just ended, or this is not Linux.
        for thread in list(Path("/proc", pid, "task").iterdir()):
            with suppress(OSError):
                for child in (thread / "children").read_text().split():
                    yield from _family(child)
