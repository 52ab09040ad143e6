"""The invoker of an async component, which keeps its calls in flight on the reactor.

Where asyncio's loop is running, each call runs in an asyncio task, and may await Deferreds as well
as futures. Elsewhere Twisted runs the calls, and they may await only Deferreds.

On a thread, `emit` waits for room in a full channel. On the reactor it cannot, so it overfills the
channel. To bound that, the invoker steps the component's coroutine itself, and holds a call that
has emitted at its next `await`, until there is room again.
"""

import asyncio
import inspect
from collections.abc import Generator
from contextlib import suppress
from contextvars import Context
from math import inf
from types import coroutine
from typing import Any

from twisted.internet import defer
from twisted.internet.defer import Deferred
from twisted.internet.task import deferLater
from twisted.python.failure import Failure

from txstorm.worker.channels.channel import WorkerStopped
from txstorm.worker.executors.executor import Executor
from txstorm.worker.executors.invoker import Body, Call, Invoker
from txstorm.worker.executors.on_reactor.turn import Begun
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


class ReactorInvoker(Invoker):
    """Wakes its executor as each call ends."""

    def __init__(self, executor: Executor) -> None:
        super().__init__(executor)
        self._counts: dict[tuple[Task, str], int] = {}
        self.held: list[tuple[Call, Deferred[None]]] = []

    def count(self, task: Task, method: str) -> int:
        return self._counts.get((task, method), 0)

    def may_start(self, task: Task, method: str) -> bool:
        has_place = self.count(task, method) < task.component.concurrency
        return has_place and not self._executor.stopping and not self.is_backed_up(task)

    def is_backed_up(self, task: Task) -> bool:
        """Whether a channel that `task` emits into is full. If so, room wakes the executor."""
        waker = self._executor.queue.waker
        return any(channel.wake_at_room(waker) for channel in task.outbound_channels)

    def must_hold(self, call: Call) -> bool:
        """Whether `call` has emitted all that it may for now."""
        return self.is_backed_up(call.task)

    def start(self, task: Task, method: str, body: Body, *arguments: object) -> None:
        call = Call(task, method)
        self.running[call] = None
        self._counts[task, method] = self.count(task, method) + 1
        # The current context may be that of a call that woke the reactor, with its anchors.
        run, context = self._run(call, body, arguments), Context()
        if loop := running_loop():
            call.handle = loop.create_task(run, context=context)
        else:
            call.handle = context.run(Deferred.fromCoroutine, run)

    async def sleep(self, call: Call, seconds: float) -> None:
        await self.finish(call, deferLater(self._executor.runtime.reactor, seconds))

    def resume(self) -> float:
        """Only the retry of a batching bolt's `process` suspends an async executor."""
        self._executor.suspended = any(call.method == "process" for call in self.running)
        return inf if self._executor.suspended else 0

    def release(self) -> None:
        """Let each held call go on, if there is now room."""
        held, self.held = self.held, []
        for call, gate in held:
            if gate.called:  # The call was cancelled.
                continue
            if self.must_hold(call):
                self.held.append((call, gate))
            else:
                gate.callback(None)

    def cancel(self) -> None:
        for call in [call for call in self.running if not call.cancelled]:
            call.cancelled = True
            if isinstance(call.handle, Deferred):
                call.handle.cancel()
            else:  # A task that is cancelled before its first step would never tell us of its end.
                call.handle.get_loop().call_soon(call.handle.cancel)

    async def _run(self, call: Call, body: Body, arguments: tuple[object, ...]) -> None:
        try:
            with suppress(WorkerStopped):
                if not call.cancelled:
                    await body(call, *arguments)
        except BaseException as error:  # Such as SystemExit.
            if isinstance(error, GeneratorExit) and call.cancelled:
                raise  # The call outlived its worker, and is being collected.
            self._executor.report(call.task, call.method, error, vital=True)
        del self.running[call]
        self._counts[call.task, call.method] -= 1
        self._executor.queue.waker.wake()

    async def finish(self, call: Call, result: object) -> None:
        """Wait for what the component's method returned, if it is awaitable."""
        steps: Any = result
        if isinstance(result, Begun):  # There was room before its first step.
            has_emitted = self.is_backed_up(call.task)
        elif inspect.isawaitable(result):
            call.awaited, steps, has_emitted = result, result.__await__(), False
        else:
            return
        try:
            await self._pace(call, steps, has_emitted)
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
    def _pace(self, call: Call, steps: _Steps, has_emitted: bool) -> _Steps:
        """`emit` cannot wait on the reactor, so a call that emits waits at its next `await`."""
        error: BaseException | None = None
        overdue = None
        while True:
            emitted = call.task.emitted()
            try:
                awaited = steps.send(None) if error is None else steps.throw(error)
            except StopIteration:
                return
            has_emitted, error = has_emitted or call.task.emitted() != emitted, None
            if overdue and overdue.cancelling():  # The call is still inside the expired timeout.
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
            has_emitted = False

    def _hold(self, call: Call) -> Generator[Any, Any, asyncio.Task[Any] | None]:
        """Wait until `call` may go on. Return its asyncio task if a cancellation was put off.

        The call's result has arrived, so a timeout that the component set must not discard it.
        """
        overdue = None
        while self.must_hold(call):
            gate: Deferred[None] = Deferred()
            self.held.append((call, gate))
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
    """Wait for `awaited`. Raise a failure, but leave a result in it for the component's `await`."""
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
