"""Lets tasks that were written to own a process share one: its modules, signals and logging."""

import logging
import signal
import sys
import threading
from contextlib import suppress
from functools import cache
from itertools import count
from logging.handlers import RotatingFileHandler
from os import getpid
from pathlib import Path
from typing import Any

from pystorm.component import StormHandler

from txstorm.streamparse import modules

_arrivals = count()
_set_signal = signal.signal
_add_handler = logging.Logger.addHandler
_adding = threading.Lock()


class _Running(threading.local):
    tenant: "Tenant | None" = None


_running = _Running()


class Tenant:
    """One task's share of the process. The task's code runs inside `with` it."""

    def __init__(self, root: Path, logger: logging.Logger) -> None:
        _share_process()
        # The first has the modules that are imported already, so a task that is alone copies none.
        self._copies = modules.ModuleCopies(root) if next(_arrivals) else None
        self._logger = logger
        self._log_file: logging.Handler | None = None
        self.signal_handlers: dict[int, Any] = {}
        self.log_handlers: set[logging.Handler] = set()

    def __enter__(self) -> None:
        _running.tenant, modules.in_use.copies = self, self._copies

    def __exit__(self, *error: object) -> None:
        _running.tenant = modules.in_use.copies = None

    def own_version_of(self, cls: type[Any]) -> Any:
        if self._copies is None:
            return cls
        try:
            return getattr(self._copies.load(cls.__module__), cls.__name__)
        except Exception as error:
            error.add_note(
                "Each task imports the project's modules afresh. If that cannot be done twice in "
                "one process, run at least as many --workers as there are tasks."
            )
            raise

    def log_to_file(self, conf: dict[str, Any], component: str, task: int) -> None:
        """As the `pystorm.log.` settings say."""
        name = conf.get(
            "pystorm.log.file", "pystorm_{topology_name}_{component_name}_{task_id}_{pid}.log"
        ).format(
            topology_name=conf["topology.name"],
            component_name=component,
            task_id=task,
            pid=getpid(),
        )
        try:
            self._log_file = handler = RotatingFileHandler(
                Path(conf["pystorm.log.path"], name),
                maxBytes=conf.get("pystorm.log.max_bytes", 1_000_000),
                backupCount=conf.get("pystorm.log.backup_count", 10),
            )
        except OSError as error:  # As when a cluster's environment is run on a laptop.
            self._logger.warning("Keeping no log file: %s", error)
            return
        default_format = "%(asctime)s - %(name)s - %(levelname)s - %(message)s"
        handler.setFormatter(logging.Formatter(conf.get("pystorm.log.format", default_format)))
        handler.setLevel(self._logger.level)
        handler.addFilter(lambda line: line.name == self._logger.name or _running.tenant is self)
        _add_handler(logging.getLogger(), handler)

    def leave(self) -> None:
        """Storm ends a component's process with SIGTERM, which is its only chance to tidy up."""
        try:
            if callable(handler := self.signal_handlers.get(signal.SIGTERM)):
                with self, suppress(SystemExit):
                    handler(signal.SIGTERM, sys._getframe())
        finally:
            if self._log_file:
                logging.getLogger().removeHandler(self._log_file)
                self._log_file.close()


@cache
def _share_process() -> None:
    """Both replacements change nothing for code that no task is running."""
    signal.signal = _keep_signal_handler  # type: ignore[assignment]
    logging.Logger.addHandler = _add_handler_once  # type: ignore[method-assign]


def _keep_signal_handler(number: int, handler: Any) -> Any:
    """Signals are the worker's, and Python would refuse this thread anyway."""
    if _running.tenant is None:
        return _set_signal(number, handler)
    if number == signal.SIGALRM:
        raise ValueError("a task is a thread, which no alarm can interrupt: use a call's timeout")
    before = _running.tenant.signal_handlers.get(number, signal.SIG_DFL)
    _running.tenant.signal_handlers[number] = handler
    return before


def _add_handler_once(self: logging.Logger, hdlr: logging.Handler) -> None:
    """If each task added its own, every line would come out once for each."""
    tenant = _running.tenant
    if tenant is None:
        _add_handler(self, hdlr)
    elif not isinstance(hdlr, StormHandler):  # The worker's own handler does its job.
        with _adding:
            others = [one for one in self.handlers if one not in tenant.log_handlers]
            if _destination(hdlr) not in map(_destination, others):
                tenant.log_handlers.add(hdlr)
                _add_handler(self, hdlr)


def _destination(handler: logging.Handler) -> object:
    plain = {
        key: value
        for key, value in vars(handler).items()
        if isinstance(value, str | tuple) or key == "port"
    }
    stream = getattr(handler, "stream", None)
    return type(handler).__qualname__, plain, getattr(stream, "name", stream)
