"""Finds out that the connection to a peer is dead, sooner than TCP would.

A half-open connection takes writes for minutes and delivers nothing. So the peer returns a receipt
for our numbered envelopes, and a connection that owes one for `PATIENCE` beats is overdue. An idle
connection is tested with a heartbeat. Silence is counted in beats and not in seconds, so that a
pause of our own is not held against the peer.

A slow connection must not be taken for a dead one. Any sign that segments are arriving therefore
ends the silence. One huge segment on a slow path gives no such sign, and a standby would overtake
it every time. So from the second switch of connection in a row that brings nothing, the patience
doubles each time.

An overdue or lost connection also puts the peer in doubt: its process may be gone, so no segments
go to it until it answers again.
"""

BEAT_INTERVAL = 0.1
PATIENCE = 5  # Beats without an answer, after which the connection may be half-open.
HURRIED_PATIENCE = 2  # If the other direction is known to be in trouble.
MAX_DOUBLINGS = 7
IDLE_BEATS = 20  # Between heartbeats, when there is nothing else to say.


class FailureDetector:
    def __init__(self) -> None:
        self.sent = 0
        """The number of the last envelope sent."""
        self.heard = 0
        """The highest envelope number that the peer has acknowledged, on any connection."""
        self.receipt = 0
        """The highest envelope number that the peer has acknowledged on the connection in use."""
        self.silence = 0
        """For how many beats the connection in use has owed an answer."""
        self._asked_from = 1  # Receipts for earlier envelopes are no answer, however late.
        self._awaited = 1  # The envelope whose receipt is awaited.
        self._doubted = 0  # The first envelope since the peer was last doubted.
        self._idle = 0  # In beats.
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

    def is_answered_by(self, number: int) -> bool:
        """Note a receipt on any connection, and return whether it is new and was asked for."""
        if number <= self.heard:
            return False
        self.heard = number
        return number >= self._asked_from

    def await_receipt(self) -> None:
        """Keep sending envelopes until the next one, or a later one, is heard."""
        if not self.awaits_receipt:
            self._asked_from = self.sent + 1
        self._awaited = self.sent + 1
        self._idle = 0

    def doubt(self) -> None:
        self.await_receipt()
        if not self.is_in_doubt:
            self._doubted = self._awaited

    def hurry(self) -> None:
        """Lose patience sooner: the peer gets no answers, and outages often cut both ways."""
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
        """Take a receipt on the connection in use, which may be a standby just `switched` in."""
        self.receipt = number
        if switched:
            self._switched_at = self.sent
            self._fruitless_switches += 1
        elif number > self._switched_at:  # The segments that were sent again have arrived.
            self._fruitless_switches = 0
        self.note_progress()

    def note_progress(self) -> None:
        """The connection works, though it may be too busy to answer."""
        self.silence = 0
        self._patience = PATIENCE << min(max(0, self._fruitless_switches - 1), MAX_DOUBLINGS)
