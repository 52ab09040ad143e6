"""A channel: the bounded queue of tuples for one task. It has many producers and one consumer.

Producers take no lock unless the channel is full. This relies on the GIL: `TupleQueue.append` is
atomic, and CPython never switches threads inside `self.x += n`.

Pacing. No fixed capacity suits every bolt. A quick bolt needs room for thousands of tuples, so that
threads seldom switch. But a drain must process all that is queued, and 32,768 tuples before a
50 ms bolt are 27 minutes of work. So a channel to a bolt is bounded by time:

1. `pace` starts the channel at its least capacity.
2. After each turn, the consumer tells `note_work` how many tuples it took, and in what time.
3. The capacity becomes the number of tuples that the consumer processes in `QUEUED_SECONDS`, up to
   the configured maximum.

The sending end of a channel between workers has no consumer to time. It is given the receiving
end's capacity, through `resize`.
"""

from collections.abc import Callable, Sequence
from threading import Condition, get_ident
from typing import Any

from txstorm.errors import CycleOverflow, EmitError
from txstorm.topology.streams import OutputStream
from txstorm.topology.tuples import Tuple
from txstorm.wire.native.packing import Packer
from txstorm.wire.native.segments import RECORD, Segment
from txstorm.worker.channels import _segment_codec
from txstorm.worker.channels._tuple_queue import TupleQueue
from txstorm.worker.waker import Waker

UNLIMITED = 2**60
# How far past its bounds the reactor, which cannot wait, may fill a channel.
SPILL_TUPLES, SPILL_BYTES = 250_000, 2**27
# A paced channel holds QUEUED_SECONDS of its consumer's work. Tuples past FULL_BATCH add little
# speed and cost memory, so a quicker consumer gets FULL_BATCH or a 40th of that work, if more.
QUEUED_SECONDS, FULL_BATCH = 0.1, 1024

threads_awaiting_room: dict[int, int] = {}  # By thread id, the task whose channel is full.
simulated_waits: dict[int, Callable[["Channel", float | None], bool]] = {}
"""By thread id, what a simulation's thread calls in place of `Channel._await_release`."""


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
        self.processed = 0  # Tuples whose call has returned, in this worker.
        self.confirmed = 0  # Tuples that another worker has reported as processed.
        self.unconfirmable = 0  # Tuples sent to a worker that cannot report, or that is gone.
        self.nbytes = 0
        self.in_cycle = False
        self.on_release: Callable[[], object] | None = None
        self._waker = waker
        self._tuples = TupleQueue()
        self._room = Condition()
        self._waiters = 0
        self.closed = False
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
        # Do not extrapolate from a shorter time: the first tuples may be quick only because the
        # next channel is still empty.
        work = int(self._work_done * QUEUED_SECONDS / max(self._work_seconds, QUEUED_SECONDS))
        capacity = max(min(work, self._full_batch), work // 40)
        if is_measured or capacity > self.capacity:
            self.resize(capacity)
        if is_measured:
            self._work_done, self._work_seconds = 0, 0.0

    def resize(self, capacity: int) -> None:
        self.capacity = self._full_at = min(max(capacity, self._least_capacity), self.max_capacity)

    def put(self, tup: Tuple) -> None:
        self.put_values(
            tup.origin, tup.task, tup.values, tup.nbytes, tup.root, tup.edge, tup.more_roots, None
        )

    def put_values(
        self,
        stream: OutputStream,
        task: int,
        values: Sequence[Any],
        nbytes: int,
        root: int,
        edge: int,
        more_roots: object,
        overfilled: list["Channel"] | None,
    ) -> None:
        """Put a tuple that is given by its parts.

        A producer that waits for room in its own way passes `overfilled`. A full channel then takes
        the tuple at once, and adds itself to that list.
        """
        if self.is_full():
            if overfilled is not None:
                overfilled.append(self)
            elif not self._make_room():
                return
        self.added += 1
        self.nbytes += nbytes
        self._tuples.append(stream, task, values, nbytes, root, edge, more_roots)
        self._waker.wake()

    def next_root(self) -> int:
        """The root of the tuple that `take` would return."""
        return self._tuples.next_root()

    def next_more_roots(self) -> object:
        return self._tuples.next_more_roots()

    def take(self, spent: Tuple | None = None) -> Tuple:
        """Remove the oldest tuple. It may reuse `spent`, if only the caller refers to that."""
        tup = self._tuples.pop(spent)
        self.taken += 1
        self.nbytes -= tup.nbytes
        return tup

    def take_many(self, tups: list[Tuple], spent: list[Tuple], limit: int, one_root: bool) -> int:
        """As `TupleQueue.pop_many`."""
        before = len(tups)
        nbytes = self._tuples.pop_many(tups, spent, limit, one_root)
        self.taken += len(tups) - before
        self.nbytes -= nbytes
        return nbytes

    def export(self, max_tuples: int, max_bytes: int) -> tuple[bytes, bytes, bytes]:
        """Take tuples up to the limits, as the records, cells and packed items of a segment."""
        records, cells, items, nbytes = _segment_codec.export(self._tuples, max_tuples, max_bytes)
        self.taken += len(records) // RECORD.size
        self.nbytes -= nbytes
        return records, cells, items

    def load(
        self,
        segment: Segment,
        sources: dict[int, dict[int, OutputStream]],
        nbytes: int,
        packer: Packer,
    ) -> int:
        """Add a segment's tuples, full or not, at `nbytes` each. Return how many were valid."""
        loaded = _segment_codec.load(self._tuples, segment, sources, nbytes, packer)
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
        """Tell the producers of the room that the calls of `take` have made."""
        if self._waiters:
            with self._room:
                self._room.notify_all()
        while self._wakers_at_room:
            self._wakers_at_room.pop().wake()
        if self.on_release is not None:
            self.on_release()

    def close(self) -> None:
        self.closed = True
        self.release()

    def is_full(self) -> bool:
        return self.added - self.taken >= self._full_at or self.nbytes >= self.max_bytes

    def wake_at_room(self, waker: Waker) -> bool:
        """Say whether the channel is full, and if so wake `waker` at the next `release`."""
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
            await_release = simulated_waits.get(get_ident(), Channel._await_release)
            while self.is_full():
                if self.closed:
                    raise WorkerStopped
                if not await_release(self, timeout):
                    return False
            return True
        finally:
            self._waiters -= 1
            del threads_awaiting_room[get_ident()]

    def _await_release(self, timeout: float | None) -> bool:
        """Sleep until `release` is called, or return False after `timeout`."""
        with self._room:
            return self.closed or not self.is_full() or self._room.wait(timeout)

    def _spill(self) -> bool:
        """The reactor cannot wait, so say whether its tuple may go past the bounds."""
        if self.in_cycle:
            return False
        if self.waiting() >= self.max_capacity + SPILL_TUPLES or (
            self.nbytes >= self.max_bytes + SPILL_BYTES
        ):
            raise EmitError(
                f"{self.waiting():,} tuples wait for task {self.task}, and `emit` cannot wait on "
                "the reactor: put an `await` in the loop that emits them, such as "
                "asyncio.sleep(0), and give `emit_many` a part at a time"
            )
        return True


class CycleChannel(Channel):
    """A channel between two members of a cycle, where waiting for room could mean deadlock.

    The channel accepts far more than its `capacity`, and `cycles.Cycle` keeps new work out while
    the channel is over that capacity. So it fills only if the cycle multiplies its tuples.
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
