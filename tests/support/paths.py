"""A transport for the rig whose connections break as TCP's do, often with no sign."""

from collections import deque
from math import inf

from txstorm.plugins import local
from txstorm.transport import MessageBatch


class Paths:
    def __init__(self, clock):
        self.clock = clock
        self.clients = []
        self.black_holes = set()
        """The ports to which a new connection looks well, but never delivers."""
        self.rate = inf
        """Bytes a second, for each connection."""
        self.round_trip = 0
        self.handshake_trips = 0

    @property
    def conf(self):
        return {"storm.messaging.transport": __name__, "paths": self}

    def to(self, *ports):
        return [client for client in self.clients if client.port in ports and not client.closed]

    def cut_off(self, *ports):
        self.black_holes.update(ports)
        for client in self.to(*ports):
            client.half_open = True

    def restore(self):
        self.black_holes.clear()


class Client(local.Client):
    def __init__(self, paths, settings, host, address):
        self.half_open = address[1] in paths.black_holes
        self.stalled = False
        self.carried = 0
        self._paths = paths
        self._in_flight = deque()
        self._free_at = 0
        self._ready_at = paths.clock.seconds() + paths.round_trip * paths.handshake_trips
        super().__init__(settings, paths.clock, host, address)
        paths.clients.append(self)

    def link_up(self):
        if (wait := self._ready_at - self.reactor.seconds()) > 1e-9:
            self.reactor.callLater(wait, self.link_up)
        elif self.address in local._servers:
            super().link_up()

    def drop(self, seconds):
        """Lose the link in plain sight, and get another after so long."""
        self._in_flight.clear()
        self._ready_at = self.reactor.seconds() + seconds
        self.link_down()
        self.link_up()

    def flush(self):
        while self.pending:
            for message in self.take():
                self.carried += len(message.message)
                now = self.reactor.seconds()
                self._free_at = max(self._free_at, now) + len(message.message) / self._paths.rate
                arrival = self._free_at + self._paths.round_trip / 2
                self._in_flight.append((arrival, message))
                self.reactor.callLater(arrival - now, self.arrive)
        if self.closed:
            self.abort()
            if not self.stalled:
                self._in_flight.clear()

    def arrive(self):
        while self._in_flight and not self.stalled:
            if self._in_flight[0][0] > self.reactor.seconds() + 1e-9:
                break
            _, message = self._in_flight.popleft()
            if not self.half_open and self.address in local._servers:
                local._servers[self.address].deliver(MessageBatch.pack([message]))

    def resume(self):
        self.stalled = False
        self.arrive()

    def reset(self, keep=0):
        """Lose all but the first few messages in flight, and reconnect before anyone looks."""
        self._in_flight = deque(list(self._in_flight)[:keep])
        self.half_open = self.port in self._paths.black_holes
        self.resume()


def make_context(conf):
    class Context(local.Context):
        def make_client(self, topology_id, host, port):
            return Client(conf["paths"], self.settings, host, (topology_id, port))

    context = Context(conf["paths"].clock)
    context.prepare(conf)
    return context
