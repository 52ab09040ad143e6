"""The executor of a spout: verdicts in, expiry and replays, and `next_tuple` while there is room.

One call of `next_tuple` may emit a whole file. So from its second emit on, `_make_way` does the
rest of the executor's work from inside `emit`, and waits there for room.
"""

import time
from collections import deque
from collections.abc import Mapping
from functools import partial
from math import inf
from threading import get_ident
from typing import Any

from txstorm.topology.components import ReliableSpout, Spout
from txstorm.topology.tuples import Tuple
from txstorm.worker.acking.failed_tuples import being_handled
from txstorm.worker.acking.pending_limit import MAX_PENDING, DeadlineLimit
from txstorm.worker.channels.channel import ReceiveQueue, WorkerStopped
from txstorm.worker.executors.executor import MAX_BATCH, Executor
from txstorm.worker.monitoring.errors import refuse_awaitable
from txstorm.worker.runtime import Runtime
from txstorm.worker.tasks.spout import Pending, SpoutTask
from txstorm.worker.tasks.task import Task

# How long a spout with nothing to emit is left alone. That doubles up to the usual pause, or up to
# a share of the time since it last emitted, so that an idle worker is seldom woken.
MIN_PAUSE, USUAL_PAUSE, MAX_PAUSE = 0.0005, 0.01, 0.25
SHARE_OF_SILENCE = 0.05
LOSS_GRACE = 2.0  # After a loss, the time that tuples get to show by their ack that they survived.
REPLAY_GRACE = 10.0  # The time that a finished spout gets to emit a failed tuple again by itself.
# Tuples that belong together may be emitted together, so one call may pass the limit with so many.
EMITS_PAST_LIMIT = 100
SETTLE_INTERVAL = 0.01  # Inside a long call.
PAUSE_SHARE = 0.3  # Of the drain timeout: how long a call may go on once its spout should pause.

_OWN_METHODS = Spout.ack, Spout.fail, ReliableSpout.fail, ReliableSpout.give_up


