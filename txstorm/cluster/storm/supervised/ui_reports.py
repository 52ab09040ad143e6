"""What a worker tells Storm's UI: its statistics, and its errors."""

import time
from collections import deque
from math import inf

from twisted.logger import LogEvent, LogLevel, eventAsText

from txstorm.cluster.storm.manifest import SURVIVED
from txstorm.cluster.storm.supervised.statistics import Totals, Windows
from txstorm.cluster.storm.supervised.zookeeper import ZOOKEEPER_ERRORS, ClusterState
from txstorm.cluster.storm.thrift import storm
from txstorm.daemon_thread import InThread
from txstorm.worker import Address, Worker

# As in Storm, a component may report this many errors in this many seconds.
ERROR_BURST = 5
ERROR_INTERVAL = 10.0


class UiReports:
    """Storm's UI shows errors by component. Those of the whole worker go to `error_component`."""

    def __init__(
        self, worker: Worker, state: ClusterState, in_thread: InThread, error_component: str
    ) -> None:
        self._now = worker.reactor.seconds
        self._state = state
        self._in_thread = in_thread
        self._worker = worker
        self._error_component = error_component
        self._started = self._now()
        self._windows = Windows(worker.layout, Totals(worker).read, self._started)
        self._statistics_due = -inf
        self._errors: dict[str, deque[str]] = {
            name: deque(maxlen=ERROR_BURST) for name in worker.layout.components
        }
        self._errors_due = dict.fromkeys(self._errors, -inf)
        self._cause_is_shown = False
        self._outages_due: dict[Address, float] = {}

    def observe(self, event: LogEvent) -> None:
        """A log observer for any thread. It takes txstorm's errors, and warnings of components."""
        least = LogLevel.warn if "component" in event else LogLevel.error
        serious = event.get("log_level", LogLevel.info) >= least
        if serious and event.get("log_namespace", "").startswith("txstorm."):
            text = eventAsText(event, includeTimestamp=False, includeSystem=False)
            component = str(event.get("component"))
            if component.startswith("__"):  # The UI hides Storm's own components.
                component = self._error_component
            self._errors.get(component, self._errors[self._error_component]).append(text)

    def add_verdict(self, verdict: str) -> None:
        """Show how the worker ended, unless that would hide the traceback that ended it."""
        waiting = [text for texts in self._errors.values() for text in list(texts)]
        if not (self._cause_is_shown or self._names_cause(waiting)):
            self._errors[self._error_component].append(verdict)

    def check_links(self) -> None:
        """Show each outage that has lasted longer than Storm lets a peer take to start.

        Storm would have replaced a dead peer by then. It sees nothing wrong with two workers that
        reach Nimbus but not each other, as behind a firewall.
        """
        worker, now = self._worker, self._now()
        allowed = worker.layout.conf["supervisor.worker.start.timeout.secs"]
        silent = [peer for peer in worker.destinations() if not peer.is_answering]
        due = {peer.address: self._outages_due.get(peer.address, now + allowed) for peer in silent}
        for peer in silent:
            if now >= due[peer.address]:
                due[peer.address] = inf
                failure = None if peer.is_connected else peer.last_failure
                self._errors[self._error_component].append(
                    f"Worker {worker.address} has not reached {peer.address} for {allowed} s: "
                    f"{failure.cause.rstrip('.') if failure else 'it does not answer'}. Check that "
                    "worker's log, and that the nodes can reach each other's names and ports"
                )
        self._outages_due = due

    def slide_windows(self) -> None:
        self._windows.slide(self._now())

    async def send_errors(self, last: bool = False) -> None:
        for name, waiting in self._errors.items():
            if waiting and (last or self._now() >= self._errors_due[name]):
                texts = [waiting.popleft() for _ in range(len(waiting))]
                self._cause_is_shown |= self._names_cause(texts)
                ending = "" if last or self._worker.failure else SURVIVED
                shown, host = [text + ending for text in texts], self._worker.address.host
                try:
                    await self._in_thread(self._state.report_errors, name, shown, host)
                except ZOOKEEPER_ERRORS:
                    waiting.extendleft(texts[::-1][: ERROR_BURST - len(waiting)])
                    raise
                self._errors_due[name] = self._now() + ERROR_INTERVAL

    async def send_statistics(self, last: bool = False) -> None:
        """`submit` takes the first statistics to mean that the worker is up, so none go sooner."""
        now = self._now()
        if last or (now >= self._statistics_due and self._worker.is_up):
            uptime = int(now - self._started)
            heartbeat = storm.ClusterWorkerHeartbeat(
                self._state.slot.topology_id, self._windows.render(), int(time.time()), uptime
            )
            await self._in_thread(self._state.write_statistics, heartbeat)
            self._statistics_due = now + self._worker.layout.settings.statistics_interval

    def _names_cause(self, texts: list[str]) -> bool:
        cause = self._worker.failure
        return bool(cause and any(text.startswith(cause) for text in texts))
