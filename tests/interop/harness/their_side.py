"""Storm's server and client, in the JVM."""

import re

from interop.harness.ends import NETTY, Client, Server
from interop.harness.jvm import format_messages, parse_messages
from interop.harness.network import is_open, new_port
from interop.harness.releases import release
from support.processes import until

_CONF = {"topology.name": "interop", NETTY + "min_wait_ms": 10, NETTY + "max_wait_ms": 100}
_PROBE, _LAST_PROBE = (0, b"probe"), (0, b"last probe")


class TheirSide:
    is_ours = False

    def __init__(self, jvm, cleanup):
        self._jvm = jvm
        self._cleanup = cleanup

    def server(self, conf=(), port=None):
        server = TheirServer(self._jvm, _CONF | dict(conf), port or new_port())
        self._cleanup.callback(server.close)
        return server

    def client(self, port, conf=()):
        client = TheirClient(self._jvm, _CONF | dict(conf), port)
        self._cleanup.callback(client.close)
        return client


class TheirServer(Server):
    def __init__(self, jvm, conf, port):
        self.port = port
        self._call = jvm.create("server", conf=conf, port=port)

    def poll(self, limit):
        return parse_messages(self._call("poll", limit=limit, millis=50))

    def report_backpressure(self, full, free):
        self._call("reportBackpressure", full=full, free=free)

    def report_load(self, loads):
        self._call("reportLoad", loads=loads)

    def close(self):
        if self._call:
            self._call("close")
            self._call = None
            until(lambda: not is_open(self.port))


class TheirClient(Client):
    def __init__(self, jvm, conf, port):
        self._jvm = jvm
        self._port = port
        self._call = jvm.create("client", conf=conf, port=port)
        self._ready_too_soon = conf.get(NETTY + "authentication") and release(jvm.version) < (1,)

    def is_ready(self):
        return self._call("ready")

    def has_failed_to_connect(self):
        return bool(re.search(rf"connection attempt .*:{self._port} failed", self._jvm.log))

    def await_link(self, server, again=False):
        if not again and not self._ready_too_soon:
            until(self.is_ready)
            return
        # It notices a loss only when it sends, and may call itself ready before SASL has ended.
        until(lambda: self.send([_PROBE]) or server.poll(1))
        self.send([_LAST_PROBE])
        while (message := server.take(1)[0]) != _LAST_PROBE:
            assert message == _PROBE

    def send(self, messages, step=1000):
        self._call("send", messages=format_messages(messages), step=step)

    def backpressured(self):
        return set(self._call("backpressured"))

    def loads(self):
        return {int(task): load for task, load in self._call("loads").items()}

    def close(self):
        if self._call:
            self._call("close")
            self._call = None
