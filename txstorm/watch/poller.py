"""Keeps asking a topology's workers for their statuses."""

from collections.abc import Iterable
from typing import Any, Self

from twisted.internet.defer import Deferred, gatherResults
from twisted.internet.task import LoopingCall

from txstorm.watch.ended import EndedRun
from txstorm.watch.fetch import fetch_status
from txstorm.watch.history import History, NoStatus
from txstorm.watch.local_runs import LocalRun, read_last_status
from txstorm.watch.picture import picture
from txstorm.watch.scene import guide_among
from txstorm.watch.view import Ending, View
from txstorm.worker import Status

POLL_INTERVAL = 1.0
MAX_FOUND = 256


class Poller:
    def __init__(self, reactor: Any, histories: Iterable[History]) -> None:
        self._reactor = reactor
        self._given = list(histories)
        self._found: dict[str, History] = {}
        self._asking: set[History] = set()
        self._last_view: View | None = None
        self._polling = LoopingCall(self._poll_without_waiting)
        self._polling.clock = reactor

    @classmethod
    def of_run(cls, reactor: Any, run: LocalRun) -> Self:
        return cls(reactor, [History(worker, run.socket_of(worker)) for worker in run.workers])

    @classmethod
    def of_addresses(cls, reactor: Any, addresses: Iterable[str]) -> Self:
        """Also polls the other workers of the topology, if the statuses give their addresses."""
        return cls(reactor, [History(each, each) for each in dict.fromkeys(addresses)])

    @classmethod
    def of_ended(cls, reactor: Any, run: EndedRun) -> Self:
        poller = cls(reactor, [History(worker, "") for worker in run.workers])
        poller.conclude(run.ending, run.statuses)
        return poller

    def view(self) -> View:
        return self._last_view or picture(self._histories())

    def last_statuses(self) -> list[Status]:
        """Once every worker has ended: their totals, as far as those are known."""
        for history in self._given:
            _add_last_status(history)
        return [history.total for history in self._given if history.total]

    def conclude(self, ending: Ending, statuses: Iterable[Status]) -> None:
        """Fix the view for good. If `statuses` lacks a worker, its last answer stands."""
        if self._polling.running:
            self._polling.stop()
        histories = {history.address: history for history in self._given}
        for status in statuses:
            history = History(status.address, "")
            history.add(status)
            history.restarts = histories.get(status.address, history).restarts
            histories[status.address] = history
        for history in histories.values():
            history.trouble = NoStatus("down", "its process has ended")
        self._last_view = picture(list(histories.values()), ending)

    def start(self) -> None:
        self._polling.start(POLL_INTERVAL)

    async def poll(self) -> None:
        """Ask each worker once, unless it has yet to answer the last time."""
        await self._ask_all(self._histories())
        await self._ask_all(self._follow_assignment())

    def _poll_without_waiting(self) -> None:
        """The timer does not wait for answers, so a frozen worker delays no other's status."""
        Deferred.fromCoroutine(self.poll())

    def _histories(self) -> list[History]:
        return [*self._given, *self._found.values()]

    async def _ask_all(self, histories: list[History]) -> None:
        free = [history for history in histories if history not in self._asking]
        await gatherResults([Deferred.fromCoroutine(self._ask(history)) for history in free])

    async def _ask(self, history: History) -> None:
        assert history.source is not None
        self._asking.add(history)
        try:
            history.add(await fetch_status(self._reactor, history.source))
        except NoStatus as error:
            if error.state == "down":
                _add_last_status(history)
            history.trouble = error
        finally:
            self._asking.remove(history)

    def _follow_assignment(self) -> list[History]:
        """Return the workers that are new."""
        guide = guide_among(self._histories())
        if guide is None:
            return []
        given = {history.address: history for history in self._given}
        known, self._found = self._found, {}
        for place in guide.workers[:MAX_FOUND]:
            source = place.watch_address
            if source is None or source.startswith("/") or place.address in given:
                continue
            if source in given:  # It has never answered, so it was known only by this port.
                given[source].address = place.address
            else:
                self._found[source] = known.get(source) or History(place.address, source)
        return [history for source, history in self._found.items() if source not in known]


def _add_last_status(history: History) -> None:
    if history.source and history.source.startswith("/"):
        last = read_last_status(history.source)
        if last and last != history.latest:
            history.add(last)
