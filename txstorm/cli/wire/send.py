"""`txstorm wire send`."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from twisted.internet.defer import TimeoutError
from twisted.internet.task import deferLater
from twisted.python import usage

from txstorm.cli.wire.messages import LineReader, read_whole
from txstorm.cli.wire.options import InputError, TrafficOptions, open_input, seconds, task_or_name
from txstorm.cli.wire.report import UNKNOWN_CLIENT, Report, name_connection, say
from txstorm.cli.wire.running import Session
from txstorm.config import KEYS, Settings
from txstorm.daemon_thread import make_in_thread
from txstorm.errors import ConnectionClosed, TransportError
from txstorm.interfaces import (
    ConnectionStatus,
    IConnection,
    IContext,
    IExplainingClient,
    IReportedClient,
)
from txstorm.plugins.netty.client import Client
from txstorm.plugins.netty.diagnosis import REFUSED
from txstorm.plugins.netty.probe import probe
from txstorm.service.options import warn
from txstorm.transport import ReconnectingClient, TaskMessage, TransportFactory
from txstorm.worker import Address

_GREETING_SECONDS = 0.25
# Unlike a worker, a command can wait for a slow reader, and has someone waiting for its verdict.
_DEFAULTS = {KEYS["flush_timeout_ms"]: 60_000, KEYS["handshake_timeout"]: 3.0}


class Options(TrafficOptions):
    synopsis = "HOST:PORT [FILE] [--topology FILE.py] [--config storm.yaml] [options]"
    longdesc = (
        "Connects as a worker would, sends the JSON lines in a file or else standard input, and "
        "shows the reports that it hears."
    )
    optParameters: Any = [
        ["task", "t", None, "Send the whole input to this task, as one payload.", task_or_name],
        ["linger", None, 0.0, "Seconds to go on hearing reports after the input ends.", seconds],
    ]

    def parseArgs(self, address: str = "", source: str = "-", *rest: str) -> None:
        super().parseArgs(*rest)
        if not address:
            raise usage.UsageError("name the server, as HOST:PORT")
        self["address"], self["source"] = address, source

    def work(self, report: Report) -> None:
        self.warn_of_unused_settings()
        conf = _DEFAULTS | self.conf
        if conf.pop(KEYS["max_retries"], None) is not None:
            warn(f"{KEYS['max_retries']} is not used: this command ends at the first fault")
        self.settings = Settings.from_conf(conf)
        context = TransportFactory.make_context(conf)
        self._address = Address.parse(self["address"])
        self.connection = name_connection(UNKNOWN_CLIENT, self._address)
        self._report, self._session = report, Session()
        self._reader = LineReader(self.settings, self.names, lenient=self["lenient"])
        self._has_heard_report = False
        self._session.run(lambda: self._send(context))
        if self._may_have_been_dropped():
            warn(
                "the server sent no backpressure status. If it is a worker of an all-Python "
                f"topology, it drops these tuples unless {KEYS['storm_protocol']} is true"
            )

    def _may_have_been_dropped(self) -> bool:
        """From Storm 2 on, a worker that speaks Storm's protocol greets a client with a status."""
        expects_status = self.settings.storm_release >= (2,)
        is_vouched_for = self.names is not None or self.settings.storm_protocol
        is_in_doubt = expects_status and not (self._has_heard_report or is_vouched_for)
        return self._reader.has_made_tuples and is_in_doubt

    async def _send(self, context: IContext) -> None:
        session = self._session
        self._is_linked = False
        self._client: IConnection | None = None
        if self["deadline"] is not None:
            session.reactor.callLater(self["deadline"], self._time_out)
        in_thread = make_in_thread(session.reactor)
        batches = await in_thread(self._open)  # Opening a named pipe waits for its writer.
        self._client = client = context.connect(self.settings.topology_name, *self._address)
        await self._link(client)
        try:
            while (batch := await in_thread(next, batches, None)) is not None:
                await client.when_writable()
                client.send_batch(batch)
                self._report.messages += len(batch)
        except InputError:
            await self._close(client)
            raise
        await deferLater(session.reactor, self["linger"])
        await self._close(client)

    def _open(self) -> Iterator[list[TaskMessage]]:
        file = open_input(self["source"])
        if self["task"] is None:
            return self._reader.read(file)
        return read_whole(file, self.tasks_of(self["task"])[0], self.settings)

    async def _link(self, client: IConnection) -> None:
        session = self._session
        ready = client.when_ready()
        if isinstance(client, ReconnectingClient):
            session.spawn(self._fail_at_fault(client))
        elif self["deadline"] is None:
            await session.within(self.settings.handshake_timeout, ready)
            if not ready.called:
                raise self._failed(
                    self._last_failure() or f"no link in {KEYS['handshake_timeout']}"
                )
        await ready
        self._is_linked, self._report.connections = True, 1
        if isinstance(client, Client) and client.link is not None:
            ours = client.link.transport.getHost()
            self.connection = name_connection(Address(ours.host, ours.port), self._address)
        if (reported := IReportedClient(client, None)) is not None:
            session.spawn(self._show_reports(client, reported))
        if isinstance(client, Client):
            await self._check_server(client)

    async def _fail_at_fault(self, client: ReconnectingClient) -> None:
        while (cause := await client.when_faulted()) == REFUSED and self["deadline"] is not None:
            pass  # A test may have only just started the server.
        raise self._failed(cause)

    async def _check_server(self, client: Client) -> None:
        """Give the server time to show a mismatch before it is sent anything.

        Storm 2 greets a client that it accepts with a status, whose form tells its dialect.
        """
        with suppress(TimeoutError):
            await client.when_reported().addTimeout(_GREETING_SECONDS, client.reactor)
            return
        if not self.settings.authentication and (fault := await probe(client)):
            raise self._failed(str(fault))

    async def _show_reports(self, client: IConnection, reported: IReportedClient) -> None:
        with suppress(ConnectionClosed):
            while True:
                await reported.when_reported()
                if client.status is ConnectionStatus.READY:
                    self._has_heard_report = True
                    state = {"full": sorted(reported.backpressured), "loads": dict(reported.loads)}
                    self._report.show([{"frame": "report"} | state], str(self.connection), "server")

    async def _close(self, client: IConnection) -> None:
        if self._session.is_over:
            return
        link = client.link if isinstance(client, Client) else None
        unsent, sent = await client.close(), self._report.messages
        if unsent or (link is not None and not link.closed_in_order):
            cause = link.cause if link else f"{KEYS['flush_timeout_ms']} is up"
            raise self._failed(
                f"{cause}: {unsent} of {sent} messages are unsent, and more may be lost"
            )
        say(f"sent {sent} message{'' if sent == 1 else 's'}")

    def _time_out(self) -> None:
        cause = f"it was not {'finished' if self._is_linked else 'made'} by the --deadline"
        if not self._is_linked and (failure := self._last_failure()):
            cause += f": {failure}"
        self._session.fail(self._failed(cause))

    def _last_failure(self) -> str | None:
        explainer = IExplainingClient(self._client, None)
        return explainer.last_failure.cause if explainer and explainer.last_failure else None

    def _failed(self, cause: str) -> TransportError:
        return TransportError(f"the link to {self._address} failed: {cause}")
