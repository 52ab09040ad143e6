"""What an executor is doing at this moment. Any thread may look, and looking changes nothing."""

import sys
import threading
from collections.abc import Sequence
from itertools import takewhile
from traceback import StackSummary, walk_stack
from typing import NamedTuple

from txstorm.worker.driver import Driver
from txstorm.worker.executor import Executor
from txstorm.worker.on_reactor import calls
from txstorm.worker.on_reactor.executor import AsyncExecutor
from txstorm.worker.spout_executor import SpoutExecutor
from txstorm.worker.threads import ExecutorThread


class Activity(NamedTuple):
    busy: float = 0  # The share of its places for calls that are taken.
    blocked_by: int | None = None  # The task whose full lane holds it up.
    window_full: bool = False  # A spout that may not emit until it hears of a tuple.


def activities(drivers: Sequence[Driver]) -> list[Activity]:
    holder = next((each.executor for each in drivers if holds_the_reactor(each.executor)), None)
    return [_activity(driver, holder) for driver in drivers]


def _activity(driver: Driver, reactor_holder: Executor | None) -> Activity:
    executor = driver.executor
    if not (driver.is_alive() and executor.initialized):
        return Activity()
    if isinstance(driver, ExecutorThread):
        if (task := driver.awaited_task) is not None:
            return Activity(blocked_by=task)
        return Activity(window_full=_is_window_full(executor)) if driver.is_resting else Activity(1)
    assert isinstance(executor, AsyncExecutor)
    if reactor_holder is not None:  # The others' calls stay open only for want of a turn.
        return Activity(executor is reactor_holder)
    return _activity_while_awaiting(executor)


def _activity_while_awaiting(executor: AsyncExecutor) -> Activity:
    is_spout, tasks = executor.component.is_spout, executor.tasks.values()
    if is_spout or executor.queue.backlog():
        for lane in (lane for task in tasks for lane in task.outbound_lanes):
            if lane.is_full() and not lane.in_cycle:
                return Activity(blocked_by=lane.task)
    if _is_window_full(executor):
        return Activity(window_full=True)
    bolts_method = "process_batch" if executor.component.is_batching else "process"
    method = "next_tuple" if is_spout else bolts_method
    running = max(executor.calls.count(task, method) for task in tasks)
    return Activity(running / executor.component.concurrency)


def _is_window_full(executor: Executor) -> bool:
    return isinstance(executor, SpoutExecutor) and executor.is_at_limit()


def holds_the_reactor(executor: Executor) -> bool:
    """Whether one of its coroutines is running, as opposed to awaiting."""
    return isinstance(executor, AsyncExecutor) and any(
        getattr(call.awaited, "cr_running", False) for call in list(executor.calls.running)
    )


def reactor_stack() -> str:
    """Where the reactor is: from the component's coroutine, if it is in one."""
    innermost = sys._current_frames()[threading.main_thread().ident or 0]
    frames = takewhile(lambda entry: entry[0].f_globals is not vars(calls), walk_stack(innermost))
    return "".join(StackSummary.extract(reversed(list(frames))).format())
