"""Three `twistd storm-worker` processes, with a proxy on each path between them."""

import os
import re
import secrets
import socket
import subprocess
import sys
from pathlib import Path

import yaml
from chaos.ledger import PATHS, WORKERS

from txstorm.cli.wire.forwarding import Proxy
from txstorm.worker import Address

HOST = "127.0.0.1"
BIN = Path(sys.executable).parent
HERE = Path(__file__).resolve().parent
ENVIRONMENT = os.environ | {"PYTHONPATH": str(HERE.parent)}


def reserve_port():
    """A socket that refuses connections, and keeps its port for a listener that comes and goes."""
    holder = socket.socket()
    holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    holder.bind((HOST, 0))
    return holder


class Worker:
    def __init__(self, folder, index, topology):
        self.holder = reserve_port()
        self.port = self.holder.getsockname()[1]
        self.conf_file = folder / f"worker-{index}.yaml"
        self.log_file = folder / f"worker-{index}.log"
        self.peak_rss = 0
        self.process = None
        self._topology = topology

    def start(self):
        command = [BIN / "twistd", "-n", "--pidfile=", "storm-worker", "--port", str(self.port)]
        command += ["--topology", self._topology, "--config", self.conf_file]
        with self.log_file.open("ab") as log:
            self.process = subprocess.Popen(
                [*command, "--assignment", "assignment.yaml"],
                cwd=self.log_file.parent,
                env=ENVIRONMENT,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )

    def kill(self):
        process, self.process = self.process, None
        if process:
            process.kill()
            process.wait()

    def poll(self):
        """Note its peak memory, and return its status if it has ended by itself."""
        if self.process is None:
            return None
        if self.process.poll() is None:
            status = Path(f"/proc/{self.process.pid}/status").read_text()
            if peak := re.search(r"VmHWM:\s*(\d+) kB", status):
                self.peak_rss = max(self.peak_rss, int(peak[1]) * 1024)
        return self.process.returncode


class Cluster:
    def __init__(self, reactor, folder, topology_class, conf):
        topology = f"{HERE / 'topology.py'}:{topology_class}"
        self.workers = [Worker(folder, index, topology) for index in WORKERS]
        self._holders = {path: reserve_port() for path in PATHS}
        self.proxies = {
            path: Proxy(
                reactor, Address(*holder.getsockname()), Address(HOST, self.workers[path[1]].port)
            )
            for path, holder in self._holders.items()
        }
        conf = conf | {
            "storm.messaging.transport": "chaos.detour.Context",
            "storm.messaging.netty.authentication": True,
            "storm.zookeeper.topology.auth.payload": secrets.token_hex(16),
        }
        for index, worker in enumerate(self.workers):
            outbound = [proxy for path, proxy in self.proxies.items() if path[0] == index]
            detours = {proxy.target.port: proxy.address.port for proxy in outbound}
            worker.conf_file.write_text(yaml.safe_dump(conf | {"chaos.detours": detours}))
        # Executors are dealt out in turn, so each worker gets the same index of every component.
        addresses = [f"{HOST}:{worker.port}" for worker in self.workers]
        assign = [BIN / "txstorm", "assign", topology, *addresses]
        (folder / "assignment.yaml").write_bytes(subprocess.check_output(assign, env=ENVIRONMENT))

    def start(self):
        for worker in self.workers:
            worker.start()

    async def close(self):
        for worker in self.workers:
            worker.kill()
            worker.holder.close()
        for path, proxy in self.proxies.items():
            await proxy.close()
            self._holders[path].close()
