"""Takes tuples from workers that send without credit, as Storm's do, in bounded memory.

A task is flagged to its senders from when its channel is full until it is half empty. Tuples that
arrive meanwhile are overflow. Once a task's overflow is used up too, the worker stops reading,
which loses nothing, and also slows senders from before Storm 2, who know no flags.

But two workers that have both stopped reading could wait for each other for ever. So if the task
does not move while this worker's own transfer queue is full, its excess is dropped.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

from twisted.internet.defer import Deferred

from txstorm.config import MIB
from txstorm.interfaces import ITaskMessage
from txstorm.wire import zstd
from txstorm.wire.kryo import KryoError
from txstorm.wire.native.control import CONTROL_TASK
from txstorm.wire.native.greeting import is_greeting
from txstorm.worker.channels.channel import UNLIMITED
from txstorm.worker.channels.registry import ChannelRegistry
from txstorm.worker.runtime import Runtime
from txstorm.worker.transfer.storm.codec import TupleCodec

# What may arrive for a full task before its senders obey its flag, if they know of flags at all.
OVERFLOW_TUPLES = 2**19
OVERFLOW_BYTES = 64 * MIB
# The seconds for which a task may hold up reading without moving, before it counts as stuck.
STALL_TIMEOUT = 10.0


class _Inflow:
    """One local task's channel from all other workers. Past its usual size, it overflows."""

    def __init__(self, runtime: Runtime, queues: ChannelRegistry, task: int) -> None:
        # A cycle's own tuples share this channel with new input, so congestion must not pause it.
        self.channel = queues.open_inbound_channel(task, (UNLIMITED, UNLIMITED), in_cycle=True)
        self.sources = queues.sources_of(task)
        self.can_be_full = runtime.layout.component_of[task].is_bolt  # Acks always have room.
        self.component = runtime.layout.component_of[task].name
        self.stuck = False
        self._usual = queues.share(task)
        self._overflow = runtime.layout.settings.overflow_limit or OVERFLOW_TUPLES
        self._now = runtime.now
        self._transfer_queue = queues.transfer_queue
        self._taken = 0
        self._moved_at = runtime.now()

    def fill(self) -> float:
        """How full the channel is, where 1 is its usual size."""
        return max(self.channel.waiting() / self._usual[0], self.channel.nbytes / self._usual[1])

    def holds_up_reading(self) -> bool:
        """Whether the task's overflow is used up, and the task is not `stuck`."""
        channel, (tuples, nbytes) = self.channel, self._usual
        exhausted = (
            channel.waiting() >= tuples + self._overflow
            or channel.nbytes >= nbytes + OVERFLOW_BYTES
        )
        if not exhausted or channel.taken != self._taken:
            self._taken, self._moved_at = channel.taken, self._now()
        still = self._now() - self._moved_at >= STALL_TIMEOUT
        self.stuck = still and any(outbound.is_full() for outbound in self._transfer_queue)
        return exhausted and not self.stuck


class BackpressureTracker:
    """A full task is flagged. Only when its overflow is used up too does reading stop."""

    def __init__(
        self,
        runtime: Runtime,
        queues: ChannelRegistry,
        codec: TupleCodec,
        greet: Callable[[bytes], None],
    ) -> None:
        self.full: frozenset[int] = frozenset()
        self._runtime = runtime
        self._queues = queues
        self._codec = codec
        self._greet = greet
        self._inflows = {task: _Inflow(runtime, queues, task) for task in queues.executor_of}
        # Each receiver that waits, and what is left of its batch.
        self._awaiting_room: dict[Deferred[None], Iterator[ITaskMessage]] = {}
        for inflow in self._inflows.values():
            inflow.channel.on_release = self._notice_room

    def receive(self, batch: Sequence[ITaskMessage]) -> Deferred[None] | None:
        messages = iter(batch)
        if self._take(messages):
            return None
        room: Deferred[None] = Deferred(self._stop_waiting)
        self._awaiting_room[room] = messages
        return room

    def _take(self, messages: Iterator[ITaskMessage]) -> bool:
        """Put messages in their channels, and say whether there is room for more."""
        if not self._codec.compresses:
            self._put(messages)
            return not self._must_wait()
        # A small batch can unpack to gigabytes, so the rest of it may have to wait.
        for message in messages:
            self._put([message])
            if zstd.is_compressed(message.message) and self._must_wait():
                return False
        return not self._must_wait()

    def _put(self, messages: Iterable[ITaskMessage]) -> None:
        drops, decode = self._runtime.drops, self._codec.decode
        for message in messages:
            inflow = self._inflows.get(message.task)
            if message.task == CONTROL_TASK:  # Only a native worker sends to this task.
                if is_greeting(message.message):
                    self._greet(message.message)
            elif inflow is None:
                drops.record(1, "its task is not in this worker", f"task {message.task}")
            elif inflow.stuck:
                cause = "its task is stuck, with its overflow used up"
                drops.record(1, cause, f"task {message.task}", inflow.component)
            else:
                try:
                    inflow.channel.put(decode(message.message, inflow.sources))
                except KryoError as error:
                    if not self._codec.is_feedback(message.message):
                        refusal = _Refusal(self._codec, message, error)
                        drops.record(1, "it cannot be decoded", refusal, inflow.component)

    def _stop_waiting(self, room: Deferred[None]) -> None:
        if left := len(list(self._awaiting_room.pop(room))):
            self._runtime.drops.record(left, "the worker ended before they were decompressed")

    def update(self) -> None:
        # A flag stays until the task is half empty, so that the flag does not flap.
        self.full = frozenset(
            task
            for task, inflow in self._inflows.items()
            if inflow.can_be_full and inflow.fill() >= (0.5 if task in self.full else 1)
        )
        while not self._must_wait() and self._awaiting_room:
            room, messages = next(iter(self._awaiting_room.items()))
            if self._take(messages):
                del self._awaiting_room[room]
                room.callback(None)

    def loads(self) -> dict[int, float]:
        """How full each task is, from 0 to 1: as full as its fullest channel."""
        loads = {task: inflow.fill() for task, inflow in self._inflows.items()}
        for channel in self._queues.channels():
            if channel.task in loads:
                fill = max(channel.waiting() / channel.capacity, channel.nbytes / channel.max_bytes)
                loads[channel.task] = min(1.0, max(loads[channel.task], fill))
        return loads

    def _must_wait(self) -> bool:
        # Not `any`: every inflow must be asked, since asking updates its `stuck`.
        return sum(inflow.holds_up_reading() for inflow in self._inflows.values()) > 0

    def _notice_room(self) -> None:
        if self.full or self._awaiting_room:
            self._runtime.reactor_waker.wake()


class _Refusal(NamedTuple):
    """Why a tuple was refused. It is worked out only if logged, as that tries every dialect."""

    codec: TupleCodec
    message: ITaskMessage
    error: KryoError

    def __str__(self) -> str:
        remark = self.codec.diagnose(self.message.message)
        stream = self.codec.origin(self.message.message)
        origin = f", from {stream}" if stream else ""
        return f"for task {self.message.task}{origin}: {self.error}{remark}"
