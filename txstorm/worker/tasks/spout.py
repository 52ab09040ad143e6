"""A spout's task: routes its tuples, and tracks each from its emit to its last verdict.

A tracked tuple is pending until its acker says that it is acked or has failed, or until it
expires: at Storm's deadline, at a stall, or after a loss. It then waits in `failures` for the spout
to replay it or dismiss it. Any other end is a loss, which the run's status shows.
"""

from collections import deque
from collections.abc import Callable, Iterable
from heapq import heappop, heappush
from itertools import count
from math import inf
from typing import Any

from txstorm.errors import EmitError
from txstorm.topology.batching import check_limit
from txstorm.topology.components import ReliableSpout
from txstorm.topology.system import ACK, ACK_INIT, ACKER, FAIL
from txstorm.topology.tuples import Tuple, new_tuple
from txstorm.worker._ids import random_id, thread_id
from txstorm.worker.acking.ack_route import AckRoute
from txstorm.worker.acking.failed_tuples import FailedTuples, ReplayGrace, backoff
from txstorm.worker.acking.pending import Pending, PendingTuples
from txstorm.worker.acking.pending_limit import MAX_PENDING
from txstorm.worker.channels.channel import Channel, WorkerStopped
from txstorm.worker.channels.registry import ChannelRegistry
from txstorm.worker.monitoring.stats import ComponentStats, describe
from txstorm.worker.runtime import Runtime
from txstorm.worker.tasks.task import Task

LIGHT_LOAD = 1024  # Pending tuples.
ACKERS_TURN = 16_384  # Emits.
# A loss is seldom the tuple's fault, so this many do not count against `max_fails`.
EXCUSED_LOSSES = 10

_serial = count()
_NO_MORE = object()


