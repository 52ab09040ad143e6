"""Drives an async executor on the reactor, as `ExecutorThread` drives any other."""

from math import inf
from traceback import StackSummary
from typing import Any

from txstorm.worker import pause
from txstorm.worker.lanes import Doorbell
from txstorm.worker.on_reactor.calls import Call
from txstorm.worker.on_reactor.executor import AsyncExecutor


class ReactorDriver:
    executor: AsyncExecutor

    def __init__(self, reactor: Any) -> None:
        self.bell = Doorbell(lambda: reactor.callFromThread(self._turn))
        self._reactor = reactor
        self._timer: Any = None
        self._started = False

    def start(self) -> None:
        self._started = True
        self._timer = self._reactor.callLater(0, self._turn)  # asyncio's loop is running by then.

    def is_alive(self) -> bool:
        return self._started and not self.executor.cleaned_up

    def progress(self) -> object:
        return None if self.executor.calls.holds_any else self._oldest_call()

    def stack(self) -> str:
        call, frames = self._oldest_call(), []
        awaited = call and call.awaited
        while frame := getattr(awaited, "cr_frame", None):
            frames.append((frame, frame.f_lineno))
            awaited = awaited.cr_await  # type: ignore[union-attr]
        return "".join(StackSummary.extract(frames).format()).rstrip()

    def _oldest_call(self) -> Call | None:
        """A `next_tuple` that waits for its source is only idle, until the end waits for it."""
        for call in list(self.executor.calls.running):  # A copy: another thread may be asking.
            task: Any = call.task
            if call.method != "next_tuple" or task.finished or self.executor.stopping:
                return call
        return None

    def _turn(self) -> None:
        executor = self.executor
        if not self.is_alive():
            return
        self.bell.arm()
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
            self.bell.ring()
        elif delay < inf:
            self._timer = self._reactor.callLater(delay, self._turn)
