"""Real workers on a fake clock, with one thing running at a time. `txstorm.testing` builds on this.

A test must be quick and repeatable, which threads and real time are not. So a `Simulation` is the
workers' `Environment`. It gives every executor and the reactor a turn, round after round, until
nothing changes, and only then moves the clock to the next timer.

A `SteppedDriver` calls its executor on the test's own thread, where `emit` cannot wait. A
`BlockingDriver` has a thread, so its executor can end a turn in the middle of `emit` and go on
from there in a later round. A real worker never imports this module.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from math import inf
from queue import SimpleQueue
from threading import get_ident
from typing import Any

from twisted.internet.defer import Deferred
from twisted.internet.task import deferLater

from txstorm.daemon_thread import InThread
from txstorm.state.stores import MemoryStore, Store
from txstorm.topology.layout import ComponentLayout, Layout
from txstorm.worker.acking.pending_limit import MAX_PENDING
from txstorm.worker.assignment import Address, Assignment
from txstorm.worker.channels.channel import Channel, WorkerStopped, simulated_waits
from txstorm.worker.environment import Environment
from txstorm.worker.executors.driver import Driver
from txstorm.worker.executors.executor import Executor
from txstorm.worker.executors.spout import SpoutExecutor
from txstorm.worker.executors.threads import ComponentThread
from txstorm.worker.monitoring.observer import Event
from txstorm.worker.monitoring.stats import Stats
from txstorm.worker.waker import Waker
from txstorm.worker.worker import Worker

__all__ = ["MAX_PENDING", "Event", "Simulation"]

_EPOCH = 1024  # Like the steady clock, a worker's time is never 0.
_LEAST_DELAY = 1e-9  # A shorter one could be rounded away, and time would stand still.
_TURNS_IN_A_ROW = 100
_MAX_FRUITLESS_ROUNDS = 200


class SteppedDriver:
    """Stands in for an executor's thread."""

    executor: Executor
    awaited: Channel | None = None
    """The full channel at which the executor waits in `emit`."""

    def __init__(self) -> None:
        self.waker = Waker(lambda: None)
        self._due_at = inf
        self._alive = self.has_ended = False

    def start(self) -> None:
        self._alive = True

    def is_alive(self) -> bool:
        return self._alive

    def progress(self) -> object:
        return None

    def stack(self) -> str:
        return ""

    def step(self) -> bool:
        """Return whether the executor has more to do at once."""
        executor, self._due_at = self.executor, inf
        with suppress(WorkerStopped):
            if self._alive and executor.stopping:
                try:
                    executor.clean_up()
                finally:
                    self._alive, self.has_ended = False, True
            elif self._alive:
                if (delay := executor.step()) == 0:
                    return True
                self._due_at = executor.runtime.now() + max(delay, _LEAST_DELAY)
        return False

    def due_at(self, polling: bool) -> float:
        """Unless `polling`, time need not stop for a spout that has had nothing to emit."""
        if isinstance(self.executor, SpoutExecutor) and not polling and self._due_at < inf:
            return self.executor.next_deadline()
        return self._due_at


class BlockingDriver(SteppedDriver):
    """Steps its executor on a thread, which runs only while the simulation waits in `step`."""

    def __init__(self) -> None:
        super().__init__()
        self._outcomes: SimpleQueue[bool | BaseException] = SimpleQueue()
        self._turns: SimpleQueue[None] = SimpleQueue()
        self._has_turn = False

    def start(self) -> None:
        super().start()
        self.executor.rest = self._rest
        ComponentThread(target=self._run, name=self.executor.name, daemon=True).start()

    def step(self) -> bool:
        if not self._alive or self._has_turn:  # Ctrl-C can leave the thread with its turn.
            return False
        self._has_turn = True
        self._turns.put(None)
        outcome = self._outcomes.get()
        self._has_turn = False
        if isinstance(outcome, BaseException):
            raise outcome
        return outcome

    def due_at(self, polling: bool) -> float:
        return self._due_at if self.awaited else super().due_at(polling)

    def _run(self) -> None:
        simulated_waits[get_ident()] = self._await_release
        while self._alive:
            self._turns.get()
            try:
                self._outcomes.put(super().step())
            except BaseException as error:
                self._outcomes.put(error)
        del simulated_waits[get_ident()]

    def _rest(self, seconds: float) -> None:
        """End the turn in the middle of a call, and return at the start of the next turn."""
        self._due_at = self.executor.runtime.now() + seconds
        self._outcomes.put(False)
        self._turns.get()

    def _await_release(self, channel: Channel, timeout: float | None) -> bool:
        """This never times out: `Simulation.find_deadlock` sees that the timeout is due."""
        now, taken = self.executor.runtime.now, channel.taken
        deadline = now() + (timeout or inf)
        self.awaited = channel
        while channel.is_full() and channel.taken == taken and not channel.closed:
            self._rest(max(0, deadline - now()))
        self.awaited = None
        return True


