"""Where a worker's logs go."""

import json
import re
import sys
from collections.abc import Mapping
from datetime import UTC, datetime
from functools import partial
from typing import TYPE_CHECKING, Any

from twisted.logger import (
    FileLogObserver,
    FilteringLogObserver,
    ILogObserver,
    LogEvent,
    LogLevel,
    LogLevelFilterPredicate,
    PredicateResult,
    eventAsText,
    textFileLogObserver,
)

from txstorm.cluster.log_file import LogFile
from txstorm.errors import ConfigError

if TYPE_CHECKING:
    from txstorm.worker import Worker

_CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")  # A terminal would act on these.


class WorkerLog:
    """The log that twistd's options ask for. Only a file, or JSON, needs an observer of ours."""

    def __init__(self, twistd: Mapping[str, Any], log_format: str) -> None:
        is_daemon = not twistd.get("nodaemon", True)
        is_left_to_us = "logfile" in twistd and not (twistd["logger"] or twistd.get("syslog"))
        self._is_json = log_format == "json"
        if self._is_json and not is_left_to_us:
            raise ConfigError("--log-format=json needs twistd, without --logger or --syslog")
        path = twistd.get("logfile") or ("twistd.log" if is_daemon else "-")
        if is_daemon and is_left_to_us and path == "-":
            raise ConfigError("a daemon cannot log to standard output: add -n, or name a file")
        try:
            self._file = LogFile(path) if is_left_to_us and path != "-" else None
        except OSError as error:
            raise ConfigError(f"cannot open the log file {path}: {error.strerror}") from None
        self.takes_prints = is_daemon or (self._is_json and self._file is None)
        """Whether what is printed must become entries: it would be lost, or spoil the JSON."""

    def make_observer(self, worker: "Worker") -> ILogObserver | None:
        file: Any = self._file
        if self._is_json:
            labels = {"topology": worker.layout.settings.topology_name, "worker": worker.address}
            return FileLogObserver(file or sys.stdout, partial(_format_json, labels))
        return textFileLogObserver(file) if file else None

    def reopen(self) -> None:
        if self._file:
            self._file.reopen_if_moved()


def _format_json(labels: Mapping[str, object], event: LogEvent) -> str:
    """Twisted's own JSON has the message's template and objects, and no line per entry."""
    entry = {
        "time": datetime.fromtimestamp(event["log_time"], UTC).isoformat(timespec="milliseconds"),
        "level": event["log_level"].name,
        "logger": event.get("log_namespace", ""),
        "message": eventAsText(event, includeTimestamp=False, includeSystem=False),
        **labels,
    }
    return json.dumps({key: str(value) for key, value in entry.items()}) + "\n"


def launched_observer() -> ILogObserver:
    """For `txstorm run`: components' logs, and the worker's news and warnings, on stderr."""
    levels = LogLevelFilterPredicate(LogLevel.warn)
    levels.setLogLevelForNamespace("topology", LogLevel.debug)
    predicates: list[Any] = [_pass_at_any_level, levels]
    return FilteringLogObserver(FileLogObserver(sys.stderr, _format), predicates)


def _pass_at_any_level(event: LogEvent) -> Any:
    """What comes from `logging` has passed the levels that the user set there."""
    passes = event.get("is_standard") or event.get("is_news")
    return PredicateResult.yes if passes else PredicateResult.maybe


def _format(event: LogEvent) -> str:
    is_news = bool(event.get("is_news"))
    text = eventAsText(event, includeTimestamp=False, includeSystem=not is_news)
    if is_news:  # It reads as the launcher's own lines do.
        text = f"txstorm: {text[:1].lower()}{text[1:]}"
    text = _CONTROLS.sub(lambda found: ascii(found[0])[1:-1], text)
    return text.replace("\n", "\n  ") + "\n"  # No text can then pass for an entry of its own.
