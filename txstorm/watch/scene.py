"""Puts the workers' histories together: who is there, and what each executor is doing."""

from collections import defaultdict
from collections.abc import Sequence

from txstorm.topology.graph import reachable
from txstorm.watch.history import History, Load, Totals, is_alike
from txstorm.watch.view import WorkerState, WorkerView
from txstorm.worker import ExecutorStatus, LinkStatus, Status

_ENDING = ("draining", "stopped", "finished")
# A worker that answers is still at work, whatever its phase is called.
_DOING = {"exhausted": "running", "stopped": "stopping", "finished": "finishing"}


def guide_among(histories: Sequence[History]) -> Status | None:
    """The status to take the graph and the assignment from: the first topology's newest."""
    answering = [each.latest for each in histories if each.latest and not each.trouble]
    known = answering or [each.latest for each in histories if each.latest]
    alike = [status for status in known if is_alike(status, known[0])]
    return max(alike, key=lambda status: status.assignment_version, default=None)


class Scene:
    def __init__(self, guide: Status, histories: Sequence[History]) -> None:
        self.components = {part.name: part for part in guide.components}
        self.component_of = {task: part.name for part in guide.components for task in part.tasks}
        self.worker_of = {task: place.address for place in guide.workers for task in place.tasks}
        self._readers: defaultdict[str, set[str]] = defaultdict(set)
        for part in guide.components:
            for each in part.inputs:
                self._readers[each.component].add(part.name)
        ours = [each for each in histories if each.latest and is_alike(each.latest, guide)]
        self.up = {each.address: each for each in ours if not each.trouble}
        self.known = {each.address: each for each in ours} | self.up
        """The workers that have ever answered."""
        self.totals = self._totals()
        """For each component that was ever seen. A worker's work counts after it has gone."""
        self.statuses = {at: each.latest for at, each in self.up.items() if each.latest}
        self.loads = [load for history in self.up.values() for load in history.loads()]
        self.load_of = {task: load for load in self.loads for task in load.now.tasks}
        known = {place.address: History(place.address, None) for place in guide.workers}
        # One that answered once, and has since left the assignment, is no longer missed.
        known |= {one.address: one for one in histories if one.address in known or not one.latest}
        known |= {one.address: one for one in histories if not one.trouble} | self.up
        self.workers = {address: self._worker(history) for address, history in known.items()}
        ended = {address for address, worker in self.workers.items() if worker.state == "ended"}
        for worker in self.workers.values():  # A link to one of those is down by no fault.
            worker.links = [link for link in worker.links if link.peer not in ended]

    def _totals(self) -> dict[str, Totals]:
        executors: dict[str, list[ExecutorStatus]] = {name: [] for name in self.components}
        for history in self.known.values():
            for executor in history.total.executors if history.total else ():
                executors[executor.component].append(executor)
        return {name: Totals.of(its) for name, its in executors.items() if its}

    def loads_of(self, component: str) -> list[Load]:
        return [load for load in self.loads if load.component == component]

    def workers_of(self, component: str) -> set[str]:
        return {self.worker_of[task] for task in self.components[component].tasks}

    def downstream_of(self, source: str) -> set[str]:
        return reachable(source, self._readers.__getitem__)

    def broken_links(self) -> list[tuple[str, LinkStatus]]:
        """Those that the state of the worker at the far end does not account for."""
        return [
            (address, link)
            for address, status in self.statuses.items()
            for link in status.links
            if self.up[address].was_broken(link.peer) and self._should_answer(link.peer)
            if self._should_answer(address)
        ]

    def _should_answer(self, address: str) -> bool:
        if status := self.statuses.get(address):
            return status.phase not in _ENDING and not status.stuck_reactor
        return address in self.workers and self.workers[address].state == "unwatched"

    def _worker(self, history: History) -> WorkerView:
        address = history.address
        tasks = {task for task, at in self.worker_of.items() if at == address}
        held = [name for name, part in self.components.items() if tasks.intersection(part.tasks)]
        view = WorkerView(address, *self._state_of(history), held, restarts=history.restarts)
        if status := self.statuses.get(address):
            view.pid, view.uptime, view.links = status.pid, status.uptime, status.links
            view.cpu = history.rate_of("cpu_seconds") if history.is_measured else None
        return view

    def _state_of(self, history: History) -> tuple[WorkerState, str]:
        last = history.latest
        if last and history.address in self.up:
            return "up", _DOING.get(last.phase, last.phase)
        if history.source is None:
            return "unwatched", "its port for watching is not known"
        if history.trouble is None:
            return "unwatched", "it runs another topology"
        if last is None and history.trouble.state == "down" and self._is_heard(history.address):
            return "unwatched", f"{history.source}: {history.trouble}"
        if last is None or history.trouble.state == "frozen":
            return history.trouble.state, str(history.trouble)
        if last.failure:
            return "down", last.failure
        has_finished = any(status.phase == "finished" for status in self.statuses.values())
        if has_finished or last.phase in _ENDING:
            return "ended", "it has stopped"
        return "down", str(history.trouble)

    def _is_heard(self, address: str) -> bool:
        links = [link for status in self.statuses.values() for link in status.links]
        return any(link.peer == address and link.state == "up" for link in links)