class SpoutExecutor(Executor):
    def __init__(
        self, runtime: Runtime, queue: ReceiveQueue, tasks: Mapping[int, SpoutTask]
    ) -> None:
        super().__init__(runtime, queue, tasks)
        self.wanted = False
        """Set while the spouts should run. They are initialized when it is first set."""
        self.active = False
        self.exhausted = False
        """Every task has called `finish`, and has returned from the call in which it did."""
        self.losses = self.stalls = 0
        """The reactor raises these, to have the pending tuples failed."""
        self.calling: SpoutTask | None = None
        """The task that is in `next_tuple`."""
        settings = self.component.settings
        self._limits: list[DeadlineLimit] = []
        for task in tasks.values():
            task.limit = settings.max_spout_pending or MAX_PENDING
            if settings.max_spout_pending is None and settings.tuple_timeout < inf:
                self._limits.append(DeadlineLimit(task, runtime.layout, runtime.now))
        # In Storm, for which such a spout was written, `emit` never waits at the limit.
        is_storms = hasattr(self.component.component_class, "_expects_timeouts")
        self._emits_past_limit = MAX_PENDING if is_storms else EMITS_PAST_LIMIT
        self._pause = MIN_PAUSE
        self._emitted_at = runtime.now()
        self._next_timeout = self._suspects_due = self._pause_at = inf
        self._next_settle = 0.0
        self._losses_seen = self._stalls_seen = 0
        self._replay_deadlines = dict.fromkeys(tasks.values(), inf)
        self._thread = 0
        self._in_emit: SpoutTask | None = None  # The task for which `_make_way` is running.
        self._is_parked = False
        self._deferred: deque[tuple[SpoutTask, str, Pending]] = deque()
        self._deferred_bytes = 0

    def note_initialized(self) -> None:
        self._thread = get_ident()
        self._next_timeout = self.runtime.now() + self.component.settings.tuple_timeout
        for task in self.tasks.values():
            task.on_ack = None if _is_ours(task, "ack") else partial(self._tell, task, "ack")
            task.on_fail = partial(self._tell, task, "fail")
            task.before_emit = None if self.rest is None else self._make_way
        super().note_initialized()

    def step(self) -> float:
        if not self.initialized:
            if not self.wanted:
                return inf
            self.initialize()
            return 0
        if self._settle():
            return 0
        if self.wanted != self.active:
            self._switch(self.wanted)
        delay, finished = inf, True
        for task in self.tasks.values():
            has_room = not (task.is_full() or task.is_backed_up())
            if self.active and not self.stopping and self.wants_input(task) and has_room:
                delay = min(delay, self.feed(task))
            finished &= self.has_finished(task)
        if finished and not self.exhausted:
            self.exhausted = True
            self.runtime.reactor_waker.wake()
        self._update_limits()
        return max(0, min(delay, self.next_deadline() - self.runtime.now()))

    def next_deadline(self) -> float:
        """When it next has something to do, other than calling `next_tuple`."""
        soonest = min(self._next_timeout, self._suspects_due)
        for task in self.tasks.values():
            soonest = min(soonest, task.next_replay_at(), self._replay_deadlines[task])
        for limit in self._limits:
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
        self._expire()
        self._update_limits()
        for task in self.tasks.values():
            # Only as the limit has room: replaying them all would repeat the jam that they met.
            while task.expired and task.pending - len(task.expired) < task.limit:
                task.fail(task.expired.popleft())
            waiting |= self._replay(task)
            while task.given_up:
                self._tell(task, "give_up", task.given_up[0])
                task.given_up.popleft()
            if task.finished:
                self._await_replays(task)
        return waiting

    def _update_limits(self) -> None:
        for limit in self._limits:
            limit.update()

    def _expire(self) -> None:
        now = self.runtime.now()
        if now >= self._next_timeout:
            self._next_timeout = now + self.component.settings.tuple_timeout
            for task in self.tasks.values():
                task.age()
        has_stalled = self.stalls != self._stalls_seen
        if has_stalled or self.losses != self._losses_seen:
            self._losses_seen, self._stalls_seen = self.losses, self.stalls
            self._suspects_due = min(self._suspects_due, now + LOSS_GRACE)
            for task in self.tasks.values():
                task.suspect_all()
        if has_stalled or now >= self._suspects_due:
            self._suspects_due = inf
            for task in self.tasks.values():
                task.expire_suspects(not has_stalled)

    def _replay(self, task: SpoutTask) -> bool:
        """Send one batch of the replays that are due, and say whether more may be."""
        began = self.runtime.now()
        for done in range(1, MAX_BATCH + 1):
            if task.next_replay_at() > began or self.stopping:
                return False
            try:
                task.send_next_replay()
            except Exception as error:
                self.report(task, "a replay", error)
            if self._batch_is_over(done, began):
                break
        return True

    def _tell(self, task: SpoutTask, method: str, entry: Pending) -> None:
        """Call `method`, but not from inside the spout's own `emit`, where it would not expect
        that, until too many such calls have gathered.
        """
        if task is self._in_emit and not _is_ours(task, method):
            self._deferred.append((task, method, entry))
            self._deferred_bytes += entry.nbytes
            if len(self._deferred) >= MAX_PENDING or self._deferred_bytes >= task.max_bytes:
                self._tell_deferred()
        else:
            self._tell_now(task, method, entry)

    def _tell_deferred(self) -> None:
        self._deferred_bytes = 0
        while self._deferred:
            task, method, entry = self._deferred.popleft()
            self._tell_now(task, method, entry)

    def _tell_now(self, task: SpoutTask, method: str, entry: Pending) -> None:
        if method == "ack":
            self.call(task, "ack", entry.tup_id)
            return
        token = being_handled.set(entry)
        try:
            if method == "fail":
                task.failures.add(entry)
                self.call(task, "fail", entry.tup_id)
            else:
                self.call_give_up(task, entry, entry.route.stream.values_type(*entry.values))
        finally:
            being_handled.reset(token)

    def call_give_up(self, task: SpoutTask, entry: Pending, values: Any) -> None:
        self.call(task, "give_up", entry.tup_id, values)
        task.failures.abandon(entry)

    def _await_replays(self, task: SpoutTask) -> None:
        """Once nothing else is left, give a finished spout some time to see to its failures."""
        now, deadline = self.runtime.now(), self._replay_deadlines[task]
        if now >= deadline and not task.pending:
            task.failures.abandon_all()
        if task.pending or self.is_in_a_call() or not (task.failures.count and self.wanted):
            self._replay_deadlines[task] = inf
        elif deadline == inf:
            self._replay_deadlines[task] = now + REPLAY_GRACE

    def wants_input(self, task: SpoutTask) -> bool:
        """A finished spout may have put a replay off, for its `next_tuple` to send."""
        if not task.finished:
            return True
        return task.finished_dry and not task.pending and self._replay_deadlines[task] < inf

    def has_finished(self, task: SpoutTask) -> bool:
        return task.finished

    def max_pending(self, task: SpoutTask) -> int:
        return task.limit

    def is_at_limit(self) -> bool:
        """Whether the pending limit keeps any task from emitting."""
        return self.active and any(t.is_full() and not t.finished for t in self.tasks.values())

    def blocked_by(self) -> int | None:
        """The task whose full channel it is waiting for."""
        return next(
            (channel.task for task in self.tasks.values() for channel in task.overfilled), None
        )

    def is_stalled(self) -> bool:
        """Whether only a bolt's ack or fail could make it emit again."""
        may_wait = not self.component.settings.fails_on_stall
        for task in self.tasks.values():
            if not (task.finished or task.is_full()) or (task.pending and may_wait):
                return False
            if task.has_replays():
                return False
        return self.active and self.wanted and not self.is_in_a_call()

    def feed(self, task: SpoutTask) -> float:
        """Call `next_tuple`, and return how many seconds may pass before the next time."""
        emits = task.emits
        self.current_task = task
        dry = self._pump(task)
        pause = self.next_pause(task.emits != emits)
        return pause if dry and self.wants_input(task) else 0

    def _pump(self, task: SpoutTask) -> bool:
        """Call `next_tuple` for one batch, and say whether it has run dry."""
        began = self.runtime.now()
        self._next_settle, self._pause_at = began + SETTLE_INTERVAL, inf
        for done in range(1, MAX_BATCH + 1):
            emits = task.emits_before_call = task.emits
            self.calling = task
            try:
                result = task.instance.next_tuple()
                if task.emits == emits:
                    refuse_awaitable(result, "next_tuple")
            except Exception as error:
                self.report(task, "next_tuple", error)
            self.calling = None
            dry = task.emits == emits
            if self._deferred:
                self._tell_deferred()
            is_full = task.is_full() or task.is_backed_up()
            if dry or task.finished or is_full or self._batch_is_over(done, began):
                return dry
        return False

    def _make_way(self, task: SpoutTask) -> None:
        """Return when `task` may emit again."""
        if get_ident() != self._thread:
            while self._is_full_in_flight(task) and not self.stopping:
                time.sleep(MIN_PAUSE if self.wanted else USUAL_PAUSE)
            return
        in_next_tuple = self.calling is task and self._in_emit is None
        is_full = task.is_full() or bool(task.overfilled)
        if in_next_tuple and (is_full or self.runtime.now() >= self._next_settle):
            self._in_emit = task
            try:
                self._wait_in_emit(task)
            finally:
                self._in_emit, self._is_parked, self.current_task = None, False, task

    def _is_full_in_flight(self, task: SpoutTask) -> bool:
        """For another thread. Unread verdicts count as room: `next_tuple` may be waiting for it."""
        in_flight = task.pending - self.queue.backlog()
        if in_flight <= 0 or not task.is_full():
            return False
        nbytes = task.pending_bytes / max(1, task.pending) * in_flight
        return in_flight >= task.limit or nbytes >= task.max_bytes

    def _wait_in_emit(self, task: SpoutTask) -> None:
        assert self.rest is not None
        while True:
            more, now = self._settle(), self.runtime.now()
            self._next_settle = now + SETTLE_INTERVAL
            grace = PAUSE_SHARE * self.component.settings.drain_timeout
            self._pause_at = inf if self.wanted else min(self._pause_at, now + grace)
            self._is_parked = now >= self._pause_at
            is_long = task.emits - task.emits_before_call >= self._emits_past_limit
            is_over = task.pending_bytes >= task.max_bytes or (is_long and task.is_full())
            if not (is_over or self._is_parked or task.is_backed_up()):
                return
            if self.stopping:
                raise WorkerStopped
            if not more:
                self.rest(max(0, min(MAX_PAUSE, self.next_deadline() - now)))

    def next_pause(self, emitted: bool) -> float:
        now = self.runtime.now()
        if emitted:
            self._pause, self._emitted_at = MIN_PAUSE, now
        else:
            longest = min(max(USUAL_PAUSE, SHARE_OF_SILENCE * (now - self._emitted_at)), MAX_PAUSE)
            self._pause = min(2 * self._pause, longest)
        return self._pause

    def is_idle(self) -> bool:
        paused = self._is_parked or (not self.wanted and not self.active)
        now = self.runtime.now()
        for task in self.tasks.values():
            may_replay = task.failures.count and self.wanted and now < self._replay_deadlines[task]
            if task.pending or task.given_up or may_replay:
                return False
        return (self.exhausted or paused) and super().is_idle()

    def report(
        self,
        task: Task,
        method: str,
        error: BaseException,
        vital: bool = False,
        tup: Tuple | None = None,
    ) -> None:
        spout: Any = task
        if method == "next_tuple" and not vital and self._replay_deadlines[spout] < inf:
            spout.finished_dry = False  # It did not expect a call after `finish`.
            self.runtime.errors.report(self.component.name, task.task_id, method, error, tup, False)
        else:
            super().report(task, method, error, vital, tup)

    def clean_up(self) -> None:
        """A call that was stopped in `emit` leaves acks, which its source may be waiting for."""
        for task, method, entry in self._deferred:
            if method == "ack":
                self.call(task, "ack", entry.tup_id)
            elif method == "fail":
                task.failures.add(entry)
        super().clean_up()

    def _switch(self, active: bool) -> None:
        self.active = True  # Either callback may emit.
        for task in self.tasks.values():
            self.call(task, "activate" if active else "deactivate")
        self.active = active


def _is_ours(task: SpoutTask, method: str) -> bool:
    """Whether the spout has left `method` as txstorm wrote it."""
    return getattr(getattr(task.instance, method), "__func__", None) in _OWN_METHODS
