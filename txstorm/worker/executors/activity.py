"""What an executor is doing at this moment. Any thread may look, and looking changes nothing."""

import sys
import threading
from collections.abc import Mapping, Sequence
from itertools import takewhile
from traceback import StackSummary, walk_stack
from types import FrameType
from typing import NamedTuple

from txstorm.worker.executors.driver import Driver, current_task
from txstorm.worker.executors.executor import Executor
from txstorm.worker.executors.spout import SpoutExecutor
from txstorm.worker.executors.threads import ExecutorThread

_INVOKERS = "txstorm.worker.executors.invoker", "txstorm.worker.executors.on_reactor.invoker"


class Activity(NamedTuple):
    busy: Mapping[int, float] = {}  # For each task, the share of its places for calls in use.
    blocked_by: int | None = None  # The task whose full channel holds it up.
    at_limit: bool = False  # A spout that may not emit until it hears of a tuple.


def activities(drivers: Sequence[Driver]) -> list[Activity]:
    holders = (task_on_the_reactor(driver.executor) for driver in drivers)
    holder = next((task for task in holders if task is not None), None)
    return [_activity(driver, holder) for driver in drivers]


def _activity(driver: Driver, reactor_holder: int | None) -> Activity:
    executor = driver.executor
    if not (driver.is_alive() and executor.initialized):
        return Activity()
    if isinstance(driver, ExecutorThread):
        if (task := driver.awaited_task) is not None:
            return Activity(blocked_by=task)
        if driver.is_resting and isinstance(executor, SpoutExecutor):
            return Activity(blocked_by=executor.blocked_by(), at_limit=executor.is_at_limit())
        if driver.is_resting:
            return Activity()
        return Activity({current_task(executor): 1})
    if reactor_holder is not None:  # The others' calls stay open only for want of a turn.
        return Activity({reactor_holder: 1} if reactor_holder in executor.tasks else {})
    return _activity_while_awaiting(executor)


def _activity_while_awaiting(executor: Executor) -> Activity:
    is_spout, tasks = executor.component.is_spout, executor.tasks.values()
    if is_spout or executor.queue.backlog():
        for channel in (channel for task in tasks for channel in task.outbound_channels):
            if channel.is_full() and not channel.in_cycle:
                return Activity(blocked_by=channel.task)
    if isinstance(executor, SpoutExecutor) and executor.is_at_limit():
        return Activity(at_limit=True)
    method, places = executor.component.main_method, executor.component.concurrency
    return Activity({task.task_id: executor.invoker.count(task, method) / places for task in tasks})


def task_on_the_reactor(executor: Executor) -> int | None:
    """The task of `executor` that has a coroutine running, as opposed to awaiting."""
    if executor.is_async:
        for call in list(executor.invoker.running):
            if getattr(call.awaited, "cr_running", False):
                return call.task_id
    return None


def _is_an_invokers(frame: FrameType) -> bool:
    return frame.f_globals.get("__name__") in _INVOKERS


def reactor_stack() -> str:
    """Where the reactor is: from the component's coroutine, if it is in one."""
    innermost = sys._current_frames()[threading.main_thread().ident or 0]
    frames = takewhile(lambda entry: not _is_an_invokers(entry[0]), walk_stack(innermost))
    return "".join(StackSummary.extract(reversed(list(frames))).format())
