"""Invokers: how an executor calls its component.

A plain component is called at once, on its executor's thread. An `async def` component's calls
are started on the reactor, and overlap. So that initializing, retrying and cleaning up are written
once for both kinds, each is a coroutine (a "body") that is given to `Invoker.start`, and that
passes whatever the component returns to `Invoker.finish`.

`Invoker` steps a body by hand, so the body runs straight through unless it sleeps. While a body
sleeps, the whole executor is suspended. `ReactorInvoker`, in `on_reactor`, gives the body to the
event loop instead.
"""

from collections.abc import Callable, Coroutine, Generator
from traceback import StackSummary
from types import coroutine
from typing import Any

from txstorm.worker.acking.failed_tuples import being_handled
from txstorm.worker.acking.pending import Pending
from txstorm.worker.monitoring.errors import refuse_awaitable
from txstorm.worker.tasks.spout import SpoutTask
from txstorm.worker.tasks.task import Task

Body = Callable[..., Coroutine[Any, Any, None]]


class Call:
    """One call of one of a component's methods, with any retries."""

    __slots__ = ("awaited", "cancelled", "handle", "method", "task", "task_id")

    handle: Any  # What runs the body: an asyncio task, a Deferred, or the bare coroutine.

    def __init__(self, task: Task, method: str) -> None:
        self.task = task
        self.task_id = task.task_id  # Differs only while one call initializes each task in turn.
        self.method = method
        self.awaited: Any = None  # The component's coroutine.
        self.cancelled = False

    def stack(self) -> str:
        """Where the component's coroutine is waiting."""
        awaited, frames = self.awaited, []
        while frame := getattr(awaited, "cr_frame", None):
            frames.append((frame, frame.f_lineno))
            awaited = awaited.cr_await
        return "".join(StackSummary.extract(frames).format()).rstrip()


class Invoker:
    """Calls the component at once, on the executor's thread."""

    def __init__(self, executor: Any) -> None:
        self.running: dict[Call, None] = {}
        """The calls that have outlasted their `start`, oldest first."""
        self._executor = executor
        self._is_initializing = False
        self._resume_at = 0.0

    def may_start(self, task: Task, method: str) -> bool:
        """Whether there is room for another call that takes input."""
        return not (self._executor.stopping or self._executor.suspended)

    def start(self, task: Task, method: str, body: Body, *arguments: object) -> None:
        """Run `body(call, *arguments)`, which must handle the component's exceptions."""
        call = Call(task, method)
        call.handle = body(call, *arguments)
        self._advance(call)

    async def finish(self, call: Call, result: object) -> None:
        """Deal with what the component's method returned. Only the reactor can wait for it."""
        refuse_awaitable(result, call.method)

    async def sleep(self, call: Call, seconds: float) -> None:
        await _suspend(seconds)

    def resume(self) -> float:
        """Step a suspended executor, and return how many seconds may pass until the next step."""
        now = self._executor.runtime.now
        if self.running and now() >= self._resume_at:
            self._advance(next(iter(self.running)))
        self._executor.suspended = bool(self.running)
        return max(0.0, float(self._resume_at - now()))

    def _advance(self, call: Call) -> None:
        self._executor.current_task = call.task
        try:
            self._resume_at = call.handle.send(None) + self._executor.runtime.now()
        except StopIteration:
            self.running.pop(call, None)
        else:
            self.running[call] = None
            self._executor.suspended = True

    def cancel(self) -> None:
        while self.running:
            self.running.popitem()[0].handle.close()

    def count(self, task: Task, method: str) -> int:
        return sum(call.task is task and call.method == method for call in self.running)

    async def invoke(self, call: Call, arguments: tuple[object, ...], vital: bool = False) -> None:
        """The usual body: call the method, and report what it raises."""
        try:
            await self.finish(call, getattr(call.task.instance, call.method)(*arguments))
        except Exception as error:
            self._executor.report(call.task, call.method, error, vital)

    async def invoke_for_failure(self, call: Call, task: SpoutTask, entry: Pending) -> None:
        """The body of a spout's `fail` or `give_up`, inside which an emit may replay `entry`."""
        outer = being_handled.get()
        being_handled.set(entry)
        try:
            if call.method == "fail":
                await self.invoke(call, (entry.tup_id,))
            else:
                values = entry.route.stream.values_type(*entry.values)
                await self.invoke(call, (entry.tup_id, values))
                task.failures.abandon(entry)
        finally:
            being_handled.set(outer)  # Not `reset`: an abandoned call ends in another context.

    def initialize(self) -> None:
        """Start to make and initialize each task's component, unless that has started already."""
        if not self._is_initializing:
            self._is_initializing = True
            tasks = self._executor.tasks
            self.start(tasks[min(tasks)], "initialize", self._initialize)

    async def _initialize(self, call: Call) -> None:
        executor = self._executor
        for call.task_id, task in executor.tasks.items():
            executor.current_task = task
            try:
                instance = task.make_instance()
                await self.finish(call, instance.initialize(*task.surroundings()))
                task.use_instance(instance)
            except Exception as error:
                executor.report(task, "initialize", error, vital=True)
                return
        executor.current_task = None
        executor.note_initialized()

    def clean_up(self) -> bool:
        """Cancel the running calls, and once they have ended, call each `cleanup`.

        Return whether all of that is over. If not, call this again when a call has ended.
        """
        tasks = [task for task in self._executor.tasks.values() if not task.closed]
        if tasks:
            self.cancel()
        for task in () if self.running else tasks:
            task.close()
            if task.instance is not None:
                self.start(task, "cleanup", self._clean_up)
        return not self.running

    async def _clean_up(self, call: Call) -> None:
        if call.task.state is not None:
            self._executor.attend_to(call.task, "cleanup", call.task.state.close)
        await self.invoke(call, (), vital=True)
        call.task.discard_instance()


@coroutine
def _suspend(seconds: float) -> Generator[float, None, None]:
    yield seconds
