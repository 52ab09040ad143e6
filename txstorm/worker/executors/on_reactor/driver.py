"""Drives an async executor on the reactor, as `ExecutorThread` drives any other."""

from math import inf
from traceback import StackSummary
from typing import Any

from txstorm.worker import clock as pause
from txstorm.worker.executors.on_reactor.calls import Call
from txstorm.worker.executors.on_reactor.executor import AsyncExecutor
from txstorm.worker.waker import Waker


class ReactorDriver:
    executor: AsyncExecutor

    def __init__(self, reactor: Any) -> None:
        self.waker = Waker(lambda: reactor.callFromThread(self._turn))
        self._reactor = reactor
        self._timer: Any = None
        self._started = False

    def start(self) -> None:
        self._started = True
        self._timer = self._reactor.callLater(0, self._turn)  # asyncio's loop is running by then.

    def is_alive(self) -> bool:
        return self._started and not self.executor.cleaned_up

    def progress(self) -> object:
        return next(iter(self.oldest_calls().values()), None)

    def stack(self) -> str:
        calls = self._awaited_calls()
        return stack_of(calls[0]) if calls else ""

    def oldest_calls(self) -> dict[int, Call]:
        """That of each task. There are none while a full queue holds the executor's calls back."""
        oldest: dict[int, Call] = {}
        if not self.executor.calls.holds_any:
            for call in self._awaited_calls():
                oldest.setdefault(task_of(self.executor, call), call)
        return oldest

    def _awaited_calls(self) -> list[Call]:
        """A `next_tuple` that waits for its source is only idle, until the end waits for it."""
        tasks, stopping = self.executor.tasks, self.executor.stopping
        return [
            call
            for call in list(self.executor.calls.running)  # A copy: another thread may be asking.
            if call.method != "next_tuple" or tasks[call.task.task_id].finished or stopping
        ]

    def _turn(self) -> None:
        executor = self.executor
        if not self.is_alive():
            return
        self.waker.arm()
        delay = inf
        try:
            if executor.stopping:
                executor.clean_up()
            else:
                delay = pause.POLL_INTERVAL if pause.is_paused() else executor.step()
        except Exception as error:
            executor.report(executor.tasks[min(executor.tasks)], "its executor", error, vital=True)
        if self._timer.active():
            self._timer.cancel()
        if delay == 0:
            self.waker.wake()
        elif delay < inf:
            self._timer = self._reactor.callLater(delay, self._turn)


def task_of(executor: AsyncExecutor, call: Call) -> int:
    """One call initializes all of an executor's tasks, in turn."""
    if call.method == "initialize":
        waiting = (number for number, task in executor.tasks.items() if task.instance is None)
        return next(waiting, call.task.task_id)
    return call.task.task_id


def stack_of(call: Call) -> str:
    awaited, frames = call.awaited, []
    while frame := getattr(awaited, "cr_frame", None):
        frames.append((frame, frame.f_lineno))
        awaited = awaited.cr_await
    return "".join(StackSummary.extract(frames).format()).rstrip()
