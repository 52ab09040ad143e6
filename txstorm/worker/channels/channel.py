"""The one kind of queue: a bounded line of tuples for one task, with one consumer.

Any number of threads may `put`, and none takes a lock unless the channel is full. That rests on the
GIL: `TupleQueue.append` is atomic, and CPython never switches threads inside `self.x += n`.

A drain must process all that is queued, and 32,768 tuples before a 50 ms bolt are 27 minutes of
work. So a channel to a bolt is paced: its capacity starts small, and follows its consumer's speed.
"""

from collections.abc import Callable
from threading import Condition, get_ident

from txstorm.errors import CycleOverflow, EmitError
from txstorm.topology.streams import OutputStream
from txstorm.topology.tuples import Tuple
from txstorm.wire.native.segments import RECORD, Segment
from txstorm.worker.channels._tuple_queue import TupleQueue
from txstorm.worker.waker import Waker

UNLIMITED = 2**60
# How far past its bounds the reactor, which cannot wait, may fill a channel.
SPILL_TUPLES, SPILL_BYTES = 250_000, 2**27
# How much of its consumer's time a paced channel may hold. Before a quick consumer that would be
# thousands of tuples, which only cost memory, so past a full batch it holds a tenth as much.
QUEUED_SECONDS, FULL_BATCH = 0.1, 1024

threads_awaiting_room: dict[int, int] = {}  # The task whose channel each waits at.


class WorkerStopped(SystemExit):
    """Unwinds a thread that emits after its worker has stopped."""


