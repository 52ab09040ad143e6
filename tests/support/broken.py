"""Transports with one fault each, for the conformance kit to find."""

import os
import socket
import threading
import time
from dataclasses import dataclass
from functools import cache
from itertools import count
from unittest.mock import patch

from twisted.internet.defer import CancelledError, Deferred, succeed
from twisted.internet.task import deferLater
from twisted.python.failure import Failure

from txstorm.config import KEYS
from txstorm.errors import BufferFull, ConfigError
from txstorm.interfaces import LinkFailure, Security
from txstorm.plugins import local, netty
from txstorm.transport import MessageBatch, TaskMessage

leaked = []


def faulty(part):
    """Turn a subclass of the local transport's client or server into a context that uses it."""
    client = part if issubclass(part, local.Client) else local.Client
    server = part if issubclass(part, local.Server) else local.Server

    class Context(local.Context):
        def make_client(self, topology_id, host, port):
            return client(self.settings, self.reactor, host, (topology_id, port))

        def make_server(self, topology_id, port):
            made = super().make_server(topology_id, port)
            made.__class__ = server
            return made

    return Context


def tampering(change):
    """Turn `change(number, message)`, which gives what arrives instead, into a context."""
    numbers = count(1)

    class Server(local.Server):
        def deliver(self, batch):
            changed = [new for old in batch for new in change(next(numbers), old)]
            super().deliver(MessageBatch.pack(changed))

    return faulty(Server)


@tampering
def drops_rarely(number, each):
    return [] if number == 30_000 else [each]


@tampering
def loses_the_second(number, each):
    return [] if number == 2 else [each]


@tampering
def drops_empty(number, each):
    return [each] if each.message else []


@tampering
def drops_large(number, each):
    return [each] if len(each.message) < 2**22 else []


@tampering
def duplicates(number, each):
    return [each, each] if number == 1000 else [each]


@tampering
def corrupts(number, each):
    return [TaskMessage(each.task, each.message[:-1] + b"?")] if number == 1000 else [each]


@faulty
class Reorders(local.Client):
    def take(self):
        return MessageBatch.pack(super().take()[::-1])


@faulty
class BoundlessClient(local.Client):
    def send_batch(self, messages):
        super().send_batch(messages)
        self._full = False


@faulty
class BoundlessServer(local.Server):
    def deliver(self, batch):
        super().deliver(batch)
        self.full = False


@faulty
class ResumesOne(local.Server):
    def resume(self):
        for client in local._clients_of(self._address)[:1]:
            client.flush()


@faulty
class Hoards(local.Client):
    def take(self):
        leaked.append(super().take())
        return leaked[-1]


@faulty
class LeaksTimer(local.Client):
    def disconnect(self):
        self.reactor.callLater(self.settings.flush_timeout_ms / 1000, int)
        return super().disconnect()


@faulty
class LeaksListener(local.Server):
    def stop(self):
        leaked.append(socket.create_server(("127.0.0.1", 0)))
        return super().stop()


@faulty
class LeaksThread(local.Server):
    def stop(self):
        threading.Thread(target=threading.Event().wait, name="pump").start()
        return super().stop()


@faulty
class NeverReconnects(local.Client):
    def link_down(self, unwritten=0):
        super().link_down(unwritten)
        self.link_up = lambda: None


@faulty
class ForgetsItsCount(local.Client):
    def close(self):
        return succeed(0) if self.closed else super().close()


@faulty
class LosesOnClose(local.Client):
    def disconnect(self):
        self._buffer.clear()
        return super().disconnect()


@faulty
class NeverCloses(local.Client):
    def close(self):
        return Deferred()


@faulty
class Blocks(local.Client):
    def send(self, task, message):
        time.sleep(600)


@faulty
class Exits(local.Client):
    def send(self, task, message):
        os._exit(0)


@faulty
class Noisy(local.Server):
    """Is loud, and raises in one case, leaving a timer that would upset the next."""

    def send(self, task, message):
        from twisted.internet import reactor

        print("noise", flush=True)
        reactor.callLater(0, reactor.stop)
        raise KeyError("two\nlines")


