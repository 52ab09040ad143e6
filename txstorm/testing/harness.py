"""Runs a topology inside a test function."""

import asyncio
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from math import inf
from typing import Any, Self

from txstorm.config import KEYS
from txstorm.interfaces import IContext
from txstorm.plugins import local
from txstorm.testing.clock import FakeLoop, FakeReactor
from txstorm.testing.record import Feeder, Record, feeder_spec
from txstorm.topology import Topology
from txstorm.topology.layout import ComponentLayout, Layout
from txstorm.topology.specs import DEFAULT_STREAM, ComponentSpec, specs_of
from txstorm.transport import BaseClient, BaseServer
from txstorm.worker import Address, Assignment, Stats, WorkerStopped
from txstorm.worker.simulation import MAX_PENDING, Simulation

__tracebackhide__ = True

LIMIT = 100_000
# Without `blocking`, `emit` cannot wait for room, so only `limit` bounds the queues.
_ROOMY = {
    KEYS[name]: 2**30
    for name in ("least_queue_size", "receive_size", "transfer_size", "queue_bytes")
}
_SLACK = 1e-7  # So that rounding cannot leave a timer just short of due.
_CLOSED = "the harness was closed"


class _PrivateContext(local.Context):
    """The local transport, with a simulation's clock as the id, which no other workers have."""

    def make_server(self, topology_id: str, port: int) -> BaseServer:
        return super().make_server(self.reactor, port)

    def make_client(self, topology_id: str, host: str, port: int) -> BaseClient:
        return super().make_client(self.reactor, host, port)


class _Watched(Simulation):
    """Stops at the first thing that would have ended a real run."""

    def __init__(self, record: Record, blocking: bool) -> None:
        super().__init__(FakeReactor(), blocking)
        self.observer = self._record = record
        self.closing = False

    def make_context(self, conf: Mapping[str, Any]) -> IContext:
        context = _PrivateContext(self.clock)
        context.prepare(conf)
        return context

    def run_round(self) -> bool:
        if self.blocking and not self.closing and (cause := self.find_deadlock()):
            raise AssertionError(f"deadlock: {cause}{self.describe_waits()}")
        busy = super().run_round()
        if not self.closing:
            self.raise_failure()
        return busy

    def activity(self) -> object:
        leashes = self._record.leashes
        return super().activity(), [leash.calls for leash in leashes if leash.allowed < inf]

    def raise_failure(self) -> None:
        if self._record.fatal is not None:
            raise self._record.fatal
        for worker in self.workers:
            if worker.failure not in (None, _CLOSED):
                raise AssertionError(f"a worker failed: {worker.failure}")


