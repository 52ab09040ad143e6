"""One run of the workers, from their start to the verdict."""

import time
from dataclasses import dataclass

from chaos.faults import Faults
from chaos.ledger import PATHS, ROUTES, Ledger
from chaos.workers import Cluster
from twisted.internet.defer import CancelledError, Deferred
from twisted.internet.task import deferLater

TICK = 0.05
PATIENCE = 30  # Seconds that a route, or the workers' ending, may stand still.
# Stalled workers have filled their queues once all have run for this many ticks with no growth.
SETTLED = 20


@dataclass(frozen=True)
class Plan:
    name: str
    tuples: int
    """The least to send. More are ordered for as long as faults are owed."""
    faults: int = 0
    signals: int = 0
    longest_fault: float = 0
    acking: bool = False
    stalled: bool = False


class Hung(Exception):
    pass


class Run:
    def __init__(self, reactor, folder, plan, seed):
        self.plan = plan
        self.hang = None
        self._reactor = reactor
        self._ledger = Ledger(folder)
        conf = {"chaos.padding": 1000 if plan.stalled else 0}
        self._cluster = Cluster(reactor, folder, "Tracked" if plan.acking else "Untracked", conf)
        self.faults = Faults(reactor, self._cluster, self._ledger, plan, seed)
        self._series = []

    async def perform(self):
        began = time.monotonic()
        try:
            await (self._stall_sinks() if self.plan.stalled else self._inject_faults())
            await self._await_exits()
        except Hung as hang:
            self.hang = str(hang)
        finally:
            self.statuses = self._poll()
            for series in self._series:
                series.addErrback(lambda failure: failure.trap(CancelledError)).cancel()
            await self._cluster.close()
        for series in self._series:
            await series  # Raises if it had a fault of its own.
        self.seconds = time.monotonic() - began
        self.verdict = self._ledger.verdict()
        self.peak_rss = [worker.peak_rss for worker in self._cluster.workers]

    async def _inject_faults(self):
        """Keep the sources busy until the plan is met. The network's faults go on to the end."""
        plan = self.plan
        lead = 5_000 if plan.acking else 20_000  # Enough to keep the links full.
        self._ledger.order([lead] * len(ROUTES), final=False)
        self._cluster.start()
        signalling = Deferred.fromCoroutine(self.faults.on_processes())
        self._series += [signalling, *map(Deferred.fromCoroutine, self.faults.on_network())]
        async for arrivals in self._watch():
            counts = [arrived + lead for arrived in arrivals]
            struck = self.faults.hits.total() >= plan.faults
            final = struck and signalling.called and sum(counts) >= plan.tuples
            self._ledger.order(counts, final=final)
            if final:
                return
            if time.monotonic() - self.faults.struck_at > PATIENCE:
                raise Hung(f"no link recovered, to be struck again, for {PATIENCE} s")

    async def _stall_sinks(self):
        counts = [-(-self.plan.tuples // len(ROUTES))] * len(ROUTES)
        self._ledger.order(counts, final=False)
        self._ledger.gate.touch()
        self._cluster.start()
        peaks, steady, counted_at = None, 0, time.monotonic()
        async for _ in self._watch():
            before, peaks = peaks, [worker.peak_rss for worker in self._cluster.workers]
            if peaks != before:
                steady = 0
            elif min(map(self._ledger.last_pulse, PATHS)) > counted_at:
                steady, counted_at = steady + 1, time.monotonic()
            if steady == SETTLED:
                break
        self._ledger.gate.unlink()
        self._ledger.order(counts, final=True)

    async def _watch(self):
        """Yield each route's arrivals at every tick, while all routes move and all workers live."""
        arrivals, moved_at = self._ledger.arrivals(), [time.monotonic()] * len(ROUTES)
        while True:
            await deferLater(self._reactor, TICK)
            if any(status is not None for status in self._poll()):
                raise Hung("a worker ended before the input did")
            before, arrivals = arrivals, self._ledger.arrivals()
            for route, stops in enumerate(ROUTES):
                if arrivals[route] != before[route]:
                    moved_at[route] = time.monotonic()
                # Each kill may cost a route its replays too.
                elif time.monotonic() - max(moved_at[route], self.faults.killed_at) > PATIENCE:
                    raise Hung(f"nothing came by way of workers {stops} for {PATIENCE} s")
            yield arrivals

    async def _await_exits(self):
        arrivals, moved_at = None, time.monotonic()
        while None in self._poll():
            await deferLater(self._reactor, TICK)
            before, arrivals = arrivals, self._ledger.arrivals()
            if arrivals != before:
                moved_at = time.monotonic()
            elif time.monotonic() - moved_at > PATIENCE:
                raise Hung(f"the workers had not ended {PATIENCE} s after the last tuple came")

    def _poll(self):
        return [worker.poll() for worker in self._cluster.workers]
