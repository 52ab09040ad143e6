"""`txstorm wire listen`."""

from contextlib import suppress
from itertools import islice
from typing import Any, cast

from twisted.internet.defer import Deferred, DeferredList, gatherResults
from twisted.internet.task import LoopingCall, deferLater
from twisted.python import usage

from txstorm.cli.wire.options import WireOptions, task_id
from txstorm.cli.wire.records import Describer, say, show
from txstorm.cli.wire.running import run, unless_faulted
from txstorm.errors import TransportError
from txstorm.plugins.netty import Context
from txstorm.plugins.netty.server import Server
from txstorm.service.options import whole_number
from txstorm.transport import TaskMessage

_LOAD_SECONDS = 1.0
_PARTING_SECONDS = 1.0


def _tasks(text: str) -> list[int]:
    return [task_id(each) for each in text.split(",")]


def _loads(text: str) -> dict[int, float]:
    pairs = [each.partition("=") for each in text.split(",")]
    with suppress(ValueError):
        loads = {task_id(task): float(load) for task, _, load in pairs}
        if all(0 <= load <= 1 for load in loads.values()):
            return loads
    raise ValueError(f"{text!r} is not tasks with loads from 0 to 1, such as 3=0.5,4=1")


class Options(WireOptions):
    synopsis = "[--port PORT] [--count N] [--config storm.yaml] [-o KEY=VALUE]..."
    longdesc = "Listens as a worker would, and shows each message that it receives."
    optParameters: Any = [
        ["port", "p", 0, "The port; 0 picks a free one.", int],
        ["count", "n", None, "Stop after this many messages.", whole_number],
        ["full", None, None, "Report these tasks as full, such as 3,4.", _tasks],
        ["free", None, None, "Report these tasks as not full.", _tasks],
        ["load", None, None, "Report these loads each second, such as 3=0.5,4=1.", _loads],
    ]
    optFlags: Any = [
        ["raw", None, "Show payloads in hex without decoding them."],
        ["keep-going", "k", "Say why a link fails, but do not stop."],
    ]

    def postOptions(self) -> None:
        if set(self["full"] or ()) & set(self["free"] or ()):
            raise usage.UsageError("a task cannot be both --full and --free")

    def execute(self) -> int:
        return run(self._listen, self.read_transport_conf())

    async def _listen(self, context: Context) -> None:
        server = cast(Server, await context.bind("wire", self["port"]))
        if self["full"] or self["free"]:
            server.report_backpressure(self["full"] or (), self["free"] or ())
        if self["load"]:
            LoopingCall(server.report_load, self["load"]).start(_LOAD_SECONDS)
        say(f"listening on {context.settings.bind_host}:{server.port}")
        try:
            if self["keep-going"]:
                Deferred.fromCoroutine(_tell_faults(server))
                await self._receive(server)
            else:
                await unless_faulted(self._receive(server), server.when_faulted())
            await _let_clients_close(server, context.reactor)
        finally:
            await server.close()

    async def _receive(self, server: Server) -> None:
        describer = Describer(server.settings.storm_version, raw=self["raw"])
        left = self["count"]
        while left != 0:
            batch = cast(list[TaskMessage], list(islice(await server.recv(), left)))
            show(map(describer.describe, batch), as_json=self["json"])
            if describer.wrong_dialect and not self["keep-going"]:
                raise TransportError(describer.wrong_dialect)
            if left is not None:
                left -= len(batch)


async def _tell_faults(server: Server) -> None:
    while True:
        say(await server.when_faulted())


async def _let_clients_close(server: Server, reactor: Any) -> None:
    """To a sender that has yet to close its half, our closing would look like a failure."""
    ended = gatherResults([link.ended for link in server.links])
    await DeferredList([ended, deferLater(reactor, _PARTING_SECONDS)], fireOnOneCallback=True)
