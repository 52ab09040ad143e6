"""Whether another worker hears this one, judged by its receipts for our numbered envelopes.

Silence is counted in beats and not in seconds, so a pause of our own is not held against the peer.
"""

BEAT_INTERVAL = 0.1
PATIENCE = 5  # Beats without an answer, after which the connection may be half-open.
REDIAL_BEATS = 3  # Between spares, for as long as that lasts.
IDLE_BEATS = 20  # Between heartbeats, when there is nothing else to say.


class Contact:
    def __init__(self) -> None:
        self.sent = 0
        """The number of the last envelope."""
        self.receipt = 0
        """The number of the last one that the peer has heard."""
        self.silence = 0
        """For how many beats an answer has been owed."""
        self._awaited = 1
        self._doubted = 0
        self._idle = 0
        self._switched_at = 0
        self._fruitless_switches = 0

    @property
    def awaits_receipt(self) -> bool:
        return self.receipt < self._awaited

    @property
    def is_in_doubt(self) -> bool:
        """Whether the process that last answered may be gone."""
        return self.receipt < self._doubted

    @property
    def needs_spare(self) -> bool:
        # A spare overtakes one huge run on a slow path too, so each switch in a row waits longer.
        patience: int = PATIENCE * 2 ** max(0, self._fruitless_switches - 1)
        return self.silence >= patience and (self.silence - patience) % REDIAL_BEATS == 0

    def next_number(self) -> int:
        self.sent += 1
        return self.sent

    def await_receipt(self) -> None:
        """Keep sending envelopes until the next one, or a later one, is heard."""
        self._awaited = self.sent + 1
        self._idle = 0

    def doubt(self) -> None:
        self.await_receipt()
        if not self.is_in_doubt:
            self._doubted = self._awaited

    def hurry(self) -> None:
        """The peer has gone unanswered, and an outage often breaks both directions."""
        self.await_receipt()
        self.silence = max(self.silence, PATIENCE - 2)

    def beat(self) -> None:
        self._idle += 1
        if self.awaits_receipt:
            self.silence += 1
        elif self._idle >= IDLE_BEATS:
            self.await_receipt()

    def note_receipt(self, number: int, *, switching: bool) -> None:
        """Take a later receipt. If it is for a spare's envelope, that spare is taking over."""
        self.receipt = number
        self.silence = 0
        if switching:
            self._switched_at = self.sent
            self._fruitless_switches += 1
        elif number > self._switched_at:
            self._fruitless_switches = 0

    def note_progress(self) -> None:
        """Runs are arriving, so the link is only busy if envelopes wait behind them."""
        self.silence = 0
