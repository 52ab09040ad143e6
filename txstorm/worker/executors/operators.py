"""Operators: how a bolt's input is turned into calls of the bolt.

The executor's gate offers its operator a channel, and the operator takes one turn's tuples from
that channel. So choosing an operator costs one call for each turn, and nothing for each tuple.
"""

from collections.abc import Hashable
from math import inf
from typing import TYPE_CHECKING, Any

from txstorm.topology.tuples import Tuple
from txstorm.worker.channels.channel import Channel
from txstorm.worker.executors.executor import Executor
from txstorm.worker.executors.invoker import Call
from txstorm.worker.executors.retries import Attempts
from txstorm.worker.tasks.bolt import BoltTask

if TYPE_CHECKING:
    from txstorm.worker.tasks.batching import Batch, BatchingTask

# A call for a list may have a fixed cost, such as a round trip. If its channel held less work than
# that, the lists would never grow. So the channel holds ten times the usual work: a second's.
_LIST_PACE = 0.1


class TupleOperator:
    """Calls `process` for each tuple."""

    def __init__(self, executor: Executor) -> None:
        self._executor = executor
        self._invoker = executor.invoker
        self._attempts = {task: Attempts(executor, task) for task in executor.tasks.values()}
        self._behind_since: dict[Channel, float] = {}
        if executor.is_async:
            from txstorm.worker.executors.on_reactor.turn import Turn

            self._make_turn = Turn
            self._turns: dict[Channel, Turn] = {}
            self._needs_tasks = True

    def take(self, channel: Channel, limit: int) -> bool:
        """Take at most `limit` tuples from `channel`, and say whether any were taken."""
        if not self._executor.is_async:
            return self._executor.drain(channel, limit)
        task = self._executor.tasks[channel.task]
        if channel in self._turns:
            return False  # Its tasks have yet to run.
        if not self._invoker.may_start(task, "process"):
            self._pace(channel, 0)
            return False
        places = task.component.concurrency - self._invoker.count(task, "process")
        tasks = min(places, limit, channel.waiting()) if self._needs_tasks else 1
        self._turns[channel] = self._make_turn(self._executor, channel, limit, tasks)
        for _ in range(tasks):
            self._invoker.start(task, "process", self._take_turn, task, channel)
        return True

    async def _take_turn(self, call: Call, task: BoltTask, channel: Channel) -> None:
        turn = self._turns[channel]
        begun = turn.run(call)
        if not turn.unstarted:
            del self._turns[channel]
            self._needs_tasks = turn.needs_tasks
            self._pace(channel, turn.taken)
            channel.release()
            self._executor.queue.waker.wake()
        if begun is not None:
            await self._attempts[task].run(call, [begun.tup], begun)
            channel.processed += 1

    async def _process(self, call: Call, task: BoltTask, channel: Channel, tup: Tuple) -> None:
        task.begin(tup)
        await self._attempts[task].run(call, [tup])
        channel.processed += 1

    def _pace(self, channel: Channel, taken: int, scale: float = 1) -> None:
        """Async calls overlap, so the channel is paced by the time for which tuples must wait."""
        now = self._executor.runtime.now()
        channel.note_work(taken, scale * (now - self._behind_since.pop(channel, now)))
        if channel.waiting():
            self._behind_since[channel] = now

    def on_execute_error(self, task: BoltTask, tup: Tuple, error: Exception) -> None:
        """`process` has raised inside `Executor.drain`, which makes a first attempt by itself."""
        attempts = self._attempts[task]
        if attempts.may_retry(error):
            self._executor.suspended = True
            self._invoker.start(task, "process", attempts.recover, [tup], error)
        else:
            attempts.give_up([tup], error)

    def start_waiting(self) -> None:
        """Start the calls that had to wait for room. This comes before each step's input."""

    def has_waiting(self) -> bool:
        return False

    def run_timers(self) -> float:
        """Do what is due, after each step's input. Return the seconds until more will be."""
        return inf


