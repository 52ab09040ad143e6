"""A source and a sink in memory, and a rig that kills or stalls workers in the middle of a step."""

from collections import Counter
from random import Random

from twisted.internet.defer import Deferred, maybeDeferred

from support.rig import Rig
from txstorm import Bolt, Grouping, StatefulBolt, Topology
from txstorm.cluster.outcome import judge_finished
from txstorm.connectors import Sink, Source
from txstorm.state.checkpoints import Checkpoints

INTERVAL = "txstorm.checkpoint.interval.secs"


class ListReader:
    size = 0

    def __init__(self, source, name, position):
        self.source, self.name, self.position = source, name, position or 0

    @property
    def lag(self):
        return len(self.source.data[self.name]) - self.position

    @property
    def is_finished(self):
        return self.source.is_finite and not self.lag

    def next_batch(self, limit):
        end = min(self.position + limit, self.source.allowed(self.position))
        rows = self.source.data[self.name][self.position : end]
        self.position += len(rows)
        return rows

    def locate(self, index):
        return f"{self.name}, row {index}"

    def commit(self, position):
        self.source.committed[self.name] = position

    def close(self):
        pass


class ListSource(Source):
    """`data` has the rows of each partition. `allowed(position)` says how far it may be read."""

    outputs = ["word"]
    data = {}
    committed = {}
    allowed = staticmethod(lambda position: 2**30)

    def partitions(self):
        return list(self.data)

    def open(self, partition, position):
        return ListReader(self, partition, position)


class ListSink(Sink):
    """`batches` has the rows of each batch that is committed, by its id."""

    batches = None
    on_commit = staticmethod(lambda: None)

    def open(self, context):
        self.rows, self.run_id = [], context.run_id

    def write(self, rows):
        self.rows += map(tuple, rows)

    def prepare(self, is_last):
        rows, self.rows = self.rows, []
        return rows or None

    def commit(self, batch_id, batch):
        self.on_commit()
        assert self.batches.setdefault((self.run_id, batch_id), batch) == batch
        self.on_commit()


def rows_of(batches):
    return sorted(row for rows in batches.values() for row in rows)


class Relay(Bolt):
    outputs = ["word"]

    def process(self, tup):
        self.emit(tup.values)


class Count(StatefulBolt):
    """Emits each running count, and at the end each total again, negated."""

    outputs = ["word", "count"]

    def process(self, tup):
        word = tup.values.word
        self.state[word] = self.state.get(word, 0) + 1
        self.emit([word, self.state[word]])

    def end_of_input(self):
        self.emit_many((word, -count) for word, count in self.state.items())


def words(partitions, each, seed=0):
    choose = Random(seed).choice
    return {f"p{n}": [[choose("abcdefg")] for _ in range(each)] for n in range(partitions)}


def counted(data):
    """The rows that `Count` gives for `data`."""
    totals = Counter(word for rows in data.values() for (word,) in rows)
    return sorted(
        (word, n) for word, total in totals.items() for n in [*range(1, total + 1), -total]
    )


def counting(data, batches, par=2, bolt=Count, sink=ListSink, **source_options):
    class Counting(Topology):
        source = ListSource.spec(data=data, par=par, **source_options)
        relay = Relay.spec(inputs=[source], par=par)
        count = bolt.spec(inputs={relay: Grouping.fields("word")}, par=par)
        out = sink.spec(inputs=[count], batches=batches, par=par)

    return Counting


class CheckpointRig(Rig):
    """Its workers share a store in memory. Each call of the store takes a turn of the reactor."""

    def __init__(self):
        super().__init__()
        self.frozen = set()
        """The ports of the workers that are stalled."""
        self.on_event = lambda port: None
        """Called before and after each call of the store."""
        self._dead = set()
        self._port = None

    def deal(self, topology, workers=1, conf=None):
        """Start `workers` workers, in place of any that there are, with the tasks dealt in turn."""
        for worker in list(self.workers):
            self.kill(worker)
        self.start(topology, conf={"topology.workers": workers, **(conf or {})}, only=())
        addresses = [
            next(iter(self.assignment.executors))._replace(port=n + 1) for n in range(workers)
        ]
        self.assignment = self.assignment.deal(self.layout, addresses)
        for address in self.assignment.executors:
            self.add_worker(address.port)
        return self

    def add_worker(self, port, layout=None):
        self._port = port
        worker = super().add_worker(port, layout)
        turn = worker._turn
        worker._turn = lambda: self._is_held(worker) or turn()
        return worker

    def _is_held(self, worker):
        return worker in self._dead or worker.address.port in self.frozen

    def make_in_thread(self):
        port, index = self._port, len(self.runs)

        def in_thread(function, *arguments):
            result = Deferred()
            self.clock.callLater(0, work, result, function, arguments)
            return result

        def work(result, function, arguments):
            worker = list(self.runs)[index]
            self.on_event(port)
            if worker in self._dead:
                return
            if port in self.frozen:
                self.clock.callLater(0.05, work, result, function, arguments)
                return
            done = maybeDeferred(function, *arguments)
            self.on_event(port)
            if worker not in self._dead:
                done.chainDeferred(result)

        return in_thread

    def step(self, driver):
        owner = next((w for w in self.workers if driver.executor in w.group.executors), None)
        is_paused = driver.executor.component.name in self.paused and not driver.executor.stopping
        if owner is None or is_paused or self._is_held(owner):
            driver._due_at = self.now() + 0.05
            return False
        return super().step(driver)

    def kill(self, worker):
        """Nothing that the worker had begun goes any further."""
        self._dead.add(worker)
        self.workers.remove(worker)
        worker._is_told_to_stop = True
        worker._errors.fatal = worker._errors.fatal or "killed"
        worker._coordinator._wait = None
        if worker._heartbeat.running:
            worker._heartbeat.stop()
        for executor in worker.group.executors:
            executor.stopping = True
        self.drivers = [d for d in self.drivers if d.executor not in worker.group.executors]
        worker._context.term()

    def close(self):
        for worker in list(self.workers):
            self.kill(worker)
        super().close()

    def restart(self, port):
        self.kill(self.worker_at(port))
        self.clock.callLater(0.01, self.add_worker, port)

    def worker_at(self, port):
        return next(worker for worker in self.workers if worker.address.port == port)

    def run_for(self, seconds):
        deadline = self.clock.seconds() + seconds
        self.settle()
        while self.clock.seconds() < deadline:
            self.move_on(deadline)
        return self

    def finish(self, within=30):
        self.polling = True
        deadline = self.clock.seconds() + within
        self.settle()
        while not (self.has_ended() and len(self.workers) == len(self.assignment.executors)):
            assert self.clock.seconds() < deadline, f"the workers do not end:\n{self.log}"
            self.move_on(deadline)
        return self

    @property
    def manifest(self):
        return Checkpoints(self.store).latest()

    @property
    def failures(self):
        return [worker.failure for worker in self.workers if worker.failure]

    @property
    def outcome(self):
        assert not self.failures
        return judge_finished(self.stats)
