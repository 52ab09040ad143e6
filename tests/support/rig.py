"""Real workers on a fake clock, with no threads: the test steps their executors."""

from twisted.logger import formatEvent, globalLogPublisher

from txstorm import Bolt, Spout, Topology
from txstorm.plugins import local
from txstorm.testing.clock import FakeReactor
from txstorm.topology.layout import Layout
from txstorm.transport import TransportFactory
from txstorm.worker.assignment import Address, Assignment
from txstorm.worker.simulation import Simulation

DEADLINE = {"topology.message.timeout.secs": 30}
UNPACED = {"txstorm.queue.min.size": 2**30}  # Queues are at their full size from the start.


def topology(**specs):
    return type("Test", (Topology,), specs)


def source(rows, base=Spout, finish=True, **attributes):
    """A spout class that emits each of `rows` as its field `n`, with its index as the id."""

    class Source(base):
        outputs = ["n"]

        def initialize(self, conf, context):
            self.rows = enumerate(rows)

        def next_tuple(self):
            for index, row in self.rows:
                self.emit([row], tup_id=index if self.tracked else None)
                return
            if finish:
                self.finish()

    return type("Source", (Source,), {"tracked": True, **attributes})


def bolt(process, outputs=("n",), **attributes):
    return type("Step", (Bolt,), {"process": process, "outputs": outputs, **attributes})


def sink(seen, **attributes):
    """A bolt class that appends the first field of each tuple to `seen`."""
    return bolt(lambda self, tup: seen.append(tup.values[0]), (), **attributes)


def place(layout, *hands):
    """An assignment with a worker for each list of component names, on ports from 1."""
    return Assignment(
        1,
        {
            Address("127.0.0.1", port): [
                tasks for name in names for tasks in layout.components[name].executors
            ]
            for port, names in enumerate(hands, 1)
        },
    )


def make_context(conf):
    """The local transport on the rig's clock, through a filter that may lose messages."""
    rig = conf["rig"]

    class Context(local.Context):
        def connect(self, topology_id, host, port):
            client = super().connect(topology_id, host, port)
            send_batch = client.send_batch
            client.send_batch = lambda batch: send_batch(
                [message for message in batch if rig.passes(port, message)]
            )
            rig.clients.append(client)
            return client

    context = Context(rig.clock)
    context.prepare(conf)
    return context


class Rig(Simulation):
    """The harness's simulation, with workers that are placed by hand and faults to put in."""

    def __init__(self):
        super().__init__(FakeReactor())
        self.clients = []
        self.passes = lambda port, message: True
        self.paused = set()
        """The names of threaded components whose executors are not stepped."""
        self._events = []
        globalLogPublisher.addObserver(self._events.append)

    def make_context(self, conf):
        return TransportFactory.make_context(conf)

    def start(self, topology, *hands, conf=None, only=None):
        """Start a worker for each of `hands`, or one for everything."""
        ours = {"storm.messaging.transport": __name__, "rig": self, "topology.name": str(id(self))}
        self.layout = Layout(topology, ours | (conf or {}))
        self.assignment = place(self.layout, *(hands or [list(self.layout.components)]))
        for address in self.assignment.executors:
            if only is None or address.port in only:
                self.add_worker(address.port)
        self.settle()
        return self

    def add_worker(self, port, layout=None):
        return self.start_worker(layout or self.layout, Address("127.0.0.1", port), self.assignment)

    def kill(self, worker):
        """End a worker with no word to its peers."""
        self.workers.remove(worker)
        self.drivers = [one for one in self.drivers if one.executor not in worker._group.executors]
        worker._heartbeat.stop()
        worker._context.term()

    def step(self, driver):
        paused = driver.executor.component.name in self.paused and not driver.executor.stopping
        return not paused and super().step(driver)

    def advance(self, seconds, step=0.25):
        for _ in range(round(seconds / step)):
            self.clock.advance(step)
            self.settle()

    def finish(self, within=5):
        for _ in range(within * 100):
            if self.has_ended():
                return self
            self.advance(0.01, 0.01)
        raise AssertionError("the workers do not end")

    def close(self):
        globalLogPublisher.removeObserver(self._events.append)
        for worker in self.workers:
            worker._context.term()
        self.clock.advance(0)

    @property
    def log(self):
        return "\n".join(map(formatEvent, self._events))

    def _executors(self):
        return [driver.executor for driver in self.drivers]
