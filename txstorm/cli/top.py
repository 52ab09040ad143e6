"""`txstorm top`."""

import json
import os
import sys
from typing import Any

import msgspec
from twisted.internet.task import deferLater, react
from twisted.python import usage

from txstorm.cli.options import FlexibleOptions, port_number
from txstorm.cli.screen import Screen
from txstorm.cli.top_text import lay_out, printable
from txstorm.cluster.outcome import FAILURE
from txstorm.errors import AssignmentError, TxStormError
from txstorm.watch.local import LocalRun, find_runs
from txstorm.watch.monitor import Monitor
from txstorm.watch.page import Page
from txstorm.worker.assignment import Address

MEASURE_SECONDS = 1.5
PAINT_INTERVAL = 0.2


class Options(FlexibleOptions):
    synopsis = "[NAME | PID | HOST:PORT...] [--once | --json | --ui]"
    longdesc = (
        "Shows a running topology, and what holds it up. It finds your `txstorm run` by itself; "
        "if there are several, name one. For other workers, give the ports that they serve HTTP on."
    )
    optFlags = [
        ["once", None, "Print once and exit, as when the output is not a terminal."],
        ["json", None, "Print once, as JSON."],
        ["ui", None, "Serve the live page instead, and print its URL."],
    ]
    optParameters: Any = [["ui-port", None, None, "The page's port. Implies --ui.", port_number]]

    def parseArgs(self, *targets: str) -> None:
        names_a_run = len(targets) == 1 and ":" not in targets[0]
        self._run_name = targets[0] if names_a_run else None
        self._addresses = [] if names_a_run else list(map(_parse_address, targets))

    def execute(self) -> None:
        """`react` ends the process."""
        run = None if self._addresses else _choose_run(self._run_name)
        react(self._watch, [run])

    async def _watch(self, reactor: Any, run: LocalRun | None) -> None:
        monitor = (
            Monitor.of_run(reactor, run) if run else Monitor.of_addresses(reactor, self._addresses)
        )
        is_terminal = sys.stdout.isatty() and os.environ.get("TERM") != "dumb"
        try:
            if self["ui"] or self["ui-port"] is not None:
                await _serve_page(reactor, monitor, run, self["ui-port"] or 0)
            elif self["once"] or self["json"] or not is_terminal:
                await _print_once(reactor, monitor, run, self["json"])
            else:
                await _show(reactor, monitor, run)
        except TxStormError as error:
            print(f"txstorm: {error}", file=sys.stderr)
            sys.exit(FAILURE)


async def _print_once(reactor: Any, monitor: Monitor, run: LocalRun | None, as_json: bool) -> None:
    await monitor.poll()
    await deferLater(reactor, MEASURE_SECONDS)
    await monitor.poll()
    if _has_ended(run):
        raise TxStormError("the run has ended")
    view = monitor.view()
    if as_json:
        print(json.dumps(msgspec.to_builtins(view)))  # All ASCII, so that no terminal acts on it.
    else:
        text = "\n".join(line.text for line in lay_out(view))
        sys.stdout.buffer.write(f"{text}\n".encode(sys.stdout.encoding, "backslashreplace"))
    if view.level == "error" and not any(worker.state == "up" for worker in view.workers):
        sys.exit(FAILURE)


async def _show(reactor: Any, monitor: Monitor, run: LocalRun | None) -> None:
    monitor.start()
    with Screen() as screen:
        reactor.addSystemEventTrigger("before", "shutdown", screen.restore)
        while not (screen.wants_to_quit() or _has_ended(run)):
            screen.paint(lay_out(monitor.view(), *screen.size()))
            await deferLater(reactor, PAINT_INTERVAL)
    if _has_ended(run):
        print("txstorm: the run has ended", file=sys.stderr)


async def _serve_page(reactor: Any, monitor: Monitor, run: LocalRun | None, port: int) -> None:
    page = Page(reactor, port, monitor.view)
    monitor.start()
    print(f"txstorm: the live page is at {page.url}", file=sys.stderr)
    while not _has_ended(run):
        await deferLater(reactor, PAINT_INTERVAL)
    await page.close("The run has ended")


def _has_ended(run: LocalRun | None) -> bool:
    return run is not None and not run.is_running()


def _parse_address(text: str) -> str:
    """It also takes `:PORT`, and a URL as a worker logs it."""
    address = text.removeprefix("http://").partition("/")[0]
    try:
        return str(Address.parse(f"127.0.0.1{address}" if address.startswith(":") else address))
    except AssignmentError:
        raise usage.UsageError(f"{text!r} is not an address such as 127.0.0.1:7700") from None


def _choose_run(name: str | None) -> LocalRun:
    runs = find_runs()
    chosen = [run for run in runs if name in (None, run.topology, str(run.pid))]
    if not runs:
        raise TxStormError(
            "found no `txstorm run` of yours with this TMPDIR: start one, or give the workers' "
            "HTTP ports, as in `txstorm top 127.0.0.1:7700`"
        )
    if len(chosen) != 1:
        choices = "".join(f"\n  txstorm top {r.pid}  # {printable(r.topology)}" for r in runs)
        raise TxStormError(f"choose one of your runs:{choices}")
    chosen[0].check_watchable()
    return chosen[0]
