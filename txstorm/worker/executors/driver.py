"""What steps a component's executor: a thread of its own, or the reactor."""

from typing import Protocol

from txstorm.worker.executors.executor import Executor
from txstorm.worker.waker import Waker


class Driver(Protocol):
    waker: Waker
    """Wakes the driver. A driver is made before its executor, whose queue needs this waker."""

    @property
    def executor(self) -> Executor: ...

    def start(self) -> None: ...

    def is_alive(self) -> bool:
        """Whether the driver has started, and has yet to clean up."""

    def progress(self) -> object:
        """Stays equal while the component is stuck. None if it is idle, or held up by another."""

    def stack(self) -> str:
        """Where the component is, from the first frame that is the user's."""


def current_task(executor: Executor) -> int:
    """The task that a threaded executor is calling, or else the one that it called last."""
    task = executor.current_task
    return min(executor.tasks) if task is None else task.task_id
