"""The two ends of a channel between workers.

Credit keeps it from overflowing. Its tuples are numbered and taken only in order, and the sender
keeps each run until it is received, so a broken connection loses, repeats and reorders nothing.
"""

from collections import deque

from txstorm.config import KIB, Settings
from txstorm.transport import TaskMessage
from txstorm.wire.native.control import ChannelId, Credit, Sender
from txstorm.wire.native.segments import SEGMENT_OVERHEAD, Segment, encode
from txstorm.worker.channels.channel import UNLIMITED, Channel
from txstorm.worker.channels.registry import ChannelRegistry
from txstorm.worker.runtime import Runtime
from txstorm.worker.transfer.native.failure_detector import FailureDetector

ACK_WINDOW = 2**16  # Acks get room of their own, whatever the settings say.
# Arriving runs are the sign of life on a slow path. It is within the least frame limit.
MAX_SEGMENT_BYTES = 64 * KIB - SEGMENT_OVERHEAD


class _SentRun:
    def __init__(self, first_tuple: int, payload: bytes, follows: int) -> None:
        self.first_tuple = first_tuple
        self.payload = payload
        self.follows = follows  # The number of the last envelope before it.


class ChannelSender:
    """Packs a channel of the transfer queue into runs, as far as its receiver has room."""

    def __init__(
        self, channel: Channel, settings: Settings, sender: Sender, contact: FailureDetector
    ) -> None:
        self.channel = channel
        self._sender = sender
        self._contact = contact
        self._max_run_bytes = min(settings.batch_bytes, MAX_SEGMENT_BYTES)
        self._window: deque[_SentRun] = deque()  # Not known to be received. Credit bounds it.
        self._window_bytes = 0
        self._limit = self._room_bytes = 0  # How far its credit goes.

    @property
    def position(self) -> int:
        return self._oldest().first_tuple if self._window else self.channel.taken

    def _oldest(self) -> _SentRun:
        return self._window[0]

    def add_runs(self, batch: list[TaskMessage]) -> None:
        channel, contact = self.channel, self._contact
        if self._window and self._oldest().follows < contact.receipt:
            # An envelope has arrived without the run before it, so the link broke in between.
            for sent in self._window:
                sent.follows = contact.sent
                batch.append(TaskMessage(channel.task, sent.payload))
        while (
            channel.waiting()
            and channel.taken < self._limit
            and self._window_bytes < self._room_bytes
        ):
            first = channel.taken
            tuples = channel.export(self._limit - first, self._max_run_bytes)
            payload = encode(Segment(self._sender, channel.in_cycle, first, *tuples))
            self._window.append(_SentRun(first, payload, contact.sent))
            self._window_bytes += len(payload)
            channel.release()
            batch.append(TaskMessage(channel.task, payload))

    def grant(self, credit: Credit) -> bool:
        """Take a credit, and say whether it confirms any run."""
        position = self.position
        if credit.received < position:
            return False  # From before the channel last moved.
        self._limit, self._room_bytes = credit.received + credit.room, credit.room_bytes
        self.channel.confirmed = credit.processed
        if credit.capacity != self.channel.capacity:  # This end is paced by the receiving one.
            self.channel.resize(credit.capacity)
            self.channel.release()
        while self._window and self._oldest().first_tuple < credit.received:
            self._window_bytes -= len(self._oldest().payload)
            self._window.popleft()
        return credit.received > position

    def restart(self) -> int:
        """Start over with another receiver, and return how many tuples the last never confirmed.

        They are not sent to the next, since the last may have processed them.
        """
        unconfirmed = self.channel.unfinished() - self.channel.waiting()
        self.channel.unconfirmable = self.channel.taken
        self._limit = 0
        self._window.clear()
        self._window_bytes = 0
        return unconfirmed


class ChannelReceiver:
    """Unpacks one sender's segments into a channel, and grants credit as that empties."""

    def __init__(self, runtime: Runtime, queues: ChannelRegistry, channel_id: ChannelId) -> None:
        task, in_cycle = channel_id
        target = runtime.layout.component_of[task]
        bounds = queues.share(task) if target.is_bolt else (ACK_WINDOW, UNLIMITED)
        self.channel = channel = queues.open_inbound_channel(task, bounds, in_cycle)
        if target.is_bolt:
            channel.pace(target.settings.least_queue_size, target.concurrency)
        self.is_open = False
        self._runtime = runtime
        self._sources = queues.sources_of(task)
        self._received = self._received_bytes = 0
        self._granted = self._granted_bytes = 0  # How far the sender has been told that it may go.
        channel.on_release = self._ask_to_grant

    def open(self, position: int) -> None:
        self._received = max(self._received, position)
        self.is_open = True

    def restart(self) -> None:
        """Wait for a new sender to say where its own count stands."""
        self.is_open = False
        self._received = 0

    def accept(self, run: Segment, size: int) -> None:
        channel, count = self.channel, run.count
        if not (self.is_open and count) or run.first_tuple != self._received:
            return  # It is a repeat, or follows a gap and will come again.
        self._received += count
        self._received_bytes += size
        # The channel may have shrunk since its credit was granted.
        if channel.waiting() + count > channel.max_capacity or self._room_bytes() <= 0:
            self._drop(run, count, "sent without credit")
            return
        loaded = channel.load(run, self._sources, size // count)
        if loaded < count:
            self._drop(run, count - loaded, "undecodable, or not from a subscribed stream")

    def _drop(self, run: Segment, count: int, cause: str) -> None:
        where = f"from {run.sender.address} to task {self.channel.task}"
        self._runtime.drops.lose(count, cause, where)

    def credit(self) -> Credit:
        channel = self.channel
        processed = self._received - channel.unfinished()
        channel_id = channel.task, channel.in_cycle
        room = self._room(), self._room_bytes()
        return Credit(channel_id, self._received, processed, *room, channel.capacity)

    def note_granted(self) -> None:
        self._granted = self._received + self._room()
        self._granted_bytes = self._received_bytes + self._room_bytes()

    def owes_credit(self) -> bool:
        """Less than half a window can wait for the next beat."""
        tuples = self._received + self._room() - self._granted
        size = self._received_bytes + self._room_bytes() - self._granted_bytes
        return self.is_open and (
            2 * tuples >= self.channel.capacity or 2 * size >= self.channel.max_bytes
        )

    def _room(self) -> int:
        return self.channel.capacity - (self.channel.added - self.channel.taken)

    def _room_bytes(self) -> int:
        return self.channel.max_bytes - self.channel.nbytes

    def _ask_to_grant(self) -> None:
        if self.owes_credit():
            self._runtime.reactor_waker.wake()
