"""What follows an exception in a bolt that has `retries` or `dead_letters`.

Each further attempt has one tuple, so a bad record does not take the rest of its batch along. The
steps are a coroutine, so that they are written once: the reactor runs it for an async bolt, and a
thread's executor steps it by hand.
"""

from collections.abc import Awaitable, Callable, Generator
from traceback import format_exception_only
from types import coroutine
from typing import Any

from txstorm.errors import CycleOverflow, EmitError
from txstorm.topology.specs import DEAD_LETTERS
from txstorm.topology.tuples import Tuple
from txstorm.tracebacks import format_user_error
from txstorm.worker.acking.failed_tuples import backoff
from txstorm.worker.tasks.bolt import BoltTask

MAX_TEXT = 16_000  # Characters of a dead letter's error, and of its traceback.

Again = Callable[[Tuple], Awaitable[None]]
"""Makes one more attempt at a tuple, and acks it as usual."""


def may_retry(task: BoltTask, error: Exception) -> bool:
    return task.may_retry and not isinstance(error, CycleOverflow)


@coroutine
def suspend(seconds: float) -> Generator[float, None, None]:
    """Wait, in a coroutine that a thread's executor steps."""
    yield seconds


class Retry:
    def __init__(
        self,
        executor: Any,
        task: BoltTask,
        method: str,
        again: Again,
        wait: Callable[[float], Awaitable[None]],
    ) -> None:
        self._executor = executor
        self._task = task
        self._method = method
        self._again = again
        self._wait = wait

    async def run(self, tups: list[Tuple], error: Exception) -> None:
        """See to `tups`, whose first attempt raised `error`."""
        task = self._task
        failing = [(tup, error) for tup in tups if not tup.settled]
        if not failing:  # The bolt settled them before it raised, so there is nothing to retry.
            self._executor.give_up(task, self._method, tups, error)
            return
        if len(tups) > 1 and not task.component.retries:
            self._note(failing[0][0], error)
            failing = await self._try_each(failing)  # To find the ones at fault.
        for doublings in range(task.component.retries):
            if failing:
                self._note(*failing[0])
                await self._wait(backoff(type(task.instance).backoff_secs, doublings))
                failing = await self._try_each(failing)
        for tup, last_error in failing:
            self._conclude(tup, last_error)

    async def _try_each(
        self, failing: list[tuple[Tuple, Exception]]
    ) -> list[tuple[Tuple, Exception]]:
        still_failing = []
        for tup, _ in failing:
            if tup.settled or self._executor.stopping:
                continue
            self._task.retried += 1
            self._task.restore(tup)
            try:
                await self._again(tup)
            except Exception as error:
                if tup.settled or not may_retry(self._task, error):
                    self._executor.give_up(self._task, self._method, [tup], error)
                else:
                    still_failing.append((tup, error))
        return still_failing

    def _conclude(self, tup: Tuple, error: Exception) -> None:
        task = self._task
        if not task.component.has_dead_letters:
            self._executor.give_up(task, self._method, [tup], error)
            return
        summary = "".join(format_exception_only(error)).strip()[:MAX_TEXT]
        letter = [
            tup.component,
            tup.stream,
            tup.original,
            summary,
            format_user_error(error)[-MAX_TEXT:],
        ]
        try:
            task.emit(letter, DEAD_LETTERS, [tup], None, False)
        except EmitError as refusal:
            error.add_note(f"It cannot be a dead letter: {refusal}")
            self._executor.give_up(task, self._method, [tup], error)
        else:
            self._note(tup, error)
            task.dead_lettered += 1
            task.ack(tup)

    def _note(self, tup: Tuple, error: Exception) -> None:
        """Report an exception that is no reason to end the worker, or to doubt the result."""
        task, errors = self._task, self._executor.runtime.errors
        errors.report(task.component.name, task.task_id, self._method, error, tup, False)
