"""A bolt whose `process` is `async def`."""

from collections.abc import Iterable, Mapping

from txstorm.topology.tuples import Tuple
from txstorm.worker.anchoring import call_inputs
from txstorm.worker.bolt_executor import BoltExecutor
from txstorm.worker.bolt_task import BoltTask
from txstorm.worker.cycles import Cycle
from txstorm.worker.executor import MAX_BATCH
from txstorm.worker.lanes import Lane, ReceiveQueue
from txstorm.worker.on_reactor.calls import Call, Calls
from txstorm.worker.on_reactor.executor import AsyncExecutor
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

    def is_idle(self) -> bool:
        return not self.calls.running and super().is_idle()

    def is_in_a_call(self) -> bool:
        return bool(self.calls.running)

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
            lane.release()
        return started > 0

    async def _process(self, call: Call, lane: Lane, tup: Tuple) -> None:
        task = self.tasks[lane.task]
        inputs = {task: [tup]}
        call_inputs.set(inputs)
        task.begin(tup)
        try:
            await self.calls.finish(call, task.instance.process(tup))
        except Exception as error:
            self.on_execute_error(task, tup, error)
        else:
            task.end(tup)
        finally:
            inputs.clear()  # A task that outlives the call has nothing to do with its input.
        lane.done += 1

    def tick(self, task: BoltTask, tup: Tuple) -> None:
        if not self.calls.count(task, "process_tick"):  # Slow ones would pile up.
            super().tick(task, tup)