class Simulation(Environment):
    """The workers run only inside its methods. With no `loop`, Twisted runs the coroutines.

    `clock` is a `txstorm.testing.clock.FakeReactor`, and `loop` a `FakeLoop`.
    """

    def __init__(self, clock: Any, blocking: bool = False) -> None:
        super().__init__(clock)
        self.clock = clock
        self.blocking = blocking
        self.now = lambda: _EPOCH + self.clock.seconds()
        self.wall_clock = self.clock.seconds
        self.collect_garbage = lambda: None  # A test's heap is large, and its state is small.
        self.store: Store = MemoryStore()
        self.loop: Any = None
        self.workers: list[Worker] = []
        self.runs: dict[Worker, Deferred[None]] = {}
        self.drivers: list[SteppedDriver] = []
        self.polling = False

    @contextmanager
    def open_wakeup(self, callback: Callable[[], object]) -> Iterator[Callable[[], object]]:
        yield partial(self.clock.callFromThread, callback)

    def make_driver(self, component: ComponentLayout) -> Driver:
        if component.is_async:
            return super().make_driver(component)
        self.drivers = [one for one in self.drivers if not one.has_ended]  # Of earlier attempts.
        self.drivers.append(BlockingDriver() if self.blocking else SteppedDriver())
        return self.drivers[-1]

    def open_store(self, layout: Layout) -> Store:
        return self.store

    def make_in_thread(self) -> InThread:
        return partial(deferLater, self.clock, 0)

    def start_worker(self, layout: Layout, address: Address, assignment: Assignment) -> Worker:
        worker = Worker(self.clock, layout, address, assignment, self)
        self.workers.append(worker)
        if self.loop:
            self.loop.set_exception_handler(self.workers[0].on_loop_error)
        self.runs[worker] = Deferred.fromCoroutine(worker.run())
        return worker

    @property
    def stats(self) -> Stats:
        return Stats.total(worker.stats() for worker in self.workers)

    def has_ended(self) -> bool:
        return all(self.runs[worker].called for worker in self.workers)

    def find_fault(self) -> str | None:
        """What is about to send the workers back to their last checkpoint, if anything is."""
        faults = [worker.recovery.fault for worker in self.workers if worker.recovery]
        return next(filter(None, faults), None)

    def begin_checkpoint(self) -> Callable[[], bool]:
        """Return a test of whether every worker has committed it."""
        before = {worker: worker.stats().checkpoint for worker in self.workers}
        for coordinator in self._coordinators():
            coordinator.hurry()
        return lambda: all(
            worker.stats().checkpoint is not last or self.runs[worker].called
            for worker, last in before.items()
        )

    def find_obstacle(self) -> str | None:
        """What keeps a checkpoint waiting."""
        participants = filter(None, [each.participant for each in self._coordinators()])
        return next(filter(None, [each.obstacle for each in participants]), None)

    def _coordinators(self) -> list[Any]:
        return [worker.recovery.coordinator for worker in self.workers if worker.recovery]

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
        mail = [len(driver.executor.mailbox) for driver in self.drivers]
        return mail, [(worker.phase, worker.group.activity()) for worker in self.workers]

    def describe_waits(self) -> str:
        """A line for each executor that waits for another, and for each task that holds tuples."""
        lines = []
        for driver in self.drivers:
            if driver.awaited:
                lines.append(_describe_wait(driver.executor, driver.awaited.task))
        for group in (worker.group for worker in self.workers):
            for spout in group.spouts:
                if spout.is_at_limit():
                    lines.append(f"{spout.name} is at its pending limit, and waits for an ack")
                elif (task := spout.blocked_by()) is not None:
                    lines.append(_describe_wait(spout, task))
            for bolt in group.bolts:
                if held := sum(task.held() for task in bolt.tasks.values()):
                    lines.append(f"{bolt.name} has yet to ack {held:,} of the tuples that it took")
        return "".join(f"\n  {line}" for line in lines)

    def find_deadlock(self) -> str | None:
        """Before a round: the deadlock that the workers are about to break by force, if any.

        A worker ends if a cycle's channel stays full, and fails a spout's tuples if it stalls.
        """
        if any(driver.awaited and driver.due_at(False) <= self.now() for driver in self.drivers):
            return "a queue in a cycle stays full"
        spouts = [spout for worker in self.workers for spout in worker.group.spouts]
        if any(spout.expiry.stalls and spout.is_at_limit() for spout in spouts):
            return "no ack can come without more input"
        return None


def _describe_wait(executor: Executor, task: int) -> str:
    target = executor.runtime.layout.component_of[task].name
    return f"{executor.name} waits for room in the queue of {target!r} (task {task})"
