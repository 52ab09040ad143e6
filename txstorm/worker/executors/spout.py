"""The executor of a spout.

Each step first settles: it takes the ackers' verdicts, fails the tuples that have expired, and
sends the replays that are due. Then it calls `next_tuple` for one turn, if the task is under its
pending limit and its channels have room. A spout with nothing to emit is called ever less often.
"""

import time
from collections import deque
from collections.abc import Callable, Mapping
from functools import partial
from itertools import islice
from math import inf

from txstorm.topology.components import ReliableSpout, Spout
from txstorm.topology.system import ACKER
from txstorm.worker._ids import thread_id
from txstorm.worker.acking.pending import Expiry, Pending
from txstorm.worker.acking.pending_limit import MAX_PENDING, DeadlineLimit
from txstorm.worker.channels.channel import ReceiveQueue, WorkerStopped
from txstorm.worker.executors.executor import TURN_TUPLES, Executor
from txstorm.worker.monitoring.errors import refuse_awaitable
from txstorm.worker.runtime import Runtime
from txstorm.worker.tasks.spout import SpoutTask

# How long a spout with nothing to emit is left alone. That doubles up to the usual pause, or up to
# a share of the time since it last emitted, so that an idle worker is seldom woken.
MIN_PAUSE, USUAL_PAUSE, MAX_PAUSE = 0.00025, 0.01, 0.25
SHARE_OF_SILENCE = 0.05
# Tuples that belong together may be emitted together, so one call may pass the limit with so many.
EMITS_PAST_LIMIT = 100
MAX_ACK_CALLS = 5000  # That an async spout has running, for the acks that checkpoints release.
SETTLE_INTERVAL = 0.01  # Inside a long call.
PAUSE_SHARE = 0.3  # Of the drain timeout: how long a call may go on once its spout should pause.

_OWN_METHODS = Spout.ack, Spout.fail, ReliableSpout.fail, ReliableSpout.give_up


