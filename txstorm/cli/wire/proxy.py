"""`txstorm wire proxy`."""

from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from twisted.python import usage

from txstorm.cli.wire.forwarding import CONNECT_SECONDS, Connection, Proxy
from txstorm.cli.wire.options import (
    InputError,
    Interrupted,
    ReadingOptions,
    natural_number,
    open_input,
    seconds,
)
from txstorm.cli.wire.report import Report, Side, name_connection, say
from txstorm.cli.wire.running import Session
from txstorm.cli.wire.streams import Direction, why_unreadable
from txstorm.config import KEYS
from txstorm.daemon_thread import make_in_thread
from txstorm.errors import ConfigError
from txstorm.service.options import port_number
from txstorm.transport import check_bind_address
from txstorm.transport.addresses import is_loopback, look_up
from txstorm.worker import Address

_SIDES: tuple[Side, Side] = "client", "server"
_LONGEST_ORDER = 256
_ORDERS = "cut, reset, stall, resume, delay SECONDS, split BYTES, refuse, silence or restore"


class Options(ReadingOptions):
    synopsis = "HOST:PORT [--port PORT] [--topology FILE.py] [faults] [options]"
    longdesc = (
        "Passes each connection on to the worker at HOST:PORT, shows its frames, and on request "
        "puts faults in it. Name the proxy in the sending worker's assignment."
    )
    optParameters: Any = [
        ["port", "p", 0, "The proxy's own port; 0 picks a free one.", port_number],
        [
            "cut",
            None,
            None,
            "Cut a connection after this many of its client's bytes.",
            natural_number,
        ],
        ["delay", None, 0.0, "Hold every byte for this many seconds.", seconds],
        ["split", None, 0, "Pass on at most this many bytes in one write.", natural_number],
        ["stall", None, None, "Pass nothing on for this many seconds, once.", seconds],
        ["stall-at", None, 0, "Stall after this many of the client's bytes.", natural_number],
        ["first", None, None, "Put these faults only in the first N connections.", natural_number],
        ["control", None, None, f"A file, or -, of orders, one a line: {_ORDERS}."],
    ]

    def parseArgs(self, target: str = "", *rest: str) -> None:
        super().parseArgs(*rest)
        if not target:
            raise usage.UsageError("name the worker to pass connections on to, as HOST:PORT")
        if self["stall-at"] and self["stall"] is None:
            raise usage.UsageError("--stall-at needs --stall SECONDS")
        if self["stall"] is not None and self["cut"] == self["stall-at"]:
            raise usage.UsageError("--cut and --stall-at cannot be at the same byte")
        self["target"] = target

    def work(self, report: Report) -> None:
        settings = self.settings
        check_bind_address(settings, authenticated=settings.authentication or settings.tls)
        self._unreadable = f"{KEYS['tls']} is on" if settings.tls else why_unreadable(settings)
        if self._unreadable and self["count"] is not None:
            raise ConfigError(f"--count needs the frames, but {self._unreadable}")
        if self._unreadable:
            say(f"no frames will be shown: {self._unreadable}")
        report.has_headings = True
        self._report, self._describer = report, self.make_describer()
        self._names: dict[Connection, str] = {}
        self._is_stalled = False
        self._session = Session()
        with suppress(Interrupted):  # A signal is how a test ends its proxy, to get the verdict.
            self._session.run(self._serve)

    async def _serve(self) -> None:
        report, session = self._report, self._session
        address, target = Address(self.settings.bind_host, self["port"]), self["target"]
        self._proxy = proxy = Proxy(session.reactor, address, Address.parse(target))
        if _leads_to(proxy.target, proxy.address):
            raise InputError(f"the proxy cannot be at {target} too: give it another --port")
        proxy.on_connection, proxy.patience = self._watch, CONNECT_SECONDS
        say(f"listening on {proxy.address}")
        if self["control"]:
            session.spawn(self._take_orders())
        await session.within(self["deadline"], report.when(lambda: report.has_enough))
        if report.has_enough:  # Any more that come meanwhile make the count wrong.
            await session.part(connection.ended for connection in proxy.connections)
        await proxy.close()

    def _watch(self, connection: Connection) -> None:
        report, client = self._report, connection.client.transport.getPeer()
        name = name_connection(Address(client.host, client.port), self._proxy.target)
        self._names[connection] = name
        directions = [
            Direction(report, self._describer, self.settings.max_frame_bytes, name, side)
            for side in (() if self._unreadable else _SIDES)
        ]
        for end, direction in zip(connection.ends, directions, strict=False):
            end.on_passed = direction.feed
        connection.ended.addCallback(lambda _: self._note_end(connection, directions))
        connection.waiting.addCallback(lambda _: say(f"waiting for {self._proxy.target} to listen"))
        connection.linked.addCallback(lambda _: self._add_faults(connection))
        connection.is_stalled = self._is_stalled

    def _add_faults(self, connection: Connection) -> None:
        self._report.connections += 1
        if self["first"] is None or self._report.connections <= self["first"]:
            connection.delay, connection.split = self["delay"], self["split"]
            if self["cut"] is not None:
                connection.client.at(self["cut"], partial(self._strike, connection, "cut"))
            if self["stall"] is not None:
                connection.client.at(self["stall-at"], partial(self._stall_for_a_time, connection))

    def _note_end(self, connection: Connection, directions: list[Direction]) -> None:
        if connection.failure:  # No error, since workers start in any order and try again.
            self._note(connection, {"frame": "unreachable", "cause": connection.failure})
        if not (connection.was_struck or self._session.is_over):
            for direction in directions:
                direction.finish()
        del self._names[connection]

    def _stall_for_a_time(self, connection: Connection) -> None:
        self._strike(connection, "stall")
        self._session.reactor.callLater(self["stall"], self._strike, connection, "resume")

    def _strike(self, connection: Connection, fault: str) -> None:
        if connection in self._names:
            self._note(
                connection, {"frame": "fault", "fault": fault, "at": connection.client.passed}
            )
            getattr(connection, fault)()

    def _note(self, connection: Connection, record: dict[str, Any]) -> None:
        self._report.show([record], self._names[connection])

    async def _take_orders(self) -> None:
        in_thread = make_in_thread(self._session.reactor)
        # A named pipe would end with its first writer, unless the proxy is a writer too.
        name = self["control"]
        is_named_pipe = Path(name).is_fifo() and not name.startswith(("/dev/fd/", "/dev/stdin"))
        file = await in_thread(open_input, name, "r+" if is_named_pipe else "r")
        while line := await in_thread(file.readline, _LONGEST_ORDER):
            if words := line.decode("utf-8-sig", "replace").split():
                try:
                    await self._obey(words)
                except ValueError as error:
                    raise InputError(f"--control has {' '.join(words)!r}: {error}") from None
                say(f"done: {' '.join(words)}")

    async def _obey(self, words: list[str]) -> None:
        proxy = self._proxy
        match words:
            case ["cut" | "reset" | "stall" | "resume" as fault]:
                if fault in ("stall", "resume"):
                    self._is_stalled = fault == "stall"
                for connection in list(proxy.connections):
                    self._strike(connection, fault)
            case ["delay" | "split" as option, text]:
                self[option] = seconds(text) if option == "delay" else natural_number(text)
                for connection in proxy.connections:
                    setattr(connection, option, self[option])
                    for end in connection.ends:
                        end.pump()
            case ["refuse"]:
                await proxy.refuse()
            case ["silence"]:
                proxy.silence()
            case ["restore"]:
                proxy.restore()
            case _:
                raise ValueError(f"give {_ORDERS}")


def _leads_to(target: Address, listener: Address) -> bool:
    if target.port != listener.port:
        return False
    hosts = look_up(target.host)
    if listener.host in ("0.0.0.0", "::"):
        return any(map(is_loopback, hosts))
    return not set(hosts).isdisjoint(look_up(listener.host)[:1])
