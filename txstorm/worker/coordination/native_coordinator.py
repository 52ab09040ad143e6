"""Keeps a worker in step with peers that speak the native protocol.

Every worker tells every other its `WorkerStatus`, and all of them apply the same rules to what
they hear, so starting and pausing need no leader:

- Spouts start once every peer is linked and no worker is STARTING.
- Spouts pause while any worker is draining or stopped, since their tuples would only queue. They
  also pause while acks pile up for an acker that is out of reach, before those overflow.
- A cycle admits no new input while it is congested in any worker.

`_update` applies the rules, and is the place to send or act on a new kind of control message.
Most turns only move tuples, and skip it.
"""

from collections.abc import Callable
from math import inf

from txstorm.interfaces import IContext
from txstorm.wire.native.control import Phase, Probe, WorkerStatus
from txstorm.worker.assignment import Address, Assignment
from txstorm.worker.channels.channel import AckChannel
from txstorm.worker.channels.registry import ACK_BACKLOG
from txstorm.worker.coordination.coordinator import Coordinator
from txstorm.worker.coordination.drain import Drain
from txstorm.worker.coordination.end_of_input import EndOfInput
from txstorm.worker.coordination.lifecycle import Event
from txstorm.worker.coordination.losses import LossDetector
from txstorm.worker.coordination.quiescence import confirm_progress, report
from txstorm.worker.coordination.reassignment import Reassignment
from txstorm.worker.coordination.stalls import StallDetector
from txstorm.worker.executors.group import ExecutorGroup
from txstorm.worker.runtime import Runtime
from txstorm.worker.transfer.native.linger import Linger
from txstorm.worker.transfer.native.native_transfer import NativeTransfer

POLL_INTERVAL = 0.01


