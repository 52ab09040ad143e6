"""What `txstorm run` does so that it can be watched."""

import os
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from txstorm.cluster.outcome import Outcome
from txstorm.config import KEYS
from txstorm.topology.layout import Layout
from txstorm.watch.local_runs import LocalRun, read_last_status
from txstorm.watch.ports import launched_watch_ports
from txstorm.wording import encodable
from txstorm.worker import Address, Assignment

if TYPE_CHECKING:
    from txstorm.watch.page import Page
    from txstorm.watch.poller import Poller
    from txstorm.watch.view import View


class RunWatch:
    def __init__(
        self, layout: Layout, folder: Path, assignment: Assignment, free_port: Callable[[], int]
    ) -> None:
        settings, workers = layout.settings, list(assignment.executors)
        self._host = settings.watch_host
        names = list(map(str, workers))
        self._run = LocalRun(settings.topology_name, os.getpid(), str(folder), names)
        ports = launched_watch_ports(settings, len(workers))
        self._ports = {at: port or free_port() for at, port in zip(workers, ports, strict=False)}
        self._live: tuple[Poller, Page] | None = None

    def options_for(self, worker: Address) -> list[str]:
        options = []
        if self._run.is_watchable:
            options.append(f"--watch-socket={self._run.socket_of(str(worker))}")
        if worker in self._ports:
            options.append(f"--option={KEYS['watch_port']}={self._ports[worker]}")
        return options

    def announce(self) -> None:
        self._run.announce()
        for worker, port in self._ports.items():
            _say(f"worker {worker} has its metrics at http://{Address(self._host, port)}/metrics")

    def serve_page(self, port: int) -> None:
        from twisted.internet import reactor

        from txstorm.watch.page import Page
        from txstorm.watch.poller import Poller  # These would slow the start of every run.

        self._run.check_watchable()
        poller = Poller.of_run(reactor, self._run)
        page = Page(reactor, port, poller.view)
        self._live = poller, page
        poller.start()
        _say(f"the live page is at {page.url}")

    async def conclude(self, outcome: Outcome) -> None:
        """Every worker has ended. Keep the outcome and the totals for whoever looks later."""
        from txstorm.watch.ended import EndedRun
        from txstorm.watch.view import Ending

        run, ending = self._run, Ending(outcome.status, encodable(outcome.text), time.time())
        if self._live is None:
            left = (read_last_status(run.socket_of(worker)) for worker in run.workers)
            statuses = [status for status in left if status]
        else:
            statuses = self._live[0].last_statuses()
        with suppress(OSError):  # The run's own summary has the same, so this fails no run.
            EndedRun(encodable(run.topology), run.pid, run.workers, ending, statuses).save(run)
        if self._live is not None:
            poller, page = self._live
            poller.conclude(ending, statuses)
            await close_page(run, page, poller.view())


async def close_page(run: LocalRun, page: "Page", last: "View") -> None:
    """The page is served only while this process lives, so its last view is saved as a file."""
    from txstorm.watch.ended import save_page
    from txstorm.watch.page.document import document

    try:
        news = f"the final page is saved at {save_page(run, document(last)).as_uri()}"
    except OSError as error:
        news = f"cannot save the final page: {error}"
    with suppress(OSError):  # Nobody reads our output any more.
        _say(news)
    await page.close()


def _say(text: str) -> None:
    print(f"txstorm: {text}", file=sys.stderr, flush=True)
