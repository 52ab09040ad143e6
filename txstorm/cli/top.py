"""`txstorm top`."""

import json
import os
import sys
import time
from io import TextIOWrapper
from typing import Any, cast

import msgspec
from twisted.internet.defer import Deferred
from twisted.internet.task import deferLater, react
from twisted.python import usage

from txstorm.cluster.outcome import FAILURE
from txstorm.errors import AssignmentError, TxStormError
from txstorm.service.options import FlexibleOptions, port_number
from txstorm.terminal.top_text import lay_out
from txstorm.watch.ended import EndedRun, find_ended, record_of
from txstorm.watch.local_runs import LocalRun, find_runs
from txstorm.watch.poller import Poller
from txstorm.watch.view import Ending, View
from txstorm.wording import printable
from txstorm.worker import Address

MEASURE_SECONDS = 1.5
PAINT_INTERVAL = 0.2


class Options(FlexibleOptions):
    synopsis = "[NAME | PID | HOST:PORT...] [--once | --json | --ui]"
    longdesc = (
        "Shows a running topology, and what holds it up. It finds your `txstorm run` by itself; "
        "if there are several, name one. After a run, it shows the outcome and the final totals. "
        "For other workers, give the ports that they serve HTTP on."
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
        cast(TextIOWrapper, sys.stdout).reconfigure(errors="backslashreplace")
        react(self._watch, [run])

    async def _watch(self, reactor: Any, chosen: LocalRun | EndedRun | None) -> None:
        run = chosen if isinstance(chosen, LocalRun) else None
        if isinstance(chosen, EndedRun):
            poller = Poller.of_ended(reactor, chosen)
        elif run:
            poller = Poller.of_run(reactor, run)
        else:
            poller = Poller.of_addresses(reactor, self._addresses)
        is_terminal = sys.stdout.isatty() and os.environ.get("TERM") != "dumb"
        try:
            if self["ui"] or self["ui-port"] is not None:
                await _serve_page(reactor, poller, run, self["ui-port"] or 0)
            elif isinstance(chosen, EndedRun):
                _print(poller.view(), self["json"])
            elif self["once"] or self["json"] or not is_terminal:
                await _print_once(reactor, poller, run, self["json"])
            else:
                await _show(reactor, poller, run)
        except TxStormError as error:
            print(f"txstorm: {error}", file=sys.stderr)
            sys.exit(FAILURE)


async def _print_once(reactor: Any, poller: Poller, run: LocalRun | None, as_json: bool) -> None:
    await poller.poll()
    await deferLater(reactor, MEASURE_SECONDS)
    await poller.poll()
    _conclude_if_ended(poller, run)
    _print(view := poller.view(), as_json)
    if view.level == "error" and not any(worker.state == "up" for worker in view.workers):
        sys.exit(FAILURE)


def _print(view: View, as_json: bool) -> None:
    if as_json:
        print(json.dumps(msgspec.to_builtins(view)))  # All ASCII, so that no terminal acts on it.
    else:
        print("\n".join(line.text for line in lay_out(view)))


async def _show(reactor: Any, poller: Poller, run: LocalRun | None) -> None:
    from txstorm.terminal.screen import Screen

    poller.start()
    with Screen() as screen:
        reactor.addSystemEventTrigger("before", "shutdown", screen.__exit__)
        while not _conclude_if_ended(poller, run):
            if not screen.read_keys():
                return
            screen.show(poller.view())
            await deferLater(reactor, PAINT_INTERVAL)
    _print(poller.view(), as_json=False)  # On the ordinary screen, where it stays.


async def _serve_page(reactor: Any, poller: Poller, run: LocalRun | None, port: int) -> None:
    from txstorm.cluster.local.run_watch import close_page
    from txstorm.watch.page import Page

    page = Page(reactor, port, poller.view)
    if poller.view().ending is None:
        poller.start()
    print(f"txstorm: the live page is at {page.url}", file=sys.stderr)
    if run is None:
        await Deferred()  # Until it is interrupted.
    else:
        while not _conclude_if_ended(poller, run):
            await deferLater(reactor, PAINT_INTERVAL)
        await close_page(run, page, poller.view())


def _conclude_if_ended(poller: Poller, run: LocalRun | None) -> bool:
    if run is None:
        return False
    is_running = run.is_running()  # Asked first, since a run saves its record before it goes.
    if record := record_of(run):
        poller.conclude(record.ending, record.statuses)
    elif not is_running:
        poller.conclude(Ending(None, "it left no outcome, as when it is killed", time.time()), [])
    return record is not None or not is_running


def _parse_address(text: str) -> str:
    """It also takes `:PORT`, and a URL as a worker logs it."""
    address = text.removeprefix("http://").partition("/")[0]
    try:
        return str(Address.parse(f"127.0.0.1{address}" if address.startswith(":") else address))
    except AssignmentError:
        raise usage.UsageError(f"{text!r} is not an address such as 127.0.0.1:7700") from None


def _choose_run(name: str | None) -> LocalRun | EndedRun:
    runs = find_runs()
    chosen = [run for run in runs if name in (None, run.topology, str(run.pid))]
    if not chosen and (ended := find_ended(name)):
        return ended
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
