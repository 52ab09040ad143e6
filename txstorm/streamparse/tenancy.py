"""Lets tasks that were written to own a process share one.

Each task's code runs in a `contextvars.Context` of its own, which names its `Tenant`, its modules
and its logging. The standard library's process-wide functions are replaced by ones that look there.
"""

import asyncio
import ctypes
import importlib
import os
import signal
import sys
import threading
from collections.abc import Callable
from contextlib import ExitStack, suppress
from contextvars import Context, ContextVar
from functools import cache, partial
from pathlib import Path
from types import SimpleNamespace
from typing import Any, TypeVar

from twisted.logger import Logger

from txstorm.streamparse import logs, modules

_CLONE_FS = 0x200
_UNSET = object()

T = TypeVar("T")

_running: ContextVar["Tenant | None"] = ContextVar("tenant", default=None)
_installing = threading.Lock()


class Tenant:
    """One task's share of the process. It is made, used and left on the task's thread."""

    def __init__(self, originals: modules.Originals, folder: Path | None, log: Logger) -> None:
        with _installing:
            _share_process()
        _enter_folder(folder)
        self.pid, self.thread = os.getpid(), threading.get_ident()
        self._originals = originals
        self._log = log
        self._start_afresh(has_copies=True)

    def _start_afresh(self, has_copies: bool) -> None:
        self.signal_handlers = {} if has_copies else dict(self._originals.signal_handlers)
        self.event_loop: Any = _UNSET
        self._exit_handlers: list[partial[None]] = []
        # Only the project's `atexit` is replaced: a library's handler may serve every task.
        atexit = SimpleNamespace(register=self._register, unregister=self._unregister)
        self._copies = modules.ModuleCopies(self._originals, {"atexit": atexit})
        self._logging = logs.TaskLogging(self._originals if has_copies else None)
        self._context = Context() if has_copies else self._originals.context.copy()
        self._context.run(_belong_to, self, self._copies if has_copies else None, self._logging)

    def run(self, function: Callable[..., T], *arguments: Any) -> T:
        """Call the task's own code."""
        if _running.get() is self:  # A context cannot be entered twice.
            return function(*arguments)
        return self._context.run(function, *arguments)

    def import_class(self, original: type[Any]) -> Any:
        """The task's own version of a component's class."""
        try:
            return getattr(self.run(self._copies.load, original.__module__), original.__name__)
        except Exception as error:
            if not self._originals.claim():
                error.add_note(
                    "Each task imports the project's modules afresh. If that cannot be done twice "
                    "in one process, run at least as many --workers as there are tasks."
                )
                raise
            self._log.warn(
                "Using the worker's import of {module}, since a second one raised {error}",
                module=original.__module__,
                error=repr(error),
            )
            self._start_afresh(has_copies=False)
            return original
        finally:
            self._logging.is_importing = False

    def _register(self, function: Callable[..., T], /, *arguments: Any, **options: Any) -> Any:
        self._exit_handlers.append(partial(_call, function, arguments, options))
        return function

    def _unregister(self, function: object) -> None:
        self._exit_handlers = [one for one in self._exit_handlers if one.args[0] != function]

    def leave(self) -> None:
        """Do what Python does as a process exits. Each step is taken even if another raises."""
        with ExitStack() as steps:  # The last runs first.
            steps.callback(self._originals.cancel_exit_handlers)
            steps.callback(self.run, self._logging.close)
            steps.callback(self._copies.leave_to_python)
            for handler in self._exit_handlers:
                steps.callback(self.run, handler)
            self._exit_handlers, self.signal_handlers = [], {}  # They may hold the component.

    def terminate(self) -> None:
        """Call the handler for SIGTERM, as Storm would, or else for SIGINT, as Ctrl-C would."""
        for number in signal.SIGTERM, signal.SIGINT:
            if callable(handler := self.signal_handlers.get(number)):
                with suppress(SystemExit, KeyboardInterrupt):
                    self.run(handler, number, sys._getframe())
                return


def _call(function: Callable[..., object], arguments: Any, options: Any) -> None:
    with suppress(SystemExit):
        function(*arguments, **options)


def _belong_to(
    tenant: Tenant | None, copies: modules.ModuleCopies | None, logging: logs.TaskLogging | None
) -> None:
    _running.set(tenant)
    modules.in_use.set(copies)
    logs.in_use.set(logging)


def _enter_folder(folder: Path | None) -> None:
    if folder:
        os.chdir(folder)
    if sys.platform == "linux":
        # From now on, a `chdir` or `umask` reaches only this thread and those that it starts.
        # Where a sandbox refuses the call, the folder stays shared.
        ctypes.CDLL(None).unshare(_CLONE_FS)


@cache
def _share_process() -> None:
    """None of these replacements changes anything for code that no task is running."""
    logs.install()
    importlib.import_module = modules.import_module_for_task
    _replace(threading.Thread, "start", _start_thread)
    _replace(signal, "signal", _set_signal_handler)
    _replace(signal, "set_wakeup_fd", lambda *_, **__: -1)  # `add_signal_handler` calls it.
    if sys.version_info < (3, 14):  # From then on, not even a main thread is given a loop.
        policy = asyncio.events.BaseDefaultEventLoopPolicy
        _replace(policy, "get_event_loop", _get_event_loop)
        _replace(policy, "set_event_loop", _set_event_loop)


def _replace(owner: object, name: str, for_tasks: Callable[..., object]) -> None:
    """In a task, call `for_tasks` with its tenant and the usual function before the arguments."""
    usual = getattr(owner, name)

    def replacement(*arguments: Any, **options: Any) -> object:
        tenant = _running.get()
        if tenant is None or tenant.pid != os.getpid():  # A forked child does own its process.
            return usual(*arguments, **options)
        return for_tasks(tenant, usual, *arguments, **options)

    setattr(owner, name, replacement)


def _start_thread(tenant: Tenant, start: Any, thread: threading.Thread) -> None:
    """A thread that a task starts has the task's modules and logging."""
    run, belongings = thread.run, (tenant, modules.in_use.get(), logs.current())

    def run_for_task() -> None:
        vars(thread).pop("run", None)  # Or the two would keep each other until a collection.
        _belong_to(*belongings)
        run()

    vars(thread)["run"] = run_for_task
    start(thread)


def _set_signal_handler(tenant: Tenant, _: object, number: int, handler: Any) -> Any:
    """Signals are the worker's, and Python would refuse this thread anyway."""
    if number == signal.SIGALRM:
        raise ValueError("a task is a thread, which no alarm can interrupt: use a call's timeout")
    before = tenant.signal_handlers.get(number, signal.SIG_DFL)
    tenant.signal_handlers[number] = handler
    return before


def _get_event_loop(tenant: Tenant, usual: Any, policy: Any) -> Any:
    """asyncio makes a loop on demand only for the main thread, where the task used to run."""
    if threading.get_ident() != tenant.thread:
        return usual(policy)
    if tenant.event_loop is _UNSET:
        tenant.event_loop = policy.new_event_loop()
    if tenant.event_loop is None:
        raise RuntimeError("There is no current event loop in this task.")
    return tenant.event_loop


def _set_event_loop(tenant: Tenant, usual: Any, policy: Any, loop: Any) -> None:
    if threading.get_ident() == tenant.thread:
        tenant.event_loop = loop
    else:
        usual(policy, loop)
