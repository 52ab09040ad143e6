"""Tells the workers in a host's process of each exception that ends a thread or an asyncio task.

If a component started that work, it is lost, and the worker must not end as if all were well.
Python tells only the process's hook or the loop's handler. So while any worker runs, each of those
is wrapped in one that tells the workers, and then does what the host's did.

Python does not record who started a thread. An exception is taken for a component's if a frame of
its traceback holds that component. Any other could be anyone's, so it puts every worker in doubt.
"""

import asyncio
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from traceback import walk_tb
from typing import Any

from twisted.logger import Logger

from txstorm.topology import Bolt, Spout
from txstorm.tracebacks import describe_thread_error
from txstorm.worker import Worker

_log = Logger("txstorm.worker")
_doubts: dict[Worker, list[str]] = {}  # For each running worker. Only the first doubt is kept.
_wrappers = ExitStack()


@contextmanager
def watch_uncaught(worker: Worker) -> Iterator[list[str]]:
    """Yields a list, which gains a summary if an exception may have been the worker's."""
    if not _doubts:
        _wrappers.enter_context(_wrap_thread_hook())
        if loop := getattr(worker.reactor, "_asyncioEventloop", None):  # It may not be running yet.
            _wrappers.enter_context(_wrap_loop_handler(loop))
    try:
        yield _doubts.setdefault(worker, [])
    finally:
        del _doubts[worker]
        if not _doubts:
            _wrappers.close()


@contextmanager
def _wrap_thread_hook() -> Iterator[None]:
    def hook(arguments: threading.ExceptHookArgs) -> None:
        _tell(arguments.exc_value, lambda _: describe_thread_error(arguments))
        hosts(arguments)

    hosts, threading.excepthook = threading.excepthook, hook
    yield
    if threading.excepthook is hook:
        threading.excepthook = hosts


@contextmanager
def _wrap_loop_handler(loop: asyncio.AbstractEventLoop) -> Iterator[None]:
    def handler(loop: asyncio.AbstractEventLoop, context: dict[str, Any]) -> None:
        _tell(context.get("exception"), lambda worker: worker.describe_loop_error(context))
        (hosts or type(loop).default_exception_handler)(loop, context)

    hosts = loop.get_exception_handler()
    loop.set_exception_handler(handler)
    yield
    if loop.get_exception_handler() is handler:
        loop.set_exception_handler(hosts)


def _tell(error: BaseException | None, describe: Callable[[Worker], str | None]) -> None:
    tasks, running = _tasks_in(error), _doubts.copy()
    owners = [
        worker
        for worker in running
        if any(task in tasks for one in worker.group.executors for task in one.tasks.values())
    ]
    for worker in owners or running:
        if not (summary := describe(worker)):
            continue
        if owners:
            worker.fail(summary)
        elif not running[worker]:
            running[worker].append(summary)
            _log.warn("Worker {at} is in doubt: {why}", at=worker.address, why=summary)


def _tasks_in(error: BaseException | None) -> list[object]:
    """The tasks of the components that the traceback's frames hold."""
    frames = walk_tb(None if error is None else error.__traceback__)
    held = (value for frame, _ in frames for value in list(frame.f_locals.values()))
    return [vars(one).get("_output") for one in held if issubclass(type(one), Bolt | Spout)]
