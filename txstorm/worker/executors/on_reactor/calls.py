"""An executor's coroutines in flight.

Where asyncio's loop is running each is a task, and may await Deferreds as well as futures.
Elsewhere Twisted runs them, and they may await only Deferreds.
"""

import asyncio
import inspect
from collections.abc import Awaitable, Callable, Generator
from contextlib import suppress
from contextvars import Context
from types import coroutine
from typing import Any

from twisted.internet import defer
from twisted.internet.defer import Deferred
from twisted.internet.task import deferLater
from twisted.python.failure import Failure

from txstorm.worker.channels.channel import WorkerStopped
from txstorm.worker.executors.executor import Executor
from txstorm.worker.tasks.task import Task

_Steps = Generator[Any, Any, Any]

# What asyncio says when it is mixed wrongly with Twisted, and what to do about it.
_ADVICE = {
    "no running event loop": "asyncio needs its reactor: run `twistd --reactor=asyncio ...`",
    "bad yield: <Deferred": "In a task of its own, as under `gather` or `wait_for`, a Deferred "
    "needs `.asFuture(asyncio.get_running_loop())`",
    "await wasn't used with future": "A coroutine that Twisted runs can await asyncio only through "
    "`Deferred.fromFuture(asyncio.ensure_future(...))`",
}


class Call:
    """One run of one of a component's methods."""

    __slots__ = ("awaited", "cancelled", "handle", "method", "task")

    handle: asyncio.Task[None] | Deferred[None]

    def __init__(self, task: Task, method: str) -> None:
        self.task = task
        self.method = method
        self.awaited: Any = None  # The user's coroutine, for its stack.
        self.cancelled = False


class Calls:
    def __init__(self, executor: Executor, must_wait: Callable[[Call], bool]) -> None:
        """`must_wait` says whether a call has emitted all that it may for now."""
        self.running: dict[Call, None] = {}  # Oldest first.
        self._executor = executor
        self._must_wait = must_wait
        self._counts: dict[tuple[Task, str], int] = {}
        self._held: list[tuple[Call, Deferred[None]]] = []

    def count(self, task: Task, method: str) -> int:
        return self._counts.get((task, method), 0)

    def start(
        self, task: Task, method: str, body: Callable[..., Awaitable[None]], *arguments: object
    ) -> None:
        """Run `body(call, *arguments)`, which handles the exceptions of the user's code."""
        call = Call(task, method)
        self.running[call] = None
        self._counts[task, method] = self.count(task, method) + 1
        # The current context may be that of a call that woke the reactor, with its anchors.
        run, context = self._run(call, body, arguments), Context()
        if loop := running_loop():
            call.handle = loop.create_task(run, context=context)
        else:
            call.handle = context.run(Deferred.fromCoroutine, run)

    async def invoke(self, call: Call, *arguments: object, vital: bool = False) -> None:
        """The usual body: call the method, and report what it raises."""
        try:
            await self.finish(call, getattr(call.task.instance, call.method)(*arguments))
        except Exception as error:
            self._executor.report(call.task, call.method, error, vital)

    async def sleep(self, call: Call, seconds: float) -> None:
        await self.finish(call, deferLater(self._executor.runtime.reactor, seconds))

    def release(self) -> None:
        """Let the calls go on that were held back, if they now may."""
        held, self._held = self._held, []
        for call, gate in held:
            if gate.called:  # It was cancelled.
                continue
            if self._must_wait(call):
                self._held.append((call, gate))
            else:
                gate.callback(None)

    @property
    def holds_any(self) -> bool:
        return bool(self._held)

    def cancel(self) -> None:
        for call in [call for call in self.running if not call.cancelled]:
            call.cancelled = True
            if isinstance(call.handle, Deferred):
                call.handle.cancel()
            else:  # A task that is cancelled before its first step would never tell us of its end.
                call.handle.get_loop().call_soon(call.handle.cancel)

    async def _run(
        self, call: Call, body: Callable[..., Awaitable[None]], arguments: tuple[object, ...]
    ) -> None:
        try:
            with suppress(WorkerStopped):
                if not call.cancelled:
                    await body(call, *arguments)
        except BaseException as error:  # Such as SystemExit.
            if isinstance(error, GeneratorExit) and call.cancelled:
                raise  # It outlived its worker, and is being collected.
            self._executor.report(call.task, call.method, error, vital=True)
        del self.running[call]
        self._counts[call.task, call.method] -= 1
        self._executor.queue.waker.wake()

    async def finish(self, call: Call, result: object) -> None:
        """Wait for what one of the user's methods returned, if it is awaitable."""
        if not inspect.isawaitable(result):
            return
        call.awaited = result
        try:
            await self._pace(call, result.__await__())
        except (asyncio.CancelledError, defer.CancelledError) as error:
            if call.cancelled:
                raise WorkerStopped from None
            if isinstance(error, Exception):
                raise
            raise defer.CancelledError("what it awaited was cancelled") from error
        except RuntimeError as error:
            for complaint, advice in _ADVICE.items():
                if complaint in str(error):
                    error.add_note(advice)
            raise

    @coroutine
    def _pace(self, call: Call, steps: _Steps) -> _Steps:
        """`emit` cannot wait on the reactor, so a call that emits waits at its next `await`."""
        error: BaseException | None = None
        overdue = None
        while True:
            emitted = call.task.emitted()
            try:
                awaited = steps.send(None) if error is None else steps.throw(error)
            except StopIteration:
                return
            has_emitted, error = call.task.emitted() != emitted, None
            if overdue and overdue.cancelling():  # It is still inside the timeout that passed.
                overdue.uncancel()
                overdue.cancel()
            overdue = None
            try:
                if isinstance(awaited, Deferred):
                    yield from _wait_for(awaited)
                else:
                    yield awaited
                if has_emitted:
                    overdue = yield from self._hold(call)
            except BaseException as thrown:
                error = thrown

    def _hold(self, call: Call) -> Generator[Any, Any, asyncio.Task[Any] | None]:
        """Wait until `call` may go on. Return its task if a cancellation had to be put off.

        What it awaited has arrived, and a timeout of its own must not throw that away.
        """
        overdue = None
        while self._must_wait(call):
            gate: Deferred[None] = Deferred()
            self._held.append((call, gate))
            self._executor.queue.waker.wake()
            try:
                yield from _wait_for(gate)
                break
            except asyncio.CancelledError:
                if call.cancelled:
                    raise
                overdue = asyncio.current_task()
        return overdue


def _wait_for(awaited: Deferred[Any]) -> _Steps:
    """Raise its failure, or leave its result where the `await` that yielded it will look."""
    loop = running_loop()
    fired: Deferred[None] = Deferred(lambda _: awaited.cancel())

    def signal(result: object) -> object:
        if not fired.called:
            fired.callback(result if isinstance(result, Failure) else None)
        return None if isinstance(result, Failure) else result

    waiter = fired if loop is None else fired.asFuture(loop)
    awaited.addBoth(signal)
    yield from waiter.__await__()


def running_loop() -> asyncio.AbstractEventLoop | None:
    try:
        return asyncio.get_running_loop()
    except RuntimeError:
        return None
