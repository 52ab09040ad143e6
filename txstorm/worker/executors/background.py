"""Finds the threads, asyncio tasks and timers that refer to a given object, such as a bolt.

Python does not record who started them. So this follows references outwards from each, through
variables, closures and callbacks, for a limited number of steps. It stops at what leads everywhere:
modules, classes, event loops, components and txstorm's own objects.
"""

import asyncio
import gc
import linecache
import queue
import sys
import threading
from collections import deque
from collections.abc import Callable, Container, Iterator
from itertools import islice
from logging import Logger
from traceback import walk_stack
from types import CodeType, CoroutineType, FrameType, FunctionType, MethodType, ModuleType
from typing import Any, NamedTuple

from twisted.internet.base import DelayedCall

from txstorm.topology.components import Component
from txstorm.topology.tuples import Tuple

MAX_OBJECTS = 1000  # For each thread, task or timer.

_GETS = queue.Queue.get.__code__, asyncio.Queue.get.__code__
_WAITS = threading.Event.wait.__code__, asyncio.Event.wait.__code__
_OWN_STACKS = "txstorm.worker.executors.threads", "txstorm.worker.executors.on_reactor.invoker"
# Threads, tasks and timers are among these since each is searched by itself.
_DEAD_ENDS = (
    *(type, ModuleType, CodeType, Logger, Component, asyncio.AbstractEventLoop),
    *(threading.Thread, asyncio.Task, asyncio.TimerHandle, DelayedCall),
)


class Work(NamedTuple):
    identity: object  # The thread or task. For a timer, which may set itself again, its code.
    is_at_a_queue: bool = False
    is_idle: bool = False  # The work waits at a queue or for an event.
    is_in_a_pool: bool = False
    timer: object = None


def find_work(
    reactor: Any, is_wanted: Callable[[object], bool], ignored: Container[object] = ()
) -> Iterator[Work]:
    """Call this on the reactor's thread."""
    for runner, frames in _stacks():
        modules = {frame.f_globals.get("__name__") for frame in frames}
        if not modules.isdisjoint(_OWN_STACKS):
            continue
        variables = [value for frame in frames[::-1] for value in list(frame.f_locals.values())]
        if _search([*variables, *gc.get_referents(runner)], is_wanted, reactor) is not None:
            codes = {frame.f_code for frame in frames}
            gets = not codes.isdisjoint(_GETS) or (bool(frames) and _is_in_c_get(frames[-1]))
            waits = not codes.isdisjoint(_WAITS) and not isinstance(runner, threading.Timer)
            is_idle = (gets or waits) and not any(map(_is_about_to_wake, frames))
            yield Work(runner, gets, is_idle, "concurrent.futures.thread" in modules)
    for timer in timers(reactor):
        code = None if timer in ignored else _search(gc.get_referents(timer), is_wanted, reactor)
        if code is not None:
            yield Work(code, timer=timer)


def is_working_on_a_tuple(reactor: Any) -> bool:
    """Whether any such work is busy with a tuple that its bolt has yet to ack or fail."""

    def is_unsettled(value: Any) -> bool:
        return issubclass(type(value), Tuple) and not value.settled

    return any(not work.is_idle for work in find_work(reactor, is_unsettled))


def _search(start: list[object], is_wanted: Callable[[object], bool], reactor: object) -> object:
    """Return the code that refers to a wanted object, or True if none does. None if not found."""
    frontier: deque[tuple[Any, object]] = deque((value, True) for value in start)
    seen = {id(reactor)}
    while frontier and len(seen) < MAX_OBJECTS:
        value, code = frontier.popleft()
        if is_wanted(value):
            return code
        kind = type(value)
        is_ours = str(kind.__module__).startswith("txstorm.")
        if id(value) in seen or is_ours or issubclass(kind, _DEAD_ENDS):
            continue
        referents = gc.get_referents(value)
        if kind is FunctionType:  # Its globals would lead everywhere.
            referents, code = [value.__closure__, value.__defaults__], value.__code__
        elif kind is MethodType:
            code = value.__func__
        elif kind is CoroutineType:
            code = value.cr_code
        if referents:
            seen.add(id(value))
            frontier.extend((each, code) for each in islice(referents, MAX_OBJECTS // 10))
    return None


def _is_about_to_wake(frame: FrameType) -> bool:
    """A consumer still waits for a moment after its queue has been given an item."""
    if frame.f_code in _GETS:
        return not frame.f_locals["self"].empty()
    is_a_pools = frame.f_globals.get("__name__") == "concurrent.futures.thread"
    work_queue = frame.f_locals.get("work_queue") if is_a_pools else None
    return work_queue is not None and not work_queue.empty()


def _is_in_c_get(innermost: FrameType) -> bool:
    """`SimpleQueue.get` is written in C, so it has no frame of its own."""
    code = innermost.f_code
    line, _, start, end = next(islice(code.co_positions(), innermost.f_lasti // 2, None))
    return ".get(" in linecache.getline(code.co_filename, line or 0)[start:end]


def _stacks() -> Iterator[tuple[object, list[FrameType]]]:
    """Each thread and task, with its frames from the outermost."""
    innermost = sys._current_frames()
    for thread in threading.enumerate():
        frame = innermost.get(thread.ident or 0)
        if frame and thread is not threading.current_thread():
            yield thread, [each for each, _ in walk_stack(frame)][::-1]
    for task in asyncio.all_tasks() if asyncio._get_running_loop() else ():
        awaited: Any = task.get_coro()
        frames = []
        while frame := getattr(awaited, "cr_frame", None):
            frames.append(frame)
            awaited = awaited.cr_await
        yield task, frames


def timers(reactor: Any) -> list[object]:
    scheduled = getattr(asyncio._get_running_loop(), "_scheduled", ())  # There is no public list.
    return [*reactor.getDelayedCalls(), *(timer for timer in scheduled if not timer.cancelled())]
