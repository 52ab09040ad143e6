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

from txstorm.cluster.outcome import FAILURE
from txstorm.cluster.sandbox.plan import NIMBUS_PORT, ZOOKEEPER_PORT, Plan
from txstorm.cluster.storm.client.nimbus import Nimbus
from txstorm.errors import ClusterError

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
        self._commands = plan.daemons()
        self._running: dict[int, tuple[str, subprocess.Popen[bytes]]] = {}
        self._environment = os.environ | {
            "STORM_CONF_DIR": str(plan.path("conf")),
            "PYTHONDONTWRITEBYTECODE": "",  # Or every worker would compile Twisted afresh.
            # As on a real node, `python3` is a plain interpreter, with none of our packages.
            "PATH": os.pathsep.join([str(Path(sys.base_prefix, "bin")), *os.get_exec_path()]),
        }

    def start_all(self) -> None:
        self._start("zookeeper")
        self._await("ZooKeeper", lambda: _is_listening(ZOOKEEPER_PORT))
        for name in self._commands.keys() - {"zookeeper"}:
            self._start(name)
        self._await("Nimbus and the Supervisor", _cluster_is_ready)
        if "ui" in self._commands:
            self._await("the UI", lambda: _is_listening(self._plan.ui_port))

    def restart(self, pid: int) -> None:
        """If `pid` was a daemon's. Storm's exit at any fault, and expect to be started again."""
        if pid in self._running:
            time.sleep(RESTART_DELAY)
            self._start(self._running.pop(pid)[0])

    def _start(self, name: str) -> None:
        with self._plan.path("logs", f"{name}.log").open("ab") as log:
            process = subprocess.Popen(
                self._commands[name],
                cwd=self._plan.folder,
                env=self._environment,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        self._running[process.pid] = name, process
        self._plan.path(f"{name}.pid").write_text(f"{process.pid}\n")

    def _await(self, what: str, is_ready: Callable[[], bool]) -> None:
        deadline = time.monotonic() + START_TIMEOUT
        while not is_ready():
            for name, process in self._running.values():
                if process.poll() is not None:
                    log = self._plan.path("logs", f"{name}.log").read_text(errors="replace")
                    ending = "\n".join(log.splitlines()[-30:])
                    raise ClusterError(f"{name} exited as it started. Its log ends:\n{ending}")
            if time.monotonic() > deadline:
                raise ClusterError(f"{what} did not start in {START_TIMEOUT} s: see --logs")
            time.sleep(0.2)


def _is_listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def _cluster_is_ready() -> bool:
    try:
        cluster = Nimbus("127.0.0.1", NIMBUS_PORT).call("getClusterInfo")
    except ClusterError:
        return False
    return bool(cluster.supervisors) and any(nimbus.is_leader for nimbus in cluster.nimbuses)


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
        "TXSTORM_NIMBUS": f"127.0.0.1:{NIMBUS_PORT}",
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
        subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
        plan = msgspec.json.decode(Path(folder, "plan.json").read_bytes(), type=Plan)
        daemons = Daemons(plan)
        daemons.start_all()
        print(f"txstorm: the cluster is up, with its logs in {plan.path('logs')}", file=sys.stderr)
        if plan.forwarded:
            _forward(plan.forwarded)
            print(f"txstorm: its UI is at http://127.0.0.1:{plan.ui_port}/", file=sys.stderr)
        return _run_command(plan, daemons)
    except (ClusterError, OSError) as error:
        print(f"txstorm: {error}", file=sys.stderr)
        return FAILURE
    except KeyboardInterrupt:
        return 128 + signal.SIGINT


if __name__ == "__main__":
    sys.exit(main(sys.argv[1]))