class SpoutExecutor(Executor):
    def __init__(
        self, runtime: Runtime, queue: ReceiveQueue, tasks: Mapping[int, SpoutTask]
    ) -> None:
        super().__init__(runtime, queue, tasks)
        self._feed: Callable[[SpoutTask], float] = self._feed_directly
        if self.is_async:
            from txstorm.worker.executors.on_reactor.spout import SpoutInvoker

            self.invoker = invoker = SpoutInvoker(self)
            self._feed = invoker.feed
        self.wanted = False
        """Set while the spouts should run. They are initialized when it is first set."""
        self.active = False
        self.pausing = False
        """Set during a checkpoint's pause, of which the spout is not told."""
        self.paused = False
        """Whether the executor has seen `pausing`, between two calls."""
        self.is_source = self.component.role == "source"
        self._holds_acks = False
        self.exhausted = False
        """Every task has called `finish`, and has returned from the call in which it did."""
        self.calling: SpoutTask | None = None
        """The task that is in `next_tuple`."""
        settings = self.component.settings
        tracked = [task.tracked for task in tasks.values()]
        has_ackers = bool(runtime.layout.components[ACKER].tasks)
        self.expiry = Expiry(tracked, settings.tuple_timeout, has_ackers)
        self._limits: dict[SpoutTask, DeadlineLimit] = {}
        if settings.max_spout_pending is None and settings.tuple_timeout < inf:
            for task in tasks.values():
                self._limits[task] = DeadlineLimit(task.tracked, self.component, runtime)
        self._long_call = LongCall(self)
        self._pause = MIN_PAUSE
        self._emitted_at = runtime.now()

    def note_initialized(self) -> None:
        self._long_call.thread = thread_id()
        self.expiry.start(self.runtime.now())
        for task in self.tasks.values():
            task.on_ack = None if _is_ours(task, "ack") else partial(self._tell, task, "ack")
            task.on_fail = partial(self._tell, task, "fail")
            if task.on_ack is not None and task.state is not None and not self.is_source:
                task.on_ack, self._holds_acks = task.state.hold, True
            # A source's position is right only between batches, so its call is never held up.
            may_wait = self.rest is not None and not self.is_source
            task.before_emit = self._long_call.make_way if may_wait else None
        super().note_initialized()

    def step(self) -> float:
        if not self.initialized:
            return self.initialize() if self.wanted or self.is_source else inf
        self.paused = self.pausing
        if self.mailbox:
            self.read_mail()
        if self._settle():
            return 0
        if self.wanted != self.active:
            self._switch(self.wanted)
        delay, finished = inf, True
        for task in self.tasks.values():
            has_room = not (task.tracked.is_full() or task.is_backed_up())
            may_emit = self.active and not (self.paused or self.stopping)
            if may_emit and task.wants_input() and has_room:
                delay = min(delay, self._feed(task))
            finished &= task.finished and not self.invoker.count(task, "next_tuple")
        if finished and not self.exhausted:
            self.exhausted = True
            self.runtime.reactor_waker.wake()
        self._update_limits()
        return max(0, min(delay, self.next_deadline() - self.runtime.now()))

    def next_deadline(self) -> float:
        """When the executor next has something to do, other than calling `next_tuple`."""
        soonest = self.expiry.next_deadline()
        for task in self.tasks.values():
            soonest = min(soonest, task.next_replay_at(), task.grace.deadline)
        for limit in self._limits.values():
            soonest = min(soonest, limit.next_probe)
        return soonest

    def _settle(self) -> bool:
        """Take verdicts, fail what has expired, and replay. Say whether more of that is waiting."""
        waiting = False
        for channel in self.queue.channels:
            self.drain(channel)
            waiting |= channel.waiting() > 0
        if waiting:
            return True  # An ack that is here beats a timeout, however long the spout was blocked.
        if self._holds_acks:
            self._release_acks()
        self.expiry.update(self.runtime.now())
        self._update_limits()
        for task in self.tasks.values():
            # Fail expired tuples only as the limit has room: replaying all would repeat their jam.
            expired = task.tracked.expired
            while expired and task.tracked.count - len(expired) < task.tracked.limit:
                task.fail(expired.popleft())
            waiting |= self._replay(task)
            while task.given_up:
                self._tell(task, "give_up", task.given_up[0])
                task.given_up.popleft()
            if task.finished:
                is_free = self.wanted and not self.is_in_a_call()
                task.grace.update(self.runtime.now(), task.tracked.count > 0, is_free)
        return waiting

    def _release_acks(self) -> None:
        for task in self.tasks.values():
            room = MAX_ACK_CALLS - self.invoker.count(task, "ack") if self.is_async else None
            for acked in islice(task.state.release(), room):
                self._tell(task, "ack", acked)

    def _update_limits(self) -> None:
        for task, limit in self._limits.items():
            limit.update(task.acked + task.failed)

    def _replay(self, task: SpoutTask) -> bool:
        """Send due replays for one turn, and say whether more may be due."""
        began = self.runtime.now()
        for done in range(1, TURN_TUPLES + 1):
            if task.next_replay_at() > began or self.stopping:
                return False
            try:
                task.send_next_replay()
            except Exception as error:
                self.report(task, "a replay", error)
            if self._turn_is_over(done, began):
                break
        return True

    def _tell(self, task: SpoutTask, method: str, entry: Pending) -> None:
        """Call the spout's `ack`, `fail` or `give_up`: now, or after the emit that it is in."""
        if task is self._long_call.waiting_task and not _is_ours(task, method):
            self._long_call.defer(task, method, entry)
        else:
            self._tell_now(task, method, entry)

    def _tell_now(self, task: SpoutTask, method: str, entry: Pending) -> None:
        if method == "ack":
            self.call(task, "ack", entry.tup_id)
            return
        if method == "fail":
            task.failures.add(entry)
        self.invoker.start(task, method, self.invoker.invoke_for_failure, task, entry)

    def is_at_limit(self) -> bool:
        """Whether the pending limit keeps any task from emitting."""
        tasks = self.tasks.values()
        return self.active and any(task.tracked.is_full() and not task.finished for task in tasks)

    def is_listening(self) -> bool:
        """Whether it is taking verdicts. It is not while `next_tuple` waits for its input."""
        return self.calling is None or self._long_call.waiting_task is not None

    def blocked_by(self) -> int | None:
        """The task whose full channel the spout is waiting for."""
        return next(
            (channel.task for task in self.tasks.values() for channel in task.overfilled), None
        )

    def is_stalled(self) -> bool:
        """Whether only a bolt's ack or fail could make the spout emit again."""
        may_wait = not self.component.settings.fails_on_stall
        for task in self.tasks.values():
            if not (task.finished or task.tracked.is_full()) or (task.pending and may_wait):
                return False
            if task.has_replays():
                return False
        return self.active and self.wanted and not self.is_in_a_call()

    def _feed_directly(self, task: SpoutTask) -> float:
        """Call `next_tuple` for one turn. Return how many seconds may pass before the next turn."""
        self.current_task = task
        began, emits_before_turn = self.runtime.now(), task.emits
        self._long_call.begin_turn(began)
        for done in range(1, TURN_TUPLES + 1):
            emits = task.emits_before_call = task.emits
            self.calling = task
            try:
                result = task.instance.next_tuple()
                if task.emits == emits:
                    refuse_awaitable(result, "next_tuple")
            except Exception as error:
                self.on_next_tuple_error(task, error)
            self.calling = None
            dry = task.emits == emits
            if self._long_call.deferred:
                self._long_call.tell_deferred()
            is_full = task.tracked.is_full() or task.is_backed_up()
            if dry or task.finished or is_full or self.pausing or self._turn_is_over(done, began):
                break
        pause = self.next_pause(task.emits != emits_before_turn)
        return pause if dry and task.wants_input() else 0

    def next_pause(self, emitted: bool) -> float:
        now = self.runtime.now()
        if emitted:
            self._pause, self._emitted_at = MIN_PAUSE, now
        else:
            longest = min(max(USUAL_PAUSE, SHARE_OF_SILENCE * (now - self._emitted_at)), MAX_PAUSE)
            self._pause = min(2 * self._pause, longest)
        return self._pause

    def is_idle(self) -> bool:
        paused = self._long_call.is_parked or (not self.wanted and not self.active)
        now = self.runtime.now()
        for task in self.tasks.values():
            may_replay = task.failures.count and self.wanted and now < task.grace.deadline
            if task.pending or task.given_up or may_replay:
                return False
        return (self.exhausted or paused) and super().is_idle()

    def on_next_tuple_error(self, task: SpoutTask, error: Exception) -> None:
        if task.grace.deadline == inf:
            self.report(task, "next_tuple", error)
            if self.stopping and task.emits:  # The record is known only by its place in the input.
                self.runtime.errors.blame(self.component.name, (task.task_id, task.emits))
        else:  # The spout did not expect a call after `finish`, so the error is never fatal.
            task.finished_dry, name = False, self.component.name
            self.runtime.errors.report(name, task.task_id, "next_tuple", error, None, False)

    def clean_up(self) -> bool:
        """A call that was stopped in `emit` leaves acks, which its source may be waiting for."""
        for task, method, entry in self._long_call.deferred:
            if method == "ack":
                self.call(task, "ack", entry.tup_id)
            elif method == "fail":
                task.failures.add(entry)
        self._long_call.deferred.clear()
        if self._holds_acks and not self.is_async:  # An async call would be cancelled at once.
            self._release_acks()
        return super().clean_up()

    def _switch(self, active: bool) -> None:
        self.active = True  # Either callback may emit.
        for task in self.tasks.values():
            self.call(task, "activate" if active else "deactivate")
        self.active = active


