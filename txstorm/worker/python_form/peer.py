"""Another worker, as this one sees it."""

import secrets

from txstorm.transport import TaskMessage
from txstorm.wire import control
from txstorm.wire.control import (
    Backlog,
    Credits,
    Envelope,
    LaneId,
    Message,
    Phase,
    Positions,
    Probe,
    Receipt,
    Report,
    Sender,
    State,
)
from txstorm.wire.runs import Run
from txstorm.worker.assignment import Address
from txstorm.worker.connections import Destination, Dial
from txstorm.worker.lanes import Lane
from txstorm.worker.python_form.contact import BEAT_INTERVAL, PATIENCE, Contact
from txstorm.worker.python_form.flow import Inlet, Outlet
from txstorm.worker.python_form.spares import Spares
from txstorm.worker.queues import Queues
from txstorm.worker.runtime import Runtime
from txstorm.worker.stats import log

WARN_AT_SILENCE = 100  # Beats.
RECENT_BEATS = 4


class Peer(Destination):
    """The lanes to and from one worker, and the envelopes that keep the two in step."""

    def __init__(
        self, runtime: Runtime, queues: Queues, us: Address, address: Address, dial: Dial
    ) -> None:
        super().__init__(runtime, address, dial)
        self.state = State(Phase.STARTING)
        self.backlog = Backlog({})
        self.report: Report | None = None
        self.probe: Probe | None = None  # Until it is answered.
        self._queues = queues
        self._us = Sender(str(us), secrets.randbits(62) + 1, runtime.layout.fingerprint)
        self._outlets: dict[LaneId, Outlet] = {}
        self._inlets: dict[LaneId, Inlet] = {}
        self._contact = Contact()
        self._spares = Spares()
        self._link = 0  # The number of the connection in use.
        self._heard = (0, 0)  # The number of its latest envelope, and that one's link.
        self._receipt = Receipt(0, 0, 0, False)  # Ours, for its envelopes.
        self._beats_since_run = self._beats_since_envelope = RECENT_BEATS
        self._owes_receipt = False
        self._last_probe: Probe | None = None
        self._told: dict[type, Message] = {}  # Only the latest of each kind matters.
        self._last_said: list[Message] = []
        self._envelope_due = True

    @property
    def has_heard_all(self) -> bool:
        return not (self._envelope_due or self._contact.awaits_receipt)

    @property
    def is_answering(self) -> bool:
        return self.is_connected and self._contact.silence < PATIENCE

    # Following the assignment

    def adopt(self, lane: Lane) -> None:
        super().adopt(lane)
        settings = self._runtime.layout.settings
        self._outlets[lane.task, lane.in_cycle] = Outlet(lane, settings, self._us, self._contact)
        self._envelope_due = True

    def disown(self, lane: Lane) -> None:
        super().disown(lane)
        if unconfirmed := self._outlets.pop((lane.task, lane.in_cycle)).restart():
            cause = "their task moved before it confirmed them"
            self._runtime.drops.record(unconfirmed, cause, f"task {lane.task}")

    def close(self) -> None:
        super().close()
        self._spares.close()
        for inlet in self._inlets.values():
            self._queues.retire(inlet.lane)

    # Hearing

    def hear_run(self, task: int, run: Run, size: int) -> None:
        inlet = self._inlets.get((task, run.in_cycle))
        if inlet is not None and run.sender.incarnation == self._receipt.incarnation:
            inlet.accept(run, size)
            self._beats_since_run = 0
            if self._beats_since_envelope >= RECENT_BEATS:  # Its receipts wait behind its runs.
                self._contact.note_progress()

    def hear(self, envelope: Envelope) -> None:
        knows_us = envelope.receipt.incarnation == self._us.incarnation
        receipt = envelope.receipt.number if knows_us else 0
        self._owes_receipt |= envelope.wants_receipt
        if envelope.sender.incarnation != self._receipt.incarnation:
            # A stalled link may deliver a dead process's envelopes, but only its successor can
            # have heard more of ours.
            if 0 < self._contact.heard >= receipt:
                self._note_no_link()
                return
            self._meet(envelope)
        elif envelope.number <= self._heard[0]:
            return
        self._heard = (envelope.number, envelope.link)
        self._beats_since_envelope = 0
        if knows_us:
            self._hear_receipt(envelope.receipt)
            for message in envelope.messages:
                self._hear_message(message)
            if envelope.in_doubt:
                self._contact.hurry()

    def _meet(self, envelope: Envelope) -> None:
        """Start afresh with a process that we have not heard before."""
        self._receipt = Receipt(envelope.sender.incarnation, envelope.number, envelope.link, False)
        self.state, self.report, self._last_probe = State(Phase.STARTING), None, None
        for inlet in self._inlets.values():
            inlet.restart()
        self._restart_outlets("their worker restarted before it confirmed them")
        self._contact.await_receipt()
        self._envelope_due = True

    def _hear_receipt(self, receipt: Receipt) -> None:
        contact = self._contact
        if receipt.number <= contact.heard:
            return
        contact.heard = receipt.number
        if receipt.number < contact.asked_from:
            return
        if receipt.link == self._link:
            contact.note_receipt(receipt.number, switched=False)
        elif receipt.getting_runs:
            contact.note_progress()
        elif spare := self._spares.take(receipt.link):
            log.info("Resuming the link to {peer} on a new connection", peer=self.address)
            self.hang_up()
            self.use(spare)
            self._link = receipt.link
            contact.note_receipt(receipt.number, switched=True)
        else:
            return  # A spare that is closed by now says nothing of the others.
        self._spares.close()

    def _hear_message(self, message: Message) -> None:
        match message:
            case Positions():
                for lane_id, position in message.lanes:
                    self._open_inlet(lane_id, position)
            case Credits() if self.state.phase is not Phase.STOPPED:
                for credit in message.lanes:
                    if credit.lane in self._outlets and self._outlets[credit.lane].grant(credit):
                        self._contact.note_progress()
            case Backlog():
                self.backlog = message
            case State():
                self.state = message
                if message.phase is Phase.STOPPED:  # What is emitted now waits for its successor.
                    self._restart_outlets("their worker stopped before it confirmed them")
            case Probe() if message != self._last_probe:
                self.probe = self._last_probe = message
            case Report():
                self.report = message

    def _open_inlet(self, lane_id: LaneId, position: int) -> None:
        if lane_id[0] not in self._queues.executor_of:
            return  # It has a newer assignment, which is for our successor.
        if lane_id not in self._inlets:
            self._inlets[lane_id] = Inlet(self._runtime, self._queues, lane_id)
        self._envelope_due |= not self._inlets[lane_id].is_open
        self._inlets[lane_id].open(position)

    def _restart_outlets(self, cause: str) -> None:
        if unconfirmed := sum(outlet.restart() for outlet in self._outlets.values()):
            self._runtime.drops.record(unconfirmed, cause, self.address)

    # Speaking

    def tell(self, message: Message) -> None:
        """Send `message` with the next `flush`, and in every envelope until another replaces it."""
        self._envelope_due |= self._told.get(type(message)) != message
        self._told[type(message)] = message

    def confirm(self) -> None:
        """Send credits with the next `flush`, however little they have changed."""
        self._envelope_due |= self._messages() != self._last_said

    def beat(self) -> None:
        contact = self._contact
        if contact.beat():
            contact.doubt()
            self._spares.add(self.dial())
        # Only now, when every receiver has passed on the runs that came before that envelope.
        getting_runs = self._beats_since_run < RECENT_BEATS
        self._receipt = Receipt(self._receipt.incarnation, *self._heard, getting_runs)
        self._beats_since_run += 1
        self._beats_since_envelope += 1
        self._envelope_due |= self._owes_receipt or contact.awaits_receipt
        self._owes_receipt = False
        self.confirm()
        self._spares.send(self._make_envelope)
        if contact.silence == WARN_AT_SILENCE and self.is_connected:
            log.warn(
                "No answer from {peer} for {seconds:g} s: it is stopped, hung or cut off",
                peer=self.address,
                seconds=WARN_AT_SILENCE * BEAT_INTERVAL,
            )

    def _note_no_link(self) -> None:
        self._contact.doubt()
        self._envelope_due = True

    def _take_batch(self) -> list[TaskMessage]:
        batch = []
        if not self._contact.is_in_doubt:  # Or they would go to waste if it has restarted.
            for (task, _), outlet in self._outlets.items():
                batch += [TaskMessage(task, run) for run in outlet.runs()]
        if batch:
            self._contact.await_receipt()
        if self._envelope_due or any(inlet.owes_credit() for inlet in self._inlets.values()):
            self._envelope_due = False
            batch.append(TaskMessage(control.CONTROL_TASK, self._make_envelope(self._link)))
        return batch

    def _make_envelope(self, link: int) -> bytes:
        for inlet in self._inlets.values():
            inlet.note_granted()
        contact, messages = self._contact, self._messages()
        if messages != self._last_said:
            self._last_said = messages
            contact.await_receipt()
        wishes = contact.awaits_receipt, contact.is_in_doubt
        envelope = Envelope(self._us, contact.next_number(), link, self._receipt, *wishes, messages)
        return control.encode(envelope)

    def _messages(self) -> list[Message]:
        return [
            Positions([(lane_id, outlet.position) for lane_id, outlet in self._outlets.items()]),
            Credits([inlet.credit() for inlet in self._inlets.values() if inlet.is_open]),
            *self._told.values(),
        ]
