"""The two ends of a lane between workers.

Credit keeps it from overflowing. Its tuples are numbered and taken only in order, and the sender
keeps each run until it is received, so a broken connection loses, repeats and reorders nothing.
"""

from collections import deque

from txstorm.config import KIB, Settings
from txstorm.transport import TaskMessage
from txstorm.wire.control import Credit, LaneId, Sender
from txstorm.wire.runs import RUN_OVERHEAD, Run, encode
from txstorm.worker.lanes import UNLIMITED, Lane
from txstorm.worker.python_form.contact import Contact
from txstorm.worker.queues import Queues
from txstorm.worker.runtime import Runtime

ACK_WINDOW = 2**16  # Acks get room of their own, whatever the settings say.
# Arriving runs are the sign of life on a slow path. It is within the least frame limit.
MAX_RUN_WEIGHT = 64 * KIB - RUN_OVERHEAD


class _SentRun:
    def __init__(self, first_tuple: int, payload: bytes, follows: int) -> None:
        self.first_tuple = first_tuple
        self.payload = payload
        self.follows = follows  # The number of the last envelope before it.


class Outlet:
    """Packs a lane of the transfer queue into runs, as far as its receiver has room."""

    def __init__(self, lane: Lane, settings: Settings, sender: Sender, contact: Contact) -> None:
        self.lane = lane
        self._sender = sender
        self._contact = contact
        self._max_run_weight = min(settings.batch_bytes, MAX_RUN_WEIGHT)
        self._window: deque[_SentRun] = deque()  # Not known to be received. Credit bounds it.
        self._window_bytes = 0
        self._limit = self._room_bytes = 0  # How far its credit goes.

    @property
    def position(self) -> int:
        return self._oldest().first_tuple if self._window else self.lane.taken

    def _oldest(self) -> _SentRun:
        return self._window[0]

    def add_runs(self, batch: list[TaskMessage]) -> None:
        lane, contact = self.lane, self._contact
        if self._window and self._oldest().follows < contact.receipt:
            # An envelope has arrived without the run before it, so the link broke in between.
            for sent in self._window:
                sent.follows = contact.sent
                batch.append(TaskMessage(lane.task, sent.payload))
        while lane.waiting() and lane.taken < self._limit and self._window_bytes < self._room_bytes:
            first = lane.taken
            tuples = lane.export(self._limit - first, self._max_run_weight)
            payload = encode(Run(self._sender, lane.in_cycle, first, *tuples))
            self._window.append(_SentRun(first, payload, contact.sent))
            self._window_bytes += len(payload)
            lane.release()
            batch.append(TaskMessage(lane.task, payload))

    def grant(self, credit: Credit) -> bool:
        """Take a credit, and say whether it confirms any run."""
        position = self.position
        if credit.received < position:
            return False  # From before the lane last moved.
        self._limit, self._room_bytes = credit.received + credit.room, credit.room_bytes
        self.lane.done = credit.processed
        if credit.capacity != self.lane.capacity:  # This end is paced by the receiving one.
            self.lane.resize(credit.capacity)
            self.lane.release()
        while self._window and self._oldest().first_tuple < credit.received:
            self._window_bytes -= len(self._oldest().payload)
            self._window.popleft()
        return credit.received > position

    def restart(self) -> int:
        """Start over with another receiver, and return how many tuples the last never confirmed.

        They are not sent to the next, since the last may have processed them.
        """
        unconfirmed = self.lane.taken - self.lane.done
        self.lane.done = self.lane.taken
        self._limit = 0
        self._window.clear()
        self._window_bytes = 0
        return unconfirmed


class Inlet:
    """Unpacks one sender's runs into a lane of a receive queue, and grants credit as it empties."""

    def __init__(self, runtime: Runtime, queues: Queues, lane_id: LaneId) -> None:
        task, in_cycle = lane_id
        target = runtime.layout.component_of[task]
        bounds = queues.share(task) if target.is_bolt else (ACK_WINDOW, UNLIMITED)
        self.lane = lane = queues.open_inbound_lane(task, bounds, in_cycle)
        if target.is_bolt:
            lane.pace(target.settings.least_queue_size, target.concurrency)
        self.is_open = False
        self._runtime = runtime
        self._sources = queues.sources_of(task)
        self._received = self._received_bytes = 0
        self._granted = self._granted_bytes = 0  # How far the sender has been told that it may go.
        lane.on_release = self._ask_to_grant

    def open(self, position: int) -> None:
        self._received = max(self._received, position)
        self.is_open = True

    def restart(self) -> None:
        """Wait for a new sender to say where its own count stands."""
        self.is_open = False
        self._received = 0

    def accept(self, run: Run, size: int) -> None:
        lane, count = self.lane, run.count
        if not (self.is_open and count) or run.first_tuple != self._received:
            return  # It is a repeat, or follows a gap and will come again.
        self._received += count
        self._received_bytes += size
        # The lane may have shrunk since its credit was granted.
        if lane.waiting() + count > lane.max_capacity or self._room_bytes() <= 0:
            self._drop(run, count, "sent without credit")
            return
        loaded = lane.load(run, self._sources, size // count)
        if loaded < count:
            self._drop(run, count - loaded, "undecodable, or not from a subscribed stream")

    def _drop(self, run: Run, count: int, cause: str) -> None:
        where = f"from {run.sender.address} to task {self.lane.task}"
        self._runtime.drops.lose(count, cause, where)

    def credit(self) -> Credit:
        lane = self.lane
        processed = self._received - (lane.added - lane.done)
        lane_id = lane.task, lane.in_cycle
        room = self._room(), self._room_bytes()
        return Credit(lane_id, self._received, processed, *room, lane.capacity)

    def note_granted(self) -> None:
        self._granted = self._received + self._room()
        self._granted_bytes = self._received_bytes + self._room_bytes()

    def owes_credit(self) -> bool:
        """Less than half a window can wait for the next beat."""
        tuples = self._received + self._room() - self._granted
        size = self._received_bytes + self._room_bytes() - self._granted_bytes
        return self.is_open and (
            2 * tuples >= self.lane.capacity or 2 * size >= self.lane.max_weight
        )

    def _room(self) -> int:
        return self.lane.capacity - (self.lane.added - self.lane.taken)

    def _room_bytes(self) -> int:
        return self.lane.max_weight - self.lane.weight

    def _ask_to_grant(self) -> None:
        if self.owes_credit():
            self._runtime.reactor_bell.ring()
