"""`txstorm wire send`."""

from collections.abc import Iterator
from contextlib import suppress
from math import isfinite
from typing import Any, cast

from twisted.internet.defer import Deferred, TimeoutError
from twisted.internet.task import deferLater
from twisted.python import usage

from txstorm.cli.wire.messages import read_json_lines, read_whole
from txstorm.cli.wire.options import InputError, WireOptions, open_input, task_id
from txstorm.cli.wire.records import say, show
from txstorm.cli.wire.running import run, unless_faulted
from txstorm.cluster.daemon_thread import make_in_thread
from txstorm.config import KEYS
from txstorm.errors import ConnectionClosed, TransportError
from txstorm.interfaces import ConnectionStatus
from txstorm.plugins.netty import Context
from txstorm.plugins.netty.client import Client
from txstorm.plugins.netty.probe import probe
from txstorm.service.options import warn
from txstorm.transport import TaskMessage
from txstorm.worker import Address

_GREETING_SECONDS = 0.25
# Unlike a worker, a command can wait for a slow reader, and has someone waiting for its verdict.
_DEFAULTS = {KEYS["flush_timeout_ms"]: 60_000, KEYS["handshake_timeout"]: 3.0}


def _seconds(text: str) -> float:
    if not (isfinite(seconds := float(text)) and seconds >= 0):
        raise ValueError(f"{text!r} is not a number of seconds")
    return seconds


class Options(WireOptions):
    synopsis = "HOST:PORT [FILE] [--task TASK] [--config storm.yaml] [-o KEY=VALUE]..."
    longdesc = (
        "Connects as a worker would, sends the JSON lines in a file or else standard input, and "
        "shows the reports that it hears."
    )
    optParameters: Any = [
        ["task", "t", None, "Send the whole input to this task, as one raw payload.", task_id],
        ["linger", None, 0.0, "Seconds to go on hearing reports after the input ends.", _seconds],
    ]

    def parseArgs(self, address: str = "", source: str = "-", *rest: str) -> None:
        super().parseArgs(*rest)
        if not address:
            raise usage.UsageError("name the server, as HOST:PORT")
        self["address"], self["source"] = address, source

    def execute(self) -> int:
        conf = _DEFAULTS | self.read_transport_conf()
        if conf.pop(KEYS["max_retries"], None) is not None:
            warn(f"{KEYS['max_retries']} is not used: this command ends at the first fault")
        return run(self._send, conf)

    async def _send(self, context: Context) -> None:
        address = Address.parse(self["address"])
        file = open_input(self["source"])
        if self["task"] is None:
            batches = read_json_lines(file, context.settings)
        else:
            batches = read_whole(file, self["task"], context.settings)
        self._client = cast(Client, context.connect("wire", address.host, address.port))
        try:
            await unless_faulted(self._send_all(batches), self._client.when_faulted())
        except TransportError as error:
            raise TransportError(f"the link to {address} failed: {error}") from None

    async def _send_all(self, batches: Iterator[list[TaskMessage]]) -> None:
        Deferred.fromCoroutine(self._show_reports())
        await self._client.when_ready()
        await self._check_server()
        sent = 0
        in_thread = make_in_thread(self._client.reactor)
        try:
            while (batch := await in_thread(next, batches, None)) is not None:
                await self._client.when_writable()
                self._client.send_batch(batch)
                sent += len(batch)
        except InputError:
            await self._close(sent)
            raise
        await deferLater(self._client.reactor, self["linger"])
        await self._close(sent)

    async def _check_server(self) -> None:
        """Give the server time to show a mismatch before it is sent anything.

        Storm 2 greets a client that it accepts with a status, whose form tells its dialect.
        """
        with suppress(TimeoutError):
            await self._client.when_reported().addTimeout(_GREETING_SECONDS, self._client.reactor)
            return
        if not self._client.settings.authentication and (fault := await probe(self._client)):
            raise fault

    async def _show_reports(self) -> None:
        client = self._client
        with suppress(ConnectionClosed, BrokenPipeError):
            while True:
                await client.when_reported()
                if client.status is ConnectionStatus.READY:
                    state = {"full": sorted(client.backpressured), "loads": client.loads}
                    show([{"frame": "report"} | state], as_json=self["json"])

    async def _close(self, sent: int) -> None:
        link = self._client.link
        assert link is not None, "its loss would have been a fault"
        unsent = await self._client.close()
        if unsent or not link.closed_in_order:
            raise TransportError(
                f"{link.cause}: {unsent} of {sent} messages are unsent, and more may be lost"
            )
        say(f"sent {sent} message{'' if sent == 1 else 's'}")