class SpoutTask(Task):
    # The executor sets these.
    on_ack: Callable[[Pending], object] | None
    on_fail: Callable[[Pending], object]

    def __init__(self, runtime: Runtime, task_id: int, queues: ChannelRegistry) -> None:
        super().__init__(runtime, task_id, queues)
        self.finished = False
        self.finished_dry = False
        """The spout finished in a call that emitted nothing, so one more should do no harm."""
        self.emits = self.emits_before_call = 0
        self.before_emit: Callable[[SpoutTask], object] | None = None
        """Waits for room. The first emit of a `next_tuple` has room already, and skips this."""
        self.overfilled: list[Channel] = []
        """Full channels that took the last emit. The executor takes acks as it waits for them."""
        settings = self.component.settings
        limit = settings.max_spout_pending or MAX_PENDING
        self.tracked = PendingTuples(limit, settings.max_pending_bytes)
        self.failures = FailedTuples(self.component)
        self.grace = ReplayGrace(self.failures)
        self.given_up: deque[Pending] = deque()  # The spout has yet to be told.
        self._last_root = random_id() >> 1  # Far from the greatest long.
        self._init_route = self._make_ack_route(ACK_INIT)
        self._self_ack_route: AckRoute | None = None
        acker = runtime.layout.components[ACKER]
        self._local_ackers = {task for task in acker.tasks if task in queues.executor_of}
        if not acker.tasks:
            own_channel = {task_id: queues.channel_to(acker, task_id)}
            self._self_ack_route = AckRoute(acker.streams[ACK], task_id, own_channel)
        self._executor_waker = queues.queue_of(task_id).waker
        self._reliable = issubclass(self.component.component_class or object, ReliableSpout)
        self._rules = runtime.value_rules
        self._replays: list[tuple[float, int, Pending]] = []  # A heap, by when each is due.
        self._replayed = self._dismissed = 0

    @property
    def pending(self) -> int:
        return self.tracked.count

    def emit(
        self,
        tup: Any,
        tup_id: object = None,
        stream: str | None = None,
        direct_task: int | None = None,
        need_task_ids: bool = False,
    ) -> list[int] | None:
        tasks = self._emit_in_turn(tup, tup_id, stream, direct_task)
        return list(tasks) if need_task_ids else None

    def emit_many(
        self,
        rows: Iterable[Any],
        tup_ids: Iterable[object] | None,
        stream: str | None,
        direct_task: int | None,
        through: Callable[..., object] | None = None,
    ) -> None:
        """`through` stands in for `emit`."""
        ids = None if tup_ids is None else iter(tup_ids)
        for row in rows:
            tup_id = None if ids is None else next(ids, _NO_MORE)
            if tup_id is _NO_MORE:
                raise EmitError(
                    f"{self.component.name!r} gave emit_many no id for {describe(row)}: "
                    "tup_ids needs one for each row"
                )
            if through is None:
                self._emit_in_turn(row, tup_id, stream, direct_task)
            else:
                through(row, tup_id, stream, direct_task)
            del row  # `zip` fills the same tuple in again if nobody holds it.

    def _emit_in_turn(
        self, tup: Any, tup_id: object, stream: str | None, direct_task: int | None
    ) -> list[int]:
        """Wait until the task may emit again, and emit."""
        is_first = self.emits == self.emits_before_call and thread_id() == self._thread
        if not is_first and self.before_emit is not None:
            try:
                self.before_emit(self)
            except WorkerStopped:
                if tup_id is None:  # Nothing else will show that it was not processed.
                    self._runtime.drops.record(1, "its spout was stopped in the middle of a call")
                raise
        try:
            return self._emit(tup, tup_id, stream, direct_task, None)
        except EmitError as error:
            self._note_refusal(error)
            raise

    def _emit(
        self,
        tup: Any,
        tup_id: object,
        stream: str | None,
        direct_task: int | None,
        earlier: Pending | None,
    ) -> list[int]:
        route = self._find_route(stream)
        if tup_id is None and not (self._reliable or self._debug):
            tasks = route.emit(tup, None, 1, direct_task, self._overfill())
            self.emits += 1
            return tasks
        values = route.values_of(tup)
        packed = route.pack(values)
        nbytes = route.size_of(packed, 1)
        if tup_id is None and self._reliable:
            raise EmitError(f"{self.component.name!r} is a ReliableSpout: give emit a tup_id")
        tasks = route.choose(values, direct_task)
        if self._debug:
            detail = f" {tup_id!r} on {route.stream.name!r} to {tasks}"
            self._trace("emitting", list(values), route.stream.name, detail)
        self.emits += 1
        tree: Tuple | None = None  # Never sent: the parent of what is.
        if tup_id is not None and self._self_ack_route is None:
            tree = new_tuple(route.stream, self.task_id, None, 0)
            tree.root = self._choose_root()
            if earlier is not None and earlier.replays > earlier.losses:
                tree.root = -tree.root  # It has failed twice. See `ListTask._may_join`.
        route.send(tasks, values, packed, nbytes, tree, self._overfill())
        if tup_id is not None:
            entry = Pending.__new__(Pending)
            entry.tup_id, entry.route, entry.direct_task = tup_id, route, direct_task
            if tree is not None:
                entry.values = tuple(values if packed is values else self._rules.copy(packed))
            else:
                entry.values = None
            entry.nbytes = nbytes
            self._track(tree, entry, earlier)
        return tasks

    def _overfill(self) -> list[Channel] | None:
        """Where to note a full channel, if this emit is not to wait for room in it."""
        if self.before_emit is not None and not self.overfilled and thread_id() == self._thread:
            return self.overfilled
        return None

    def _choose_root(self) -> int:
        """The root decides the acker. Prefer an acker in this worker, which saves two trips between
        workers. A heavy load goes to each acker in turn, for long enough that the bolts' acks need
        few links at any time.
        """
        root, route = self._next_root(), self._init_route
        if self._local_ackers and self.tracked.count < LIGHT_LOAD:
            while route.channel_for(root).task not in self._local_ackers:
                root = self._next_root()
        else:
            channel = route.channel_at(self.task_id + self.emits // ACKERS_TURN)
            while route.channel_for(root) is not channel:
                root = self._next_root()
        return root

    def _next_root(self) -> int:
        """Roots count up from a random start. Trees that begin together then lie together in the
        spout's and the acker's dicts, which would otherwise miss the cache at every look.
        """
        self._last_root += 1
        return self._last_root

    def _track(self, tree: Tuple | None, entry: Pending, earlier: Pending | None) -> None:
        if earlier is None and self.failures.count:
            earlier = self.failures.take_replayed(entry.tup_id, entry.values)
        entry.replays = 0 if earlier is None else earlier.replays + 1
        entry.losses = 0 if earlier is None else earlier.losses
        entry.sampled_at = self._now() if self._sample_due() else None
        if earlier is not None:
            self._replayed += 1
        self.tracked.count_in(entry)
        if tree is not None:
            self.tracked.put(tree.root, entry)
            self._init_route.to_acker(tree.root, tree.children)
            self._reactor_waker.wake()
        elif self._self_ack_route is not None:
            root = self._next_root()
            self.tracked.put(root, entry)
            self._self_ack_route.to_spout(self.task_id, root, 0)

    def wants_input(self) -> bool:
        """A finished spout may have put a replay off, for its `next_tuple` to send."""
        if not self.finished:
            return True
        return self.finished_dry and not self.tracked.count and self.grace.deadline < inf

    def is_backed_up(self) -> bool:
        """Whether an overfilled channel is still full. If so, room in it wakes the executor."""
        while self.overfilled:
            if self.overfilled[-1].wake_at_room(self._executor_waker):
                return True
            self.overfilled.pop()
        return False

    def finish(self) -> None:
        if not self.finished:
            self.finished, self.finished_dry = True, self.emits == self.emits_before_call
        self._executor_waker.wake()

    def execute(self, tup: Tuple) -> None:
        """Take an acker's verdict on one root."""
        root = tup.root
        entry = self.tracked.pop(root)
        if entry is None:
            return  # The tuple expired first.
        if tup.origin.name == ACK:
            self._ack(entry)
        elif tup.origin.name == FAIL:
            self.fail(entry)
        else:
            self.tracked.put(root, entry)  # A bolt has reset the timeout.

    def _ack(self, entry: Pending) -> None:
        self.acked += 1
        counts = self._stream_stats[entry.route.stream]
        counts.acked += 1
        if entry.sampled_at is not None:
            counts.time_ack(self._now() - entry.sampled_at)
        if self._debug:
            self._trace("acked", entry.tup_id)
        if self.on_ack is not None:
            self.on_ack(entry)
        self.tracked.count_out(entry)

    def fail(self, entry: Pending) -> None:
        self.failed += 1
        self._stream_stats[entry.route.stream].failed += 1
        if self._debug:
            self._trace("failed", entry.tup_id)
        self.on_fail(entry)
        self.tracked.count_out(entry)

    def replay(self, tup_id: object, delay: float) -> None:
        check_limit("the delay of a replay", delay)
        entry = self._take_failed(tup_id, "replay")
        self.tracked.count_in(entry)
        heappush(self._replays, (self._now() + delay, next(_serial), entry))
        self._executor_waker.wake()

    def dismiss(self, tup_id: object) -> None:
        self._take_failed(tup_id, "dismiss")
        self._dismissed += 1

    def _take_failed(self, tup_id: object, verb: str) -> Any:
        entry = self.failures.take(tup_id)
        if entry is None:
            raise EmitError(
                f"{self.component.name!r} cannot {verb} {describe(tup_id)}: no tuple with that id "
                "has failed, or it is already replayed, dismissed or lost"
            )
        return entry

    def abandon(self, tup_id: object) -> None:
        entry = self.failures.find(tup_id)
        if entry is not None:  # Otherwise the spout has replayed or dismissed the tuple.
            self.failures.abandon(entry)

    def back_off(self, tup_id: object, max_fails: int, seconds: float) -> None:
        """Replay a failed tuple, later each time, or give it up after `max_fails` replays."""
        entry = self.failures.find(tup_id)
        if entry is None:
            return  # The spout has replayed or dismissed the tuple.
        fails = entry.replays - min(entry.losses, EXCUSED_LOSSES)  # Before this one.
        if max(fails, 0) < max_fails:
            self.replay(tup_id, backoff(seconds, fails - 1) if fails > 0 else 0)
        else:
            self.given_up.append(entry)

    def next_replay_at(self) -> float:
        return self._replays[0][0] if self._replays and not self.is_backed_up() else inf

    def has_replays(self) -> bool:
        return bool(self._replays)

    def send_next_replay(self) -> None:
        entry = heappop(self._replays)[2]
        try:
            self._emit(
                entry.values, entry.tup_id, entry.route.stream.name, entry.direct_task, entry
            )
        except BaseException:
            self.failures.add(entry)
            raise
        finally:
            self.tracked.count_out(entry)

    def stats(self) -> ComponentStats:
        stats = super().stats()
        stats.timed_out = self.tracked.timed_out
        stats.lost = self.failures.lost
        stats.unreplayed = self.failures.count
        stats.replayed = self._replayed
        stats.dismissed = self._dismissed
        return stats
