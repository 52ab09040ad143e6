"""Keeps a worker in step with its peers: when spouts run, and how the topology ends."""

from collections.abc import Sequence
from functools import partial
from math import inf

from twisted.internet.interfaces import IReactorTime
from twisted.internet.task import LoopingCall

from txstorm.interfaces import IContext, ITaskMessage
from txstorm.wire.native.control import CONTROL_TASK, Phase, Report, WorkerStatus
from txstorm.worker.assignment import Address, Assignment
from txstorm.worker.channels.channel import AckChannel
from txstorm.worker.channels.registry import ACK_BACKLOG
from txstorm.worker.coordination.quiescence import QuiescenceDetector
from txstorm.worker.coordination.stalls import StallDetector
from txstorm.worker.executors.group import ExecutorGroup
from txstorm.worker.runtime import Runtime
from txstorm.worker.transfer.connections import Connections
from txstorm.worker.transfer.native.dispatch import Dispatcher
from txstorm.worker.transfer.native.failure_detector import BEAT_INTERVAL
from txstorm.worker.transfer.native.peer import Peer
from txstorm.worker.transfer.transfer import Transfer

POLL_INTERVAL = 0.01
# With a worker out of reach the topology may never go quiet, so a drain ends once it is this still.
STALLED_DRAIN = 1.0
OUTAGE_SHARE = 0.2  # Or for this part of the drain timeout, if tuples wait and it may come back.


