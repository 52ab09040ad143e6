"""A batching bolt whose `process_batch` is `async def`."""

from collections.abc import Hashable

from txstorm.topology.tuples import Tuple
from txstorm.worker.channels.channel import Channel
from txstorm.worker.executors.batches import Batch, BatchingExecutor, BatchingTask
from txstorm.worker.executors.executor import MAX_BATCH, Executor
from txstorm.worker.executors.on_reactor.bolt import AsyncBoltExecutor
from txstorm.worker.executors.on_reactor.calls import Call


class AsyncBatchingExecutor(AsyncBoltExecutor, BatchingExecutor):
    def drain(self, channel: Channel, limit: int = MAX_BATCH) -> bool:
        """Its `process` only sorts tuples into batches, so that needs no call of its own."""
        if self.tasks[channel.task].is_behind():
            self.pace(channel, 0)
            return False
        self._turns = self.queue.channels.index(channel) + 1
        worked = Executor.drain(self, channel, limit)
        self.pace(channel, 0)
        return worked

    def process_waiting(self, task: BatchingTask) -> None:
        while task.waiting and self.calls.count(task, "process_batch") < self.component.concurrency:
            if self.stopping or self.is_backed_up(task):
                return
            self.calls.start(
                task, "process_batch", self._process_batch, task, task.waiting.popleft()
            )

    async def _process_batch(self, call: Call, task: BatchingTask, batch: Batch) -> None:
        try:
            await self._await_process_batch(call, batch.key, batch.tups)
        except Exception as error:
            await self.recover(
                call,
                batch.tups,
                error,
                lambda tup: self._await_process_batch(call, batch.key, [tup]),
            )
        task.note_processed(batch)

    async def _await_process_batch(self, call: Call, key: Hashable, tups: list[Tuple]) -> None:
        task = self.tasks[call.task.task_id]
        with task.calling_with(tups):
            await self.calls.finish(call, task.instance.process_batch(key, list(tups)))
        task.ack_batch(tups)