class ListensElsewhere(netty.Context):
    def prepare(self, conf):
        super().prepare(conf | {KEYS["bind_host"]: "127.0.0.2"})


class IgnoresTheSecret(netty.Context):
    def prepare(self, conf):
        trusting = conf.get(KEYS["authentication"], False)
        super().prepare(conf | {KEYS["authentication"]: False, KEYS["insecure"]: trusting})


class Faulty(netty.Context):
    """The netty transport, with `Client` or `Server` mixed into that end."""

    Client = Server = type("Nothing", (), {})

    def make_client(self, topology_id, host, port):
        with patch.object(netty, "Client", type("Client", (self.Client, netty.Client), {})):
            return super().make_client(topology_id, host, port)

    def make_server(self, topology_id, port):
        with patch.object(netty, "Server", type("Server", (self.Server, netty.Server), {})):
            return super().make_server(topology_id, port)


@faulty
class RefusesTheSystemTask(local.Client):
    def send(self, task, message):
        super().send(task.to_bytes(2)[1], message)


@faulty
class LittleEndian(local.Server):
    @dataclass
    class Message:
        task: int
        message: bytes

        def serialize(self):
            return self.task.to_bytes(2, "little", signed=True) + self.message

    def recv(self, flags=0, client_id=0):
        received = super().recv(flags, client_id)
        return received.addCallback(lambda batch: [self.Message(m.task, m.message) for m in batch])


@faulty
class DropsWhatWaited(local.Client):
    def link_up(self):
        self._buffer.clear()
        super().link_up()


@faulty
class ServerSends(local.Server):
    def send(self, task, message):
        pass


@faulty
class HidesItsPort(local.Client):
    def link_up(self):
        self.port = 0
        super().link_up()


@faulty
class ClosesLate(local.Client):
    def close(self):
        return deferLater(self.reactor, 0, super().close)


@faulty
class AlwaysReady(local.Client):
    def when_ready(self):
        return succeed(None)


@faulty
class CancelsEveryWait(local.Client):
    def when_ready(self):
        waiting = Deferred(lambda _: self._awaiting_ready.fail_all(CancelledError()))
        super().when_ready().chainDeferred(waiting)
        return waiting


@faulty
class TakesPartOfABatch(local.Client):
    def send_batch(self, messages):
        for each in messages:
            super().send_batch([each])


@faulty
class RefusesLongBatches(local.Client):
    def send_batch(self, messages):
        if len(messages) > 10_000:
            raise BufferFull
        super().send_batch(messages)


class IgnoresTheFrameLimit(local.Context):
    def prepare(self, conf):
        super().prepare(conf | {KEYS["max_frame_bytes"]: None})


@faulty
class DeliversInsideSend(local.Client):
    def send(self, task, message):
        super().send(task, message)
        self._deliver()


@faulty
class WritableOnlyWhenLinked(local.Client):
    def when_writable(self):
        return self.when_ready().addCallback(lambda _: local.Client.when_writable(self))


@faulty
class WakesEverySender(local.Client):
    def _wake_senders(self):
        self._awaiting_room.fire_all(None)
        super()._wake_senders()


@faulty
class WritableWhenClosed(local.Client):
    def when_writable(self):
        return succeed(None) if self.closed else super().when_writable()


@faulty
class NeverWaits(local.Server):
    def recv(self, flags=0, client_id=0):
        return super().recv(1, client_id)


@faulty
class KeepsACancelledWait(local.Server):
    def recv(self, flags=0, client_id=0):
        super().recv(flags, client_id).chainDeferred(outer := Deferred())
        return outer


@faulty
class DealsTasksInTurn(local.Server):
    turns = count()

    def _split(self, batch):
        shares = super()._split(batch)
        return shares[::-1] if next(self.turns) % 2 else shares


