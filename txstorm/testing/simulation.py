"""Real workers in one thread, on a fake clock."""

from collections.abc import Mapping
from contextlib import suppress
from math import inf
from secrets import token_hex
from typing import Any

from twisted.internet.defer import Deferred

from txstorm.interfaces import IContext
from txstorm.plugins import local
from txstorm.testing.clock import FakeLoop, FakeReactor
from txstorm.topology.layout import ComponentLayout, Layout
from txstorm.transport import BaseClient, BaseServer
from txstorm.worker.assignment import Address, Assignment
from txstorm.worker.channels.channel import WorkerStopped
from txstorm.worker.environment import Environment
from txstorm.worker.executors.driver import Driver
from txstorm.worker.executors.executor import Executor
from txstorm.worker.executors.spout import SpoutExecutor
from txstorm.worker.monitoring.stats import Stats
from txstorm.worker.waker import Waker
from txstorm.worker.worker import Worker

_EPOCH = 1024  # Like the steady clock, a worker's time is never 0.
_TURNS_IN_A_ROW = 100
_MAX_FRUITLESS_ROUNDS = 200


class SteppedDriver:
    """Stands in for an executor's thread."""

    executor: Executor

    def __init__(self) -> None:
        self.waker = Waker(lambda: None)
        self._due_at = inf
        self._alive = False

    def start(self) -> None:
        self._alive = True

    def is_alive(self) -> bool:
        return self._alive

    def progress(self) -> object:
        return None

    def stack(self) -> str:
        return ""

    def step(self) -> bool:
        """Return whether it has more to do at once."""
        executor, self._due_at = self.executor, inf
        with suppress(WorkerStopped):
            if self._alive and executor.stopping:
                self._alive = False
                executor.clean_up()
            elif self._alive:
                if (delay := executor.step()) == 0:
                    return True
                self._due_at = executor.runtime.now() + delay
        return False

    def due_at(self, polling: bool) -> float:
        """Unless `polling`, time need not stop for a spout that has had nothing to emit."""
        if isinstance(self.executor, SpoutExecutor) and not polling and self._due_at < inf:
            return self.executor.next_deadline()
        return self._due_at


class _PrivateContext(local.Context):
    """The local transport, for the workers of one simulation alone."""

    def __init__(self, reactor: FakeReactor, network: str) -> None:
        super().__init__(reactor)
        self._network = network

    def make_server(self, topology_id: str, port: int) -> BaseServer:
        return super().make_server(self._network, port)

    def make_client(self, topology_id: str, host: str, port: int) -> BaseClient:
        return super().make_client(self._network, host, port)


class Simulation(Environment):
    """Nothing runs but inside its methods. With no `loop`, Twisted runs the coroutines."""

    def __init__(self) -> None:
        self.clock = FakeReactor()
        super().__init__(self.clock)
        self.now = lambda: _EPOCH + self.clock.seconds()
        self.loop: FakeLoop | None = None
        self.workers: list[Worker] = []
        self.runs: dict[Worker, Deferred[None]] = {}
        self.drivers: list[SteppedDriver] = []
        self.polling = False
        self._network = token_hex()

    def make_context(self, conf: Mapping[str, Any]) -> IContext:
        context = _PrivateContext(self.clock, self._network)
        context.prepare(conf)
        return context

    def make_driver(self, component: ComponentLayout) -> Driver:
        if component.is_async:
            return super().make_driver(component)
        self.drivers.append(SteppedDriver())
        return self.drivers[-1]

    def start_worker(self, layout: Layout, address: Address, assignment: Assignment) -> Worker:
        worker = Worker(self.clock, layout, address, assignment, self)
        self.workers.append(worker)
        self.runs[worker] = Deferred.fromCoroutine(worker.run())
        return worker

    @property
    def stats(self) -> Stats:
        return Stats.total(worker.stats() for worker in self.workers)

    def has_ended(self) -> bool:
        return all(self.runs[worker].called for worker in self.workers)

    def settle(self) -> None:
        """Run everything that can run without time passing."""
        fruitless, activity = 0, self.activity()
        while fruitless < _MAX_FRUITLESS_ROUNDS:
            busy = self.run_round()
            before, activity = activity, self.activity()
            if before == activity and not busy:
                return
            fruitless = fruitless + 1 if before == activity else 0
        raise AssertionError("the topology is busy, but no tuple moves: does a coroutine spin?")

    def move_on(self, deadline: float) -> None:
        """Let time pass until something is due, or the clock reads `deadline`. Then settle."""
        due = [driver.due_at(self.polling) - _EPOCH for driver in self.drivers]
        soonest = min(deadline, self.clock.next_call_at(), *due)
        self.clock.rightNow = max(soonest, self.clock.seconds())
        self.settle()

    def run_round(self) -> bool:
        """Give everything a turn, and return whether any of it wants another."""
        busy = [self.step(driver) for driver in self.drivers]
        for _ in range(_TURNS_IN_A_ROW):
            (self.loop or self.clock).turn()
            if not (self.clock.has_work() or (self.loop and self.loop.has_work)):
                return any(busy)
        return True

    def step(self, driver: SteppedDriver) -> bool:
        return driver.step()

    def activity(self) -> object:
        """Changes whenever anything happens that an executor may have to act on."""
        return [(worker.phase, worker.group.activity()) for worker in self.workers]
