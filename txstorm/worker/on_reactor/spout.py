"""A spout whose `next_tuple` is `async def`."""

from collections.abc import Mapping
from functools import partial
from math import inf
from typing import Any

from txstorm.worker.lanes import ReceiveQueue
from txstorm.worker.on_reactor.calls import Call, Calls
from txstorm.worker.on_reactor.executor import AsyncExecutor
from txstorm.worker.queues import Queues
from txstorm.worker.runtime import Runtime
from txstorm.worker.spout_executor import SpoutExecutor
from txstorm.worker.spout_task import SpoutTask
from txstorm.worker.task import Task

_CALLS_IN_A_ROW = 256  # A `next_tuple` that never really waits must still let the reactor turn.
_MAX_SETTLING = 10_000  # So many calls of `ack` and `fail` hold up even a running `next_tuple`.


class AsyncSpoutExecutor(AsyncExecutor, SpoutExecutor):
    def __init__(
        self, runtime: Runtime, queues: Queues, queue: ReceiveQueue, tasks: Mapping[int, SpoutTask]
    ) -> None:
        super().__init__(runtime, queues, queue, tasks)
        self.calls = Calls(self, self._must_hold)
        self._rests_until = dict.fromkeys(tasks.values(), 0.0)

    def note_initialized(self) -> None:
        for task in self.tasks.values():
            task.on_ack = partial(self.call, task, "ack")
            task.on_fail = partial(self.call, task, "fail")
        super().note_initialized()

    def is_idle(self) -> bool:
        """A `next_tuple` may wait for its source for ever, so a paused spout's does not count."""
        return super().is_idle() and all(c.method == "next_tuple" for c in self.calls.running)

    def has_finished(self, task: SpoutTask) -> bool:
        return task.finished and not self.calls.count(task, "next_tuple")

    def step(self) -> float:
        delay = super().step()
        self.calls.release()  # Again, now that acks have made room.
        return delay

    def feed(self, task: SpoutTask, max_pending: int) -> float:
        if (rest := self._rests_until[task] - self.runtime.now()) > 0:
            return rest
        if self._may_call(task):
            places = self.component.concurrency - self.calls.count(task, "next_tuple")
            for _ in range(min(places, max_pending - task.pending)):
                self.calls.start(task, "next_tuple", self._next_tuples)
        return inf

    async def _next_tuples(self, call: Call) -> None:
        task: Any = call.task
        for _ in range(_CALLS_IN_A_ROW):
            if task.finished or not self._may_call(task):
                return
            emits = task.emits
            try:
                await self.calls.finish(call, task.instance.next_tuple())
            except Exception as error:
                self.report(task, "next_tuple", error)
            pause = self.next_pause(emitted=task.emits != emits)
            if task.emits == emits:
                self._rests_until[task] = self.runtime.now() + pause
                return

    def _may_call(self, task: Any) -> bool:
        unsettled = task.pending + self._settling(task)
        return not self._must_wait(task) and unsettled < self.max_pending(task)

    def _must_hold(self, call: Call) -> bool:
        """Calls of `ack` do not fill the window here: they may need a lock that `call` holds."""
        if call.method != "next_tuple":
            return False
        return self._must_wait(call.task) or self._settling(call.task) >= _MAX_SETTLING

    def _settling(self, task: Task) -> int:
        return self.calls.count(task, "ack") + self.calls.count(task, "fail")

    def _must_wait(self, task: Any) -> bool:
        count = self.calls.count
        if self.stopping or not self.active or count(task, "activate") or count(task, "deactivate"):
            return True
        if task.pending >= self.max_pending(task):
            self.update_window(task)  # Its acks may come before the next step sees it full.
        return task.pending >= self.max_pending(task) or self.is_backed_up(task)