@faulty
class TakesAnyFlags(local.Server):
    def recv(self, flags=0, client_id=0):
        return super().recv(bool(flags), client_id)


@faulty
class ReceivesWhenClosed(local.Server):
    def recv(self, flags=0, client_id=0):
        return succeed([]) if self.closed else super().recv(flags, client_id)


@faulty
class Overcounts(local.Server):
    def _discard(self):
        return super()._discard() + 1


class NeedsADefault(local.Context):
    def prepare(self, conf):
        super().prepare(conf)
        self.backlog = conf[KEYS["backlog"]]


class BindsWithoutADeferred(local.Context):
    def bind(self, topology_id, port):
        return self.make_server(topology_id, port)


class BindFailsOtherwise(local.Context):
    def bind(self, topology_id, port):
        return super().bind(topology_id, port).addErrback(lambda _: Failure(OSError()))


class SharesClients(local.Context):
    connect = cache(local.Context.connect)


class TakesAnyPort(local.Context):
    def connect(self, topology_id, host, port):
        return super().connect(topology_id, host, max(port, 1))


class TermClosesNothing(local.Context):
    def term(self):
        return succeed(None)


class ForgetsToFreeTasks(Faulty):
    class Server:
        def report_backpressure(self, full, free):
            super().report_backpressure(full, [])


class ReportsNoLoad(Faulty):
    class Server:
        def report_load(self, loads):
            pass


class KeepsReports(Faulty):
    class Client:
        loads = property(lambda self: {1: 1.0}, lambda self, loads: None)


class NeverTellsOfReports(Faulty):
    class Client:
        def when_reported(self):
            return Deferred()


class HidesItsBackoff(Faulty):
    class Client:
        is_backing_off = property(lambda self: False, lambda self, value: None)


class ShowsTheSecret(Faulty):
    class Client:
        last_failure = property(
            lambda self: LinkFailure(0, f"refused: {self.settings.secret}"), lambda self, _: None
        )


class IgnoresTheHost(netty.Context):
    def make_client(self, topology_id, host, port):
        return super().make_client(topology_id, "127.0.0.1", port)


class Hammers(netty.Context):
    def prepare(self, conf):
        super().prepare(conf | {KEYS["min_wait_ms"]: 1, KEYS["max_wait_ms"]: 1})


class NeedsAKey(netty.Context):
    """This one is correct. It needs a setting, as one that uses a broker would."""

    def prepare(self, conf):
        if not conf.get("broker.url"):
            raise ConfigError("set broker.url")
        super().prepare(conf)


class WideOpen(NeedsAKey):
    def prepare(self, conf):
        super().prepare(conf | {KEYS["insecure"]: True})


class TrustsTheFlag(IgnoresTheSecret):
    """Declares nothing, yet faces the network as soon as authentication is asked for."""

    provides = Security.NONE


class SendsTheSecret(Faulty):
    class Client:
        def send(self, task, message):
            self.send_batch([TaskMessage(task, message + self.settings.secret.encode())])

    class Server:
        def deliver(self, batch):
            secret = self.settings.secret.encode()
            cut = [TaskMessage(each.task, each.message.removesuffix(secret)) for each in batch]
            super().deliver(MessageBatch.pack(cut))


class IgnoresTls(netty.Context):
    def prepare(self, conf):
        super().prepare(conf | {KEYS["tls"]: False})


def _masked(batch):
    mask = bytes(range(255, -1, -1))
    return [TaskMessage(each.task, each.message.translate(mask)) for each in batch]


class OnlyMasks(Faulty, IgnoresTls):
    class Client:
        def send_batch(self, messages):
            super().send_batch(_masked(messages))

    class Server:
        def deliver(self, batch):
            super().deliver(MessageBatch.pack(_masked(batch)))


class TrustsAnyCertificate(netty.Context):
    def prepare(self, conf):
        super().prepare(conf)
        if side := self.credentials.current().server_tls:
            side.context.set_verify(0)


class FalselyIsolated(netty.Context):
    provides = Security.ISOLATION
