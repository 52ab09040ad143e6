"""A bolt whose `process` is `async def`."""

from collections.abc import Iterable, Mapping
from functools import partial

from txstorm.topology.tuples import Tuple
from txstorm.worker.bolt_executor import BoltExecutor
from txstorm.worker.bolt_task import BoltTask
from txstorm.worker.cycles import Cycle
from txstorm.worker.executor import MAX_BATCH
from txstorm.worker.lanes import Lane, ReceiveQueue
from txstorm.worker.on_reactor.calls import Call, Calls
from txstorm.worker.on_reactor.executor import AsyncExecutor
from txstorm.worker.retries import Again, Retry, may_retry
from txstorm.worker.runtime import Runtime


class AsyncBoltExecutor(AsyncExecutor, BoltExecutor):
    def __init__(
        self,
        runtime: Runtime,
        queue: ReceiveQueue,
        tasks: Mapping[int, BoltTask],
        cycle: Cycle | None,
    ) -> None:
        super().__init__(runtime, queue, tasks, cycle)
        self.calls = Calls(self, lambda call: self.is_backed_up(call.task))
        self._turns = 0
        self._behind_since: dict[Lane, float] = {}

    def is_in_a_call(self) -> bool:
        return bool(self.calls.running) or super().is_in_a_call()

    def lanes_in_turn(self) -> Iterable[Lane]:
        """Or the first would take every place that came free."""
        lanes = self.queue.lanes
        first = self._turns % max(1, len(lanes))
        return lanes[first:] + lanes[:first]

    def drain(self, lane: Lane, limit: int = MAX_BATCH) -> bool:
        task = self.tasks[lane.task]
        places = self.component.concurrency - self.calls.count(task, "process")
        started = 0
        while started < min(limit, places) and lane.waiting():
            if self.stopping or self.is_backed_up(task):
                break
            self.calls.start(task, "process", self._process, lane, lane.take())
            started += 1
        if started:
            self._turns = self.queue.lanes.index(lane) + 1
        self.pace(lane, started)
        if started:
            lane.release()
        return started > 0

    def pace(self, lane: Lane, taken: int) -> None:
        """Calls overlap, so what counts as work is the time for which tuples have to wait."""
        now = self.runtime.now()
        lane.note_work(taken, now - self._behind_since.pop(lane, now))
        if lane.waiting():
            self._behind_since[lane] = now

    async def _process(self, call: Call, lane: Lane, tup: Tuple) -> None:
        task = self.tasks[lane.task]
        task.begin(tup)
        try:
            await self._call_process(call, tup)
        except Exception as error:
            await self.recover(call, [tup], error, partial(self._call_process, call))
        lane.done += 1

    async def _call_process(self, call: Call, tup: Tuple) -> None:
        task = self.tasks[call.task.task_id]
        with task.calling_with([tup]):
            await self.calls.finish(call, task.instance.process(tup))
        task.end(tup)

    async def recover(self, call: Call, tups: list[Tuple], error: Exception, again: Again) -> None:
        """The first attempt has raised. Its retries keep the call's place, and hold up no other."""
        task = self.tasks[call.task.task_id]
        if may_retry(task, error):
            wait = partial(self.calls.sleep, call)
            await Retry(self, task, call.method, again, wait).run(tups, error)
        else:
            self.give_up(task, call.method, tups, error)

    def tick(self, task: BoltTask, tup: Tuple) -> None:
        if not self.calls.count(task, "process_tick"):  # Slow ones would pile up.
            super().tick(task, tup)
