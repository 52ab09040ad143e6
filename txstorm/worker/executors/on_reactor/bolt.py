"""A bolt whose `process` is `async def`."""

from collections.abc import Iterable, Mapping
from functools import partial

from txstorm.topology.tuples import Tuple
from txstorm.worker.channels.channel import Channel, ReceiveQueue
from txstorm.worker.channels.cycles import Cycle
from txstorm.worker.executors.bolt import BoltExecutor
from txstorm.worker.executors.executor import MAX_BATCH
from txstorm.worker.executors.on_reactor.calls import Call, Calls
from txstorm.worker.executors.on_reactor.executor import AsyncExecutor
from txstorm.worker.executors.retries import Again, Retry, may_retry
from txstorm.worker.runtime import Runtime
from txstorm.worker.tasks.bolt import BoltTask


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
        self._behind_since: dict[Channel, float] = {}

    def is_in_a_call(self) -> bool:
        return bool(self.calls.running) or super().is_in_a_call()

    def channels_in_turn(self) -> Iterable[Channel]:
        """Or the first would take every place that came free."""
        channels = self.queue.channels
        first = self._turns % max(1, len(channels))
        return channels[first:] + channels[:first]

    def drain(self, channel: Channel, limit: int = MAX_BATCH) -> bool:
        task = self.tasks[channel.task]
        places = self.component.concurrency - self.calls.count(task, "process")
        started = 0
        while started < min(limit, places) and channel.waiting():
            if self.stopping or self.is_backed_up(task):
                break
            self.calls.start(task, "process", self._process, channel, channel.take())
            started += 1
        if started:
            self._turns = self.queue.channels.index(channel) + 1
        self.pace(channel, started)
        if started:
            channel.release()
        return started > 0

    def pace(self, channel: Channel, taken: int) -> None:
        """Calls overlap, so what counts as work is the time for which tuples have to wait."""
        now = self.runtime.now()
        channel.note_work(taken, now - self._behind_since.pop(channel, now))
        if channel.waiting():
            self._behind_since[channel] = now

    async def _process(self, call: Call, channel: Channel, tup: Tuple) -> None:
        task = self.tasks[channel.task]
        task.begin(tup)
        try:
            await self._call_process(call, tup)
        except Exception as error:
            await self.recover(call, [tup], error, partial(self._call_process, call))
        channel.processed += 1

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
