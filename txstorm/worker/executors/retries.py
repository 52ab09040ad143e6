"""A bolt's attempts at its input: the first, any retries, and then a dead letter or a failure.

Each retry has one tuple, so a bad record does not take the rest of its list along. The steps are
coroutines, which either invoker can run. On a thread a retry holds up all later input, which keeps
the tuples in order. On the reactor a retry keeps its call's place, and holds up no other call.
"""

from traceback import format_exception_only
from typing import Any

from txstorm.errors import ConnectorError, CycleOverflow, EmitError, StoreError
from txstorm.topology.specs import DEAD_LETTERS
from txstorm.topology.tuples import Tuple
from txstorm.tracebacks import format_user_error
from txstorm.worker.acking.failed_tuples import backoff
from txstorm.worker.executors.executor import Executor
from txstorm.worker.executors.invoker import Call
from txstorm.worker.tasks.attempt import Attempt
from txstorm.worker.tasks.bolt import BoltTask

MAX_TEXT = 16_000  # Characters of a dead letter's error, and of its traceback.

_Failing = list[tuple[Tuple, Exception]]


class Attempts:
    """Attempts at `process`. For another method, override `_call_bolt` and `_succeed`."""

    method = "process"

    def __init__(self, executor: Executor, task: BoltTask) -> None:
        self._executor = executor
        self._task = task

    def _call_bolt(self, tups: list[Tuple]) -> object:
        return self._task.process(tups[0])

    def _succeed(self, tups: list[Tuple]) -> None:
        self._task.end(tups[0], 1)

    async def attempt(self, call: Call, tups: list[Tuple], begun: Any = None) -> Exception | None:
        """Make one attempt at `tups`, or finish one that a `Turn` has `begun`.

        After a first attempt, pass any exception to `recover`.
        """
        try:
            with begun or Attempt(self._task, tups):
                await self._executor.invoker.finish(call, begun or self._call_bolt(tups))
            self._succeed(tups)
        except Exception as error:
            return error
        return None

    async def run(self, call: Call, tups: list[Tuple], begun: Any = None) -> None:
        """Make the first attempt at `tups`, and any others."""
        if (error := await self.attempt(call, tups, begun)) is not None:
            await self.recover(call, tups, error)

    def may_retry(self, error: Exception) -> bool:
        """These errors are no fault of the tuple's, so it must not become a dead letter."""
        is_ours = isinstance(error, CycleOverflow | ConnectorError | StoreError)
        return self._task.may_retry and not is_ours

    def give_up(self, tups: list[Tuple], error: Exception) -> None:
        """Report what the last attempt at `tups` raised, and fail them."""
        task = self._task
        culprit = next((tup for tup in tups if not tup.settled), tups[0])
        self._executor.report(task, self.method, error, tup=culprit)
        for tup in tups:
            if not task.instance.auto_fail:
                task.keep(tup)
            elif not self._executor.stopping:
                task.fail(tup)

    async def recover(self, call: Call, tups: list[Tuple], error: Exception) -> None:
        """Retry or give up `tups`, whose first attempt raised `error`."""
        task = self._task
        failing = [(tup, error) for tup in tups if not tup.settled]
        # A bolt that settled its tuples before it raised has left nothing to retry.
        if not failing or not self.may_retry(error):
            self.give_up(tups, error)
            return
        if len(tups) > 1 and not task.component.retries:
            self._note(failing[0][0], error)
            failing = await self._try_each(call, failing)  # To find the ones at fault.
        for doublings in range(task.component.retries):
            if failing:
                self._note(*failing[0])
                seconds = backoff(type(task.instance).backoff_secs, doublings)
                await self._executor.invoker.sleep(call, seconds)
                failing = await self._try_each(call, failing)
        for tup, last_error in failing:
            self._conclude(tup, last_error)

    async def _try_each(self, call: Call, failing: _Failing) -> _Failing:
        still_failing = []
        for tup, _ in failing:
            if tup.settled or self._executor.stopping:
                continue
            self._task.retried += 1
            self._task.restore(tup)
            if (error := await self.attempt(call, [tup])) is None:
                continue
            if tup.settled or not self.may_retry(error):
                self.give_up([tup], error)
            else:
                still_failing.append((tup, error))
        return still_failing

    def _conclude(self, tup: Tuple, error: Exception) -> None:
        task = self._task
        if not task.component.has_dead_letters:
            self.give_up([tup], error)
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
            self.give_up([tup], error)
        else:
            self._note(tup, error)
            task.dead_lettered += 1
            task.ack(tup)

    def _note(self, tup: Tuple, error: Exception) -> None:
        """Report an exception that is no reason to end the worker, or to doubt the result."""
        task, errors = self._task, self._executor.runtime.errors
        errors.report(task.component.name, task.task_id, self.method, error, tup, False)
