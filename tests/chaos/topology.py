"""Numbers that go through all three workers in every order, and a pulse on each path.

Every component has three tasks, and the one with index `i` runs in worker `i`.
"""

import os
import time
from pathlib import Path

from chaos.ledger import NUMBER, PATHS, ROUTES, TIME, WORKERS, Ledger, read_slot

from txstorm import Bolt, Spout, Stream, Topology

BURST = 50
PULSE_INTERVAL = 0.01


def open_slot(file):
    return os.open(file, os.O_WRONLY | os.O_CREAT, 0o600)


class Placed:
    par = len(WORKERS)

    def initialize(self, conf, context):
        self.ledger = Ledger(Path.cwd())
        self.worker = context.task_index


class Source(Placed, Spout):
    outputs = [Stream(["route", "number", "padding"], direct=True)]

    def initialize(self, conf, context):
        super().initialize(conf, context)
        self.padding = conf["chaos.padding"]
        self.relays = [context.tasks_of("relay")[relay] for _, relay, _ in ROUTES]
        self.next = {route: 0 for route, stops in enumerate(ROUTES) if stops[0] == self.worker}
        self.owed, self.final = self.ledger.orders()

    def next_tuple(self):
        if all(start == self.owed[route] for route, start in self.next.items()):
            if self.final:
                self.finish()
            self.owed, self.final = self.ledger.orders()
        for route, start in self.next.items():
            self.next[route] = min(start + BURST, self.owed[route])
            for number in range(start, self.next[route]):
                self.send(route, number)

    def send(self, route, number, tup_id=None):
        self.emit([route, number, bytes(self.padding)], tup_id, direct_task=self.relays[route])


class DurableSource(Source):
    """Replays what fails, and after a restart, all from the first number that was not acked."""

    def initialize(self, conf, context):
        super().initialize(conf, context)
        files = {route: self.ledger.acked_file(route) for route in self.next}
        self.next = {route: read_slot(file, NUMBER) for route, file in files.items()}
        self.slots = {route: open_slot(file) for route, file in files.items()}
        self.first_unacked = dict(self.next)
        self.acked_early = set()

    def send(self, route, number):
        super().send(route, number, (route, number))

    def ack(self, tup_id):
        self.acked_early.add(tup_id)
        route, _ = tup_id
        while (first := (route, self.first_unacked[route])) in self.acked_early:
            self.acked_early.remove(first)
            self.first_unacked[route] += 1
            if self.first_unacked[route] % BURST == 0:
                os.pwrite(self.slots[route], NUMBER.pack(self.first_unacked[route]), 0)

    def fail(self, tup_id):
        self.send(*tup_id)


class Relay(Placed, Bolt):
    outputs = Source.outputs

    def initialize(self, conf, context):
        self.sinks = [context.tasks_of("sink")[sink] for _, _, sink in ROUTES]

    def process(self, tup):
        self.emit(tup.values[:], direct_task=self.sinks[tup.values.route])


class Sink(Placed, Bolt):
    buffering = -1

    def initialize(self, conf, context):
        super().initialize(conf, context)
        self.files = {
            route: self.ledger.seen_file(route).open("ab", self.buffering)
            for route, stops in enumerate(ROUTES)
            if stops[-1] == self.worker
        }
        self.stalled = True

    def process(self, tup):
        while self.stalled and self.ledger.gate.exists():
            time.sleep(0.05)
        self.stalled = False
        route, number, _ = tup.values
        self.files[route].write(NUMBER.pack(number))

    def cleanup(self):
        for file in self.files.values():
            file.close()


class DurableSink(Sink):
    buffering = 0  # A number is in its file before it is acked.


class Pulse(Placed, Spout):
    """Has channels of its own, so a path's pulse does not wait for faults on the other paths."""

    outputs = [Stream(["origin", "emitted"], direct=True)]

    def initialize(self, conf, context):
        super().initialize(conf, context)
        self.monitors = list(context.tasks_of("monitor"))
        del self.monitors[self.worker]

    def next_tuple(self):
        for monitor in self.monitors:
            self.emit([self.worker, time.monotonic()], direct_task=monitor)
        time.sleep(PULSE_INTERVAL)
        _, final = self.ledger.orders()
        if final:
            self.finish()


class Monitor(Placed, Bolt):
    def initialize(self, conf, context):
        super().initialize(conf, context)
        inbound = [path for path in PATHS if path[1] == self.worker]
        self.slots = {path[0]: open_slot(self.ledger.pulse_file(path)) for path in inbound}

    def process(self, tup):
        os.pwrite(self.slots[tup.values.origin], TIME.pack(tup.values.emitted), 0)


class Untracked(Topology):
    config = {"topology.acker.executors": 0}

    source = Source.spec()
    relay = Relay.spec(inputs=[source])
    sink = Sink.spec(inputs=[relay])
    pulse = Pulse.spec()
    monitor = Monitor.spec(inputs=[pulse])


class Tracked(Topology):
    config = {"topology.acker.executors": len(WORKERS)}

    source = DurableSource.spec()
    relay = Relay.spec(inputs=[source])
    sink = DurableSink.spec(inputs=[relay])
    pulse = Pulse.spec()
    monitor = Monitor.spec(inputs=[pulse])