class BaseHarness:
    """The topology runs only inside the harness's methods, and each returns once all is still.

    An exception that would end a worker closes the harness, and is raised in the test.

    By default the queues have no bounds. With `blocking`, they have their configured sizes, `emit`
    waits as it does in a real worker, and a deadlock raises an `AssertionError`.
    """

    def __init__(
        self,
        topology: type[Topology],
        conf: Mapping[str, Any] | None,
        workers: int,
        limit: int,
        blocking: bool,
    ) -> None:
        conf = {
            **topology.config,
            **(conf or {}),
            **({} if blocking else _ROOMY),
            KEYS["workers"]: workers,
        }
        # Under a deadline, the limit that a spout finds for itself would need time to open.
        conf[KEYS["max_spout_pending"]] = conf.get(KEYS["max_spout_pending"]) or MAX_PENDING
        self._layout = layout = Layout(topology, conf)
        self._record = Record(limit)
        self._simulation = simulation = _Watched(self._record, blocking)
        if any(component.is_async for component in layout.components.values()):
            simulation.loop = FakeLoop(simulation.clock)
        assignment = Assignment.deal(layout, [Address("127.0.0.1", n + 1) for n in range(workers)])
        with self._running():
            for address in assignment.executors:
                simulation.start_worker(layout, address, assignment)
            deadline = self.seconds + (
                layout.settings.message_timeout or layout.settings.hang_timeout
            )
            simulation.settle()
            while not all(worker.is_up for worker in simulation.workers):
                if self.seconds >= deadline:
                    raise AssertionError(f"an `initialize` has not returned in {deadline:g} s")
                simulation.move_on(deadline)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    @property
    def seconds(self) -> float:
        """The time on the fake clock, which starts at 0."""
        return round(float(self._simulation.clock.seconds()), 4)

    @property
    def errors(self) -> list[BaseException]:
        """The exceptions that were survived, as under `exit_on_exception = False`."""
        return list(self._record.errors)

    @property
    def stats(self) -> Stats:
        """The counts that `txstorm run` prints at its end."""
        return self._simulation.stats

    def advance(self, seconds: float = 0) -> None:
        """Let time pass, so that ticks, batches, timeouts and sleeps come due in their order."""
        if not 0 <= seconds < inf:
            raise ValueError(f"cannot advance by {seconds!r} seconds")
        clock = self._simulation.clock
        deadline = clock.seconds() + seconds + _SLACK
        with self._running():
            while clock.seconds() < deadline:
                self._simulation.move_on(deadline)

    def finish(self, within: float = 120) -> None:
        """Run the spouts to their end, and the topology through its end of input and `cleanup`."""
        with self._running():
            self._simulation.polling = True
            for leash in self._record.leashes:
                leash.allow(inf)
            for instances in self._record.instances.values():
                for feeder in filter(lambda one: isinstance(one, Feeder), instances.values()):
                    feeder.close()
            if not self._run_to_the_end(within):
                waits = self._simulation.describe_waits()
                raise AssertionError(f"no end within {within:g} s: {self._explain_delay()}{waits}")
        self.close()

    def drain(self) -> None:
        """Stop as at Ctrl-C: the spouts pause, batches are flushed, and `cleanup` is called."""
        with self._running():
            for worker in self._simulation.workers:
                worker.stop()
            self._run_to_the_end(self._layout.settings.drain_timeout)
        self.close()

    def close(self) -> None:
        """Call `cleanup` with no drain, and raise what it does. Leaving `with` does this."""
        if not self._simulation.closing:
            self._shut_down()
            self._simulation.raise_failure()

    @contextmanager
    def _running(self) -> Iterator[None]:
        if self._simulation.closing:
            raise RuntimeError("the harness has ended: make another")
        self._record.renew_limits()
        try:
            with self._simulation.clock.standing_in():
                yield
                self._simulation.settle()
        except BaseException as error:
            self._shut_down()
            if isinstance(error, WorkerStopped) and self._record.fatal:  # From a feeder's emit.
                raise self._record.fatal from None
            raise

    def _run_to_the_end(self, within: float) -> bool:
        simulation = self._simulation
        deadline = simulation.clock.seconds() + within
        simulation.settle()
        while not simulation.has_ended() and simulation.clock.seconds() < deadline:
            simulation.move_on(deadline)
        return simulation.has_ended()

    def _explain_delay(self) -> str:
        for leash in self._record.leashes:
            if not leash.task.finished:
                return (
                    f"{leash.task.component.name!r} has not called finish(), and has "
                    f"{leash.task.pending} pending. For an endless spout, use `pull`"
                )
        return "tuples or calls are still in flight. If they only need time, raise `within`"

    def _shut_down(self) -> None:
        simulation = self._simulation
        simulation.closing = True
        with simulation.clock.standing_in():
            for worker in simulation.workers:
                if not simulation.runs[worker].called:
                    worker.fail(_CLOSED)
            try:
                self._run_to_the_end(self._layout.settings.drain_timeout)
            finally:
                if loop := simulation.loop:
                    for task in asyncio.all_tasks(loop):
                        task.cancel()
                    loop.turn()
                    loop.close()

    def _component(self, name: str) -> ComponentLayout:
        if name not in self._layout.python_components:
            raise ValueError(f"there is no {name!r}, only {self._layout.python_components}")
        return self._layout.components[name]

    def _emitted(self, name: str, stream: str) -> list[Any]:
        streams = [each for each in self._component(name).streams if not each.startswith("__")]
        if stream not in streams:
            raise ValueError(f"{name!r} has no stream {stream!r}, only {streams}")
        return list(self._record.emitted[name, stream])

    def _feed(self, name: str, rows: Sequence[Any], stream: str | None) -> None:
        feeder = self._record.instances[name][self._component(name).tasks[0]]
        if not isinstance(feeder, Feeder):
            raise ValueError(f"only a spout that is listed in `fed` can be fed, not {name!r}")
        with self._running():
            for row in rows:
                if self._simulation.blocking:
                    feeder.backlog.append((row, stream))
                else:
                    feeder.feed(row, stream)

    def _pull(self, name: str, calls: int) -> None:
        leashes = [each for each in self._record.leashes if each.task.component.name == name]
        if not leashes:
            raise ValueError(f"{name!r} is not one of the topology's own spouts")
        with self._running():
            for leash in leashes:
                leash.allow(calls)


class TopologyHarness(BaseHarness):
    """A whole topology, on `workers` workers that are linked in memory.

    The spouts that `fed` names are replaced by ones that emit what `feed` is given.
    """

    def __init__(
        self,
        topology: type[Topology],
        conf: Mapping[str, Any] | None = None,
        *,
        workers: int = 1,
        fed: Collection[str] = (),
        limit: int = LIMIT,
        blocking: bool = False,
    ) -> None:
        super().__init__(_with_feeders(topology, fed), conf, workers, limit, blocking)

    def feed(self, spout: str, *rows: Sequence[Any], stream: str | None = None) -> None:
        """Have a spout of `fed` emit each of `rows`, tracked, with its values as the id."""
        self._feed(spout, rows, stream)

    def pull(self, spout: str, calls: int = 1) -> None:
        """Let `next_tuple` be called so many more times, on each task of `spout`."""
        self._pull(spout, calls)

    def emitted(self, component: str, stream: str = DEFAULT_STREAM) -> list[Any]:
        """The values of each emit so far, as named tuples."""
        return self._emitted(component, stream)

    def acked(self, component: str) -> list[Any]:
        """The ids that a spout has had acked, or the values of the tuples that a bolt has acked."""
        return list(self._record.acked[self._component(component).name])

    def failed(self, component: str) -> list[Any]:
        """The same for failures. A spout's include timeouts."""
        return list(self._record.failed[self._component(component).name])

    def instances(self, component: str) -> list[Any]:
        """The component's instance in each of its tasks."""
        return [self._record.instances[component][n] for n in self._component(component).tasks]


def check_class(given: object, base: type) -> None:
    if not (isinstance(given, type) and issubclass(given, base)):
        raise TypeError(f"expected a subclass of {base.__name__}, not {given!r}")


def _with_feeders(topology: type[Topology], fed: Collection[str]) -> type[Topology]:
    check_class(topology, Topology)
    spouts = {name: spec for name, spec in specs_of(topology).items() if not spec.inputs}
    if isinstance(fed, str) or not spouts.keys() >= set(fed):
        raise ValueError(f"`fed` must be a list of names from {list(spouts)}, not {fed!r}")
    feeders: dict[str, ComponentSpec] = {}
    for name in fed:
        spec = spouts[name]
        max_fails = getattr(spec.component_class, "max_fails", 0)
        feeder = feeder_spec(name, list(spec.streams.values()), max_fails)
        feeders |= {key: feeder for key in dir(topology) if getattr(topology, key) is spec}
    return type(topology.__name__, (topology,), feeders)
