"""Takes what components log with `logging` into the worker's log, unless they have said otherwise.

A topology may configure `logging` at any time, as any program may. What the worker sets up is only
a set of defaults, and each gives way:

- The worker's handler passes over a record that a handler of the user's would see, so that no line
  shows twice. It sits on the root logger, where it keeps `logging.warning(...)` from adding a
  handler of its own. It is also the last resort, since `dictConfig` empties the root.
- `basicConfig` does nothing if the root has a handler, so it is wrapped to remove the worker's.
- Components log from INFO up, until the user sets the level of their logger or of the root.
"""

import logging
import sys
from bisect import bisect
from functools import wraps
from typing import Any

from twisted.logger import Logger, LogLevel

_LEVELS = LogLevel.debug, LogLevel.info, LogLevel.warn, LogLevel.error, LogLevel.critical
_THRESHOLDS = logging.INFO, logging.WARNING, logging.ERROR, logging.CRITICAL  # Between those.

_components = logging.getLogger("topology")


class _Default(int):
    """A level that the user did not choose."""


class _Bridge(logging.Handler):
    def filter(self, record: logging.LogRecord) -> bool:
        logger: Any = logging.root.manager.loggerDict.get(record.name)
        if not isinstance(logger, logging.Logger):
            logger = logging.root
        while logger:
            if any(type(one) not in (_Bridge, logging.NullHandler) for one in logger.handlers):
                return False
            logger = logger.propagate and logger.parent
        return True

    def emit(self, record: logging.LogRecord) -> None:
        level = _LEVELS[bisect(_THRESHOLDS, record.levelno)]
        try:
            Logger(record.name).emit(level, "{text}", text=self.format(record), is_standard=True)
        except Exception:
            self.handleError(record)


def install() -> None:
    """Call it before the topology is imported."""
    root, basic_config, bridge = logging.root, logging.basicConfig, _Bridge()

    @wraps(basic_config)
    def configure(**options: Any) -> None:
        root.removeHandler(bridge)
        basic_config(**options)

    def set_root_level(level: int | str) -> None:
        logging.Logger.setLevel(root, level)
        if isinstance(_components.level, _Default):
            _components.setLevel(logging.NOTSET)

    root.addHandler(bridge)
    _components.setLevel(_Default(logging.INFO))
    logging.lastResort = bridge
    logging.basicConfig = configure
    root.setLevel = set_root_level  # type: ignore[method-assign]


def show_debug() -> None:
    _components.setLevel(logging.DEBUG)


def follow_streams() -> None:
    """Handlers that the import made still hold the standard streams, which have been replaced."""
    successors = {sys.__stdout__: sys.stdout, sys.__stderr__: sys.stderr}
    for logger in logging.root, *logging.root.manager.loggerDict.values():
        for handler in getattr(logger, "handlers", ()):  # A placeholder has none.
            if type(handler) is logging.StreamHandler and handler.stream in successors:
                handler.setStream(successors[handler.stream])