class LongCall:
    """Keeps a threaded spout within its limits, though one `next_tuple` may emit a whole file.

    From a call's second emit on, `make_way` does the executor's settling from inside `emit`, and
    waits there for room. A spout does not expect its `ack` or `fail` inside its own `emit`, so
    those calls are deferred until `next_tuple` returns, or until too many have gathered.
    """

    def __init__(self, executor: SpoutExecutor) -> None:
        self.thread = 0
        self.waiting_task: SpoutTask | None = None  # The task in whose `emit` the executor settles.
        self.is_parked = False  # The spout should pause, so its call is held in `emit`.
        self.deferred: deque[tuple[SpoutTask, str, Pending]] = deque()
        self._deferred_bytes = 0
        self._executor = executor
        self._next_settle, self._park_at = 0.0, inf
        # In Storm, for which such a spout was written, `emit` never waits at the limit.
        is_storms = hasattr(executor.component.component_class, "_expects_timeouts")
        self._emits_past_limit = MAX_PENDING if is_storms else EMITS_PAST_LIMIT

    def begin_turn(self, now: float) -> None:
        self._next_settle, self._park_at = now + SETTLE_INTERVAL, inf

    def make_way(self, task: SpoutTask) -> None:
        """Return when `task` may emit again."""
        executor = self._executor
        if thread_id() != self.thread:
            while (executor.pausing or self._is_full_in_flight(task)) and not executor.stopping:
                time.sleep(MIN_PAUSE if executor.wanted else USUAL_PAUSE)
            return
        in_next_tuple = executor.calling is task and self.waiting_task is None
        must_wait = task.tracked.is_full() or bool(task.overfilled) or executor.pausing
        if in_next_tuple and (must_wait or self._is_time_to_settle(task)):
            self.waiting_task = task
            try:
                self._wait(task)
            finally:
                self.waiting_task, self.is_parked, executor.current_task = None, False, task

    def _is_time_to_settle(self, task: SpoutTask) -> bool:
        """The clock costs more than the rest of an emit. It is not read if nothing could be due."""
        executor = self._executor
        if not task.tracked.count and executor.wanted and len(executor.tasks) == 1:
            return False
        return executor.runtime.now() >= self._next_settle

    def _is_full_in_flight(self, task: SpoutTask) -> bool:
        """The limit for a thread that the spout started. Unread verdicts count as room, since the
        executor cannot read them while `next_tuple` is waiting for that thread.
        """
        tracked = task.tracked
        in_flight = tracked.count - self._executor.queue.backlog()
        if in_flight <= 0 or not tracked.is_full():
            return False
        nbytes = tracked.nbytes / max(1, tracked.count) * in_flight
        return in_flight >= tracked.limit or nbytes >= tracked.max_bytes

    def _wait(self, task: SpoutTask) -> None:
        executor, tracked = self._executor, task.tracked
        assert executor.rest is not None
        while True:
            more, now = executor._settle(), executor.runtime.now()
            self._next_settle = now + SETTLE_INTERVAL
            grace = PAUSE_SHARE * executor.component.settings.drain_timeout
            self._park_at = inf if executor.wanted else min(self._park_at, now + grace)
            self.is_parked = now >= self._park_at
            is_long = task.emits - task.emits_before_call >= self._emits_past_limit
            is_over = tracked.nbytes >= tracked.max_bytes or (is_long and tracked.is_full())
            if not (is_over or self.is_parked or executor.pausing or task.is_backed_up()):
                return
            if executor.stopping:
                raise WorkerStopped
            if not more:
                executor.rest(max(0, min(MAX_PAUSE, executor.next_deadline() - now)))

    def defer(self, task: SpoutTask, method: str, entry: Pending) -> None:
        self.deferred.append((task, method, entry))
        self._deferred_bytes += entry.nbytes
        if len(self.deferred) >= MAX_PENDING or self._deferred_bytes >= task.tracked.max_bytes:
            self.tell_deferred()

    def tell_deferred(self) -> None:
        self._deferred_bytes = 0
        while self.deferred:
            task, method, entry = self.deferred.popleft()
            self._executor._tell_now(task, method, entry)


def _is_ours(task: SpoutTask, method: str) -> bool:
    """Whether the spout has left `method` as txstorm wrote it."""
    return getattr(getattr(task.instance, method), "__func__", None) in _OWN_METHODS
