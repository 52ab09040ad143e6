"""The operators of a `StatefulBolt`, which add its timers to its input.

On a thread, calls follow each other anyway. An `async def` bolt's calls overlap, but two calls for
one key must not, or each could overwrite what the other has changed. So each key that is in use
has a queue of tuples and timers, and one coroutine that works through that queue.

A bolt with `time` gets no tuple as it arrives. Its state keeps each one until it is due, as a timer
is (`worker/state/timed.py`).
"""

from collections import deque
from collections.abc import Callable, Coroutine
from functools import partial
from math import inf
from typing import Any

from txstorm.errors import StateError
from txstorm.topology.tuples import Tuple
from txstorm.worker.channels.channel import Channel
from txstorm.worker.executors.executor import TURN_TUPLES
from txstorm.worker.executors.invoker import Body, Call
from txstorm.worker.executors.operators import ListAttempts, ListOperator, TupleOperator
from txstorm.worker.executors.retries import Attempts
from txstorm.worker.state.keyed import Due

_Job = Callable[[Call], Coroutine[Any, Any, None]]


class KeyedOperator(TupleOperator):
    _executor: Any  # A `BoltExecutor`.

    def __init__(self, executor: Any) -> None:
        super().__init__(executor)
        self._tasks = list(executor.tasks.values())
        self._queues: dict[tuple[Any, Any], deque[_Job]] = {}  # By task and key.
        self._jobs = dict.fromkeys(self._tasks, 0)  # Those that are queued or running.
        self._handlers: dict[Due, Body] = {
            Due.TIMER: self._fire,
            Due.EXPIRY: self._expire,
            Due.TUPLES: self._give_out,
        }
        component = executor.component
        self._is_serial = component.has_one_call_at_a_time
        self._sorts_tuples = component.is_timed and component.component_class._sorts_tuples()

    def take(self, channel: Channel, limit: int) -> bool:
        if self._sorts_tuples:
            return self._hold(channel, limit)
        if self._is_serial or not self._executor.is_async:
            return super().take(channel, limit)
        task, taken = self._executor.tasks[channel.task], 0
        while taken < limit and channel.waiting() and self._has_room(task):
            tup = channel.take()
            job = partial(self._process, task=task, channel=channel, tup=tup)
            self._start(task, task.state.key_of(tup), job)
            taken += 1
        self._pace(channel, taken)
        if taken:
            channel.release()
        return taken > 0

    def _hold(self, channel: Channel, limit: int) -> bool:
        task, taken = self._executor.tasks[channel.task], 0
        began, has_room = self._executor.runtime.now(), self._has_room(task)
        while has_room and taken < limit and channel.waiting():
            tup, taken = channel.take(), taken + 1
            try:
                is_held = task.state.hold(tup)
            except StateError:
                is_held = False
            if is_held:
                task.log_ack(tup)  # It is counted when the bolt gets it.
                channel.processed += 1
            else:
                self._start(task, None, partial(self._turn_away, channel=channel, tup=tup))
                has_room = self._has_room(task)
        if taken:
            channel.note_work(taken, self._executor.runtime.now() - began)
            channel.release()
        return taken > 0

    async def _turn_away(self, call: Call, channel: Channel, tup: Tuple) -> None:
        task: Any = call.task
        task.begin(tup)
        await _Refusal(self._executor, task).run(call, [tup])
        channel.processed += 1

    async def _give_out(self, call: Call, key: Any, at: float) -> None:
        """`key` is a slot here: the bolt's key, and the tuples' time."""
        task: Any = call.task
        task.state.before_call(key[0])
        await self._process_held(call, task, task.state.release(key))

    async def _process_held(self, call: Call, task: Any, tups: list[Tuple]) -> None:
        for tup in tups:
            if not self._executor.stopping:
                task.begin(tup)
                await self._attempts[task].run(call, [tup])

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
                task.state.end_input()
            done = 0
            while done < TURN_TUPLES and self._has_room(task):
                if (due := task.state.next_due(executor.flushing)) is None:
                    break
                done += self._start_due(task, due)
            if self._seconds_to_early(task) <= 0 and self._has_room(task):
                executor.attend_to(task, "process_early", task.state.windows.show_early)

    def _start_due(self, task: Any, due: Due) -> int:
        """Deal with the first entries of a queue, and say how many."""
        queue = task.state.queues[due]
        if due is Due.WINDOW:
            size, close = queue.size, partial(task.state.windows.close_next, TURN_TUPLES)
            self._executor.attend_to(task, "process_window", close)
            return max(1, int(size - queue.size))
        key, at = queue.pop()
        if self._executor.is_async:
            self._start(task, key, partial(self._handlers[due], key=key, at=at))
        elif due is Due.EXPIRY:
            task.state.expire(key)
        else:  # On a thread, no call has to queue for its key.
            self._invoker.start(task, task.component.main_method, self._handlers[due], key, at)
        return 1

    async def _fire(self, call: Call, key: Any, at: float) -> None:
        task = call.task
        task.state.before_call(key)
        try:
            if task.state.take_timer(key, at):
                await self._invoker.finish(call, task.instance.process_timer(key, at))
        except Exception as error:  # The timer's work would be lost, so the attempt must fail.
            self._executor.report(task, "process_timer", error, vital=True)

    async def _expire(self, call: Call, key: Any, at: float) -> None:
        call.task.state.expire(key)

    def _seconds_to_early(self, task: Any) -> float:
        if task.state.windows is None or self._executor.flushing:
            return inf
        return float(task.state.windows.early_at - self._executor.runtime.now())

    def has_waiting(self) -> bool:
        """A checkpoint comes after what the watermark made due, and `end_of_input` after all."""
        states = [task.state for task in self._tasks if task.state is not None]
        if self._executor.input_ended:
            return not all(one.has_ended and one.seconds_to_wait(True) > 0 for one in states)
        return any(state.is_behind() for state in states)

    def run_timers(self) -> float:
        executor = self._executor
        if executor.input_ended and not all(task.state.has_ended for task in self._tasks):
            return inf if self._invoker.running else 0
        waits = [
            min(task.state.seconds_to_wait(executor.flushing), self._seconds_to_early(task))
            for task in self._tasks
            if self._has_room(task)
        ]
        return max(0, min(waits, default=inf))


class KeyedListOperator(KeyedOperator, ListOperator):
    """A list may hold any key, so such a bolt has one call at a time."""

    async def _process_held(self, call: Call, task: Any, tups: list[Tuple]) -> None:
        for start in range(0, len(tups), TURN_TUPLES):
            if not self._executor.stopping:
                for tup in (some := tups[start : start + TURN_TUPLES]):
                    task.begin(tup)
                await ListAttempts(self._executor, task).run(call, some)


class _Refusal(Attempts):
    """For a tuple that cannot be held. One with a bad time or key fails as `process` would."""

    def _call_bolt(self, tups: list[Tuple]) -> None:
        if not self._task.state.hold(tups[0]):
            self._task.state.turn_away(tups[0])

    def _succeed(self, tups: list[Tuple]) -> None:
        self._task.ack(tups[0])


KEYED_OPERATORS = {"process": KeyedOperator, "process_many": KeyedListOperator}
