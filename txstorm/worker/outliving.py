"""Threads and asyncio tasks that a bolt started, and that go on after the call that started them.

They may yet emit or write a result, so the end of input and a drain wait for them. Libraries leave
idle threads and tasks of their own, though, which never end. So only the bolt's own work is waited
for: what has the bolt in a variable on its stack, and is not just waiting at a queue or an event.
"""

import asyncio
import queue
import sys
import threading
from collections.abc import Callable, Collection, Iterator
from traceback import walk_stack
from types import BuiltinMethodType, FrameType, MethodType
from typing import Any

from txstorm.topology.layout import ComponentLayout
from txstorm.topology.tuples import Tuple
from txstorm.worker.runtime import Runtime

_WAITS = {
    method.__code__
    for method in (queue.Queue.get, threading.Event.wait, asyncio.Queue.get, asyncio.Event.wait)
}


class OutlivingWork:
    """That of one executor's tasks. Only the reactor asks about it."""

    def __init__(self, runtime: Runtime, bolt: ComponentLayout, tasks: Collection[Any]) -> None:
        self._runtime = runtime
        self._bolt = bolt
        self._tasks = tasks
        self._may_emit = any(not name.startswith("__") for name in bolt.streams)
        self._standing: set[object] = set()
        self._progress: object = None
        self._deadline = 0.0
        self._abandoned = False

    def note_initialized(self) -> None:
        """What `initialize` has started may be meant to run for ever, as to refresh a table."""
        self._standing = {*threading.enumerate(), *_asyncio_tasks()}

    def is_awaited(self) -> bool:
        """Whether to go on waiting. Work that does not shrink for too long is abandoned."""
        if self._abandoned:
            return False
        # A bolt that acks its tuples and puts their work in a queue has started its consumers in
        # `initialize`. What they emit must not come late; anything else `cleanup` can wait for.
        queues = self._queues()
        count = self._count(() if queues else self._standing)
        progress = count, sum(each.qsize() for each in queues)
        if progress != self._progress:
            self._progress = progress
            self._deadline = self._runtime.now() + self._bolt.settings.stall_secs
        if count and self._runtime.now() >= self._deadline:
            self.abandon()
        return count > 0 and not self._abandoned

    def abandon(self) -> None:
        """Count what is left as dropped."""
        if self._abandoned:
            return
        self._abandoned = True
        if count := self._count(self._standing) + sum(each.qsize() for each in self._queues()):
            cause = (
                "a thread or task did not end its work: wait for it in end_of_input, "
                "or start it in initialize if it runs for ever"
            )
            self._runtime.drops.record(count, cause, f"in {self._bolt.name!r}")

    def _count(self, excluded: Collection[object]) -> int:
        ours = {id(part) for task in self._tasks for part in (task, task.instance)} - {id(None)}

        def is_the_bolt(value: object) -> bool:
            is_method = type(value) in (MethodType, BuiltinMethodType)
            return id(getattr(value, "__self__", None) if is_method else value) in ours

        return sum(work not in excluded for work in _at_work_with(is_the_bolt))

    def _queues(self) -> list[Any]:
        instances = [task.instance for task in self._tasks if self._may_emit]
        bolts = [bolt for bolt in instances if getattr(bolt, "auto_ack", False)]
        values = [value for bolt in bolts for value in list(vars(bolt).values())]
        return [value for value in values if issubclass(type(value), queue.Queue | asyncio.Queue)]


def is_working_on_a_tuple() -> bool:
    """Whether a thread or task is busy with a tuple that its bolt has yet to ack or fail."""
    return any(_at_work_with(_is_unsettled))


def _is_unsettled(value: Any) -> bool:
    return issubclass(type(value), Tuple) and not value.settled


def _at_work_with(matches: Callable[[object], bool]) -> Iterator[object]:
    """The users' threads and tasks that are not idle, and have such a value in a variable."""
    for work, frames in _stacks():
        is_timer = isinstance(work, threading.Timer)
        if not is_timer and any(frame.f_code in _WAITS for frame in frames):
            continue
        variables = [value for frame in frames for value in list(frame.f_locals.values())]
        if isinstance(work, threading.Thread):  # One that has only just started has no stack yet.
            variables += [getattr(work, name, None) for name in ("_target", "function")]
        if any(map(matches, variables)):
            yield work


def _stacks() -> Iterator[tuple[object, list[FrameType]]]:
    innermost = sys._current_frames()
    for thread in threading.enumerate():
        frame = innermost.get(thread.ident or 0)
        frames = [each for each, _ in walk_stack(frame)] if frame else []
        if thread is not threading.current_thread() and not _is_an_executor(frames):
            yield thread, frames
    for task in _asyncio_tasks():
        awaited: Any = task.get_coro()
        frames = []
        while frame := getattr(awaited, "cr_frame", None):
            frames.append(frame)
            awaited = awaited.cr_await
        if not _is_an_executor(frames):
            yield task, frames


def _is_an_executor(frames: list[FrameType]) -> bool:
    names = ("txstorm.worker.threads", "txstorm.worker.on_reactor.calls")
    return any(frame.f_globals.get("__name__") in names for frame in frames)


def _asyncio_tasks() -> Collection[asyncio.Task[Any]]:
    try:
        return asyncio.all_tasks()
    except RuntimeError:  # No loop runs on this thread.
        return ()
