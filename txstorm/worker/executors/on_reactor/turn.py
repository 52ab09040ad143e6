"""Calls an `async def process` for one turn's tuples, with no task for a call that never waits.

An asyncio task costs many times what a short call does. But a call needs one from its first line,
for `asyncio.timeout` and `current_task`. So a task takes tuples one after another, and steps each
call by hand. The first call that waits keeps the task, and the next tuple goes to another.

Calls that share a task must leave nothing in it for each other. So the task takes no more tuples
after a call that has set a context variable, has cancelled the task, or has kept hold of it: as a
key for its own data, say, or to cancel it later.
"""

from contextvars import copy_context
from inspect import isawaitable
from sys import getrefcount
from types import CoroutineType
from typing import Any
from weakref import getweakrefcount

from txstorm.worker.channels.channel import Channel
from txstorm.worker.executors.executor import Executor
from txstorm.worker.tasks.attempt import Attempt

_RETURNED = object()


class Turn:
    """Tuples stay in the channel until a task is ready for them, so their calls start in order."""

    def __init__(self, executor: Executor, channel: Channel, limit: int, tasks: int) -> None:
        self.taken = 0
        self.unstarted = tasks
        self.needs_tasks = False
        """Whether the last call kept its task to itself."""
        self._executor = executor
        self._channel = channel
        self._task = executor.tasks[channel.task]
        self._outbound = [each for each in self._task.outbound_channels if not each.in_cycle]
        self._limit = limit
        self._began = executor.runtime.now()

    def run(self, call: Any) -> "Begun | None":
        """Make calls in the current task. Return the one that waits or raises, if any does."""
        self.unstarted -= 1
        task, channel, handle = self._task, self._channel, getattr(call, "handle", None)
        claims = _count_claims(handle)
        tup: Any = None
        while self._may_take():
            tup = channel.take(tup)
            self.taken += 1
            self.needs_tasks = True
            task.begin(tup)
            if (begun := self._call(call, tup)) is not None:
                return begun
            channel.processed += 1
            if len(copy_context()) or _count_claims(handle) != claims:
                break
            self.needs_tasks = False
            if self._executor._turn_is_over(self.taken, self._began):
                self._limit = 0
        return None

    def _may_take(self) -> bool:
        for channel in self._outbound:
            if channel.is_full():
                return False
        has_input = self.taken < self._limit and self._channel.waiting() > 0
        return has_input and not self._executor.stopping

    def _call(self, call: Any, tup: Any) -> "Begun | None":
        attempt: Any = None
        if tup.root or self._task.may_retry:  # Otherwise no emit is anchored or held.
            attempt = Attempt(self._task, [tup])
            attempt.open()
        try:
            result: Any = self._task.process(tup)
            call.awaited = result if type(result) is CoroutineType else _wait_for(result)
            steps = call.awaited.__await__()
            awaited = next(steps, _RETURNED)
            if awaited is not _RETURNED:
                return Begun(tup, attempt, steps, awaited, None)
            if attempt is not None:
                ended, attempt = attempt, None
                ended.close(None)
            self._task.end(tup, 1)
        except BaseException as error:
            return Begun(tup, attempt, None, None, error)
        return None


def _count_claims(handle: Any) -> int:
    """The references to an asyncio task, its callbacks, and the requests to cancel it."""
    if handle is None:  # Twisted runs the calls, and they cannot find their Deferred.
        return 0
    references: int = getrefcount(handle)
    weak_references: int = getweakrefcount(handle)
    cancellations: int = handle.cancelling()
    return references + weak_references + cancellations + len(handle._callbacks or ())


class Begun:
    """The rest of a call, which stands for both its `Attempt` and what `process` returned.

    Its first step repeats the outcome of the step that the call has made.
    """

    def __init__(
        self, tup: Any, attempt: Any, steps: Any, awaited: object, error: BaseException | None
    ) -> None:
        self.tup = tup
        self._attempt = attempt
        self._steps = steps
        self._awaited = awaited
        self._error = error
        self._is_first = True

    def __enter__(self) -> None:
        pass

    def __exit__(self, error_type: object, error: object, traceback: object) -> None:
        if self._attempt is not None:
            self._attempt.close(error)

    def send(self, value: None) -> object:
        if not self._is_first:
            return self._steps.send(value)
        awaited, error = self._awaited, self._error
        self._is_first, self._awaited, self._error = False, None, None
        if error is not None:
            raise error
        return awaited

    def throw(self, error: BaseException) -> object:
        return self._steps.throw(error)


async def _wait_for(result: object) -> None:
    if isawaitable(result):
        await result
