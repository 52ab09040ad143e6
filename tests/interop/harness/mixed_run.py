"""A topology of which a real txstorm worker runs one part, and the Java peer plays the other."""

import inspect
import json
import re
import signal

from interop.harness.network import HOST, new_port
from interop.harness.their_topology import TheirTopology
from support.processes import until
from txstorm.topology.layout import Layout


class MixedRun:
    def __init__(self, shell, jvm, theirs, topology, played, conf=()):
        """`played` names the components that the assignment places at the JVM's address."""
        conf = {
            "topology.name": "interop",
            "topology.acker.executors": 1,
            "txstorm.storm.version": jvm.version,
            "txstorm.storm.protocol": True,
            "txstorm.drain.timeout.secs": 3,  # A drain waits it out while the JVM is linked.
        } | dict(conf)
        layout = Layout(topology, conf)
        self.storm = TheirTopology(jvm, layout)
        self.tasks = self.storm.tasks
        self.server = theirs.server(conf)
        self.port = new_port()

        hands = {self.port: [], self.server.port: []}
        for name, component in layout.components.items():
            hand = hands[self.server.port if name in played else self.port]
            hand += [(tasks[0], tasks[-1]) for tasks in component.executors]
        workers = {f"{HOST}:{port}": hand for port, hand in hands.items()}
        shell.write("assignment.yaml", json.dumps({"version": 1, "workers": workers}))
        shell.write("storm.yaml", json.dumps(conf))
        self.worker = shell.worker(inspect.getfile(topology), self.port, "--config", "storm.yaml")

        self.client = theirs.client(self.port, conf)
        until(self.client.is_ready, lambda: self.log)

    @property
    def log(self):
        return self.worker.out + self.worker.err

    def send(self, addressed):
        """Send pairs of a task and a `StormTuple`, through Storm's serializer and client."""
        payloads = self.storm.serialize([tup for _, tup in addressed])
        self.client.send(list(zip([task for task, _ in addressed], payloads, strict=True)))

    def take(self, count):
        """Receive such pairs, through Storm's server and deserializer."""
        return self.decode(self.server.take(count))

    def decode(self, messages):
        tuples = self.storm.deserialize([payload for _, payload in messages])
        return list(zip([task for task, _ in messages], tuples, strict=True))

    def stop(self, after_failures=False):
        """The worker must have had no complaint, and sent nothing that the test did not take.

        A tree that fails is logged, and the acks for the rest of it may come at any time.
        """
        self.worker.popen.terminate()
        assert self.worker.wait().status == -signal.SIGTERM
        warnings = re.findall(r"#(?:warn|error|critical)\] (.*)", self.log)
        if after_failures:
            assert [each for each in warnings if "failed for good" not in each] == []
        else:
            assert warnings == []
            assert self.server.poll(1) == []
