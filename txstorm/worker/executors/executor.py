"""An executor: a step function that feeds its tasks from one receive queue.

Whoever drives it calls `step` until it is `stopping`, then `clean_up`. The reactor directs it by
setting its attributes and ringing its queue's waker.
"""

from collections.abc import Callable, Mapping
from typing import Any

from txstorm.errors import CycleOverflow
from txstorm.topology.tuples import Tuple
from txstorm.worker.channels.channel import Channel, ReceiveQueue
from txstorm.worker.monitoring.errors import refuse_awaitable
from txstorm.worker.runtime import Runtime
from txstorm.worker.tasks.task import Task

MAX_BATCH = 1024  # Tuples that an executor takes from a channel, or from a spout, in one go.
_TIME_SLICE = 0.01  # The longest that a batch should keep other channels and the timers waiting.


class Executor:
    def __init__(self, runtime: Runtime, queue: ReceiveQueue, tasks: Mapping[int, Any]) -> None:
        self.runtime = runtime
        self.queue = queue
        self.tasks = tasks
        self.component = runtime.layout.component_of[min(tasks)]
        self.name = f"{self.component.name!r} (task {min(tasks)})"
        self.initialized = False
        self.stopping = False
        self.suspended = False
        """Set while a call waits to be retried. Later tuples wait too, to keep their order."""
        self.rest: Callable[[float], object] | None = None
        """Sleeps until the waker rings. It is set by a driver whose thread may block."""
        self.current_task: Task | None = None
        """The task that was called last. While the executor is stuck, this is the one at fault."""

    def step(self) -> float:
        """Do some work, and return how many seconds may pass if the waker does not ring."""
        raise NotImplementedError

    def is_idle(self) -> bool:
        """Whether it will do nothing more until it gets a tuple or an order."""
        return self.queue.backlog() == 0

    def is_in_a_call(self) -> bool:
        """Whether a call that an earlier step made has yet to end."""
        return self.suspended

    def progress(self) -> int:
        """Changes whenever a task takes, emits, acks or fails a tuple."""
        taken = sum([channel.taken for channel in self.queue.channels])
        return taken + sum([int(t.emitted() + t.acked + t.failed) for t in self.tasks.values()])

    def clean_up(self) -> None:
        for task in self.tasks.values():
            task.close()
            if task.instance is not None:
                self.call(task, "cleanup", vital=True)
                task.discard_instance()

    def initialize(self) -> None:
        for task in self.tasks.values():
            self.current_task = task
            try:
                instance = task.make_instance()
                refuse_awaitable(instance.initialize(*task.surroundings()), "initialize")
                task.use_instance(instance)
            except Exception as error:
                self.report(task, "initialize", error, vital=True)
                return
        self.note_initialized()

    def note_initialized(self) -> None:
        self.initialized = True
        self.runtime.reactor_waker.wake()

    def drain(self, channel: Channel, limit: int = MAX_BATCH) -> bool:
        """Execute one batch from `channel`, and say whether there was one."""
        count = min(channel.waiting(), limit)
        if count == 0 or self.stopping:
            return False
        self.current_task = task = self.tasks[channel.task]
        began, done = self.runtime.now(), 0
        for done in range(1, count + 1):
            tup = channel.take()
            try:
                task.execute(tup)
            except Exception as error:
                self.on_execute_error(task, tup, error)
            del tup  # So that its values can be used again.
            channel.processed += 1
            if self.suspended or self._batch_is_over(done, began):
                break
        channel.note_work(done, self.runtime.now() - began)
        channel.release()
        return True

    def _batch_is_over(self, done: int, began: float) -> bool:
        # Looking only at each power of two keeps the clock off the path of most tuples.
        return self.stopping or (
            done & (done - 1) == 0 and self.runtime.now() >= began + _TIME_SLICE
        )

    def on_execute_error(self, task: Any, tup: Tuple, error: Exception) -> None:
        raise error

    def call(self, task: Task, method: str, *arguments: object, vital: bool = False) -> None:
        self.current_task = task
        try:
            refuse_awaitable(getattr(task.instance, method)(*arguments), method)
        except Exception as error:
            self.report(task, method, error, vital)

    def report(
        self,
        task: Task,
        method: str,
        error: BaseException,
        vital: bool = False,
        tup: Tuple | None = None,
    ) -> None:
        """A `vital` method's exception ends the worker, whatever `exit_on_exception` says."""
        fatal = vital or task.instance.exit_on_exception or isinstance(error, CycleOverflow)
        self.stopping = self.stopping or fatal
        self.runtime.errors.report(self.component.name, task.task_id, method, error, tup, fatal)
