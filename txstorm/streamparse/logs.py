"""Gives a task its own configuration of `logging`, as its own process once did.

Libraries hold on to their loggers, so all tasks must use the same `Logger` objects. But a logger's
settings, such as its level and handlers, are replaced by descriptors that keep a value for each
task. `basicConfig`, `dictConfig` and the like then work unchanged, and reach only their caller.
"""

import logging
import sys
import weakref
from contextvars import ContextVar
from copy import copy
from typing import Any

from txstorm.streamparse.modules import Originals, importing_library

_DEFAULTS: dict[str, Any] = {
    "level": logging.NOTSET,
    "handlers": [],
    "filters": [],
    "propagate": True,
    "disabled": False,
    "_cache": {},  # Which levels are enabled.
    "_disable": logging.NOTSET,  # The manager's: what `logging.disable` was given.
}

in_use: ContextVar["TaskLogging | None"] = ContextVar("task logging", default=None)

_get_logger = logging.Manager.getLogger
_add_handler = logging.Logger.addHandler
_shut_down = logging.shutdown


class TaskLogging:
    """One task's settings. They start as in a new process that has imported its libraries.

    With no `originals`, the task uses the worker's import of the project, and so starts with all
    the settings that this import made.
    """

    def __init__(self, originals: Originals | None) -> None:
        self.values: dict[tuple[object, str], Any] = {}
        self.requested: set[logging.Logger] = set()
        self.is_importing = originals is not None
        self.record_factory: Any = None
        self._originals = originals

    def first_value(self, owner: Any, setting: str) -> Any:
        shared = vars(owner)[setting]
        if self._originals is None and setting == "handlers":
            return [one for one in shared if not type(one).__module__.startswith("txstorm.")]
        if self._originals is None and setting != "_cache":
            return copy(shared)
        if setting in ("level", "handlers", "filters", "propagate") and self._is_librarys(owner):
            return copy(shared)
        if owner is logging.root and setting == "level":
            return logging.WARNING
        return copy(_DEFAULTS[setting])

    def would_exist(self, logger: logging.Logger) -> bool:
        """Whether the task's own process would have made `logger` by now."""
        if logger in self.requested or logger is logging.root:
            return True
        # The worker's import ran the same `dictConfig`, with libraries loading in the true order.
        return self._is_librarys(logger) and (not self.is_importing or vars(logger)["disabled"])

    def _is_librarys(self, logger: logging.Logger) -> bool:
        package = logger.name.partition(".")[0]
        module = sys.modules.get(package)
        return bool(module) and not (self._originals and self._originals.include(package, module))

    def close(self) -> None:
        """Flush and close the handlers that the task has added."""
        own = [
            weakref.ref(handler)
            for (logger, setting), handlers in list(self.values.items())
            if setting == "handlers"
            for handler in handlers
            if handler not in vars(logger)["handlers"]
        ]
        _shut_down(own)


def current() -> TaskLogging | None:
    return None if importing_library.get() else in_use.get()


class _PerTask:
    """A setting of each logger. Code outside any task has the value in the logger's `__dict__`."""

    def __init__(self, setting: str) -> None:
        self._setting = setting

    def __get__(self, owner: Any, cls: object = None) -> Any:
        if owner is None:
            return self
        task = _task_for(owner)
        if task is None:
            return vars(owner)[self._setting]
        key = owner, self._setting
        if key not in task.values:
            task.values.setdefault(key, task.first_value(*key))
        return task.values[key]

    def __set__(self, owner: Any, value: Any) -> None:
        task = _task_for(owner)
        if task is None:
            vars(owner)[self._setting] = value
        # `dictConfig` disables every logger that exists, which here includes other tasks'.
        elif not (self._setting == "disabled" and value) or task.would_exist(owner):
            task.values[owner, self._setting] = value


def _task_for(owner: object) -> TaskLogging | None:
    """A logger that `getLogger` does not return is private to its maker already."""
    is_public = "manager" in vars(owner) or owner is logging.root or owner is logging.root.manager
    return current() if is_public else None


def install() -> None:
    """None of these replacements changes anything for code that no task is running."""
    for setting in _DEFAULTS:
        cls = logging.Manager if setting == "_disable" else logging.Logger
        setattr(cls, setting, _PerTask(setting))
    logging.Manager.getLogger = _note_request  # type: ignore[method-assign]
    logging.Logger.addHandler = _replace_inherited_handler  # type: ignore[method-assign]
    logging.shutdown = _shut_down_own_handlers  # `dictConfig` calls it too.
    _install_record_factories()


def _note_request(self: logging.Manager, name: str) -> logging.Logger:
    logger = _get_logger(self, name)
    if task := current():
        task.requested.add(logger)
    return logger


def _replace_inherited_handler(self: logging.Logger, hdlr: logging.Handler) -> None:
    """The worker's import of the project may have given a library's logger this handler's twin."""
    if _task_for(self):
        for inherited in vars(self)["handlers"]:
            if _destination(inherited) == _destination(hdlr):
                self.removeHandler(inherited)
    _add_handler(self, hdlr)


def _destination(handler: logging.Handler) -> object:
    plain = {
        key: value
        for key, value in vars(handler).items()
        if isinstance(value, str | tuple) or key == "port"
    }
    stream = getattr(handler, "stream", None)
    where = plain.get("baseFilename") or getattr(stream, "name", stream)
    return type(handler).__qualname__, plain, where


def _shut_down_own_handlers(*arguments: Any, **options: Any) -> None:
    if task := current():
        task.close()
    else:
        _shut_down(*arguments, **options)


def _install_record_factories() -> None:
    shared = logging.getLogRecordFactory()

    def get_factory() -> Any:
        task = current()
        return (task and task.record_factory) or shared

    def set_factory(factory: Any) -> None:
        nonlocal shared
        if task := current():
            task.record_factory = factory
        else:
            shared = factory

    logging.setLogRecordFactory(lambda *arguments, **options: get_factory()(*arguments, **options))
    logging.getLogRecordFactory, logging.setLogRecordFactory = get_factory, set_factory
