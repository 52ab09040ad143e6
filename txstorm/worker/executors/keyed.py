"""The operators of a `StatefulBolt`, which add its timers to its input.

On a thread, calls follow each other anyway. An `async def` bolt's calls overlap, but two calls for
one key must not, or each could overwrite what the other has changed. So each key that is in use
has a queue of tuples and timers, and one coroutine that works through that queue.
"""

from collections import deque
from collections.abc import Callable, Coroutine
from functools import partial
from math import inf
from operator import itemgetter
from typing import Any

from txstorm.errors import StateError
from txstorm.worker.channels.channel import Channel
from txstorm.worker.executors.executor import TURN_TUPLES
from txstorm.worker.executors.invoker import Call
from txstorm.worker.executors.operators import ListOperator, TupleOperator

_Job = Callable[[Call], Coroutine[Any, Any, None]]


class KeyedOperator(TupleOperator):
    _executor: Any  # A `BoltExecutor`.

    def __init__(self, executor: Any) -> None:
        super().__init__(executor)
        self._tasks = list(executor.tasks.values())
        self._queues: dict[tuple[Any, Any], deque[_Job]] = {}  # By task and key.
        self._jobs = dict.fromkeys(self._tasks, 0)  # Those that are queued or running.
        self._is_serial = executor.component.has_one_call_at_a_time
        self._key_of = {
            stream: itemgetter(*map(stream.fields.index, grouping.key_fields))
            for stream, grouping in executor.component.inputs.items()
            if grouping.key_fields
        }

    def take(self, channel: Channel, limit: int) -> bool:
        if self._is_serial or not self._executor.is_async:
            return super().take(channel, limit)
        task, taken = self._executor.tasks[channel.task], 0
        while taken < limit and channel.waiting() and self._has_room(task):
            tup = channel.take()
            job = partial(self._process, task=task, channel=channel, tup=tup)
            self._start(task, self._key_of[tup.origin](tup.values), job)
            taken += 1
        self._pace(channel, taken)
        if taken:
            channel.release()
        return taken > 0

    def _has_room(self, task: Any) -> bool:
        has_place = self._jobs[task] < task.component.concurrency
        return has_place and self._invoker.may_start(task, task.component.main_method)

    def _start(self, task: Any, key: Any, job: _Job) -> None:
        """A timer takes a place among the calls of the main method, so those wait for it."""
        try:
            queue = self._queues.get((task, key))
        except TypeError:  # Such a key has no state, as the call will find if it asks for any.
            key, queue = StateError, self._queues.get((task, StateError))
        self._jobs[task] += 1
        if queue is not None:
            queue.append(job)
        else:
            self._queues[task, key] = deque([job])
            self._invoker.start(task, task.component.main_method, self._work_through, key)

    async def _work_through(self, call: Call, key: Any) -> None:
        task = call.task
        queue = self._queues[task, key]
        while queue and not self._executor.stopping:
            await queue.popleft()(call)
            self._jobs[task] -= 1
            self._executor.queue.waker.wake()
        del self._queues[task, key]

    def start_waiting(self) -> None:
        """Timers go before input, so that a busy bolt cannot starve them."""
        executor = self._executor
        for task in self._tasks:
            if executor.input_ended and not executor.queue.backlog():
                task.state.has_ended = True
            for _ in range(TURN_TUPLES):
                if self._seconds_to_wait(task) > 0 or not self._has_room(task):
                    break
                key, at, is_timer = task.state.pop_due()
                if not is_timer and not executor.is_async:
                    task.state.expire(key, at)
                else:
                    job = self._fire if is_timer else self._expire
                    self._start(task, key, partial(job, key=key, at=at))

    async def _fire(self, call: Call, key: Any, at: float) -> None:
        task = call.task
        try:
            if task.state.take_timer(key, at):
                await self._invoker.finish(call, task.instance.process_timer(key, at))
        except Exception as error:  # The timer's work would be lost, so the attempt must fail.
            self._executor.report(task, "process_timer", error, vital=True)

    async def _expire(self, call: Call, key: Any, at: float) -> None:
        call.task.state.expire(key, at)

    def _seconds_to_wait(self, task: Any) -> float:
        """The wall clock's timers stand still with the spouts, so that the bolt can go quiet."""
        if self._executor.flushing and not task.state.has_ended:
            return inf
        return float(task.state.seconds_to_wait())

    def has_waiting(self) -> bool:
        """`end_of_input` comes after the last timer."""
        return self._executor.input_ended and not all(
            task.state.has_ended and task.state.seconds_to_wait() > 0 for task in self._tasks
        )

    def run_timers(self) -> float:
        if self._executor.input_ended and not all(task.state.has_ended for task in self._tasks):
            return inf if self._invoker.running else 0
        waits = [self._seconds_to_wait(task) for task in self._tasks if self._has_room(task)]
        return max(0, min(waits, default=inf))


class KeyedListOperator(KeyedOperator, ListOperator):
    """A list may hold any key, so such a bolt has one call at a time."""


KEYED_OPERATORS = {"process": KeyedOperator, "process_many": KeyedListOperator}