class NativeCoordinator(Coordinator):
    transfer: NativeTransfer

    def __init__(self, runtime: Runtime, group: ExecutorGroup, context: IContext, us: Address):
        super().__init__(runtime, group)
        self.transfer = NativeTransfer(runtime, group.queues, context, us)
        self.transfer.on_control = self._note_news
        self._peers = peers = self.transfer.peers.values()
        self._linger = Linger(runtime, group.queues.transfer_queue, group.is_busy)
        self._reassignment = Reassignment(runtime, peers)
        self._end_of_input = EndOfInput(runtime, group, peers)
        self._losses = LossDetector(runtime, group, peers)
        self._stalls = StallDetector(runtime, group, peers)
        self._drain_is_over: Callable[[], bool] | None = None
        self._is_leader = self._started = self._acks_backed_up = False
        self._leave_at = inf
        self._shared_status: WorkerStatus | None = None
        self._steady_in: Phase | None = None  # In this phase, turns skip `_update` until any news.

    def _note_news(self) -> None:
        self._steady_in = None

    def assign(self, assignment: Assignment) -> None:
        if self._reassignment.offer(assignment):
            self.transfer.assign(assignment)
            self._is_leader = assignment.leader == self.transfer.address
            self._shared_status = self._steady_in = None  # New peers must be told the status.

    def turn(self) -> None:
        phase = self.lifecycle.phase
        if phase is not self._steady_in or (phase is Phase.RUNNING and self._group.is_exhausted()):
            self._update()
        if self._steady_in is not None and self._linger.goes_on(len(self._peers)):
            self.transfer.flush_what_presses()
        else:
            self.transfer.flush()

    def beat(self) -> None:
        if self._reassignment.postponed is not None:
            self.assign(self._reassignment.postponed)
        self._group.queues.prune()
        self._acks_backed_up = any(
            isinstance(channel, AckChannel) and channel.waiting() > ACK_BACKLOG // 4
            for peer in self._peers
            if not peer.is_answering
            for channel in peer.channels
        )
        self._losses.update()
        self._stalls.update(self.lifecycle.phase)
        if self._own_status() != self._shared_status:
            self._steady_in = None
        self.transfer.beat()

    def may_leave(self) -> bool:
        now = self._runtime.now()
        self._leave_at = min(self._leave_at, now + self._runtime.layout.settings.drain_timeout)
        unaware = [p for p in self._peers if p.status.phase < Phase.STOPPED and not p.has_heard_all]
        # A peer that missed FINISHED would wait for ever. Other news is not worth a silent peer.
        if self.lifecycle.phase is not Phase.FINISHED:
            unaware = [peer for peer in unaware if peer.is_answering]
        return not unaware or now >= self._leave_at

    def _update(self) -> None:
        """Act on what has changed, here or at a peer."""
        lifecycle = self.lifecycle
        if lifecycle.phase is Phase.STARTING and self._is_ready():
            lifecycle.fire(Event.READY)
        if lifecycle.phase is Phase.RUNNING and self._group.is_exhausted():
            lifecycle.fire(Event.SPOUTS_FINISHED)
        self._losses.count_restarts()
        phases = self._phases()
        if Phase.FINISHED in phases:
            self.end(Event.TOPOLOGY_FINISHED)
        probes = {peer: probe for peer in self._peers if (probe := peer.take(Probe))}
        if phases == {Phase.EXHAUSTED}:
            self._end_of_input.obey(probes.values())
        self._direct_group(phases)
        self._share_status()
        for peer, probe in probes.items():
            obeyed = self._end_of_input.ended_stages >= probe.stages
            peer.tell(report(self._group, probe.round, obeyed))
            confirm_progress(self._peers)
        self._set_polling(phases)
        flows = self._started and Phase.RUNNING in phases and max(phases) < Phase.DRAINING
        self._steady_in = lifecycle.phase if flows and not self._group.queues.cycles else None

    def _is_ready(self) -> bool:
        return self._group.is_initialized()

    def _phases(self) -> set[Phase]:
        return {self.lifecycle.phase, *(peer.status.phase for peer in self._peers)}

    def _direct_group(self, phases: set[Phase]) -> None:
        if not self._started:
            connected = all(peer.is_connected for peer in self._peers)
            self._started = connected and Phase.STARTING not in phases
        paused = max(phases) >= Phase.DRAINING
        flush = paused or phases == {Phase.EXHAUSTED}
        paused |= self._acks_backed_up or any(peer.status.acks_backed_up for peer in self._peers)
        self._group.direct(self._started and not paused, flush, self._end_of_input.ended_stages)

    def _own_status(self) -> WorkerStatus:
        cycles, drops = self._group.queues.cycles.values(), self._runtime.drops
        return WorkerStatus(
            self.lifecycle.phase,
            tuple(cycle.number for cycle in cycles if cycle.is_congested()),
            self._acks_backed_up,
            drops.losses,
            drops.known_restarts,
            self._stalls.stalled_on,
            self._stalls.count,
            self.transfer.attempt,
        )

    def _share_status(self) -> None:
        status = self._own_status()
        if status != self._shared_status:
            self._shared_status = status
            for peer in self._peers:
                peer.tell(status)
        for cycle in self._group.queues.cycles.values():
            statuses = [status, *(peer.status for peer in self._peers)]
            cycle.update(any(cycle.number in each.congested_cycles for each in statuses))

    def _begin_drain(self, deadline: float) -> None:
        self._drain_is_over = Drain(self._runtime, self._group, self._peers, deadline).poll

    def _leads_the_end(self, phases: set[Phase]) -> bool:
        return self._is_leader and phases == {Phase.EXHAUSTED}

    def _after_last_stage(self) -> None:
        self.end(Event.TOPOLOGY_FINISHED)

    def _set_polling(self, phases: set[Phase]) -> None:
        wanted = self._leads_the_end(phases) or self.lifecycle.phase is Phase.DRAINING
        if wanted and not self._polling.running:
            self._polling.start(POLL_INTERVAL, now=False)
        elif self._polling.running and not wanted:
            self._polling.stop()

    def _poll(self) -> None:
        if self._drain_is_over is not None:
            if self._drain_is_over():
                self.end(Event.DRAIN_ENDED)
        elif self._end_of_input.poll(self._update):
            self._after_last_stage()
        confirm_progress(self._peers)
        self._runtime.reactor_waker.wake()
