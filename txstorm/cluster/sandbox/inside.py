"""The first process in the sandbox's namespaces: it keeps the daemons up while a command runs."""

import json
import os
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from threading import Thread
from typing import Any

import msgspec

from txstorm.cluster.files import read_conf
from txstorm.cluster.outcome import FAILURE
from txstorm.cluster.sandbox.hosts import connect_hosts
from txstorm.cluster.sandbox.plan import ZOOKEEPER_PORT, Daemon, Plan
from txstorm.cluster.sandbox.secured import KDC_PORT
from txstorm.cluster.storm.client.nimbus import Nimbus
from txstorm.cluster.storm.security import transport_to
from txstorm.errors import ClusterError, TxStormError

START_TIMEOUT = 180
RESTART_DELAY = 1


def check_isolation() -> None:
    """Nimbus listens on every address, and runs the code of whoever reaches it."""
    if os.getpid() != 1:
        raise ClusterError("refusing to start Nimbus outside the namespaces of `txstorm sandbox`")
    # In a namespace that was just made, not even loopback is up.
    links = json.loads(subprocess.check_output(["ip", "-json", "link", "show"]))
    if any("UP" in link["flags"] for link in links):
        raise ClusterError("refusing to start Nimbus in a network namespace that is in use")


class Daemons:
    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self._running: dict[int, tuple[Daemon, subprocess.Popen[bytes]]] = {}

    def start_all(self) -> None:
        plan = self._plan
        if plan.security.kdc:
            self._start(plan.kdc())
            self._await("The KDC", lambda: _is_listening(KDC_PORT))
            subprocess.run(plan.security.log_in, check=True)
        self._start(plan.zookeeper())
        self._await("ZooKeeper", lambda: _is_listening(ZOOKEEPER_PORT))
        for daemon in plan.storm_daemons():
            self._start(daemon)
        self._await("Storm's daemons", lambda: _cluster_is_ready(plan))
        if plan.runs_ui:
            self._await("the UI", lambda: _is_listening(plan.ui_port))

    def restart(self, pid: int) -> None:
        """If `pid` was a daemon's. Storm's exit at any fault, and expect to be started again."""
        if pid in self._running:
            time.sleep(RESTART_DELAY)
            self._start(self._running.pop(pid)[0])

    def _start(self, daemon: Daemon) -> None:
        with daemon.log.open("ab") as log:
            process = subprocess.Popen(
                daemon.command,
                cwd=self._plan.folder,
                env=os.environ | daemon.variables,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        self._running[process.pid] = daemon, process
        daemon.pid_file.write_text(f"{process.pid}\n")

    def _await(self, what: str, is_ready: Callable[[], bool]) -> None:
        deadline = time.monotonic() + START_TIMEOUT
        while not is_ready():
            for daemon, process in self._running.values():
                if process.poll() is not None:
                    ending = "\n".join(daemon.log.read_text(errors="replace").splitlines()[-30:])
                    raise ClusterError(
                        f"{daemon.title} exited as it started. Its log ends:\n{ending}"
                    )
            if time.monotonic() > deadline:
                raise ClusterError(f"{what} did not start in {START_TIMEOUT} s: see --logs")
            time.sleep(0.2)


def _is_listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def _cluster_is_ready(plan: Plan) -> bool:
    login = plan.path("client", "storm.yaml")
    transport = transport_to("nimbus", read_conf(login) if login.exists() else {})
    try:
        cluster = Nimbus(*plan.seeds()[0], transport).call("getClusterInfo")
    except ClusterError:
        return False
    return (
        len(cluster.supervisors) == len(plan.names_of("supervisor"))
        and len(cluster.nimbuses) == len(plan.names_of("nimbus"))
        and any(nimbus.is_leader for nimbus in cluster.nimbuses)
    )


def _forward(forwarded: dict[int, int]) -> None:
    from twisted.internet import reactor as default_reactor
    from twisted.protocols.portforward import ProxyFactory

    reactor: Any = default_reactor
    for descriptor, port in forwarded.items():
        os.set_blocking(descriptor, False)
        reactor.adoptStreamPort(descriptor, socket.AF_INET, ProxyFactory("127.0.0.1", port))
    Thread(target=reactor.run, kwargs={"installSignalHandlers": False}, daemon=True).start()


def _run_command(plan: Plan, daemons: Daemons) -> int:
    signal.signal(signal.SIGINT, lambda *_: None)  # The command decides what Ctrl-C means.
    variables = {
        "STORM_HOME": plan.storm_home,
        "TXSTORM_SANDBOX": plan.folder,
        "TXSTORM_NIMBUS": ",".join(f"{name}:{port}" for name, port in plan.seeds()),
    }
    command = subprocess.Popen(plan.command, env=os.environ | variables)
    while True:
        pid, status = os.wait()  # Orphans come to us too, and the Supervisor counts zombies alive.
        if pid == command.pid:
            code = os.waitstatus_to_exitcode(status)
            return code if code >= 0 else 128 - code
        daemons.restart(pid)


def main(folder: str) -> int:
    try:
        check_isolation()
        plan = msgspec.json.decode(Path(folder, "plan.json").read_bytes(), type=Plan)
        connect_hosts(plan.hosts, plan.path())
        daemons = Daemons(plan)
        daemons.start_all()
        print(f"txstorm: the cluster is up, with its logs in {plan.path('logs')}", file=sys.stderr)
        if plan.forwarded:
            _forward(plan.forwarded)
            print(f"txstorm: its UI is at http://127.0.0.1:{plan.ui_port}/", file=sys.stderr)
        return _run_command(plan, daemons)
    except (TxStormError, OSError, subprocess.CalledProcessError) as error:
        print(f"txstorm: {error}", file=sys.stderr)
        return FAILURE
    except KeyboardInterrupt:
        return 128 + signal.SIGINT


if __name__ == "__main__":
    sys.exit(main(sys.argv[1]))
