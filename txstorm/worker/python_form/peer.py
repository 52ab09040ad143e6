"""Another worker, as this one sees it."""

from txstorm.transport import TaskMessage
from txstorm.wire import control
from txstorm.wire.control import (
    Credits,
    Envelope,
    LaneId,
    Message,
    Phase,
    Probe,
    Report,
    Sender,
    State,
)
from txstorm.worker.assignment import Address
from txstorm.worker.connections import Destination
from txstorm.worker.lanes import Lane
from txstorm.worker.python_form.flow import Inlet, Outlet
from txstorm.worker.queues import Queues
from txstorm.worker.runtime import Runtime


class Peer(Destination):
    """The lanes to and from one worker, and what it last said."""

    def __init__(self, runtime: Runtime, queues: Queues, us: Sender, address: Address) -> None:
        super().__init__(runtime, address)
        self.outlets: dict[LaneId, Outlet] = {}
        self.inlets: dict[LaneId, Inlet] = {}
        self.state = State(Phase.STARTING)
        self.report: Report | None = None
        self.probe: Probe | None = None  # Until it is answered.
        self._queues = queues
        self._us = us
        self._incarnation = 0
        self._former_incarnation = 0
        self._told: dict[type, Message] = {}  # Only the latest of each kind matters.
        self._untold: set[type] = set()
        self._heartbeat_due = True
        self._credits_due = False

    def adopt(self, lane: Lane) -> None:
        super().adopt(lane)
        self.outlets[lane.task, lane.in_cycle] = Outlet(lane, self._runtime.layout.settings)
        self.beat()

    def disown(self, lane: Lane) -> None:
        super().disown(lane)
        if unconfirmed := self.outlets.pop((lane.task, lane.in_cycle)).restart():
            cause = "their task moved before it confirmed them"
            self._runtime.drops.record(unconfirmed, cause, f"task {lane.task}")

    def close(self) -> None:
        super().close()
        for inlet in self.inlets.values():
            self._queues.retire(inlet.lane)

    def recognise(self, incarnation: int) -> bool:
        """Notice a restart. Return False for a late message from before one."""
        if incarnation == self._former_incarnation:
            return False
        if incarnation != self._incarnation:
            self._former_incarnation, self._incarnation = self._incarnation, incarnation
            self.state, self.report = State(Phase.STARTING), None
            self._heartbeat_due = True
            for inlet in self.inlets.values():
                inlet.restart()
            self._restart_outlets("their worker restarted before it confirmed them")
        return True

    def hear_state(self, state: State) -> None:
        self.state = state
        if state.phase is Phase.STOPPED:  # What is emitted from now on waits for its successor.
            self._restart_outlets("their worker stopped before it confirmed them")

    def hear_credits(self, credits: Credits) -> None:
        if credits.incarnation == self._us.incarnation and self.state.phase is not Phase.STOPPED:
            for credit in credits.lanes:
                if credit.lane in self.outlets:
                    self.outlets[credit.lane].grant(credit)

    def _restart_outlets(self, cause: str) -> None:
        if unconfirmed := sum(outlet.restart() for outlet in self.outlets.values()):
            self._runtime.drops.record(unconfirmed, cause, self.address)

    def tell(self, message: Message) -> None:
        """Send `message` with the next `flush`, and again with every heartbeat."""
        self._told[type(message)] = message
        self._untold.add(type(message))

    def beat(self) -> None:
        self._heartbeat_due = True

    def confirm(self) -> None:
        """Send credits with the next `flush`, however little they have changed."""
        self._credits_due = True

    def _note_no_link(self) -> None:
        self._heartbeat_due = True
        for outlet in self.outlets.values():
            outlet.revoke()  # Whoever answers next may be a new process.

    def _take_batch(self) -> list[TaskMessage]:
        batch = [*self._take_runs(), *self._take_control()]
        self._heartbeat_due = False
        return batch

    def _take_runs(self) -> list[TaskMessage]:
        messages = []
        for (task, _), outlet in self.outlets.items():
            if self._heartbeat_due and (position := outlet.position(self._us)):
                messages.append(TaskMessage(task, position))
            if outlet.lane.waiting():
                messages += [TaskMessage(task, run) for run in outlet.runs(self._us)]
        return messages

    def _take_control(self) -> list[TaskMessage]:
        repeat = self._heartbeat_due
        messages = [told for kind, told in self._told.items() if repeat or kind in self._untold]
        self._untold.clear()
        inlets = self.inlets.values()
        if repeat or self._credits_due or any(inlet.owes_credit() for inlet in inlets):
            self._credits_due = False
            credits = [inlet.grant() for inlet in inlets if inlet.in_step]
            messages.insert(0, Credits(self._incarnation, credits))
        if not messages:
            return []
        return [TaskMessage(control.CONTROL_TASK, control.encode(Envelope(self._us, messages)))]
