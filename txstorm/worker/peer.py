"""Another worker, as this one sees it."""

from twisted.internet.defer import Deferred
from twisted.python.failure import Failure

from txstorm.errors import ConnectionClosed
from txstorm.interfaces import ConnectionStatus, IConnection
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
from txstorm.worker.flow import Inlet, Outlet
from txstorm.worker.runtime import Runtime


class Peer:
    """The connection to one worker, the lanes to and from it, and what it last said."""

    def __init__(
        self, runtime: Runtime, us: Sender, address: Address, connection: IConnection
    ) -> None:
        self.address = address
        self.connection = connection
        self.outlets: dict[LaneId, Outlet] = {}
        self.inlets: dict[LaneId, Inlet] = {}
        self.state = State(Phase.STARTING)
        self.report: Report | None = None
        self.probe: Probe | None = None  # Until it is answered.
        self._runtime = runtime
        self._us = us
        self._incarnation = 0
        self._former_incarnation = 0
        self._told: dict[type, Message] = {}  # Only the latest of each kind matters.
        self._untold: set[type] = set()
        self._heartbeat_due = True
        self._credits_due = False
        self._blocked = False

    @property
    def is_connected(self) -> bool:
        return self.connection.status is ConnectionStatus.READY

    def reconnect(self, connection: IConnection) -> None:
        self.connection = connection
        self._blocked = False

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

    def flush(self) -> None:
        """Send all that is ready, as one batch. Until it can go, it waits in the lanes."""
        if self._blocked:
            return
        if not self.is_connected:
            self._heartbeat_due = True
            for outlet in self.outlets.values():
                outlet.revoke()  # Whoever answers next may be a new process.
            self._block_until(self.connection.when_ready())
            return
        batch = [*self._take_runs(), *self._take_control()]
        self._heartbeat_due = False
        if batch:
            self.connection.send_batch(batch)
            self._block_until(self.connection.when_writable())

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

    def _block_until(self, event: Deferred[None]) -> None:
        def resume(_: None) -> None:
            self._blocked = False
            self._runtime.reactor_bell.ring()

        def stay_blocked(failure: Failure) -> None:
            failure.trap(ConnectionClosed)

        if not event.called:
            self._blocked = True
            event.addCallback(resume)
        event.addErrback(stay_blocked)
