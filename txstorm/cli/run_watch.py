"""What `txstorm run` does so that it can be watched."""

import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

from txstorm.cluster.outcome import Outcome
from txstorm.config import KEYS
from txstorm.topology.layout import Layout
from txstorm.watch.local import LocalRun
from txstorm.watch.ports import launched_watch_ports
from txstorm.worker.assignment import Address, Assignment

if TYPE_CHECKING:
    from txstorm.watch.page import Page


class RunWatch:
    def __init__(
        self, layout: Layout, folder: Path, assignment: Assignment, free_port: Callable[[], int]
    ) -> None:
        settings, workers = layout.settings, list(assignment.executors)
        self._host = settings.watch_host
        self._run = LocalRun(
            settings.topology_name, os.getpid(), str(folder), list(map(str, workers))
        )
        ports = launched_watch_ports(settings, len(workers))
        self._ports = {at: port or free_port() for at, port in zip(workers, ports, strict=False)}
        self._page: Page | None = None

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

        from txstorm.watch.monitor import Monitor  # These would slow the start of every run.
        from txstorm.watch.page import Page

        self._run.check_watchable()
        monitor = Monitor.of_run(reactor, self._run)
        self._page = Page(reactor, port, monitor.view)
        monitor.start()
        _say(f"the live page is at {self._page.url}")

    async def conclude(self, outcome: Outcome) -> None:
        if self._page is not None:
            await self._page.close(f"The run has ended: {outcome.text}")


def _say(text: str) -> None:
    print(f"txstorm: {text}", file=sys.stderr, flush=True)
