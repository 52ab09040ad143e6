"""Calls a `next_tuple` that is `async def`. The calls overlap, and verdicts arrive meanwhile."""

from math import inf
from typing import Any

from txstorm.worker.executors.invoker import Call
from txstorm.worker.executors.on_reactor.invoker import ReactorInvoker
from txstorm.worker.tasks.spout import SpoutTask

_CALLS_IN_A_ROW = 256  # A `next_tuple` that never really waits must still let the reactor turn.
_MAX_SETTLING = 10_000  # So many calls of `ack` and `fail` hold up even a running `next_tuple`.


class SpoutInvoker(ReactorInvoker):
    def __init__(self, executor: Any) -> None:
        super().__init__(executor)
        self._rests_until = dict.fromkeys(executor.tasks.values(), 0.0)

    def feed(self, task: SpoutTask) -> float:
        """Start calls of `next_tuple`, and return how many seconds may pass until the next time."""
        if (rest := self._rests_until[task] - self._executor.runtime.now()) > 0:
            return float(rest)
        if self._may_call(task):
            places = task.component.concurrency - self.count(task, "next_tuple")
            for _ in range(min(places, task.tracked.limit - task.pending)):
                self.start(task, "next_tuple", self._next_tuples, task)
        return inf

    async def _next_tuples(self, call: Call, task: SpoutTask) -> None:
        for _ in range(_CALLS_IN_A_ROW):
            if not task.wants_input() or not self._may_call(task):
                return
            emits = task.emits_before_call = task.emits
            try:
                await self.finish(call, task.instance.next_tuple())
            except Exception as error:
                self._executor.on_next_tuple_error(task, error)
            pause = self._executor.next_pause(emitted=task.emits != emits)
            if task.emits == emits:
                self._rests_until[task] = self._executor.runtime.now() + pause
                return

    def _may_call(self, task: SpoutTask) -> bool:
        """Whether `next_tuple` may be called. A tuple counts until its `ack` or `fail` is over."""
        unsettled = task.pending + self._settling(task)
        return not self._must_wait(task) and unsettled < task.tracked.limit

    def must_hold(self, call: Call) -> bool:
        """Here calls of `ack` are outside the limit: they may need a lock that `call` holds."""
        if call.method != "next_tuple":
            return False
        return self._must_wait(call.task) or self._settling(call.task) >= _MAX_SETTLING

    def _settling(self, task: Any) -> int:
        return self.count(task, "ack") + self.count(task, "fail")

    def _must_wait(self, task: Any) -> bool:
        is_switching = self.count(task, "activate") or self.count(task, "deactivate")
        executor = self._executor
        if executor.stopping or executor.pausing or not executor.active or is_switching:
            return True
        return task.tracked.is_full() or self.is_backed_up(task)
