"""`txstorm wire listen`."""

from collections.abc import Iterable
from contextlib import suppress
from itertools import takewhile
from typing import Any

from twisted.internet.defer import Deferred
from twisted.internet.task import LoopingCall

from txstorm.cli.wire.options import InputError, ReadingOptions, task_or_name
from txstorm.cli.wire.report import UNKNOWN_CLIENT, Report, name_connection, say
from txstorm.cli.wire.running import Session
from txstorm.errors import ConfigError, ConnectionClosed
from txstorm.interfaces import IConnection, IContext, IReportingServer
from txstorm.plugins.netty.server import LinkWatcher, Server
from txstorm.service.options import port_number
from txstorm.transport import TaskMessage, TransportFactory
from txstorm.worker import Address

_LOAD_SECONDS = 1.0
_MAX_PEERS_COUNTED = 2**16


def _tasks(text: str) -> list[int | str]:
    return [task_or_name(each) for each in text.split(",")]


def _loads(text: str) -> dict[int | str, float]:
    pairs = [each.partition("=") for each in text.split(",")]
    with suppress(ValueError):
        loads = {task_or_name(task): float(load) for task, _, load in pairs}
        if all(0 <= load <= 1 for load in loads.values()):
            return loads
    raise ValueError(f"{text!r} is not tasks with loads from 0 to 1, such as 3=0.5,4=1")


class Options(ReadingOptions):
    synopsis = "[--port PORT] [--count N] [--deadline SECONDS] [--config storm.yaml] [options]"
    longdesc = "Listens as a worker would, and shows each message that it receives."
    optParameters: Any = [
        ["port", "p", 0, "The port; 0 picks a free one.", port_number],
        ["full", None, None, "Report these tasks as full, such as 3,4.", _tasks],
        ["free", None, None, "Report these tasks as not full.", _tasks],
        ["load", None, None, "Report these loads each second, such as 3=0.5,4=1.", _loads],
    ]
    optFlags: Any = [["keep-going", "k", "Do not stop at the first error."]]

    def work(self, report: Report) -> None:
        self.warn_of_unused_settings()
        context = TransportFactory.make_context(self.conf)
        self._report, self._describer = report, self.make_describer()
        self._session = Session()
        self._peers: set[str] = set()
        self._has_stopped = False
        self._session.run(lambda: self._listen(context))

    async def _listen(self, context: IContext) -> None:
        report, session = self._report, self._session
        server = await context.bind(self.settings.topology_name, self["port"])
        self._address = Address(self.settings.bind_host, server.port)
        self._send_reports(server)
        if isinstance(server, Server):
            server.watcher = LinkWatcher(self._show, self._link_failed, self._frame_cut_off)
        else:
            for receiver in range(self.settings.receivers):
                session.spawn(self._receive(server, receiver))
        say(f"listening on {self._address}")
        await session.within(self["deadline"], report.when(self._is_done))
        links = server.links if isinstance(server, Server) else None
        if report.has_enough:  # Any more that come meanwhile make the count wrong.
            # Other transports do not say when a sender closes, so they get the whole wait.
            await session.part([Deferred()] if links is None else [link.ended for link in links])
        if self["count"] is not None and report.messages <= self["count"] and not report.errors:
            for link in links or ():
                if size := link.decoder.buffered:
                    self._fail_frame(link.peer, f"is stuck {size} bytes into a frame")
        self._has_stopped = True
        await context.term()

    def _is_done(self) -> bool:
        report = self._report
        goes_on = self["keep-going"] or self["lenient"]
        is_too_many = self["count"] == 0 and report.messages > 0
        is_wrong = (is_too_many or bool(report.errors)) and not goes_on
        return report.has_enough or is_wrong

    def _send_reports(self, server: IConnection) -> None:
        full, free = (self._all_tasks(self[option] or ()) for option in ("full", "free"))
        loads = {
            task: load for key, load in (self["load"] or {}).items() for task in self.tasks_of(key)
        }
        if not (full or free or loads):
            return
        if full & free:
            raise InputError("a task cannot be both --full and --free")
        if (reporter := IReportingServer(server, None)) is None:
            raise ConfigError(
                f"{self.settings.transport} has no reports: leave out --full, --free and --load"
            )
        if full or free:
            reporter.report_backpressure(full, free)
        if loads:
            LoopingCall(reporter.report_load, loads).start(_LOAD_SECONDS)

    def _all_tasks(self, given: Iterable[int | str]) -> set[int]:
        return {task for each in given for task in self.tasks_of(each)}

    async def _receive(self, server: IConnection, receiver: int) -> None:
        with suppress(ConnectionClosed):
            while True:
                batch = await server.recv(0, receiver)
                self._show(UNKNOWN_CLIENT, (TaskMessage(each.task, each.message) for each in batch))

    def _show(self, peer: str, batch: Iterable[Any]) -> None:
        def is_wanted(_: object) -> bool:
            return not (self._has_stopped or (self["lenient"] and self._report.has_enough))

        records = map(self._describer.describe, takewhile(is_wanted, batch))
        self._report.show(records, self._connection(peer))

    def _link_failed(self, peer: str, cause: str) -> None:
        if not (self._has_stopped or self._session.is_over):
            self._report.error("link", cause, self._connection(peer), "client")

    def _frame_cut_off(self, peer: str, size: int) -> None:
        if not (self._has_stopped or self._session.is_over):
            self._fail_frame(peer, f"ended {size} bytes into a frame")

    def _fail_frame(self, peer: str, cause: str) -> None:
        text = f"the link from {peer} {cause}"
        self._report.error("bad_frame", text, self._connection(peer), "client")

    def _connection(self, peer: str) -> str:
        """Count the connection from `peer`, and name it as the other commands do."""
        if len(self._peers) < _MAX_PEERS_COUNTED:
            self._peers.add(peer)
            self._report.connections = len(self._peers)
        return name_connection(
            peer if peer == UNKNOWN_CLIENT else Address.parse(peer), self._address
        )
