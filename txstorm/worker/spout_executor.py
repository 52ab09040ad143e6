"""The executor of a spout: acks in, timeouts, and `next_tuple` while there is room."""

from collections.abc import Mapping
from math import inf

from txstorm.topology.system import ACK
from txstorm.topology.tuples import Tuple
from txstorm.worker.executor import Executor
from txstorm.worker.lanes import ReceiveQueue
from txstorm.worker.queues import Queues
from txstorm.worker.runtime import Runtime
from txstorm.worker.spout_task import SpoutTask
from txstorm.worker.window import LOOK_INTERVAL, Window

# How long a spout with nothing to emit is left alone. That doubles up to the usual pause, or up to
# a share of the time since it last emitted, so that an idle worker is seldom woken.
MIN_PAUSE, USUAL_PAUSE, MAX_PAUSE = 0.0005, 0.01, 0.25
SHARE_OF_SILENCE = 0.05


class SpoutExecutor(Executor):
    def __init__(
        self, runtime: Runtime, queues: Queues, queue: ReceiveQueue, tasks: Mapping[int, SpoutTask]
    ) -> None:
        super().__init__(runtime, queue, tasks)
        self.wanted = False
        """Set while the spouts should run. They are initialized when it is first set."""
        self.exhausted = False
        """Every task has called `finish`, and has returned from the call in which it did."""
        self._max_pending = self.component.settings.max_spout_pending
        self._windows = {
            task: Window(task, runtime.layout, queues, runtime.now)
            for task in tasks.values()
            if self._max_pending is None
        }
        self.active = False
        self._pause = MIN_PAUSE
        self._emitted_at = runtime.now()
        self.next_expiry = inf

    def step(self) -> float:
        if not self.initialized:
            if not self.wanted:
                return inf
            self.initialize()
            return 0
        for lane in self.queue.lanes:
            self.drain(lane)
        if self.queue.backlog():
            return 0  # An ack that is here beats a timeout, however long the spout was blocked.
        if self.runtime.now() >= self.next_expiry:
            self._expire()
        if self.wanted != self.active:
            self._switch(self.wanted)
        delay, finished = inf, True
        for task in self.tasks.values():
            delay = min(delay, self._run(task))
            finished &= self.has_finished(task)
        if finished and not self.exhausted:
            self.exhausted = True
            self.runtime.reactor_bell.ring()
        return max(0, min(delay, self.next_expiry - self.runtime.now()))

    def note_initialized(self) -> None:
        self._schedule_expiry()
        super().note_initialized()

    def has_finished(self, task: SpoutTask) -> bool:
        return task.finished

    def max_pending(self, task: SpoutTask) -> int:
        return self._max_pending or self._windows[task].size

    def is_at_limit(self) -> bool:
        """Whether the pending limit keeps any task from emitting."""
        unfinished = [task for task in self.tasks.values() if not task.finished]
        return self.active and any(task.pending >= self.max_pending(task) for task in unfinished)

    def update_window(self, task: SpoutTask) -> None:
        if self._windows:
            self._windows[task].update()

    def feed(self, task: SpoutTask, max_pending: int) -> float:
        """Call `next_tuple`, and return how many seconds may pass before the next time."""
        emits = task.emits
        dry = self.pump(task, max_pending)
        pause = self.next_pause(task.emits != emits)
        return pause if dry else 0

    def next_pause(self, emitted: bool) -> float:
        now = self.runtime.now()
        if emitted:
            self._pause, self._emitted_at = MIN_PAUSE, now
        else:
            longest = min(max(USUAL_PAUSE, SHARE_OF_SILENCE * (now - self._emitted_at)), MAX_PAUSE)
            self._pause = min(2 * self._pause, longest)
        return self._pause

    def is_idle(self) -> bool:
        paused = not self.wanted and not self.active
        pending = any(task.pending for task in self.tasks.values())
        return (self.exhausted or paused) and not pending and super().is_idle()

    def on_execute_error(self, task: SpoutTask, tup: Tuple, error: Exception) -> None:
        self.report(task, "ack" if tup.stream == ACK else "fail", error)

    def _switch(self, active: bool) -> None:
        self.active = True  # Either callback may emit.
        for task in self.tasks.values():
            self.call(task, "activate" if active else "deactivate")
        self.active = active

    def _run(self, task: SpoutTask) -> float:
        self.update_window(task)
        max_pending = self.max_pending(task)
        if task.expired:
            self._fail_expired(task, max_pending if self._windows else inf)
            self.update_window(task)  # The replays begin a round.
        if not self.active or task.finished or self.stopping:
            return inf
        if task.pending >= max_pending:
            return LOOK_INTERVAL if self._windows else inf
        delay = self.feed(task, max_pending)
        self.update_window(task)
        return delay

    def _schedule_expiry(self) -> None:
        self.next_expiry = self.runtime.now() + self.component.settings.tuple_timeout

    def _expire(self) -> None:
        for task in self.tasks.values():
            task.expire()
        self._schedule_expiry()

    def _fail_expired(self, task: SpoutTask, max_pending: float) -> None:
        """Only as the window has room: replaying them all would repeat the jam that they met."""
        while task.expired and task.pending - len(task.expired) < max_pending and not self.stopping:
            try:
                task.time_out()
            except Exception as error:
                self.report(task, "fail", error)
