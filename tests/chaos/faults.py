"""Seeded series of faults: one for each pair of workers, and one for the processes."""

import signal
import time
from collections import Counter, defaultdict
from itertools import combinations
from random import Random

from chaos.ledger import PATHS, WORKERS
from twisted.internet.task import deferLater

POLL_INTERVAL = 0.01
LONGEST_CALM = 3
UNMEASURED_CALM = 2  # While workers start or end, no pulse says when a link is back.
BURSTS = [1, 1, 2, 3]  # A burst's later faults strike a link that is still recovering.


def deal(random, cards):
    """Shuffle again and again, so that even a short run sees every card."""
    while True:
        yield from random.sample(cards, len(cards))


class Faults:
    def __init__(self, reactor, cluster, ledger, plan, seed):
        self.hits = Counter()
        """The faults that struck a live connection, by kind."""
        self.signals = Counter()
        self.killed_at = 0
        self.recoveries = defaultdict(list)
        """Seconds from the end of a burst to a fresh pulse both ways, by its faults' kinds."""
        self._reactor = reactor
        self._cluster = cluster
        self._ledger = ledger
        self._seed = seed
        self._plan = plan
        self._began = self.struck_at = time.monotonic()

    def on_network(self):
        return [self._harass_pair(pair) for pair in combinations(WORKERS, 2)]

    async def on_processes(self):
        random = Random(f"{self._seed} processes")
        victims, kinds = deal(random, WORKERS), deal(random, [self._kill, self._freeze])
        for _ in range(self._plan.signals):
            await self._flow(PATHS, time.monotonic())
            await self._sleep(random.uniform(0.2, 1))
            victim, kind = next(victims), next(kinds)
            self._note(f"{kind.__name__[1:]} {victim}")
            await kind(self._cluster.workers[victim], random.uniform(0, self._plan.longest_fault))
        await self._flow(PATHS, time.monotonic())

    async def _kill(self, worker, seconds):
        worker.kill()
        self.killed_at = time.monotonic()
        await self._sleep(seconds / 2)
        worker.start()
        self.signals["SIGKILL"] += 1

    async def _freeze(self, worker, seconds):
        worker.process.send_signal(signal.SIGSTOP)
        await self._sleep(seconds)
        worker.process.send_signal(signal.SIGCONT)
        self.signals["SIGSTOP"] += 1

    async def _harass_pair(self, pair):
        """From before the workers start until it is cancelled, after they have ended."""
        random = Random(f"{self._seed} {pair}")
        paths = [pair, pair[::-1]]
        kinds = deal(
            random,
            [self._reset, self._cut, self._stall, self._half_open, self._refusal, self._silence],
        )
        while True:
            struck = []
            for _ in range(random.choice(BURSTS)):
                await self._sleep(random.uniform(0, 0.15))
                chosen = random.sample(paths, random.choice([1, 2]))
                struck.append(await self._strike(chosen, next(kinds), random.random()))
            returned = time.monotonic()
            started = all(map(self._ledger.last_pulse, PATHS))
            if started and await self._flow(paths, returned):
                self.recoveries[", ".join(struck)].append(time.monotonic() - returned)
                self._note(f"{pair} flows after {time.monotonic() - returned:.2f} s")
                await self._calm(len(struck))
            else:
                await self._sleep(UNMEASURED_CALM)

    async def _strike(self, paths, fault, share):
        """Strike a live connection on the first path, or for an outage, all of `paths`.

        Return once they are whole again.
        """
        proxies = [self._cluster.proxies[path] for path in paths]
        while not (live := proxies[0].live()):
            await self._sleep(POLL_INTERVAL)
        kind = fault.__name__[1:].replace("_", "-")
        self._note(f"{kind} {paths} {share:.2f}")
        if await fault(proxies, live[-1], share):
            self.hits[kind] += 1
            self.struck_at = time.monotonic()
        return kind

    async def _reset(self, proxies, connection, share):
        connection.reset()
        return True

    async def _cut(self, proxies, connection, share):
        connection.cut_next(share)
        while connection.is_live:
            await self._sleep(POLL_INTERVAL)
        return connection.client.swallowing

    async def _stall(self, proxies, connection, share):
        connection.stall()
        await self._last(share)
        connection.resume()
        return True

    async def _half_open(self, proxies, connection, share):
        choices = [connection.ends, connection.ends, [connection.client], [connection.server]]
        connection.swallow(*choices[int(share * len(choices))])
        return True

    async def _refusal(self, proxies, connection, share):
        for proxy in proxies:
            await proxy.refuse()
        await self._last(share)
        for proxy in proxies:
            proxy.restore()
        return True

    async def _silence(self, proxies, connection, share):
        for proxy in proxies:
            proxy.silence()
        await self._last(share)
        for proxy in proxies:
            proxy.restore()
        return True

    async def _flow(self, paths, since):
        """Wait for pulses emitted after `since`. Return False if the pulses have ended first."""
        while min(map(self._ledger.last_pulse, paths)) < since:
            _, final = self._ledger.orders()
            if final:
                return False
            await self._sleep(POLL_INTERVAL)
        return True

    async def _calm(self, faults):
        """Let tuples by, so that the faults are spread over the input and do not just block it."""
        tuples = 2 * faults * self._plan.tuples / self._plan.faults
        goal, deadline = sum(self._ledger.arrivals()) + tuples, time.monotonic() + LONGEST_CALM
        while sum(self._ledger.arrivals()) < goal and time.monotonic() < deadline:
            await self._sleep(5 * POLL_INTERVAL)
            _, final = self._ledger.orders()
            if final:
                return

    def _last(self, share):
        return self._sleep(0.05 + share**2 * self._plan.longest_fault)  # Most are short.

    def _sleep(self, seconds):
        return deferLater(self._reactor, seconds)

    def _note(self, event):
        with (self._ledger.folder / "faults.log").open("a") as log:
            print(f"{time.strftime('%T')} {time.monotonic() - self._began:.3f} {event}", file=log)
