"""A correct TCP transport that shares no code with ours, and has bounds and habits of its own."""

import struct
from collections import deque
from dataclasses import dataclass

from twisted.internet import reactor
from twisted.internet.defer import Deferred, fail, gatherResults, succeed
from twisted.internet.error import CannotListenError
from twisted.internet.protocol import ClientFactory, Factory
from twisted.protocols.basic import Int32StringReceiver

from txstorm import errors
from txstorm.interfaces import ConnectionStatus as Status

BOUND = 1000  # Messages, whatever the watermarks say.


@dataclass
class Message:
    task: int
    message: bytes

    def serialize(self):
        return struct.pack(">h", self.task) + self.message


class Link(Int32StringReceiver):
    MAX_LENGTH = 2**27

    def connectionMade(self):
        self.transport.setTcpNoDelay(True)
        self.factory.linked(self)

    def stringReceived(self, data):
        self.factory.arrived(self, Message(*struct.unpack_from(">h", data), data[2:]))

    def connectionLost(self, reason):
        self.factory.unlinked(self)


class End:
    protocol = Link
    discarded = None

    def __init__(self, conf, port, status):
        self.conf, self.port, self.status = conf, port, status
        self.waits, self.closers = [], []

    def wait(self, ready, result=lambda: None):
        if self.status is Status.CLOSED:
            return fail(errors.ConnectionClosed("closed"))
        if ready():
            return succeed(result())
        self.waits.append(entry := (Deferred(lambda _: self.waits.remove(entry)), ready, result))
        return entry[0]

    def wake(self):
        while entry := next((each for each in self.waits if each[1]()), None):
            self.waits.remove(entry)
            entry[0].callback(entry[2]())

    def when_ready(self):
        return self.wait(lambda: self.status is Status.READY)

    def close(self):
        if self.discarded is not None:
            return succeed(self.discarded)
        self.closers.append(closer := Deferred())
        if self.status is not Status.CLOSED:
            self.status = Status.CLOSED
            while self.waits:
                self.waits.pop()[0].errback(errors.ConnectionClosed("closed"))
            self.shut()
        return closer

    def ended(self, discarded):
        self.discarded = discarded
        while self.closers:
            self.closers.pop().callback(discarded)

    def refuse(self, *arguments, **options):
        raise errors.WrongDirection

    send = send_batch = when_writable = recv = refuse


class Client(End, ClientFactory):
    link = timer = None
    paused = False
    delay = 0.005

    def __init__(self, conf, host, port):
        super().__init__(conf, port, Status.CONNECTING)
        self.queue = deque()
        self.connector = reactor.connectTCP(host, port, self)

    def send(self, task, message):
        self.send_batch([Message(task, message)])

    def send_batch(self, messages):
        if self.status is Status.CLOSED:
            raise errors.ConnectionClosed("closed")
        if len(self.queue) >= BOUND:
            raise errors.BufferFull
        batch = [Message(each.task, each.message) for each in messages]
        for each in batch:
            if not isinstance(each.message, bytes):
                raise TypeError
            if not -1 <= each.task <= 32767:
                raise ValueError
            if len(each.message) > self.conf.get("txstorm.messaging.max.frame.bytes", 2**26):
                raise errors.MessageTooLarge
        self.queue += batch
        self.pump()

    def when_writable(self):
        return self.wait(lambda: len(self.queue) < BOUND)

    def pump(self):
        while self.link and self.queue and not self.paused:
            self.link.sendString(self.queue.popleft().serialize())
        if self.link and self.status is Status.CLOSED and not self.queue:
            self.link.transport.unregisterProducer()
            self.link.transport.loseConnection()

    def pauseProducing(self):
        self.paused = True

    stopProducing = pauseProducing

    def resumeProducing(self):
        self.paused = False
        self.pump()
        self.wake()

    def linked(self, link):
        self.link, self.status = link, Status.READY
        link.transport.registerProducer(self, True)
        self.resumeProducing()

    def unlinked(self, link):
        self.link = None

    def clientConnectionLost(self, connector, reason):
        if self.status is Status.CLOSED:
            self.finish()
        else:
            self.status = Status.CONNECTING
            self.timer = reactor.callLater(self.delay, connector.connect)
            self.delay = min(2 * self.delay, 0.1)

    clientConnectionFailed = clientConnectionLost

    def shut(self):
        if self.link:
            seconds = self.conf.get("storm.messaging.netty.flush_timeout_ms", 5000) / 1000
            self.timer = reactor.callLater(seconds, self.link.transport.abortConnection)
            self.pump()
        else:
            self.connector.disconnect()
            self.finish()

    def finish(self):
        if self.timer and self.timer.active():
            self.timer.cancel()
        self.ended(len(self.queue))


class Server(End, Factory):
    def __init__(self, conf, host, port):
        self.listener = reactor.listenTCP(port, self, interface=host)
        super().__init__(conf, self.listener.getHost().port, Status.READY)
        self.inboxes = [[] for _ in range(conf.get("topology.worker.receiver.thread.count", 1))]
        self.links = {}

    def linked(self, link):
        self.links[link] = Deferred()

    def unlinked(self, link):
        self.links.pop(link).callback(None)

    def held(self):
        return sum(map(len, self.inboxes))

    def arrived(self, link, message):
        self.inboxes[message.task // 2 % len(self.inboxes)].append(message)
        self.wake()
        if self.held() >= BOUND:
            link.transport.pauseProducing()

    def recv(self, flags=0, client_id=0):
        if flags not in (0, 1) or client_id not in range(len(self.inboxes)):
            raise ValueError
        return self.wait(lambda: flags or self.inboxes[client_id], lambda: self.take(client_id))

    def take(self, client_id):
        batch, self.inboxes[client_id] = tuple(self.inboxes[client_id]), []
        if self.held() < BOUND:
            for link in self.links:
                link.transport.resumeProducing()
        return batch

    def shut(self):
        for link in self.links:
            link.transport.abortConnection()
        ending = gatherResults([self.listener.stopListening(), *self.links.values()])
        ending.addCallback(lambda _: self.ended(self.held()))


class Context:
    def prepare(self, conf):
        self.conf, self.ends = conf, []

    def bind(self, topology_id, port):
        host = self.conf.get("txstorm.messaging.bind.host", "127.0.0.1")
        if not host.startswith("127."):
            return fail(errors.ConfigError("loopback only"))
        try:
            self.ends.append(Server(self.conf, host, port))
        except CannotListenError as error:
            return fail(errors.BindError(str(error)))
        return succeed(self.ends[-1])

    def connect(self, topology_id, host, port):
        if not 0 < port < 65536:
            raise ValueError
        self.ends.append(Client(self.conf, host, port))
        return self.ends[-1]

    def term(self):
        return gatherResults([each.close() for each in self.ends]).addCallback(lambda _: None)
