"""A sandbox of three nodes, and what can go wrong between its hosts."""

import os
import signal
import subprocess
from contextlib import contextmanager, suppress

from storm_cluster.harness import Cluster, build_jar, until

NODES = {"node1", "node2", "node3"}
NODES_ADDRESSES = "10.77.0.96/27"
NO_TIMEOUT = "-o", "topology.message.timeout.secs=null"  # So only a known loss is replayed.


def submit_python(cluster, flow, *options):
    """Returns the workers' pids."""
    cluster.txstorm(*flow.submit("--workers=3", *NO_TIMEOUT, *options))
    return flow.send()


def submit_mixed(cluster, flow):
    patient = "-o", "topology.worker.timeout.secs=70"  # JVMs start slowly on a busy machine.
    jar = build_jar(cluster.folder / "classes")
    cluster.txstorm(*flow.submit("--jar", jar, "--insecure", *patient, job="relayed.py"))
    return flow.send()


class Nodes(Cluster):
    def __init__(self, folder):
        super().__init__(folder)
        self.nimbus = self.leader

    def nodes_up(self):
        return {one.host for one in self.nimbus.call("getClusterInfo").supervisors}

    def nodes_of(self, name, *components):
        executors = self.info(name).executors
        return {one.host for one in executors if not components or one.component_id in components}

    def node_of(self, pid):
        (node,) = (node for node in NODES if pid in self.workers_left(node))
        return node

    def leading_host(self):
        return self.nimbus.call("getLeader").host

    def signal(self, daemon, host, number):
        os.kill(self.pid_of(daemon, host), number)

    @contextmanager
    def cut_off(self, node):
        """Its processes run on, and no packet passes."""
        subprocess.run(["ip", "link", "set", node, "down"], check=True)
        try:
            yield
        finally:
            subprocess.run(["ip", "link", "set", node, "up"], check=True)

    @contextmanager
    def lost(self, node):
        """As at a power cut, no peer is told. The node then comes back with a new Supervisor."""
        with self.cut_off(node):
            self.signal("supervisor", node, signal.SIGSTOP)  # A dead one would be restarted.
            for pid in self.workers_left(node):
                with suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGKILL)
            try:
                yield
            finally:
                self.signal("supervisor", node, signal.SIGKILL)

    @contextmanager
    def _unreachable(self, addresses, *on_host):
        route = *on_host, "ip", "route"
        subprocess.run([*route, "add", "blackhole", addresses], check=True)
        try:
            yield
        finally:
            subprocess.run([*route, "delete", "blackhole", addresses], check=True)

    def walled_in(self, node):
        """It reaches Nimbus and ZooKeeper, but no other node."""
        return self._unreachable(NODES_ADDRESSES, "nsenter", f"--net={self.sandbox / node}/net")

    def without_zookeeper(self):
        """The nodes reach each other, but not the host of ZooKeeper and the first Nimbus."""
        return self._unreachable(NODES_ADDRESSES)

    def await_nodes(self):
        until(lambda: self.nodes_up() == NODES, self.nodes_up)
