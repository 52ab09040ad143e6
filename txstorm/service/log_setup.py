"""Where a worker's logs go."""

import logging
import re
import sys
from bisect import bisect

from twisted.logger import (
    FileLogObserver,
    FilteringLogObserver,
    ILogObserver,
    LogEvent,
    Logger,
    LogLevel,
    LogLevelFilterPredicate,
    eventAsText,
)

_LEVELS = LogLevel.debug, LogLevel.info, LogLevel.warn, LogLevel.error, LogLevel.critical
_THRESHOLDS = logging.INFO, logging.WARNING, logging.ERROR, logging.CRITICAL  # Between those.
_CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")  # A terminal would act on these.


class _Bridge(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        level = _LEVELS[bisect(_THRESHOLDS, record.levelno)]
        try:
            Logger(record.name).emit(level, "{text}", text=self.format(record))
        except Exception:
            self.handleError(record)


def bridge_standard_logging(debug: bool) -> None:
    others = _Bridge()
    others.addFilter(lambda record: record.name.partition(".")[0] != "topology")
    logging.getLogger().addHandler(others)
    # Components have a handler of their own, since any of them may replace the root's.
    logging.getLogger("topology").addHandler(_Bridge())
    logging.getLogger("topology").setLevel(logging.DEBUG if debug else logging.INFO)


def launched_observer() -> ILogObserver:
    """For `txstorm run`: what components log, and the worker's warnings, on standard error."""
    levels = LogLevelFilterPredicate(LogLevel.warn)
    levels.setLogLevelForNamespace("topology", LogLevel.debug)
    return FilteringLogObserver(FileLogObserver(sys.stderr, _format), [levels])


def _format(event: LogEvent) -> str:
    text = _CONTROLS.sub(
        lambda found: ascii(found[0])[1:-1], eventAsText(event, includeTimestamp=False)
    )
    return text.replace("\n", "\n  ") + "\n"  # No text can then pass for an entry of its own.
