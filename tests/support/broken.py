"""Transports with one fault each, for the conformance kit to find."""

import os
import socket
import threading
import time
from itertools import count

from twisted.internet.defer import Deferred, succeed

from txstorm.config import KEYS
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
