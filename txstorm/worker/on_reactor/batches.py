"""A batching bolt whose `process_batch` is `async def`."""

from txstorm.worker.batches import Batch, BatchingExecutor, BatchingTask
from txstorm.worker.executor import MAX_BATCH, Executor
from txstorm.worker.lanes import Lane
from txstorm.worker.on_reactor.bolt import AsyncBoltExecutor
from txstorm.worker.on_reactor.calls import Call


class AsyncBatchingExecutor(AsyncBoltExecutor, BatchingExecutor):
    def step(self) -> float:
        for task in self.tasks.values():
            self.process_waiting(task)
        return super().step()

    def is_in_a_call(self) -> bool:
        return super().is_in_a_call() or any(task.waiting for task in self.tasks.values())

    def is_idle(self) -> bool:
        return not self.is_in_a_call() and super().is_idle()

    def drain(self, lane: Lane, limit: int = MAX_BATCH) -> bool:
        """Its `process` only sorts tuples into batches, so that needs no call of its own."""
        if self.tasks[lane.task].is_behind():
            return False
        self._turns = self.queue.lanes.index(lane) + 1
        return Executor.drain(self, lane, limit)

    def process_waiting(self, task: BatchingTask) -> None:
        while task.waiting and self.calls.count(task, "process_batch") < self.component.concurrency:
            if self.stopping or self.is_backed_up(task):
                return
            self.calls.start(
                task, "process_batch", self._process_batch, task, task.waiting.popleft()
            )

    async def _process_batch(self, call: Call, task: BatchingTask, batch: Batch) -> None:
        with self.settling(task, batch):
            await self.calls.finish(call, task.instance.process_batch(batch.key, list(batch.tups)))