class NativeTransfer(Transfer):
    """Every worker follows its peers' phases. The leading one also runs the end of input."""

    beat_interval = BEAT_INTERVAL

    def __init__(
        self,
        runtime: Runtime,
        clock: IReactorTime,
        group: ExecutorGroup,
        context: IContext,
        address: Address,
    ) -> None:
        super().__init__(runtime, group)
        self._address = address
        make_peer = partial(Peer, runtime, clock, group.queues, address)
        self._connections = Connections(
            runtime, context, address, group.queues.transfer_queue, make_peer
        )
        self._peers = self._connections.by_name.values()
        self._dispatcher = Dispatcher(runtime, group.queues, self._connections.by_name)
        self._leading = False
        self._leave_at = inf
        self._started = False
        self._ended_stages = 0
        self._state: WorkerStatus | None = None
        self._steady_in: Phase | None = None  # While tuples just flow, until there is any news.
        self._survey = QuiescenceDetector(runtime.now)
        self._polling = LoopingCall(self._poll)
        self._polling.clock = clock
        self._stalls = StallDetector(runtime, group)
        self._acks_backed_up = False
        self._losses_seen: set[tuple[Address, int]] = set()
        self._assignment: Assignment | None = None
        self._next_assignment: Assignment | None = None
        self._assign_by = inf

    def assign(self, assignment: Assignment) -> None:
        """A running worker whose tasks move drains first, and needs its old links for that."""
        if self._is_awaiting_drains(assignment):
            patience = self._runtime.layout.settings.drain_timeout
            self._assign_by = min(self._assign_by, self._runtime.now() + patience)
            if self._runtime.now() < self._assign_by:
                self._next_assignment = assignment
                return
        self._assignment, self._next_assignment, self._assign_by = assignment, None, inf
        self._connections.assign(assignment)
        self._leading = assignment.coordinator == self._address
        self._state = None  # So that new peers are told it.
        self._steady_in = None

    def _is_awaiting_drains(self, assignment: Assignment) -> bool:
        current = self._assignment
        return current is not None and any(
            peer.is_answering
            and Phase.STARTING < peer.state.phase < Phase.STOPPED
            and assignment.moves_tasks_of(peer.address, current)
            for peer in self._peers
        )

    def receive(self, batch: Sequence[ITaskMessage]) -> None:
        for message in batch:
            self._dispatcher.receive(message)
            if message.task == CONTROL_TASK:
                self._steady_in = None

    def turn(self) -> None:
        steady = self.phase is self._steady_in
        if not steady or (self.phase is Phase.RUNNING and self._group.is_exhausted()):
            self._update()
        self._connections.flush()

    def beat(self) -> None:
        if self._next_assignment is not None:
            self.assign(self._next_assignment)
        self._group.queues.prune()
        self._acks_backed_up = any(
            channel.waiting() > ACK_BACKLOG // 4
            for peer in self._peers
            if not peer.is_answering
            for channel in peer.channels
            if isinstance(channel, AckChannel)
        )
        self._notice_losses()
        self._stalls.update(self.phase, self._peers)
        if self._own_state() != self._state:
            self._steady_in = None
        for peer in self._peers:
            peer.beat()

    def _notice_losses(self) -> None:
        """Tell the spouts when any worker's count of losses changes, once they can replay."""
        drops, states = self._runtime.drops, [peer.state for peer in self._peers]
        counts = [
            (self._address, drops.losses),
            *((p.address, p.state.losses) for p in self._peers),
        ]
        losses = {(address, count) for address, count in counts if count}
        if all(Phase.STARTING < state.phase < Phase.STOPPED for state in states):
            if losses - self._losses_seen:
                self._group.note_loss()
            self._losses_seen = losses

    def _begin_drain(self) -> None:
        self._survey = QuiescenceDetector(self._runtime.now)

    def may_leave(self) -> bool:
        now = self._runtime.now()
        self._leave_at = min(self._leave_at, now + self._runtime.layout.settings.drain_timeout)
        unaware = [p for p in self._peers if p.state.phase < Phase.STOPPED and not p.has_heard_all]
        if self.phase is not Phase.FINISHED:  # Only that news would be waited for in vain.
            unaware = [peer for peer in unaware if peer.is_answering]
        return not unaware or now >= self._leave_at

    def _update(self) -> None:
        """Act on what has changed, here or at a peer."""
        if self.phase is Phase.STARTING and self._group.is_initialized():
            self.phase = Phase.RUNNING
        if self.phase is Phase.RUNNING and self._group.is_exhausted():
            self.phase = Phase.EXHAUSTED
        drops = self._runtime.drops
        drops.restarts_heard = max([drops.restarts_heard, *(p.state.restarts for p in self._peers)])
        phases = {self.phase, *(peer.state.phase for peer in self._peers)}
        if Phase.FINISHED in phases:
            self.end(Phase.FINISHED)
        if phases == {Phase.EXHAUSTED}:
            ordered = [peer.probe.stages for peer in self._peers if peer.probe]
            self._ended_stages = max([self._ended_stages, *ordered])
        self._direct_group(phases)
        self._share_state()
        self._answer_probes()
        polls = self.phase is Phase.DRAINING or (self._leading and phases == {Phase.EXHAUSTED})
        if polls and not self._polling.running:
            self._polling.start(POLL_INTERVAL, now=False)
        elif self._polling.running and not polls:
            self._polling.stop()
        flows = self._started and Phase.RUNNING in phases and max(phases) < Phase.DRAINING
        self._steady_in = self.phase if flows and not self._group.queues.cycles else None

    def _direct_group(self, phases: set[Phase]) -> None:
        if not self._started:
            connected = all(peer.is_connected for peer in self._peers)
            self._started = connected and Phase.STARTING not in phases
        # Spouts also wait for a stopped worker to come back: their tuples would only queue.
        paused = max(phases) >= Phase.DRAINING
        flush = paused or phases == {Phase.EXHAUSTED}
        # And for an acker that is out of reach, before its acks overflow and are lost.
        paused |= self._acks_backed_up or any(peer.state.acks_backed_up for peer in self._peers)
        self._group.direct(self._started and not paused, flush, self._ended_stages)

    def _own_state(self) -> WorkerStatus:
        cycles, drops = self._group.queues.cycles.values(), self._runtime.drops
        return WorkerStatus(
            self.phase,
            tuple(cycle.number for cycle in cycles if cycle.is_congested()),
            self._acks_backed_up,
            drops.losses,
            drops.known_restarts,
            self._stalls.stalled_on,
            self._stalls.count,
        )

    def _share_state(self) -> None:
        cycles, state = self._group.queues.cycles.values(), self._own_state()
        if state != self._state:
            self._state = state
            for peer in self._peers:
                peer.tell(state)
        for cycle in cycles:
            states = [state, *(peer.state for peer in self._peers)]
            cycle.update(any(cycle.number in each.congested_cycles for each in states))

    def _answer_probes(self) -> None:
        for peer in self._peers:
            if peer.probe is not None:
                obeyed = self._ended_stages >= peer.probe.stages
                peer.tell(self._report(peer.probe.round, obeyed))
                peer.probe = None
                self._confirm_progress()

    def _confirm_progress(self) -> None:
        """No worker is idle until it hears that what it sent is processed."""
        for peer in self._peers:
            peer.confirm()

    def _report(self, probe_round: int = 0, obeyed: bool = True) -> Report:
        group = self._group
        return Report(probe_round, obeyed and group.is_idle(), group.activity(), group.is_calling())

    def _poll(self) -> None:
        if self.phase is Phase.DRAINING:
            self._poll_drain()
        else:
            self._poll_end_of_input()
        self._confirm_progress()
        self._runtime.reactor_waker.wake()

    def _poll_drain(self) -> None:
        running = [peer for peer in self._peers if peer.state.phase < Phase.STOPPED]
        present = [peer for peer in running if peer.is_connected]
        self._survey.poll(present, 0, self._report)
        patience = STALLED_DRAIN
        if len(present) < len(running) and not self._group.is_idle():
            patience = OUTAGE_SHARE * self._runtime.layout.settings.drain_timeout
        stalled = len(present) < len(self._peers) and self._survey.still_for >= patience
        quiet = self._survey.quiet and len(present) == len(running)
        overdue = self._runtime.now() >= self._drain_deadline
        if overdue:
            self._warn_of_deadline()
        if quiet or stalled or overdue:
            self.end(Phase.STOPPED)

    def _poll_end_of_input(self) -> None:
        self._survey.poll(self._peers, self._ended_stages, self._report)
        if not self._survey.quiet:
            return
        if self._ended_stages == self._runtime.layout.stage_count:
            self.end(Phase.FINISHED)
        else:
            self._ended_stages += 1
            self._survey = QuiescenceDetector(self._runtime.now)
            self._update()
