"""A spout whose `next_tuple` is `async def`."""

from collections.abc import Mapping
from math import inf
from typing import Any

from txstorm.worker.acking.failed_tuples import being_handled
from txstorm.worker.channels.channel import ReceiveQueue
from txstorm.worker.executors.on_reactor.calls import Call, Calls
from txstorm.worker.executors.on_reactor.executor import AsyncExecutor
from txstorm.worker.executors.spout import SpoutExecutor
from txstorm.worker.runtime import Runtime
from txstorm.worker.tasks.spout import Pending, SpoutTask
from txstorm.worker.tasks.task import Task

_CALLS_IN_A_ROW = 256  # A `next_tuple` that never really waits must still let the reactor turn.
_MAX_SETTLING = 10_000  # So many calls of `ack` and `fail` hold up even a running `next_tuple`.


class AsyncSpoutExecutor(AsyncExecutor, SpoutExecutor):
    def __init__(
        self, runtime: Runtime, queue: ReceiveQueue, tasks: Mapping[int, SpoutTask]
    ) -> None:
        super().__init__(runtime, queue, tasks)
        self.calls = Calls(self, self._must_hold)
        self._rests_until = dict.fromkeys(tasks.values(), 0.0)

    def call(self, task: Task, method: str, *arguments: object, vital: bool = False) -> None:
        entry = being_handled.get()

        async def body(call: Call) -> None:
            being_handled.set(entry)  # Each call has a context of its own.
            await self.calls.invoke(call, *arguments, vital=vital)

        self.calls.start(task, method, body)

    def call_give_up(self, task: SpoutTask, entry: Pending, values: Any) -> None:
        async def body(call: Call) -> None:
            being_handled.set(entry)
            await self.calls.invoke(call, entry.tup_id, values)
            task.failures.abandon(entry)

        self.calls.start(task, "give_up", body)

    def is_in_a_call(self) -> bool:
        """A `next_tuple` may wait for its source for ever, so it does not count."""
        return any(call.method != "next_tuple" for call in self.calls.running)

    def is_idle(self) -> bool:
        return super().is_idle() and not self.is_in_a_call()

    def has_finished(self, task: SpoutTask) -> bool:
        return task.finished and not self.calls.count(task, "next_tuple")

    def step(self) -> float:
        delay = super().step()
        self.calls.release()  # Again, now that acks have made room.
        return delay

    def feed(self, task: SpoutTask) -> float:
        if (rest := self._rests_until[task] - self.runtime.now()) > 0:
            return rest
        if self._may_call(task):
            places = self.component.concurrency - self.calls.count(task, "next_tuple")
            for _ in range(min(places, task.limit - task.pending)):
                self.calls.start(task, "next_tuple", self._next_tuples)
        return inf

    async def _next_tuples(self, call: Call) -> None:
        task: Any = call.task
        for _ in range(_CALLS_IN_A_ROW):
            if not self.wants_input(task) or not self._may_call(task):
                return
            emits = task.emits_before_call = task.emits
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
        return not self._must_wait(task) and unsettled < task.limit

    def _must_hold(self, call: Call) -> bool:
        """Calls of `ack` do not count here: they may need a lock that `call` holds."""
        if call.method != "next_tuple":
            return False
        return self._must_wait(call.task) or self._settling(call.task) >= _MAX_SETTLING

    def _settling(self, task: Task) -> int:
        return self.calls.count(task, "ack") + self.calls.count(task, "fail")

    def _must_wait(self, task: Any) -> bool:
        count = self.calls.count
        if self.stopping or not self.active or count(task, "activate") or count(task, "deactivate"):
            return True
        return task.is_full() or self.is_backed_up(task)
