"""Runs a topology inside a test function."""

import asyncio
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from copy import copy, deepcopy
from math import inf
from typing import Any, Self

from txstorm.cluster.outcome import Outcome, judge_finished
from txstorm.config import KEYS
from txstorm.connectors import BatchId, Sink, Source
from txstorm.interfaces import IContext
from txstorm.plugins import local
from txstorm.testing.clock import FakeLoop, FakeReactor
from txstorm.testing.record import Record
from txstorm.testing.stand_ins import FedRows, Feeder, capturing_spec, fed_source_spec, feeder_spec
from txstorm.topology import StatefulBolt, Topology
from txstorm.topology.layout import ComponentLayout, Layout
from txstorm.topology.specs import DEAD_LETTERS, DEFAULT_STREAM, ComponentSpec, specs_of
from txstorm.transport import BaseClient, BaseServer
from txstorm.worker import Address, Assignment, Phase, Stats, WorkerStopped
from txstorm.worker.simulation import MAX_PENDING, Simulation

__tracebackhide__ = True

LIMIT = 100_000
# Without `blocking`, `emit` cannot wait for room, so only `limit` bounds the queues.
_ROOMY = {
    KEYS[name]: 2**30
    for name in ("least_queue_size", "receive_size", "transfer_size", "queue_bytes")
}
_SLACK = 1e-7  # So that rounding cannot leave a timer just short of due.
_NEVER = 10**9  # Seconds. Unless a test sets their interval, it takes the checkpoints itself.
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
        calls = [leash.calls for leash in leashes if leash.allowed < inf]
        # A restore starts the executors, and a checkpoint sends them mail, with no tuple moving.
        orders = [(driver.is_alive(), *driver.executor.mailbox) for driver in self.drivers]
        return super().activity(), calls, orders

    def raise_failure(self) -> None:
        if self._record.fatal is not None:
            raise self._record.fatal
        for worker in self.workers:
            if worker.failure not in (None, _CLOSED):
                raise AssertionError(f"a worker failed: {worker.failure}")
        if not self.closing and (cause := self.find_fault()):
            raise AssertionError(f"a real run would go back to its last checkpoint: {cause}")

    def has_started(self) -> bool:
        return all(worker.is_up or self.runs[worker].called for worker in self.workers)

    def successor(self) -> "_Watched":
        """A simulation with no workers, which has this one's checkpoints and time."""
        successor = _Watched(self._record, self.blocking)
        successor.store, successor.clock.rightNow = self.store, self.clock.seconds()
        return successor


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
        self._conf = conf or {}
        self._record = Record(limit)
        self._fed: dict[str, FedRows] = {}  # If the topology has checkpoints.
        self._simulation = _Watched(self._record, blocking)
        self._start(self._lay_out(topology, workers))

    def _lay_out(self, topology: type[Topology], workers: int) -> Layout:
        conf = {
            KEYS["checkpoint_interval"]: _NEVER,
            **topology.config,
            **self._conf,
            **({} if self._simulation.blocking else _ROOMY),
            KEYS["workers"]: workers,
        }
        # Under a deadline, the limit that a spout finds for itself would need time to open.
        conf[KEYS["max_spout_pending"]] = conf.get(KEYS["max_spout_pending"]) or MAX_PENDING
        return Layout(topology, conf)

    def _start(self, layout: Layout) -> None:
        self._layout, simulation = layout, self._simulation
        if any(component.is_async for component in layout.components.values()):
            simulation.loop = FakeLoop(simulation.clock)
        addresses = [Address("127.0.0.1", n + 1) for n in range(layout.settings.workers)]
        assignment = Assignment.deal(layout, addresses)
        within = layout.settings.message_timeout or layout.settings.hang_timeout
        with self._running():
            for address in assignment.executors:
                simulation.start_worker(layout, address, assignment)
            if not self._run_until(simulation.has_started, within):
                raise AssertionError(f"an `initialize` has not returned in {within:g} s")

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

    @property
    def outcome(self) -> Outcome:
        """After `finish`: the `status` with which `txstorm run` would exit, and its `text`."""
        if any(worker.phase is not Phase.FINISHED for worker in self._simulation.workers):
            raise RuntimeError("the input has not ended: call `finish` first")
        return judge_finished(self.stats)

    def checkpoint(self, within: float = 10) -> None:
        """Take a checkpoint, and have the sinks commit it. It may wait up to `within` seconds."""
        self._require_checkpoints()
        with self._running():
            if not self._run_until(self._simulation.begin_checkpoint(), within):
                cause = self._simulation.find_obstacle() or "tuples keep coming"
                raise AssertionError(f"no checkpoint within {within:g} s: {cause}")

    def advance_watermark(self, to: object, source: str | None = None) -> None:
        """Move event time up to `to`, which is written as the rows' times are, and `checkpoint`.

        That is the watermark of each fed source that has `time`, or else only that of `source`.
        """
        timed = [name for name in self._fed if self._component(name).is_timed]
        if not timed or source not in (None, *timed):
            raise ValueError(f"only a fed source with `time` can be advanced: there are {timed}")
        self._require_open()
        for name in [source] if source else timed:
            for instance in self._record.instances[name].values():
                instance.skip_to(to)
        self.checkpoint()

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
            for fed in self._fed.values():
                fed.is_closed = True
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
        self._require_open()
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

    def _require_open(self) -> None:
        if self._simulation.closing:
            raise RuntimeError("the harness has ended: make another")

    def _require_checkpoints(self) -> None:
        if not self._layout.is_checkpointed:
            raise ValueError("there are no checkpoints without a source, sink or stateful bolt")

    def _crash(self, layout: Layout) -> None:
        """The workers end at once. Their components hear nothing of it, as in a kill."""
        self._require_checkpoints()
        self._require_open()
        successor = self._simulation.successor()
        for instances in self._record.instances.values():
            for instance in instances.values():
                instance.cleanup = lambda: None
        self.close()
        self._record.forget_tasks()
        self._simulation = successor
        self._start(layout)

    def _run_to_the_end(self, within: float) -> bool:
        return self._run_until(self._simulation.has_ended, within)

    def _run_until(self, condition: Callable[[], bool], within: float) -> bool:
        simulation = self._simulation
        deadline = simulation.clock.seconds() + within
        simulation.settle()
        while not condition() and simulation.clock.seconds() < deadline:
            simulation.move_on(deadline)
        return condition()

    def _explain_delay(self) -> str:
        for leash in self._record.leashes:
            if not leash.task.finished:
                return (
                    f"{leash.task.component.name!r} has not called finish(), and has "
                    f"{leash.task.pending} pending. For an endless spout, use `pull`"
                )
        if obstacle := self._simulation.find_obstacle():
            return f"the last checkpoint waits, since {obstacle}"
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

    def _acked(self, name: str) -> list[Any]:
        return self._fed[name].acked() if name in self._fed else list(self._record.acked[name])

    def _state(self, name: str) -> dict[Any, Any]:
        if self._component(name).role != "stateful":
            raise ValueError(f"{name!r} is not a StatefulBolt, so it has no state")
        states = [instance.state for instance in self._record.instances[name].values()]
        # Unlike reading a value, `peek` does not put it in the next checkpoint.
        return deepcopy({key: state.peek(key) for state in states for key in state})

    def _fed_source(self, spec: ComponentSpec, **options: Any) -> ComponentSpec:
        return fed_source_spec(spec, self._fed.setdefault(str(spec.name), FedRows()), **options)

    def _feed_source(self, name: str, rows: Sequence[Any], stream: str | None) -> None:
        skipped = self.stats.components[name].skipped
        with self._running():
            for row in rows:
                self._fed[name].add(row, stream)
            self._simulation.settle()
            if self.stats.components[name].skipped > skipped:
                letter = self._record.emitted[name, DEAD_LETTERS][-1]
                raise AssertionError(f"{name!r} skipped a bad record: {letter.error}")

    def _feed(self, name: str, rows: Sequence[Any], stream: str | None) -> None:
        if name in self._fed:
            self._feed_source(name, rows, stream)
            return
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

    The spouts and sources that `fed` names are replaced by ones that emit what `feed` is given. The
    sinks that `captured` names are replaced by ones that keep their rows for `committed`.
    """

    def __init__(
        self,
        topology: type[Topology],
        conf: Mapping[str, Any] | None = None,
        *,
        workers: int = 1,
        fed: Collection[str] = (),
        captured: Collection[str] = (),
        limit: int = LIMIT,
        blocking: bool = False,
    ) -> None:
        self._topology, self._fed_names, self._captured_names = topology, fed, captured
        self._batches: dict[str, dict[BatchId, list[Any]]] = {}
        super().__init__(topology, conf, workers, limit, blocking)

    def _lay_out(self, topology: type[Topology], workers: int) -> Layout:
        check_class(topology, Topology)
        specs = specs_of(topology)
        spouts = {name: spec for name, spec in specs.items() if not spec.inputs}
        sinks = {name: it for name, it in specs.items() if issubclass(it.component_class, Sink)}
        has_checkpoints = any(map(needs_checkpoints, specs.values()))
        stand_ins = {}
        for name, spec in _chosen("`fed`", self._fed_names, spouts):
            if has_checkpoints:
                stand_ins[name] = self._fed_source(spec)
            else:
                max_fails = getattr(spec.component_class, "max_fails", 0)
                stand_ins[name] = feeder_spec(name, list(spec.streams.values()), max_fails)
        for name, spec in _chosen("`captured`", self._captured_names, sinks):
            stand_ins[name] = capturing_spec(spec, self._batches.setdefault(name, {}))
        return super()._lay_out(_replacing(topology, stand_ins), workers)

    def crash(
        self,
        topology: type[Topology] | None = None,
        *,
        workers: int | None = None,
        par: Mapping[str, int] | None = None,
    ) -> None:
        """Lose every worker, and go on from the last checkpoint. Rows fed since then come again.

        From now on the run has that `topology`, so many `workers`, and that `par` by component.
        """
        check_class(topology := topology or self._topology, Topology)
        resized = {}
        for name, spec in _chosen("the keys of `par`", par or {}, specs_of(topology)):
            if type(count := (par or {})[name]) is not int or count < 1:
                raise ValueError(f"the par of {name!r} must be a whole number from 1: {count!r}")
            resized[name] = copy(spec)
            resized[name].par = count
        topology = _replacing(topology, resized)
        self._crash(self._lay_out(topology, workers or self._layout.settings.workers))
        self._topology = topology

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
        return self._acked(self._component(component).name)

    def failed(self, component: str) -> list[Any]:
        """The same for failures. A spout's include timeouts."""
        return list(self._record.failed[self._component(component).name])

    def instances(self, component: str) -> list[Any]:
        """The component's instance in each of its tasks."""
        return [self._record.instances[component][n] for n in self._component(component).tasks]

    def state(self, bolt: str) -> dict[Any, Any]:
        """A copy of a stateful bolt's state, from all of its tasks."""
        return self._state(bolt)

    def committed(self, sink: str) -> list[Any]:
        """The rows that a sink of `captured` has committed so far, as named tuples."""
        if sink not in self._batches:
            raise ValueError(f"only a sink that is listed in `captured` shows rows, not {sink!r}")
        values_type = next(iter(self._component(sink).inputs)).values_type
        return [values_type(*row) for rows in self._batches[sink].values() for row in rows]


def check_class(given: object, base: type) -> None:
    if not (isinstance(given, type) and issubclass(given, base)):
        raise TypeError(f"expected a subclass of {base.__name__}, not {given!r}")


def needs_checkpoints(spec: ComponentSpec) -> bool:
    return issubclass(spec.component_class, StatefulBolt | Source | Sink)


def _chosen(
    what: str, names: Collection[str], specs: Mapping[str, ComponentSpec]
) -> list[tuple[str, ComponentSpec]]:
    if isinstance(names, str) or not specs.keys() >= set(names):
        raise ValueError(f"{what} must be a list of names from {list(specs)}, not {names!r}")
    return [(name, specs[name]) for name in names]


def _replacing(topology: type[Topology], specs: Mapping[str, ComponentSpec]) -> type[Topology]:
    """A subclass in which `specs` take the places of those with their names."""
    attributes = {key: getattr(topology, key) for key in dir(topology)}
    placed = {key: str(it.name) for key, it in attributes.items() if isinstance(it, ComponentSpec)}
    replaced = {key: specs[name] for key, name in placed.items() if name in specs}
    return type(topology.__name__, (topology,), replaced)
