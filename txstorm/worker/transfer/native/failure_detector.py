"""Whether another worker hears this one, judged by its receipts for our numbered envelopes.

Silence is counted in beats and not in seconds, so a pause of our own is not held against the peer.
"""

BEAT_INTERVAL = 0.1
PATIENCE = 5  # Beats without an answer, after which the connection may be half-open.
HURRIED_PATIENCE = 2  # If the other direction is known to be in trouble.
MAX_DOUBLINGS = 7
IDLE_BEATS = 20  # Between heartbeats, when there is nothing else to say.


class FailureDetector:
    def __init__(self) -> None:
        self.sent = 0
        """The number of the last envelope."""
        self.heard = 0
        """That of the last one that the peer has heard, on any connection."""
        self.receipt = 0
        """That of the last one that it has heard on the connection in use."""
        self.silence = 0
        """For how many beats that connection has owed an answer."""
        self.asked_from = 1
        """A receipt for an envelope before this one is no answer, however late it comes."""
        self._awaited = 1
        self._doubted = 0
        self._idle = 0
        self._patience = PATIENCE
        self._switched_at = 0
        self._fruitless_switches = 0

    @property
    def awaits_receipt(self) -> bool:
        return self.receipt < self._awaited

    @property
    def is_in_doubt(self) -> bool:
        """Whether the process that last answered may be gone."""
        return self.heard < self._doubted

    @property
    def is_overdue(self) -> bool:
        """Whether the connection in use has owed an answer for so long that it may be dead."""
        return self.silence >= self._patience

    def next_number(self) -> int:
        self.sent += 1
        return self.sent

    def await_receipt(self) -> None:
        """Keep sending envelopes until the next one, or a later one, is heard."""
        if not self.awaits_receipt:
            self.asked_from = self.sent + 1
        self._awaited = self.sent + 1
        self._idle = 0

    def doubt(self) -> None:
        self.await_receipt()
        if not self.is_in_doubt:
            self._doubted = self._awaited

    def hurry(self) -> None:
        """The peer has gone unanswered, and an outage often breaks both directions."""
        self.await_receipt()
        if self.silence < HURRIED_PATIENCE and not self._fruitless_switches:
            self._patience = HURRIED_PATIENCE

    def beat(self) -> None:
        self._idle += 1
        if self.awaits_receipt:
            self.silence += 1
        elif self._idle >= IDLE_BEATS:
            self.await_receipt()
        if self.is_overdue:
            self.doubt()

    def note_receipt(self, number: int, *, switched: bool) -> None:
        """Take a receipt on the connection in use, which may have only now `switched` in."""
        self.receipt = number
        if switched:
            self._switched_at = self.sent
            self._fruitless_switches += 1
        elif number > self._switched_at:  # So what was sent again has arrived.
            self._fruitless_switches = 0
        self.note_progress()

    def note_progress(self) -> None:
        """The connection works, though it may be too busy to answer."""
        self.silence = 0
        # A spare overtakes one huge run on a slow path too, so each switch in a row waits longer.
        self._patience = PATIENCE << min(max(0, self._fruitless_switches - 1), MAX_DOUBLINGS)
