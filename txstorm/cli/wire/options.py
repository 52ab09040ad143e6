"""The options that the wire commands share."""

from io import FileIO
from typing import Any

from twisted.python import usage

from txstorm.cli.wire.records import say
from txstorm.config import KEYS, is_secret
from txstorm.errors import TxStormError
from txstorm.service.options import ConfOptions, number_within
from txstorm.wire.message import MAX_TASK

READ_BYTES = 65536


class InputError(TxStormError):
    """What a command was given to read is missing or malformed."""


def task_id(text: str) -> int:
    return number_within(text, 0, MAX_TASK, f"a task, from 0 to {MAX_TASK}")


class WireOptions(ConfOptions):
    optParameters: Any = [
        ["storm", "s", None, f"The peer's release: sets {KEYS['storm_version']}."]
    ]
    optFlags: Any = [["json", "j", "Print JSON lines."]]

    def parseArgs(self, *arguments: str) -> None:
        if arguments:
            raise usage.UsageError(f"{arguments[0]!r} is one argument too many")

    def read_conf(self) -> dict[str, Any]:
        for key in filter(is_secret, self.overrides):
            say(f"other users can see {key} in the process list: put it in a --config file")
        self.override(KEYS["storm_version"], "storm")
        return super().read_conf()


def open_input(name: str) -> FileIO:
    """Open a file, or standard input for "-". It is unbuffered, so a read gives what has come."""
    try:
        return FileIO(0, closefd=False) if name == "-" else FileIO(name)
    except OSError as error:
        raise InputError(f"cannot read {name}: {error.strerror}") from None
