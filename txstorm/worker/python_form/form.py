"""Keeps a worker in step with its peers: when spouts run, and how the topology ends."""

from collections.abc import Sequence
from functools import partial
from math import inf

from twisted.internet.interfaces import IReactorTime
from twisted.internet.task import LoopingCall

from txstorm.interfaces import IContext, ITaskMessage
from txstorm.wire.control import CONTROL_TASK, Backlog, Phase, Report, State
from txstorm.worker.assignment import Address, Assignment
from txstorm.worker.connections import Connections
from txstorm.worker.crew import Crew
from txstorm.worker.form import Form
from txstorm.worker.python_form.contact import BEAT_INTERVAL
from txstorm.worker.python_form.dispatch import Dispatcher
from txstorm.worker.python_form.peer import Peer
from txstorm.worker.python_form.survey import Survey
from txstorm.worker.runtime import Runtime

POLL_INTERVAL = 0.01
# With a worker out of reach the topology may never go quiet, so a drain ends once it is this still.
STALLED_DRAIN = 1.0
OUTAGE_SHARE = 0.2  # Or for this part of the drain timeout, if tuples wait and it may come back.


class PythonForm(Form):
    """Every worker follows its peers' phases. The leading one also runs the end of input."""

    beat_interval = BEAT_INTERVAL

    def __init__(
        self, runtime: Runtime, clock: IReactorTime, crew: Crew, context: IContext, address: Address
    ) -> None:
        super().__init__(runtime, crew)
        self._address = address
        make_peer = partial(Peer, runtime, clock, crew.queues, address)
        self._connections = Connections(
            runtime, context, address, crew.queues.transfer_queue, make_peer
        )
        self._peers = self._connections.by_name.values()
        self._dispatcher = Dispatcher(runtime, crew.queues, self._connections.by_name)
        self._leading = False
        self._leave_at = inf
        self._started = False
        self._ended_stages = 0
        self._state: State | None = None
        self._steady_in: Phase | None = None  # While tuples just flow, until there is any news.
        self._survey = Survey(runtime.now)
        self._polling = LoopingCall(self._poll)
        self._polling.clock = clock

    def assign(self, assignment: Assignment) -> None:
        self._connections.assign(assignment)
        self._leading = assignment.coordinator == self._address
        self._state = None  # So that new peers are told it.
        self._steady_in = None

    def receive(self, batch: Sequence[ITaskMessage]) -> None:
        for message in batch:
            self._dispatcher.receive(message)
            if message.task == CONTROL_TASK:
                self._steady_in = None

    def turn(self) -> None:
        steady = self.phase is self._steady_in
        if not steady or (self.phase is Phase.RUNNING and self._crew.is_exhausted()):
            self._update()
        self._connections.flush()

    def beat(self) -> None:
        queues = self._crew.queues
        queues.prune()
        queues.backlogs_elsewhere = {peer.address: peer.backlog.tasks for peer in self._peers}
        backlog = Backlog(queues.backlogs())
        for peer in self._peers:
            peer.tell(backlog)
            peer.beat()

    def _begin_drain(self) -> None:
        self._survey = Survey(self._runtime.now)

    def may_leave(self) -> bool:
        now = self._runtime.now()
        self._leave_at = min(self._leave_at, now + self._runtime.layout.settings.drain_timeout)
        unaware = [p for p in self._peers if p.state.phase < Phase.STOPPED and not p.has_heard_all]
        if self.phase is not Phase.FINISHED:  # Only that news would be waited for in vain.
            unaware = [peer for peer in unaware if peer.is_answering]
        return not unaware or now >= self._leave_at

    def _update(self) -> None:
        """Act on what has changed, here or at a peer."""
        if self.phase is Phase.STARTING and self._crew.is_initialized():
            self.phase = Phase.RUNNING
        if self.phase is Phase.RUNNING and self._crew.is_exhausted():
            self.phase = Phase.EXHAUSTED
        phases = {self.phase, *(peer.state.phase for peer in self._peers)}
        if Phase.FINISHED in phases:
            self.end(Phase.FINISHED)
        if phases == {Phase.EXHAUSTED}:
            ordered = [peer.probe.stages for peer in self._peers if peer.probe]
            self._ended_stages = max([self._ended_stages, *ordered])
        self._direct_crew(phases)
        self._share_state()
        self._answer_probes()
        polls = self.phase is Phase.DRAINING or (self._leading and phases == {Phase.EXHAUSTED})
        if polls and not self._polling.running:
            self._polling.start(POLL_INTERVAL, now=False)
        elif self._polling.running and not polls:
            self._polling.stop()
        flows = self._started and Phase.RUNNING in phases and max(phases) < Phase.DRAINING
        self._steady_in = self.phase if flows and not self._crew.queues.cycles else None

    def _direct_crew(self, phases: set[Phase]) -> None:
        if not self._started:
            connected = all(peer.is_connected for peer in self._peers)
            self._started = connected and Phase.STARTING not in phases
        # Spouts also wait for a stopped worker to come back: their tuples would only time out.
        paused = max(phases) >= Phase.DRAINING
        flush = paused or phases == {Phase.EXHAUSTED}
        self._crew.direct(self._started and not paused, flush, self._ended_stages)

    def _share_state(self) -> None:
        cycles = self._crew.queues.cycles.values()
        state = State(self.phase, tuple(cycle.number for cycle in cycles if cycle.is_congested()))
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
                idle = obeyed and self._crew.is_idle()
                peer.tell(Report(peer.probe.round, idle, self._crew.activity()))
                peer.probe = None
                self._confirm_progress()

    def _confirm_progress(self) -> None:
        """No worker is idle until it hears that what it sent is processed."""
        for peer in self._peers:
            peer.confirm()

    def _report(self) -> Report:
        return Report(0, self._crew.is_idle(), self._crew.activity())

    def _poll(self) -> None:
        if self.phase is Phase.DRAINING:
            self._poll_drain()
        else:
            self._poll_end_of_input()
        self._confirm_progress()
        self._runtime.reactor_bell.ring()

    def _poll_drain(self) -> None:
        running = [peer for peer in self._peers if peer.state.phase < Phase.STOPPED]
        present = [peer for peer in running if peer.is_connected]
        self._survey.poll(present, 0, self._report)
        patience = STALLED_DRAIN
        if len(present) < len(running) and not self._crew.is_idle():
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
            self._survey = Survey(self._runtime.now)
            self._update()
