"""The options that the wire commands share, and the steps that each goes through."""

import sys
from contextlib import redirect_stdout, suppress
from io import FileIO
from typing import Any

from twisted.python import usage

from txstorm.cli.wire.names import Names
from txstorm.cli.wire.records import Describer
from txstorm.cli.wire.report import Report, say
from txstorm.cluster.files import load_layout, unused_settings
from txstorm.cluster.outcome import FAILURE, SUCCESS
from txstorm.config import KEYS, Settings, is_secret
from txstorm.errors import TxStormError
from txstorm.service.options import ConfOptions, number_within, warn
from txstorm.wire.message import MAX_TASK

READ_BYTES = 65536


class InputError(TxStormError):
    """What a command was given to read is missing or malformed."""


class Interrupted(TxStormError):
    """A signal has ended the command."""

    def __init__(self, number: int) -> None:
        self.status = 128 + number


def task_or_name(text: str) -> int | str:
    if text and not text.lstrip("-").isdecimal():
        return text
    return number_within(text, 0, MAX_TASK, f"a task, from 0 to {MAX_TASK}")


def natural_number(text: str) -> int:
    return number_within(text, 0, float("inf"), "a whole number from 0")


def seconds(text: str) -> float:
    with suppress(ValueError):
        if 0 <= (number := float(text)) < 2**31:
            return number
    raise ValueError(f"{text!r} is not a number of seconds")


class WireOptions(ConfOptions):
    optParameters: Any = [
        ["storm", "s", None, f"The peer's release: sets {KEYS['storm_version']}."],
        ["topology", None, None, "FILE.py or FILE.py:Class, to show and take its names."],
    ]
    optFlags: Any = [["json", "j", "Print JSON lines."]]

    conf: dict[str, Any]
    settings: Settings
    names: Names | None = None
    connection: str | None = None
    """The name of the command's connection, if it has only one."""

    def work(self, report: Report) -> None:
        raise NotImplementedError

    def parseArgs(self, *arguments: str) -> None:
        if arguments:
            raise usage.UsageError(f"{arguments[0]!r} is one argument too many")

    def execute(self) -> int:
        report = self._make_report()
        try:
            self._configure()
            self.work(report)
        except Interrupted as interruption:
            report.conclude(is_whole=False)
            return interruption.status
        except TxStormError as error:
            report.error("fatal", str(error), self.connection)
            report.conclude(is_whole=False)
            return FAILURE
        return SUCCESS if report.conclude(is_whole=True) else FAILURE

    def tasks_of(self, task: int | str) -> list[int]:
        """The tasks that an option means by a number, or by a component's name."""
        if isinstance(task, int):
            return [task]
        if self.names is None:
            raise InputError(f"{task!r} is not a task's number: add --topology to use names")
        try:
            return list(self.names.tasks(task))
        except ValueError as error:
            raise InputError(str(error)) from None

    def warn_of_unused_settings(self) -> None:
        for warning in unused_settings(self.conf):
            warn(warning)

    def _make_report(self) -> Report:
        return Report(as_json=self["json"], has_totals=False)

    def _configure(self) -> None:
        for key in filter(is_secret, self.overrides):
            say(f"other users can see {key} in the process list: put it in a --config file")
        self.override(KEYS["storm_version"], "storm")
        if self["topology"] is None:
            self.conf = self.read_conf()
        else:
            with redirect_stdout(sys.stderr):  # Keep what the file prints out of the records.
                layout = load_layout(self["topology"], self.overrides, self.read_files())
            self.conf, self.names = layout.conf, Names(layout)
        self.settings = Settings.from_conf(self.conf)


class TrafficOptions(WireOptions):
    """For a command that sees traffic, and can be a test's assertion about it."""

    optParameters: Any = [
        ["count", "n", None, "Expect just this many messages.", natural_number],
        ["deadline", "d", None, "End after this many seconds.", seconds],
    ]
    optFlags: Any = [
        ["lenient", "l", "Report bad frames, unreadable tuples and wrong counts, but do not fail."],
        ["quiet", "q", "Show only errors and totals."],
    ]

    def _make_report(self) -> Report:
        return Report(
            as_json=self["json"],
            expected=self["count"],
            lenient=self["lenient"],
            quiet=self["quiet"],
        )


class ReadingOptions(TrafficOptions):
    optFlags: Any = [["raw", None, "Show payloads in hex without decoding them."]]

    def make_describer(self) -> Describer:
        storm, limit = self.settings.storm_version, self.settings.max_decompressed_bytes
        return Describer(storm, raw=self["raw"], names=self.names, limit=limit)


def open_input(name: str, mode: str = "r") -> FileIO:
    """Open a file, or standard input for "-". It is unbuffered, so a read gives what has come."""
    try:
        return FileIO(0, closefd=False) if name == "-" else FileIO(name, mode)
    except OSError as error:
        raise InputError(f"cannot read {name}: {error.strerror}") from None
