"""Runs a worker whose peers tell it nothing but their backpressure and load."""

from collections.abc import Sequence
from functools import partial
from math import inf

from twisted.internet.defer import Deferred
from twisted.internet.interfaces import IReactorTime
from twisted.internet.task import LoopingCall

from txstorm.interfaces import IConnection, IContext, IReportingServer, ITaskMessage
from txstorm.wire.native.control import Phase
from txstorm.worker.assignment import Address, Assignment
from txstorm.worker.executors.group import ExecutorGroup
from txstorm.worker.runtime import Runtime
from txstorm.worker.transfer.connections import Connections, hear_greeting
from txstorm.worker.transfer.storm.backpressure import BackpressureTracker
from txstorm.worker.transfer.storm.codec import TupleCodec
from txstorm.worker.transfer.storm.peer import Peer
from txstorm.worker.transfer.transfer import Transfer

REPORT_INTERVAL = 5.0
DRAIN_POLL_INTERVAL = 0.05
DRAIN_STILLNESS = 1.0
# Peers cannot say what they still hold, so a drain takes their tuples for as long as it can. For
# this last part of it every bolt is flagged, so that they keep the rest for our successor.
LAST_CALL_SHARE = 0.3


class StormTransfer(Transfer):
    """No worker can tell that the others are done, so the input never ends."""

    def __init__(
        self,
        runtime: Runtime,
        clock: IReactorTime,
        group: ExecutorGroup,
        context: IContext,
        address: Address,
    ) -> None:
        super().__init__(runtime, group)
        codec = TupleCodec(runtime.layout)
        self._connections = Connections(
            runtime, context, address, group.queues.transfer_queue, partial(Peer, runtime, codec)
        )
        greet = partial(hear_greeting, runtime, self._connections.by_name)
        self._intake = BackpressureTracker(runtime, group.queues, codec, greet)
        self._peers = self._connections.by_name.values()
        self._server: IReportingServer | None = None
        self._reported: frozenset[int] | None = None
        self._next_report = 0.0
        self._draining = LoopingCall(self._poll_drain)
        self._draining.clock = clock
        self._still_since = 0.0
        self._activity = -1
        self._last_call = inf
        bolts = [executor.component for executor in group.bolts]
        self._bolt_tasks = frozenset(task for executor in group.bolts for task in executor.tasks)
        self._upstream = {task for bolt in bolts for task in group.queues.sources_of(bolt.tasks[0])}
        self._feeders: set[Address] = set()

    def start(self, server: IConnection) -> None:
        self._server = IReportingServer(server, None)

    def assign(self, assignment: Assignment) -> None:
        self._connections.assign(assignment)
        self._feeders = {assignment.address_of[task] for task in self._upstream}

    def receive(self, batch: Sequence[ITaskMessage]) -> Deferred[None] | None:
        return self._intake.receive(batch)

    def turn(self) -> None:
        starting = self.phase is Phase.STARTING
        if starting and self._group.is_initialized() and all(p.is_connected for p in self._peers):
            self.phase = Phase.RUNNING
        running = self.phase is Phase.RUNNING
        self._group.direct(running, self.phase >= Phase.DRAINING, 0)
        if self._draining.running and self.phase is not Phase.DRAINING:
            self._draining.stop()
        for cycle in self._group.queues.cycles.values():
            cycle.update(congested_anywhere=False)  # No peer can say.
        self._intake.update()
        self._report_backpressure()
        self._connections.flush()

    def _report_backpressure(self) -> None:
        tasks = self._group.queues.executor_of.keys()
        closing = self.phase >= Phase.STOPPED or self._runtime.now() >= self._last_call
        full = self._bolt_tasks if closing else self._intake.full
        if full != self._reported and self._server is not None:
            self._reported = full
            self._server.report_backpressure(sorted(full), sorted(tasks - full))

    def beat(self) -> None:
        is_due = self._runtime.now() >= self._next_report
        if is_due:
            self._next_report = self._runtime.now() + REPORT_INTERVAL
            self._reported = None  # A peer that missed a flag's end would hold back for ever.
            self._report_backpressure()
        if self._runtime.loads is None:
            return
        ours = self._intake.loads()
        if is_due and self._server is not None:
            self._server.report_load(ours)
        self._runtime.loads.update(ours)
        for peer in self._peers:
            self._runtime.loads.update(peer.loads())

    def _begin_drain(self) -> None:
        deadline = self._drain_deadline
        self._last_call = deadline - (deadline - self._runtime.now()) * LAST_CALL_SHARE
        self._draining.start(DRAIN_POLL_INTERVAL, now=False)

    def _poll_drain(self) -> None:
        now, activity = self._runtime.now(), self._group.activity()
        if activity != self._activity or self._expects_more():
            self._activity, self._still_since = activity, now
        if now >= self._drain_deadline and not self._group.is_idle():
            self._warn_of_deadline()
        self._report_backpressure()
        if now >= min(self._still_since + DRAIN_STILLNESS, self._drain_deadline):
            self.end(Phase.STOPPED)

    def _expects_more(self) -> bool:
        linked = {peer.address for peer in self._peers if peer.is_connected}
        is_busy = self._group.is_calling() or any(
            bolt.queue.backlog() for bolt in self._group.bolts
        )
        if linked & self._feeders or is_busy:
            return True
        return len(linked) == len(self._peers) and not self._group.is_idle()
