"""The one kind of queue: a bounded line of tuples for one task, with one consumer.

Any number of threads may `put`, and none takes a lock unless the lane is full. That rests on the
GIL: `TupleQueue.append` is atomic, and CPython never switches threads inside `self.x += n`.

A drain must process all that is queued, and 32,768 tuples before a 50 ms bolt are 27 minutes of
work. So a lane to a bolt is paced: its capacity starts small, and follows its consumer's speed.
"""

from collections.abc import Callable
from threading import Condition, get_ident

from txstorm.errors import CycleOverflow, EmitError
from txstorm.topology.streams import OutputStream
from txstorm.topology.tuples import Tuple
from txstorm.wire.runs import RECORD, Run
from txstorm.worker._tuple_queue import TupleQueue

UNLIMITED = 2**60
# How far past its bounds the reactor, which cannot wait, may fill a lane.
SPILL_TUPLES, SPILL_BYTES = 250_000, 2**27
# How much of its consumer's time a paced lane may hold. Before a quick consumer that would be
# thousands of tuples, which only cost memory, so past a full batch it holds a tenth as much.
QUEUED_SECONDS, FULL_BATCH = 0.1, 1024

threads_awaiting_room: dict[int, int] = {}  # The task whose lane each waits at.


class WorkerStopped(SystemExit):
    """Unwinds a thread that emits after its worker has stopped."""


class Doorbell:
    """Wakes a consumer once, however many tuples follow. It arms the bell before it looks."""

    def __init__(self, wake: Callable[[], object]) -> None:
        self._wake = wake
        self._armed = False

    def arm(self) -> None:
        self._armed = True

    def ring(self) -> None:
        if self._armed:
            self._armed = False
            self._wake()


class Lane:
    """A full lane makes `put` wait. Each producer can take it past its bounds by one tuple."""

    def __init__(self, task: int, capacity: int, max_weight: int, bell: Doorbell) -> None:
        self.task = task
        self.max_capacity = self.capacity = self._full_at = self._least_capacity = capacity
        self.max_weight = max_weight
        self.added = 0
        self.taken = 0
        self.done = 0  # Taken, and then processed to the end.
        self.weight = 0
        self.in_cycle = False
        self.on_release: Callable[[], object] | None = None
        self._bell = bell
        self._tuples = TupleQueue()
        self._room = Condition()
        self._waiters = 0
        self._closed = False
        self._reactor_thread = get_ident()
        self._bells_at_room: set[Doorbell] = set()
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
        # Until then, only what has passed: the first few may be quick as the next lane is empty.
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
        self.weight += tup.weight
        self._tuples.append(tup)
        self._bell.ring()

    def take(self) -> Tuple:
        tup = self._tuples.pop()
        self.taken += 1
        self.weight -= tup.weight
        return tup

    def export(self, max_tuples: int, max_weight: int) -> tuple[bytes, bytes, bytes]:
        """Take tuples up to the limits, as the records, cells and packed items of a run."""
        records, cells, items, weight = self._tuples.export(max_tuples, max_weight)
        self.taken += len(records) // RECORD.size
        self.weight -= weight
        return records, cells, items

    def load(self, run: Run, sources: dict[int, dict[int, OutputStream]], weight: int) -> int:
        """Add the tuples of a run that has room, each at `weight`. Return how many were valid."""
        loaded = self._tuples.load(run, sources, weight)
        self.added += loaded
        self.weight += loaded * weight
        self._bell.ring()
        return loaded

    def waiting(self) -> int:
        return self._tuples.size()

    def release(self) -> None:
        """Tell the producers of the room that a batch of `take`s has made."""
        if self._waiters:
            with self._room:
                self._room.notify_all()
        while self._bells_at_room:
            self._bells_at_room.pop().ring()
        if self.on_release is not None:
            self.on_release()

    def close(self) -> None:
        self._closed = True
        self.release()

    def is_full(self) -> bool:
        return self.added - self.taken >= self._full_at or self.weight >= self.max_weight

    def ring_at_room(self, bell: Doorbell) -> bool:
        """Say whether it is full, and if so ring `bell` when it may no longer be."""
        if self.in_cycle or not self.is_full():  # Waiting inside a cycle could deadlock it.
            return False
        self._bells_at_room.add(bell)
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
            self.weight >= self.max_weight + SPILL_BYTES
        ):
            raise EmitError(
                f"{self.waiting():,} tuples wait for task {self.task}, and `emit` cannot wait on "
                "the reactor: put an `await` in the loop that emits them, such as asyncio.sleep(0)"
            )
        return True


class CycleLane(Lane):
    """A lane between two members of a cycle, where waiting for room could mean deadlock.

    It takes far more than its `capacity`, and `cycles.Cycle` keeps new work out while it is over
    that. So only a cycle that multiplies its tuples fills one.
    """

    def __init__(
        self,
        task: int,
        capacity: int,
        max_weight: int,
        bell: Doorbell,
        members: tuple[str, ...],
        patience: float,
    ) -> None:
        super().__init__(task, capacity, max_weight, bell)
        self.in_cycle = True
        self._members = members
        self._patience = patience

    def resize(self, capacity: int) -> None:
        Lane.resize(self, capacity)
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


class AckLane(Lane):
    """A lane for acks, which the reactor fills and so must never wait for."""

    def __init__(
        self, task: int, capacity: int, bell: Doorbell, on_drop: Callable[[], object]
    ) -> None:
        super().__init__(task, capacity, UNLIMITED, bell)
        self._on_drop = on_drop

    def _make_room(self) -> bool:
        self._on_drop()
        return False


class ReceiveQueue:
    """An executor's input: a lane for each of its tasks from each worker that sends to it."""

    def __init__(self, bell: Doorbell) -> None:
        self.bell = bell
        self.lanes: tuple[Lane, ...] = ()  # Only the reactor replaces it.

    def backlog(self) -> int:
        return sum([lane.added - lane.done for lane in self.lanes])
