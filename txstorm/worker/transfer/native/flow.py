"""Flow control: the two ends of a channel between workers.

All the channels to a worker share one connection, so a full task must never stop the socket: that
would jam every other task behind it. Instead the receiver grants credit for each channel, which
says how many more tuples and bytes will fit, and the sender sends no further. Whatever arrives
therefore has room, and only the executors that emit to the full task wait.

A broken connection must not lose, repeat or reorder tuples either. So they travel in segments,
each numbered by how many tuples went down the channel before it. The receiver takes only the
segment that comes next. The sender keeps each segment until a credit says that it was received,
so credit bounds that memory too. If an envelope arrives and a segment sent before it did not, the
sender sends all that it keeps again. Nothing else causes a resend.
"""

from txstorm.config import KIB, Settings
from txstorm.transport import TaskMessage
from txstorm.wire.native.control import ChannelId, Credit, Sender
from txstorm.wire.native.segments import SEGMENT_OVERHEAD, Segment, encode
from txstorm.worker.channels.channel import UNLIMITED, Channel
from txstorm.worker.channels.registry import ChannelRegistry
from txstorm.worker.runtime import Runtime
from txstorm.worker.transfer.native.failure_detector import FailureDetector

ACK_CAPACITY = 2**16  # Acks get room of their own, whatever the settings say.
# Small, because on a slow path each arrival is the sign of life. It fits the least frame limit.
MAX_SEGMENT_BYTES = 64 * KIB - SEGMENT_OVERHEAD


class _SentSegment:
    def __init__(self, first_tuple: int, payload: bytes, follows: int) -> None:
        self.first_tuple = first_tuple
        self.payload = payload
        self.follows = follows  # The number of the last envelope sent before the segment.


class ChannelSender:
    """Packs a channel of the transfer queue into segments, as far as its receiver has room."""

    def __init__(
        self, channel: Channel, settings: Settings, sender: Sender, detector: FailureDetector
    ) -> None:
        self.channel = channel
        self._sender = sender
        self._detector = detector
        self._max_segment_bytes = min(settings.batch_bytes, MAX_SEGMENT_BYTES)
        self._in_flight: list[_SentSegment] = []  # Not known to be received.
        self._in_flight_bytes = 0
        self._limit = self._room_bytes = 0  # How far the credit goes, in tuples and in bytes.

    @property
    def position(self) -> int:
        return self._oldest().first_tuple if self._in_flight else self.channel.taken

    def _oldest(self) -> _SentSegment:
        return self._in_flight[0]

    def _has_lost(self, receipt: int) -> bool:
        """Whether an envelope arrived without the segment before it: the link broke between."""
        return len(self._in_flight) > 0 and self._oldest().follows < receipt

    def _may_send(self) -> bool:
        has_credit = self.channel.taken < self._limit and self._in_flight_bytes < self._room_bytes
        return has_credit and self.channel.waiting() > 0

    def add_segments(self, batch: list[TaskMessage]) -> None:
        channel, detector = self.channel, self._detector
        if self._has_lost(detector.receipt):
            for sent in self._in_flight:
                sent.follows = detector.sent
                batch.append(TaskMessage(channel.task, sent.payload))
        while self._may_send():
            first = channel.taken
            tuples = channel.export(self._limit - first, self._max_segment_bytes)
            payload = encode(Segment(self._sender, channel.in_cycle, first, *tuples))
            self._in_flight.append(_SentSegment(first, payload, detector.sent))
            self._in_flight_bytes += len(payload)
            channel.release()
            batch.append(TaskMessage(channel.task, payload))

    def grant(self, credit: Credit) -> bool:
        """Take a credit, and say whether it confirms any segment."""
        position = self.position
        if credit.received < position:
            return False  # The credit is older than what the sender already knows.
        self._limit, self._room_bytes = credit.received + credit.room, credit.room_bytes
        self.channel.confirmed = credit.processed
        if credit.capacity != self.channel.capacity:  # This end is paced by the receiving one.
            self.channel.resize(credit.capacity)
            self.channel.release()
        received = 0
        for sent in self._in_flight:
            if sent.first_tuple < credit.received:
                self._in_flight_bytes -= len(sent.payload)
                received += 1
        del self._in_flight[:received]
        return credit.received > position

    def restart(self) -> int:
        """Start over with another receiver, and return how many tuples the last never confirmed.

        Those tuples are not sent again, since the last receiver may have processed them.
        """
        unconfirmed = self.channel.unfinished() - self.channel.waiting()
        self.channel.unconfirmable = self.channel.taken
        self._limit = 0
        self._in_flight.clear()
        self._in_flight_bytes = 0
        return unconfirmed


class ChannelReceiver:
    """Unpacks one sender's segments into a channel, and grants credit as the channel empties."""

    def __init__(self, runtime: Runtime, queues: ChannelRegistry, channel_id: ChannelId) -> None:
        task, in_cycle = channel_id
        target = runtime.layout.component_of[task]
        bounds = queues.share(task) if target.is_bolt else (ACK_CAPACITY, UNLIMITED)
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

    def accept(self, segment: Segment, size: int) -> None:
        channel, count = self.channel, segment.count
        if not (self.is_open and count) or segment.first_tuple != self._received:
            return  # The segment is a repeat, or follows a gap and will come again.
        self._received += count
        self._received_bytes += size
        # The channel may have shrunk since its credit was granted.
        if channel.waiting() + count > channel.max_capacity or self._room_bytes() <= 0:
            self._drop(segment, count, "sent without credit")
            return
        packer = self._runtime.value_rules.packer
        loaded = channel.load(segment, self._sources, size // count, packer)
        if loaded < count:
            cause = "undecodable, or not from a subscribed stream"
            self._drop(segment, count - loaded, cause, segment.diagnose(packer))

    def _drop(self, segment: Segment, count: int, cause: str, remark: str = "") -> None:
        where = f"from {segment.sender.address} to task {self.channel.task}{remark}"
        receiver = self._runtime.layout.component_of[self.channel.task]
        self._runtime.drops.lose(count, cause, where, receiver.name)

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
        """Whether half the channel has come free. Less than that can wait for the next beat."""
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


def has_segments(senders: dict[ChannelId, ChannelSender], receipt: int) -> bool:
    """Whether any of them would add a segment. Each turn asks this for each peer."""
    for sender in senders.values():  # noqa: SIM110 (compiled, a generator is far slower)
        if sender._may_send() or sender._has_lost(receipt):
            return True
    return False


def owe_credit(receivers: dict[ChannelId, ChannelReceiver]) -> bool:
    for receiver in receivers.values():  # noqa: SIM110
        if receiver.owes_credit():
            return True
    return False
