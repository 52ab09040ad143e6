"""Gets the latest control messages to one peer, over connections that may lose or delay them.

Control messages travel in numbered envelopes. Each envelope says how everything stands, not what
has changed, so a lost envelope is never sent again and a late one is ignored. Each also carries a
receipt for the last envelope from the other side. Envelopes go at every beat while any news lacks
a receipt, and the `FailureDetector` judges the connection by those receipts. On a busy link, a
beat's envelope waits to share a batch with the next segment, but no longer than the next beat.

A peer may also be restarted at the same address. Each process therefore draws an incarnation
number for each of its peers. A new incarnation is believed only once it has heard more of our
envelopes than the old one had, which a dead process's delayed envelopes cannot show.
"""

import secrets
from collections.abc import Callable

from txstorm.wire.native.control import Envelope, Message, Receipt, Sender, encode
from txstorm.worker.transfer.agreement import Agreement
from txstorm.worker.transfer.native.failure_detector import FailureDetector

RECENT = 4  # In beats.


class ControlSession:
    """Makes and judges envelopes, and does no I/O. `messages` says how things stand here."""

    def __init__(
        self, agreement: Agreement, detector: FailureDetector, messages: Callable[[], list[Message]]
    ) -> None:
        incarnation = secrets.randbits(62) + 1
        self.us = Sender(str(agreement.address), incarnation, agreement.ours.fingerprint)
        self.receipt = Receipt(0, 0, 0, False)
        """Our receipt for the peer's envelopes. It names the incarnation that we believe."""
        self.is_due = True
        """Whether the next flush must send an envelope."""
        self.rides_along = False
        """Whether an envelope must go with the next segment."""
        self._detector = detector
        self._messages = messages
        self._last_said: list[Message] = []
        self._heard_number = self._heard_link = 0  # Those of the peer's latest envelope.
        self._beats_since_segment = self._beats_since_envelope = RECENT
        self._beats_since_doubt = 0  # At either end.
        self._owes_receipt = False

    def notice_changes(self) -> None:
        """Have the next flush send an envelope, if anything at all has changed since the last."""
        self.is_due |= self._messages() != self._last_said

    def doubt(self) -> None:
        """The process that we know may be gone, so ask it for a receipt."""
        self._detector.doubt()
        self.is_due = True

    def beat(self, *, is_busy: bool) -> None:
        """`is_busy` says that segments were sent since the last beat."""
        # A receipt stands for the segments before its envelope too. So it is renewed only at a
        # beat, by when every receiver has passed those segments on.
        incarnation, getting_segments = self.receipt.incarnation, self._beats_since_segment < RECENT
        self.receipt = Receipt(incarnation, self._heard_number, self._heard_link, getting_segments)
        self._beats_since_segment += 1
        self._beats_since_envelope += 1
        self._beats_since_doubt = 0 if self._detector.is_in_doubt else self._beats_since_doubt + 1
        if self._owes_receipt or self._detector.awaits_receipt or self.rides_along:
            # During a recovery, and just after, either end may expect its answer within a beat.
            self.rides_along = is_busy and self._beats_since_doubt > RECENT
            self.is_due |= not self.rides_along
        else:
            self.notice_changes()
        self._owes_receipt = False

    def is_for_us(self, envelope: Envelope) -> bool:
        """Whether the sender has heard this process, and so is not answering an earlier one."""
        return envelope.receipt.incarnation == self.us.incarnation

    def accept(self, envelope: Envelope) -> bool:
        """Note an envelope, and return whether it is the latest from the peer's latest process."""
        self._owes_receipt |= envelope.wants_receipt
        incarnation, heard = envelope.sender.incarnation, self._detector.heard
        if incarnation != self.receipt.incarnation:
            if heard and not (self.is_for_us(envelope) and envelope.receipt.number > heard):
                self.doubt()
                return False
            self.receipt = Receipt(incarnation, envelope.number, envelope.link, False)
            self._detector.await_receipt()
            self.is_due = True
        elif envelope.number <= self._heard_number:
            return False
        self._heard_number, self._heard_link = envelope.number, envelope.link
        self._beats_since_envelope = 0
        if envelope.in_doubt:
            self._beats_since_doubt = 0
        return True

    def note_segment(self) -> None:
        self._beats_since_segment = 0
        if self._beats_since_envelope >= RECENT:  # The peer's receipts wait behind its segments.
            self._detector.note_progress()

    def make_envelope(self, link: int) -> bytes:
        """The next envelope, for the connection that has the number `link`."""
        detector, messages = self._detector, self._messages()
        if messages != self._last_said:
            self._last_said = messages
            detector.await_receipt()
        detector.sent += 1
        flags = detector.awaits_receipt, detector.is_in_doubt
        return encode(Envelope(self.us, detector.sent, link, self.receipt, *flags, messages))