class Channel:
    """A full channel makes `put` wait. Each producer can take it past its bounds by one tuple."""

    def __init__(self, task: int, capacity: int, max_bytes: int, waker: Waker) -> None:
        self.task = task
        self.max_capacity = self.capacity = self._full_at = self._least_capacity = capacity
        self.max_bytes = max_bytes
        self.added = 0
        self.taken = 0
        self.processed = 0  # By a task of this worker, to the end of its call.
        self.confirmed = 0  # As processed, by the worker that they were sent to.
        self.unconfirmable = 0  # Sent to a worker that cannot say, or that is gone.
        self.nbytes = 0
        self.in_cycle = False
        self.on_release: Callable[[], object] | None = None
        self._waker = waker
        self._tuples = TupleQueue()
        self._room = Condition()
        self._waiters = 0
        self._closed = False
        self._reactor_thread = get_ident()
        self._wakers_at_room: set[Waker] = set()
        self._work_done, self._work_seconds, self._full_batch = 0, 0.0, FULL_BATCH

    def pace(self, least_capacity: int, concurrency: int) -> None:
        """Start small, and from now on follow `note_work` or `resize`."""
        self._least_capacity = least_capacity
        self._full_batch = max(FULL_BATCH, concurrency)
        self.resize(0)

    def note_work(self, count: int, seconds: float) -> None:
        """The consumer has spent `seconds` on `count` tuples. Its idle time does not count."""
        self._work_done += count
        self._work_seconds += seconds
        is_measured = self._work_seconds >= QUEUED_SECONDS
        # Until then, only what has passed: the first few may be quick as the next channel is empty.
        work = int(self._work_done * QUEUED_SECONDS / max(self._work_seconds, QUEUED_SECONDS))
        capacity = max(min(work, self._full_batch), work // 10)
        if is_measured or capacity > self.capacity:
            self.resize(capacity)
        if is_measured:
            self._work_done, self._work_seconds = 0, 0.0

    def resize(self, capacity: int) -> None:
        self.capacity = self._full_at = min(max(capacity, self._least_capacity), self.max_capacity)

    def put(self, tup: Tuple) -> None:
        if not self.is_full() or self._make_room():
            self.add(tup)

    def add(self, tup: Tuple) -> None:
        """For a producer that waits for room in its own way."""
        self.added += 1
        self.nbytes += tup.nbytes
        self._tuples.append(tup)
        self._waker.wake()

    def take(self) -> Tuple:
        tup = self._tuples.pop()
        self.taken += 1
        self.nbytes -= tup.nbytes
        return tup

    def export(self, max_tuples: int, max_bytes: int) -> tuple[bytes, bytes, bytes]:
        """Take tuples up to the limits, as the records, cells and packed items of a run."""
        records, cells, items, nbytes = self._tuples.export(max_tuples, max_bytes)
        self.taken += len(records) // RECORD.size
        self.nbytes -= nbytes
        return records, cells, items

    def load(self, run: Segment, sources: dict[int, dict[int, OutputStream]], nbytes: int) -> int:
        """Add the tuples of a run that has room, each at `nbytes`. Return how many were valid."""
        loaded = self._tuples.load(run, sources, nbytes)
        self.added += loaded
        self.nbytes += loaded * nbytes
        self._waker.wake()
        return loaded

    def unfinished(self) -> int:
        """How many of its tuples may yet have work done on them."""
        return self.added - self.processed - max(self.confirmed, self.unconfirmable)

    def waiting(self) -> int:
        return self._tuples.size()

    def release(self) -> None:
        """Tell the producers of the room that a batch of `take`s has made."""
        if self._waiters:
            with self._room:
                self._room.notify_all()
        while self._wakers_at_room:
            self._wakers_at_room.pop().wake()
        if self.on_release is not None:
            self.on_release()

    def close(self) -> None:
        self._closed = True
        self.release()

    def is_full(self) -> bool:
        return self.added - self.taken >= self._full_at or self.nbytes >= self.max_bytes

    def wake_at_room(self, waker: Waker) -> bool:
        """Say whether it is full, and if so ring `waker` when it may no longer be."""
        if self.in_cycle or not self.is_full():  # Waiting inside a cycle could deadlock it.
            return False
        self._wakers_at_room.add(waker)
        return self.is_full()

    def _make_room(self) -> bool:
        """Return when the tuple fits, or False if it is to be dropped."""
        return self._wait_for_room(None)

    def _wait_for_room(self, timeout: float | None) -> bool:
        if get_ident() == self._reactor_thread:
            return self._spill()
        threads_awaiting_room[get_ident()] = self.task
        self._waiters += 1
        try:
            with self._room:
                while self.is_full():
                    if self._closed:
                        raise WorkerStopped
                    if not self._room.wait(timeout):
                        return False
            return True
        finally:
            self._waiters -= 1
            del threads_awaiting_room[get_ident()]

    def _spill(self) -> bool:
        if self.in_cycle:
            return False
        if self.waiting() >= self.max_capacity + SPILL_TUPLES or (
            self.nbytes >= self.max_bytes + SPILL_BYTES
        ):
            raise EmitError(
                f"{self.waiting():,} tuples wait for task {self.task}, and `emit` cannot wait on "
                "the reactor: put an `await` in the loop that emits them, such as asyncio.sleep(0)"
            )
        return True


class CycleChannel(Channel):
    """A channel between two members of a cycle, where waiting for room could mean deadlock.

    It takes far more than its `capacity`, and `cycles.Cycle` keeps new work out while it is over
    that. So only a cycle that multiplies its tuples fills one.
    """

    def __init__(
        self,
        task: int,
        capacity: int,
        max_bytes: int,
        waker: Waker,
        members: tuple[str, ...],
        patience: float,
    ) -> None:
        super().__init__(task, capacity, max_bytes, waker)
        self.in_cycle = True
        self._members = members
        self._patience = patience

    def resize(self, capacity: int) -> None:
        Channel.resize(self, capacity)
        self._full_at = self.max_capacity

    def _make_room(self) -> bool:
        if not self._wait_for_room(self._patience):
            raise CycleOverflow(
                f"the cycle of {', '.join(map(repr, self._members))} makes tuples faster than it "
                f"ends them: {self.waiting()} wait for task {self.task}, and none has moved for "
                f"{self._patience:g} s. Emit fewer into it, or raise txstorm.cycle.buffer.size "
                "and txstorm.queue.bytes"
            )
        return True


class AckChannel(Channel):
    """A channel for acks, which the reactor fills and so must never wait for."""

    def __init__(
        self, task: int, capacity: int, waker: Waker, on_drop: Callable[[], object]
    ) -> None:
        super().__init__(task, capacity, UNLIMITED, waker)
        self._on_drop = on_drop

    def _make_room(self) -> bool:
        self._on_drop()
        return False


class ReceiveQueue:
    """An executor's input: a channel for each of its tasks from each worker that sends to it."""

    def __init__(self, waker: Waker) -> None:
        self.waker = waker
        self.channels: tuple[Channel, ...] = ()  # Only the reactor replaces it.

    def backlog(self) -> int:
        return sum([channel.unfinished() for channel in self.channels])
