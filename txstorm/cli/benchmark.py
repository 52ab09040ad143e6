"""`txstorm benchmark`."""

import os
import sys
from collections.abc import Iterator
from contextlib import AsyncExitStack, contextmanager
from dataclasses import dataclass, field
from statistics import median
from typing import Any

from twisted.internet.defer import CancelledError, ensureDeferred
from twisted.internet.task import deferLater
from twisted.python import usage
from twisted.python.failure import Failure

from txstorm.cluster.stop_signals import heeded_stop_signals, on_stop_signal
from txstorm.config import KEYS, TRANSPORT_PREFIX
from txstorm.errors import TransportError, TxStormError
from txstorm.plugins import local
from txstorm.service.options import ConfOptions, whole_number
from txstorm.terminal.tables import table_lines
from txstorm.testing.benchmark import linked
from txstorm.transport import TransportFactory

_TURN_SECONDS = 0.25
_HEADINGS = "transport", "messages/s", "MB/s", "of netty's", "round trip: median", "99%"


@dataclass
class _Contender:
    name: str
    conf: dict[str, Any]
    rates: list[float] = field(default_factory=list)
    round_trips: list[float] = field(default_factory=list)


class Options(ConfOptions):
    synopsis = "NAME [--size BYTES] [--rounds N] [--config storm.yaml] [-o KEY=VALUE]..."
    longdesc = "Measures a transport's rate and latency over loopback, in turns with netty's."
    optParameters: Any = [
        ["size", None, 100, "The bytes in each message.", whole_number],
        ["rounds", None, 5, "How many turns each transport gets, of half a second.", whole_number],
    ]
    optFlags = [["one-process", None, "Keep both ends in this process, as `local` needs."]]

    def parseArgs(self, *names: str) -> None:
        if len(names) != 1:
            raise usage.UsageError("name one transport, such as zeromq or my_module.Context")
        self["transport"] = names[0]

    def execute(self) -> int:
        sys.path.append(os.getcwd())  # So that a transport can be tried before it is installed.
        conf = self.read_transport_conf() | {KEYS["bind_host"]: "127.0.0.1", KEYS["receivers"]: 1}
        shared = {key: conf[key] for key in conf if not str(key).startswith(TRANSPORT_PREFIX)}
        theirs = _Contender(self["transport"], conf | {KEYS["transport"]: self["transport"]})
        netty = _Contender("netty", shared | {KEYS["transport"]: "netty"})
        if isinstance(TransportFactory.make_context(theirs.conf), local.Context):
            self["one-process"] = True
        self._run([theirs, netty])
        rows = [self._row(each, median(netty.rates)) for each in (theirs, netty)]
        print(*table_lines(_HEADINGS, rows, left={0}), sep="\n")
        where = "in one process" if self["one-process"] else "between two processes"
        print(f"{self['size']}-byte messages {where}; each rate is the median of {self['rounds']}")
        return 0

    def _run(self, contenders: list[_Contender]) -> None:
        from twisted.internet import reactor

        running: Any = reactor
        failures: list[Failure] = []
        measuring = deferLater(
            running, 0, lambda: ensureDeferred(self._measure(running, contenders))
        )
        measuring.addErrback(failures.append).addCallback(lambda _: running.stop())
        # Cancelled, the measurement still closes its links and waits for its peers.
        on_stop_signal(heeded_stop_signals(), lambda *_: running.callFromThread(measuring.cancel))
        running.run(installSignalHandlers=False)
        for failure in failures:
            if failure.check(CancelledError):
                raise TxStormError("interrupted before the measurements ended")
            failure.raiseException()

    async def _measure(self, reactor: Any, contenders: list[_Contender]) -> None:
        async with AsyncExitStack() as stack:
            links = []
            for each in contenders:
                with _blaming(each):
                    linking = linked(reactor, each.conf, self["one-process"])
                    links.append(await stack.enter_async_context(linking))
                    await links[-1].rate(self["size"], _TURN_SECONDS)  # To warm up.
            # In turns, because a shared machine's speed changes from second to second.
            for _ in range(self["rounds"]):
                for each, link in zip(contenders, links, strict=True):
                    with _blaming(each):
                        each.rates.append(await link.rate(self["size"], _TURN_SECONDS))
                        each.round_trips += await link.round_trips(self["size"], _TURN_SECONDS)

    def _row(self, contender: _Contender, nettys_rate: float) -> list[str]:
        rate, times = median(contender.rates), sorted(contender.round_trips)
        return [
            contender.name,
            f"{rate:,.0f}",
            f"{rate * self['size'] / 1e6:,.1f}",
            f"{rate / nettys_rate:.0%}",
            *(f"{times[int(len(times) * share)] * 1000:.3f} ms" for share in (0.5, 0.99)),
        ]


@contextmanager
def _blaming(contender: _Contender) -> Iterator[None]:
    try:
        yield
    except TransportError as error:
        raise TransportError(f"cannot measure {contender.name}: {error}") from None
