"""An executor: a step function that feeds its tasks from one receive queue.

A driver calls `step` until the executor is `stopping`, and then `clean_up`. The reactor directs an
executor by setting its attributes and waking it.

An executor works in turns, so that no one source of work keeps the others waiting. A turn is a
limited number of tuples from one channel, or of calls to one spout.
"""

from collections import deque
from collections.abc import Callable, Mapping
from math import inf
from typing import Any

from txstorm.errors import CycleOverflow
from txstorm.topology.tuples import Tuple
from txstorm.worker.channels.channel import Channel, ReceiveQueue
from txstorm.worker.executors.invoker import Invoker
from txstorm.worker.monitoring.errors import refuse_awaitable
from txstorm.worker.runtime import Runtime
from txstorm.worker.tasks.task import Task

TURN_TUPLES = 1024
_TURN_SECONDS = 0.01


class Executor:
    def __init__(self, runtime: Runtime, queue: ReceiveQueue, tasks: Mapping[int, Any]) -> None:
        self.runtime = runtime
        self.queue = queue
        self.tasks = tasks
        self.component = runtime.layout.component_of[min(tasks)]
        self.name = f"{self.component.name!r} (task {min(tasks)})"
        self.is_async = self.component.is_async
        self.invoker = Invoker(self)
        self.initialized = False
        self.stopping = False
        self.suspended = False
        """Set while a call waits to be retried. Later tuples wait too, to keep their order."""
        self.rest: Callable[[float], object] | None = None
        """Sleeps until the executor is woken. Only a driver whose thread may block sets this."""
        self.current_task: Task | None = None
        """The task that was called last. While the executor is stuck, this is the one at fault."""
        self.mailbox: deque[Callable[[], object]] = deque()
        """What the reactor wants done between the component's calls, for a checkpoint."""

    def step(self) -> float:
        """Do some work, and return how many seconds may pass unless the executor is woken."""
        raise NotImplementedError

    def is_idle(self) -> bool:
        """Whether the executor will do nothing more until it gets a tuple or an order."""
        return self.queue.backlog() == 0 and not self.is_in_a_call()

    def is_in_a_call(self) -> bool:
        """Whether a call that an earlier step started has yet to end.

        A `next_tuple` may wait for its source for ever, so it does not count.
        """
        calls = list(self.invoker.running)  # A copy: another thread may be asking.
        return self.suspended or any(call.method != "next_tuple" for call in calls)

    def progress(self) -> int:
        """Changes whenever a task takes, emits, acks or fails a tuple."""
        taken = sum([channel.taken for channel in self.queue.channels])
        return taken + sum([int(t.emitted() + t.acked + t.failed) for t in self.tasks.values()])

    def clean_up(self) -> bool:
        """Return whether cleaning up is over. On a thread it always is."""
        return self.invoker.clean_up()

    def read_mail(self) -> None:
        while self.mailbox and not (self.stopping or self.is_in_a_call()):
            self.mailbox.popleft()()

    def attend_to(self, task: Task, what: str, work: Callable[[], object]) -> None:
        """Do work on a task's state, which may call its component. An exception is fatal."""
        self.current_task = task
        try:
            work()
        except Exception as error:
            self.report(task, what, error, vital=True)

    def initialize(self) -> float:
        """The whole of a step, until the executor is `initialized`."""
        self.invoker.initialize()
        return 0 if self.initialized or self.stopping else inf

    def note_initialized(self) -> None:
        self.initialized = True
        self.runtime.reactor_waker.wake()

    def drain(self, channel: Channel, limit: int = TURN_TUPLES) -> bool:
        """Execute one turn's tuples from `channel`, and say whether there were any."""
        count = min(channel.waiting(), limit)
        if count == 0 or self.stopping:
            return False
        self.current_task = task = self.tasks[channel.task]
        began, done = self.runtime.now(), 0
        tup: Any = None
        for done in range(1, count + 1):
            tup = channel.take(tup)
            try:
                task.execute(tup)
            except Exception as error:
                self.on_execute_error(task, tup, error)
            channel.processed += 1
            if self.suspended or self._turn_is_over(done, began):
                break
        channel.note_work(done, self.runtime.now() - began)
        channel.release()
        return True

    def _turn_is_over(self, done: int, began: float) -> bool:
        # Looking only at each power of two keeps the clock off the path of most tuples.
        return self.stopping or (
            done & (done - 1) == 0 and self.runtime.now() >= began + _TURN_SECONDS
        )

    def on_execute_error(self, task: Any, tup: Tuple, error: Exception) -> None:
        raise error

    def call(self, task: Task, method: str, *arguments: object, vital: bool = False) -> None:
        """Call one of the component's methods, or start to, and report what the method raises."""
        if self.is_async:
            self.invoker.start(task, method, self.invoker.invoke, arguments, vital)
            return
        # The same as `invoke`, but with no coroutine: a spout's `ack` is called for each tuple.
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
