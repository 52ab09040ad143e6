"""The two ends of a lane between workers.

Credit keeps it from overflowing. Its tuples are numbered and taken only in order, and the sender
keeps each run until it is received, so a broken connection loses, repeats and reorders nothing.
"""

from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass

from txstorm.config import KIB, Settings
from txstorm.wire.control import Credit, LaneId, Sender
from txstorm.wire.runs import RUN_OVERHEAD, Run
from txstorm.worker.lanes import UNLIMITED, Lane
from txstorm.worker.python_form.contact import Contact
from txstorm.worker.queues import Queues
from txstorm.worker.runtime import Runtime

ACK_WINDOW = 2**16  # Acks get room of their own, whatever the settings say.
# Arriving runs are the sign of life on a slow path. It is within the least frame limit.
MAX_RUN_WEIGHT = 64 * KIB - RUN_OVERHEAD


@dataclass(slots=True)
class _SentRun:
    first_tuple: int
    payload: bytes
    follows: int  # The number of the last envelope before it.


class Outlet:
    """Packs a lane of the transfer queue into runs, as far as its receiver has room."""

    def __init__(self, lane: Lane, settings: Settings, sender: Sender, contact: Contact) -> None:
        self.lane = lane
        self._sender = sender
        self._contact = contact
        self._max_run_weight = min(settings.batch_bytes, MAX_RUN_WEIGHT)
        self._window: deque[_SentRun] = deque()  # Not known to be received. Credit bounds it.
        self._window_bytes = 0
        self._credit: Credit | None = None

    @property
    def position(self) -> int:
        return self._window[0].first_tuple if self._window else self.lane.taken

    def runs(self) -> Iterator[bytes]:
        lane, credit, contact = self.lane, self._credit, self._contact
        if self._window and self._window[0].follows < contact.receipt:
            # An envelope has arrived without the run before it, so the link broke in between.
            for sent in self._window:
                sent.follows = contact.sent
                yield sent.payload
        while credit and lane.waiting() and self._window_bytes < credit.room_bytes:
            first, room = lane.taken, credit.received + credit.room - lane.taken
            if room <= 0:
                break
            records, items = lane.export(room, self._max_run_weight)
            payload = Run(self._sender, lane.in_cycle, first, records, items).pack()
            self._window.append(_SentRun(first, payload, contact.sent))
            self._window_bytes += len(payload)
            lane.release()
            yield payload

    def grant(self, credit: Credit) -> bool:
        """Take a credit, and say whether it confirms any run."""
        position = self.position
        if credit.received < position:
            return False  # From before the lane last moved.
        self._credit = credit
        self.lane.done = credit.processed
        while self._window and self._window[0].first_tuple < credit.received:
            self._window_bytes -= len(self._window.popleft().payload)
        return credit.received > position

    def restart(self) -> int:
        """Start over with another receiver, and return how many tuples the last never confirmed.

        They are not sent to the next, since the last may have processed them.
        """
        unconfirmed = self.lane.taken - self.lane.done
        self.lane.done = self.lane.taken
        self._credit = None
        self._window.clear()
        self._window_bytes = 0
        return unconfirmed


class Inlet:
    """Unpacks one sender's runs into a lane of a receive queue, and grants credit as it empties."""

    def __init__(self, runtime: Runtime, queues: Queues, lane_id: LaneId) -> None:
        task, in_cycle = lane_id
        is_bolt = runtime.layout.component_of[task].is_bolt
        bounds = queues.share(task) if is_bolt else (ACK_WINDOW, UNLIMITED)
        self.lane = lane = queues.open_inbound_lane(task, bounds, in_cycle)
        self.is_open = False
        self._runtime = runtime
        self._sources = queues.sources_of(task)
        self._received = self._received_bytes = 0
        self._granted = (0, 0)  # How far the sender has been told that it may go.
        lane.on_release = self._ask_to_grant

    def open(self, position: int) -> None:
        self._received = max(self._received, position)
        self.is_open = True

    def restart(self) -> None:
        """Wait for a new sender to say where its own count stands."""
        self.is_open = False
        self._received = 0

    def accept(self, run: Run, size: int) -> None:
        drops, lane, count = self._runtime.drops, self.lane, run.count
        if not (self.is_open and count) or run.first_tuple != self._received:
            return  # It is a repeat, or follows a gap and will come again.
        self._received += count
        self._received_bytes += size
        where = f"from {run.sender.address} to task {lane.task}"
        if lane.waiting() + count > lane.capacity or lane.weight >= lane.max_weight:
            drops.record(count, "sent without credit", where)
        elif malformed := count - lane.load(run, self._sources, size // count):
            drops.record(malformed, "undecodable, or not from a subscribed stream", where)

    def credit(self) -> Credit:
        lane = self.lane
        processed = self._received - (lane.added - lane.done)
        return Credit((lane.task, lane.in_cycle), self._received, processed, *self._room())

    def note_granted(self) -> None:
        self._granted = self._limits()

    def owes_credit(self) -> bool:
        """Less than half a window can wait for the next beat."""
        (tuples, size), (granted_tuples, granted_size) = self._limits(), self._granted
        return self.is_open and (
            2 * (tuples - granted_tuples) >= self.lane.capacity
            or 2 * (size - granted_size) >= self.lane.max_weight
        )

    def _room(self) -> tuple[int, int]:
        lane = self.lane
        return lane.capacity - (lane.added - lane.taken), lane.max_weight - lane.weight

    def _limits(self) -> tuple[int, int]:
        tuples, size = self._room()
        return self._received + tuples, self._received_bytes + size

    def _ask_to_grant(self) -> None:
        if self.owes_credit():
            self._runtime.reactor_bell.ring()
