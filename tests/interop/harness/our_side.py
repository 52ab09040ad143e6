"""txstorm's server and client, on a reactor that has a thread of its own."""

import queue
from contextlib import suppress

from twisted.internet import reactor
from twisted.internet.defer import Deferred
from twisted.internet.threads import blockingCallFromThread
from twisted.logger import formatEvent, globalLogPublisher

from interop.harness.ends import NETTY, Client, Server
from interop.harness.network import HOST, new_port
from support.processes import until
from txstorm import TaskMessage, TransportFactory
from txstorm.errors import ConnectionClosed
from txstorm.interfaces import ConnectionStatus

_CONF = {"topology.name": "interop", NETTY + "min_wait_ms": 10, NETTY + "max_wait_ms": 100}


def on_reactor(function, *arguments):
    return blockingCallFromThread(reactor, function, *arguments)


class OurSide:
    is_ours = True

    def __init__(self, version, cleanup):
        self._conf = _CONF | {"txstorm.storm.version": version}
        self._cleanup = cleanup
        self.events = []
        globalLogPublisher.addObserver(self.events.append)
        cleanup.callback(globalLogPublisher.removeObserver, self.events.append)

    @property
    def log(self):
        return "\n".join(map(formatEvent, list(self.events)))

    def server(self, conf=(), port=None):
        return OurServer(on_reactor(self._context(conf).bind, "interop", port or new_port()))

    def client(self, port, conf=()):
        return OurClient(on_reactor(self._context(conf).connect, "interop", HOST, port), self)

    def _context(self, conf):
        context = on_reactor(TransportFactory.make_context, self._conf | dict(conf))
        self._cleanup.callback(on_reactor, context.term)
        return context


class OurServer(Server):
    def __init__(self, server):
        self.port = server.port
        self._server = server
        self._batches = queue.SimpleQueue()
        self._spare = []
        reactor.callFromThread(Deferred.fromCoroutine, self._receive())

    async def _receive(self):
        with suppress(ConnectionClosed):
            while True:
                self._batches.put([(each.task, each.message) for each in await self._server.recv()])

    def poll(self, limit):
        with suppress(queue.Empty):
            self._spare = self._spare or self._batches.get(timeout=0.05)
        messages, self._spare = self._spare[:limit], self._spare[limit:]
        return messages

    def report_backpressure(self, full, free):
        on_reactor(self._server.report_backpressure, full, free)

    def report_load(self, loads):
        on_reactor(self._server.report_load, loads)

    def close(self):
        on_reactor(self._server.close)


class OurClient(Client):
    def __init__(self, client, side):
        self._client = client
        self._side = side

    def is_ready(self):
        return self._client.status is ConnectionStatus.READY

    def has_failed_to_connect(self):
        lines = self._side.log.splitlines()
        return any(f":{self._client.port}" in line and "refused" in line for line in lines)

    def await_link(self, server, again=False):
        until(self.is_ready, lambda: self._side.log)

    def send(self, messages, step=1000):
        on_reactor(Deferred.fromCoroutine, self._send(messages, step))

    async def _send(self, messages, step):
        for start in range(0, len(messages), step):
            await self._client.when_writable()
            self._client.send_batch([TaskMessage(*each) for each in messages[start : start + step]])

    def backpressured(self):
        return on_reactor(lambda: set(self._client.backpressured))

    def loads(self):
        return on_reactor(lambda: dict(self._client.loads))

    def close(self):
        on_reactor(self._client.close)