class ListOperator(TupleOperator):
    """Calls `process_many` with whatever waits in a channel."""

    def __init__(self, executor: Executor) -> None:
        super().__init__(executor)
        self._bytes_in_calls = dict.fromkeys(executor.tasks.values(), 0)

    def take(self, channel: Channel, limit: int) -> bool:
        executor = self._executor
        task, began, taken = executor.tasks[channel.task], executor.runtime.now(), 0
        has_room = self._bytes_in_calls[task] < task.component.settings.queue_bytes
        if has_room and self._invoker.may_start(task, "process_many"):
            tups, nbytes = task.take_list(channel, limit)
            taken = len(tups)
            self._bytes_in_calls[task] += nbytes
            channel.release()  # The next list gathers during this call.
            self._invoker.start(task, "process_many", self._process_list, channel, tups, nbytes)
        if executor.is_async:
            self._pace(channel, taken, _LIST_PACE)
        else:
            channel.note_work(taken, _LIST_PACE * (executor.runtime.now() - began))
        return taken > 0

    async def _process_list(
        self, call: Call, channel: Channel, tups: list[Tuple], nbytes: int
    ) -> None:
        task = self._executor.tasks[channel.task]
        await ListAttempts(self._executor, task).run(call, tups)
        self._bytes_in_calls[task] -= nbytes
        channel.processed += len(tups)


class ListAttempts(Attempts):
    method = "process_many"
    _task: Any  # A `ListTask`, which only a worker that has one imports.

    def _call_bolt(self, tups: list[Tuple]) -> object:
        return self._task.instance.process_many(list(tups))

    def _succeed(self, tups: list[Tuple]) -> None:
        self._task.end_list(tups)


class BatchingOperator(TupleOperator):
    """`process` only sorts tuples into batches. Calls `process_batch` for each closed batch."""

    def __init__(self, executor: Executor) -> None:
        super().__init__(executor)
        self._tasks: list[BatchingTask] = list(executor.tasks.values())
        for task in self._tasks:
            task.on_close = self._start_batches

    def take(self, channel: Channel, limit: int) -> bool:
        executor = self._executor
        is_behind = executor.is_async and executor.tasks[channel.task].is_behind()
        worked = not is_behind and executor.drain(channel, limit)
        if executor.is_async:
            self._pace(channel, 0)
        return worked

    def start_waiting(self) -> None:
        for task in self._tasks:
            self._start_batches(task)

    def has_waiting(self) -> bool:
        return any(task.waiting for task in self._tasks)

    def run_timers(self) -> float:
        now = self._executor.runtime.now
        for task in self._tasks:
            if now() >= task.due_at and not self._executor.stopping:
                task.close_batches()
        return max(0, min([task.due_at for task in self._tasks]) - now())

    def _start_batches(self, task: "BatchingTask") -> None:
        while task.waiting and self._invoker.may_start(task, "process_batch"):
            batch = task.waiting.popleft()
            self._invoker.start(task, "process_batch", self._process_batch, task, batch)

    async def _process_batch(self, call: Call, task: "BatchingTask", batch: "Batch") -> None:
        await _BatchAttempts(self._executor, task, batch.key).run(call, batch.tups)
        task.note_processed(batch)


class _BatchAttempts(Attempts):
    method = "process_batch"
    _task: "BatchingTask"

    def __init__(self, executor: Executor, task: "BatchingTask", key: Hashable) -> None:
        super().__init__(executor, task)
        self._key = key

    def _call_bolt(self, tups: list[Tuple]) -> object:
        return self._task.instance.process_batch(self._key, list(tups))

    def _succeed(self, tups: list[Tuple]) -> None:
        self._task.ack_batch(tups)


OPERATORS = {
    "process": TupleOperator,
    "process_many": ListOperator,
    "process_batch": BatchingOperator,
}
"""By the bolt's main method."""
