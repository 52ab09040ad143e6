"""Starts and drains a worker whose peers tell it nothing but their backpressure and load.

The spouts start once the bolts here are initialized and every peer is linked. No worker can tell
that the others are done, so the input never ends.

Peers cannot say what they still hold either. So a drain goes on taking their tuples while any peer
that feeds this worker is linked, and ends once the worker has been still for a while, or at its
deadline. Towards that deadline every bolt is flagged as full, so that the peers keep the rest of
their tuples for this worker's successor.
"""

from math import inf

from txstorm.interfaces import IContext
from txstorm.wire.native.control import Phase
from txstorm.worker.assignment import Address, Assignment
from txstorm.worker.coordination.coordinator import Coordinator, warn_of_drain_timeout
from txstorm.worker.coordination.lifecycle import Event
from txstorm.worker.executors.group import ExecutorGroup
from txstorm.worker.runtime import Runtime
from txstorm.worker.transfer.storm.storm_transfer import StormTransfer

DRAIN_POLL_INTERVAL = 0.05
DRAIN_STILLNESS = 1.0
LAST_CALL_SHARE = 0.3  # The last part of a drain, in which every bolt is flagged.


class StormCoordinator(Coordinator):
    transfer: StormTransfer

    def __init__(self, runtime: Runtime, group: ExecutorGroup, context: IContext, us: Address):
        super().__init__(runtime, group)
        self.transfer = StormTransfer(runtime, group.queues, context, us)
        self._peers = self.transfer.peers.values()
        self._feeders: set[Address] = set()
        self._deadline = self._still_since = inf
        self._activity = -1

    def assign(self, assignment: Assignment) -> None:
        self.transfer.assign(assignment)
        sources = [self._group.queues.sources_of(task) for task in self.transfer.bolt_tasks]
        self._feeders = {assignment.address_of[task] for tasks in sources for task in tasks}

    def turn(self) -> None:
        starting = self.lifecycle.phase is Phase.STARTING
        if starting and self._group.is_initialized() and all(p.is_connected for p in self._peers):
            self.lifecycle.fire(Event.READY)
        phase = self.lifecycle.phase
        self._group.direct(phase is Phase.RUNNING, phase >= Phase.DRAINING, 0)
        if phase >= Phase.STOPPED:
            self.transfer.flag_all_at = -inf
            if self._polling.running:
                self._polling.stop()
        for cycle in self._group.queues.cycles.values():
            cycle.update(congested_anywhere=False)  # No peer can say.
        self.transfer.flush()

    def _begin_drain(self, deadline: float) -> None:
        self._deadline = deadline
        self.transfer.flag_all_at = deadline - (deadline - self._runtime.now()) * LAST_CALL_SHARE
        self._polling.start(DRAIN_POLL_INTERVAL, now=False)

    def _poll(self) -> None:
        now, activity = self._runtime.now(), self._group.activity()
        if activity != self._activity or self._expects_more():
            self._activity, self._still_since = activity, now
        if now >= self._deadline and not self._group.is_idle():
            warn_of_drain_timeout()
        self.transfer.report_backpressure()
        if now >= min(self._still_since + DRAIN_STILLNESS, self._deadline):
            self.end(Event.DRAIN_ENDED)

    def _expects_more(self) -> bool:
        group, linked = self._group, {peer.address for peer in self._peers if peer.is_connected}
        is_busy = group.is_calling() or any(bolt.queue.backlog() for bolt in group.bolts)
        if linked & self._feeders or is_busy:
            return True
        return len(linked) == len(self._peers) and not group.is_idle()
