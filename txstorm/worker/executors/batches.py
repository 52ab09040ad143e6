"""The task and executor of a `BatchingBolt`."""

from collections import deque
from collections.abc import Callable, Hashable
from functools import partial
from math import inf
from typing import Any, NamedTuple

from txstorm.config import KEYS
from txstorm.topology.batching import LIMITS, TicklessBatchingBolt, check_limit
from txstorm.topology.tuples import Tuple
from txstorm.worker.channels.registry import ChannelRegistry
from txstorm.worker.executors.bolt import BoltExecutor
from txstorm.worker.executors.retries import Retry, may_retry, suspend
from txstorm.worker.monitoring.errors import refuse_awaitable
from txstorm.worker.monitoring.stats import log
from txstorm.worker.runtime import Runtime
from txstorm.worker.tasks.anchoring import ContextAnchoredTask


class Batch(NamedTuple):
    key: Hashable
    tups: list[Tuple]

    def nbytes(self) -> int:
        return sum([tup.nbytes for tup in self.tups])


class BatchingTask(ContextAnchoredTask):
    """A batch is open while it takes tuples, and then closed until it has been processed."""

    on_close: Callable[["BatchingTask"], None]

    def __init__(self, runtime: Runtime, task_id: int, queues: ChannelRegistry) -> None:
        super().__init__(runtime, task_id, queues)
        self.waiting: deque[Batch] = deque()
        """Closed batches whose call has yet to start."""
        self.due_at = inf
        self._clock = runtime.now
        self._open: dict[Hashable, list[Tuple]] = {}
        self._open_count = self._open_bytes = self._closed_count = self._closed_bytes = 0
        self._last_held: Tuple | None = None
        self._outlasts_timeout = False

    def use_instance(self, instance: Any) -> None:
        settings = self.component.settings
        for name in LIMITS:
            check_limit(name, getattr(instance, name, 0))
        if isinstance(instance, TicklessBatchingBolt):
            self._wait = longest = instance.secs_between_batches
        else:
            longest = (instance.ticks_between_batches + 1) * (settings.tick_interval or 1)
            self._wait = inf if settings.tick_interval else longest
        self.longest_hold = max(self.longest_hold, longest)
        self._outlasts_timeout = longest >= settings.tuple_timeout
        super().use_instance(instance)

    def hold(self, key: Hashable, tup: Tuple) -> None:
        tups = self._open.setdefault(key, [])
        tups.append(tup)
        self._last_held = tup
        if not self._open_count:
            self.due_at = self._clock() + self._wait
        self._open_count += 1
        self._open_bytes += tup.nbytes
        if self._outlasts_timeout and tup.root:
            self._warn_of_timeouts()
        if self._is_too_much(self._open_count, self._open_bytes):
            self.close_batches()
        elif len(tups) >= self.instance.max_batch_size:
            self._close([key])

    def _warn_of_timeouts(self) -> None:
        self._outlasts_timeout = False
        log.warn(
            "{name!r} holds tuples until they may time out: batch more often, or raise {key}",
            name=self.component.name,
            key=KEYS["message_timeout"],
        )

    def end(self, tup: Tuple) -> None:
        """A tuple that an overriding `process` did not pass on is acked as usual."""
        self.auto_ack = self.instance.auto_ack and tup is not self._last_held
        super().end(tup)

    def close_batches(self) -> None:
        self._close(list(self._open))

    def _close(self, keys: list[Hashable]) -> None:
        for key in keys:
            batch = Batch(key, self._open.pop(key))
            self.waiting.append(batch)
            count, nbytes = len(batch.tups), batch.nbytes()
            self._open_count -= count
            self._open_bytes -= nbytes
            self._closed_count += count
            self._closed_bytes += nbytes
        if not self._open:
            self.due_at = inf
        self.on_close(self)

    def is_behind(self) -> bool:
        """Whether so much awaits the end of its call that no more should be taken."""
        return bool(self.waiting) or self._is_too_much(self._closed_count, self._closed_bytes)

    def _is_too_much(self, count: int, nbytes: int) -> bool:
        limit = self.component.settings.queue_bytes
        return count > 0 and (count >= self.instance.max_held or nbytes >= limit)

    def ack_batch(self, tups: list[Tuple]) -> None:
        if self.instance.auto_ack:
            for tup in tups:
                self.ack(tup)

    def note_processed(self, batch: Batch) -> None:
        self._closed_count -= len(batch.tups)
        self._closed_bytes -= batch.nbytes()

    def anchors_among(self, inputs: list[Tuple]) -> list[Tuple]:
        return [parent for parent in inputs if parent.root and not parent.settled]


class BatchingExecutor(BoltExecutor):
    def note_initialized(self) -> None:
        for task in self.tasks.values():
            task.on_close = self.process_waiting
        super().note_initialized()

    def step(self) -> float:
        for task in self.tasks.values():
            self.process_waiting(task)
        delay = super().step()
        if self.suspended:
            return delay
        for task in self.tasks.values():
            if self.runtime.now() >= task.due_at and not self.stopping:
                task.close_batches()
            delay = min(delay, max(0, task.due_at - self.runtime.now()))
        return 0 if self.suspended else delay

    def is_in_a_call(self) -> bool:
        return super().is_in_a_call() or any(task.waiting for task in self.tasks.values())

    def process_waiting(self, task: BatchingTask) -> None:
        while task.waiting and not (self.stopping or self.suspended):
            self.current_task, batch = task, task.waiting.popleft()
            try:
                self._call_process_batch(task, batch.key, batch.tups)
            except Exception as error:
                if may_retry(task, error):
                    again = partial(self._process_alone, task, batch.key)
                    retry = Retry(self, task, "process_batch", again, suspend)
                    self.start_retry(retry.run(batch.tups, error))
                else:
                    self.give_up(task, "process_batch", batch.tups, error)
            task.note_processed(batch)

    def _call_process_batch(self, task: BatchingTask, key: Hashable, tups: list[Tuple]) -> None:
        with task.calling_with(tups):
            refuse_awaitable(task.instance.process_batch(key, list(tups)), "process_batch")
        task.ack_batch(tups)

    async def _process_alone(self, task: BatchingTask, key: Hashable, tup: Tuple) -> None:
        self._call_process_batch(task, key, [tup])
