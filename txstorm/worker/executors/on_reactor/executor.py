"""What the executors of async spouts and async bolts share."""

import asyncio
from functools import partial
from math import inf
from typing import Any

from txstorm.errors import EmitError
from txstorm.worker.executors.executor import Executor
from txstorm.worker.executors.on_reactor.calls import Call, Calls, running_loop
from txstorm.worker.tasks.task import Task


class AsyncExecutor(Executor):
    """Starts each call where a thread's executor would make it. Its waker rings as each ends."""

    calls: Calls
    cleaned_up = False
    _initializing = False

    def is_backed_up(self, task: Task) -> bool:
        """Whether a channel that `task` emits into is full. If so, room in it will wake us."""
        return any(channel.wake_at_room(self.queue.waker) for channel in task.outbound_channels)

    def initialize(self) -> None:
        if not self._initializing:
            self._initializing = True
            if (loop := running_loop()) and loop.get_exception_handler() is None:
                loop.set_exception_handler(self._on_loop_error)
            self.calls.start(self.tasks[min(self.tasks)], "initialize", self._initialize)

    def _on_loop_error(self, loop: asyncio.AbstractEventLoop, context: dict[str, Any]) -> None:
        """A task or a callback that raises ends the worker, as a thread does."""
        error = context.get("exception")
        ran_code = "handle" in context or isinstance(context.get("future"), asyncio.Task)
        too_late = self.stopping and isinstance(error, EmitError)
        if ran_code and isinstance(error, Exception) and not too_late:
            summary = f"an asyncio task or callback raised {type(error).__name__}"
            self.runtime.errors.report_stray(summary, error)
        else:
            loop.default_exception_handler(context)

    async def _initialize(self, call: Call) -> None:
        for task in self.tasks.values():
            try:
                instance = task.make_instance()
                await self.calls.finish(call, instance.initialize(*task.surroundings()))
                task.use_instance(instance)
            except Exception as error:
                self.report(task, "initialize", error, vital=True)
                return
        self.note_initialized()

    def call(self, task: Task, method: str, *arguments: object, vital: bool = False) -> None:
        self.calls.start(task, method, partial(self.calls.invoke, vital=vital), *arguments)

    def step(self) -> float:
        self.calls.release()
        if not self.initialized and self._initializing:
            return inf
        return super().step()

    def clean_up(self) -> None:
        """Call this until it is `cleaned_up`: cancelled calls end first, and then `cleanup`."""
        instances = [task for task in self.tasks.values() if task.instance is not None]
        if not all(task.closed for task in self.tasks.values()):
            self.calls.cancel()
            if self.calls.running:
                return
            for task in self.tasks.values():
                task.close()
            for task in instances:
                self.call(task, "cleanup", vital=True)
        if not self.calls.running:
            for task in instances:
                task.discard_instance()
            self.cleaned_up = True
