"""The envelopes that go to and from one worker, and the choice of a connection that works."""

import secrets
from abc import abstractmethod

from twisted.internet.interfaces import IReactorTime

from txstorm.interfaces import LinkFailure
from txstorm.transport import TaskMessage
from txstorm.wire.native import control
from txstorm.wire.native.control import Envelope, Message, Receipt, Sender
from txstorm.worker.assignment import Address
from txstorm.worker.monitoring.stats import log
from txstorm.worker.runtime import Runtime
from txstorm.worker.transfer.agreement import description_of
from txstorm.worker.transfer.connections import Destination, Dial
from txstorm.worker.transfer.native.failure_detector import BEAT_INTERVAL, PATIENCE, FailureDetector
from txstorm.worker.transfer.native.standby import StandbyConnections

# In beats.
WARN_AT_SILENCE = 100
RECENT = 4


class ControlSession(Destination):
    """Sees that the other worker hears the latest `_messages`. `Peer` says what they are."""

    def __init__(
        self, runtime: Runtime, clock: IReactorTime, us: Address, address: Address, dial: Dial
    ) -> None:
        super().__init__(runtime, address, dial)
        self._clock = clock
        fingerprint = description_of(runtime.layout).fingerprint
        self._us = Sender(str(us), secrets.randbits(62) + 1, fingerprint)
        self._contact = FailureDetector()
        self._spares = StandbyConnections(runtime.layout.settings, dial)
        self._link = 0  # The number of the connection in use.
        self._heard_number = self._heard_link = 0  # Of its latest envelope.
        self._receipt = Receipt(0, 0, 0, False)  # Ours, for its envelopes.
        self._beats_since_run = self._beats_since_envelope = RECENT
        self._owes_receipt = False
        self._last_said: list[Message] = []
        self._envelope_due = True

    @abstractmethod
    def _messages(self) -> list[Message]:
        """How things stand here."""

    @abstractmethod
    def _hear_message(self, message: Message) -> None: ...

    @abstractmethod
    def _start_afresh(self) -> None:
        """A process that we have not heard before has taken the address."""

    @property
    def has_heard_all(self) -> bool:
        return not (self._envelope_due or self._contact.awaits_receipt)

    @property
    def is_answering(self) -> bool:
        return self.is_connected and self._contact.silence < PATIENCE

    @property
    def last_failure(self) -> LinkFailure | None:
        check = self.check
        if not (check.is_refused and (difference := check.difference)):
            return super().last_failure
        age = self._runtime.now() - check.heard_at
        return LinkFailure(self._clock.seconds() - age, difference)

    def close(self) -> None:
        super().close()
        self._spares.close()

    def confirm(self) -> None:
        """Send an envelope with the next `flush`, however little has changed."""
        self._envelope_due |= self._messages() != self._last_said

    def beat(self) -> None:
        contact, check = self._contact, self.check
        if check.is_refused:
            contact.doubt()
        contact.beat()
        check.beat(unanswered=contact.is_overdue)
        if check.is_settled:  # Its silence is explained.
            self._spares.close()
        else:
            self._spares.beat(self.connection, wanted=contact.is_overdue)
        self._renew_receipt()
        self._envelope_due |= self._owes_receipt or contact.awaits_receipt
        self._owes_receipt = False
        self.confirm()
        self._spares.send(self._make_envelope)
        if check.is_refused:  # It sends no receipt, so a dead connection is never replaced.
            self._spares.send(lambda _: check.make_greeting())
        elif contact.silence == WARN_AT_SILENCE and self.is_connected:
            log.warn(
                "No answer from {peer} for {seconds:g} s: it is stopped, hung or cut off",
                peer=self.address,
                seconds=WARN_AT_SILENCE * BEAT_INTERVAL,
            )

    def _renew_receipt(self) -> None:
        """Only at a beat, when every receiver has passed on the runs before that envelope."""
        incarnation, getting_runs = self._receipt.incarnation, self._beats_since_run < RECENT
        self._receipt = Receipt(incarnation, self._heard_number, self._heard_link, getting_runs)
        self._beats_since_run += 1
        self._beats_since_envelope += 1

    def hear(self, envelope: Envelope) -> None:
        knows_us = envelope.receipt.incarnation == self._us.incarnation
        self._owes_receipt |= envelope.wants_receipt
        if envelope.sender.incarnation != self._receipt.incarnation:
            # A stalled link may deliver a dead process's envelopes, but only its successor can
            # have heard more of ours.
            is_later = knows_us and envelope.receipt.number > self._contact.heard
            if self._contact.heard and not is_later:
                self._note_no_link()
                return
            self._meet(envelope)
        elif envelope.number <= self._heard_number:
            return
        self._heard_number, self._heard_link = envelope.number, envelope.link
        self._beats_since_envelope = 0
        if knows_us:
            self._hear_receipt(envelope.receipt)
            for message in envelope.messages:
                self._hear_message(message)
            if envelope.in_doubt:
                self._contact.hurry()

    def _meet(self, envelope: Envelope) -> None:
        self._receipt = Receipt(envelope.sender.incarnation, envelope.number, envelope.link, False)
        self._start_afresh()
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
            went_silent = self.is_connected
            self.hang_up()
            self.use(spare)
            if went_silent:
                self._earlier_failure = LinkFailure(self._clock.seconds(), "it went silent")
            self._link = receipt.link
            contact.note_receipt(receipt.number, switched=True)
        else:
            return  # A spare that is closed by now says nothing of the others.
        self._spares.close()

    def _note_run(self) -> None:
        self._beats_since_run = 0
        if self._beats_since_envelope >= RECENT:  # Its receipts wait behind its runs.
            self._contact.note_progress()

    def _note_no_link(self) -> None:
        self._contact.doubt()
        self._envelope_due = True

    def _take_envelope(self) -> TaskMessage:
        self._envelope_due = False
        return TaskMessage(control.CONTROL_TASK, self._make_envelope(self._link))

    def _make_envelope(self, link: int) -> bytes:
        contact, messages = self._contact, self._messages()
        if messages != self._last_said:
            self._last_said = messages
            contact.await_receipt()
        wishes = contact.awaits_receipt, contact.is_in_doubt
        envelope = Envelope(self._us, contact.next_number(), link, self._receipt, *wishes, messages)
        return control.encode(envelope)
