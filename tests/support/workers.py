"""Whole workers with their real threads, several to a process."""

from twisted.internet import reactor
from twisted.internet.defer import Deferred, gatherResults
from twisted.internet.task import deferLater
from twisted.trial.unittest import TestCase

from support.processes import PATIENCE, free_ports
from support.rig import place
from txstorm.topology.layout import Layout
from txstorm.worker.assignment import Address, Assignment
from txstorm.worker.monitoring.stats import Stats
from txstorm.worker.worker import Worker

STORM = {"txstorm.storm.protocol": True}
TINY = {"topology.transfer.buffer.size": 1, "topology.executor.receive.buffer.size": 1}


def addresses(count):
    return [Address("127.0.0.1", port) for port in free_ports(count)]


def place_at(layout, where, *hands, version=1):
    return Assignment(
        version, dict(zip(where, place(layout, *hands).executors.values(), strict=True))
    )


async def run_until_closed(worker):
    """`run` returns at the drain's deadline, when a busy machine may still be closing sockets."""
    await worker.run()
    await worker._context.term()


def run_all(workers):
    return gatherResults([Deferred.fromCoroutine(run_until_closed(each)) for each in workers])


class WorkersTestCase(TestCase):
    timeout = PATIENCE
    transport = "txstorm.plugins.netty.Context"

    def start(self, topology, *hands, conf=None):
        ours = {"storm.messaging.transport": self.transport, "topology.name": self.id()}
        layout = Layout(topology, ours | (conf or {}))
        hands = hands or [list(layout.components)]
        assignment = place_at(layout, addresses(len(hands)), *hands)
        self.workers = [Worker(reactor, layout, at, assignment) for at in assignment.executors]
        self.ended = run_all(self.workers)

    async def finish(self):
        await self.ended
        await deferLater(reactor, 0)  # A last ring of the doorbell may be on its way.
        self.assertEqual([worker.failure for worker in self.workers], [None] * len(self.workers))
        stats = Stats.total(worker.stats() for worker in self.workers)
        self.assertEqual((stats.dropped, stats.overall.failed), (0, 0))
        return stats

    async def until(self, condition):
        while not condition():
            await deferLater(reactor, 0.005)
