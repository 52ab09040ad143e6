"""Drives an async executor on the reactor, as `ExecutorThread` drives any other."""

from math import inf
from typing import Any

from txstorm.worker import clock
from txstorm.worker.executors.invoker import Call
from txstorm.worker.waker import Waker


class ReactorDriver:
    executor: Any  # An executor whose invoker is a `ReactorInvoker`.

    def __init__(self, reactor: Any) -> None:
        self.waker = Waker(lambda: reactor.callFromThread(self._step))
        self._reactor = reactor
        self._timer: Any = None
        self._is_alive = False

    def start(self) -> None:
        self._is_alive = True
        self._timer = self._reactor.callLater(0, self._step)  # asyncio's loop is running by then.

    def is_alive(self) -> bool:
        return self._is_alive

    def progress(self) -> object:
        return next(iter(self.oldest_calls().values()), None)

    def stack(self) -> str:
        calls = self._awaited_calls()
        return calls[0].stack() if calls else ""

    def oldest_calls(self) -> dict[int, Call]:
        """Each task's oldest call. There are none while a full channel holds any call back."""
        oldest: dict[int, Call] = {}
        if not self.executor.invoker.held:
            for call in self._awaited_calls():
                oldest.setdefault(call.task_id, call)
        return oldest

    def _awaited_calls(self) -> list[Call]:
        """A waiting `next_tuple` is merely idle, unless its spout has finished or must stop."""
        tasks, stopping = self.executor.tasks, self.executor.stopping
        return [
            call
            for call in list(self.executor.invoker.running)  # A copy: another thread may be asking.
            if call.method != "next_tuple" or tasks[call.task_id].finished or stopping
        ]

    def _step(self) -> None:
        executor = self.executor
        if not self.is_alive():
            return
        self.waker.arm()
        delay = inf
        try:
            if executor.stopping:
                self._is_alive = not executor.clean_up()
            elif clock.is_paused():
                delay = clock.POLL_INTERVAL
            else:
                executor.invoker.release()  # Held calls go before new ones.
                delay = executor.step()
                executor.invoker.release()  # The acks that a spout has taken may have made room.
        except Exception as error:
            executor.report(executor.tasks[min(executor.tasks)], "its executor", error, vital=True)
        if self._timer.active():
            self._timer.cancel()
        if delay == 0:
            self.waker.wake()
        elif delay < inf:
            self._timer = self._reactor.callLater(delay, self._step)
