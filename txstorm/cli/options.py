"""The options that every command with a topology shares."""

import re
from collections.abc import Sequence
from getopt import GetoptError, gnu_getopt
from pathlib import Path
from typing import Any

from twisted.python import usage

from txstorm.cluster.files import read_conf


def whole_number(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise ValueError(f"{text!r} is not a whole number from 1")
    return int(text)


def port_number(text: str) -> int:
    if not text.isdecimal() or int(text) >= 2**16:
        raise ValueError(f"{text!r} is not a port from 0 to 65535")
    return int(text)


class FlexibleOptions(usage.Options):
    def parseOptions(self, options: Sequence[str] | None = None) -> None:
        """Take options on either side of the arguments, where `usage` stops at the first."""
        try:
            pairs, arguments = gnu_getopt(list(options or ()), self.shortOpt, self.longOpt)
        except GetoptError as error:
            raise usage.UsageError(str(error)) from None
        takes_value = {f"--{name[:-1]}" for name in self.longOpt if name.endswith("=")}
        takes_value |= {f"-{letter}" for letter in re.findall("(.):", self.shortOpt)}
        words = [word for pair in pairs for word in pair[: 1 + (pair[0] in takes_value)]]
        usage.Options.parseOptions(self, [*words, "--", *arguments])


class ConfOptions(FlexibleOptions):
    optParameters: Any = [["config", "c", None, "A YAML file of settings, such as storm.yaml."]]

    def __init__(self) -> None:
        usage.Options.__init__(self)
        self._overrides: dict[str, Any] = {}

    def opt_option(self, setting: str) -> None:
        """Set KEY=VALUE, over the file's settings. The value is YAML. May be repeated."""
        import yaml  # A worker under a Supervisor reads none.

        key, equals, text = setting.partition("=")
        if not key or not equals:
            raise usage.UsageError(f"-o takes KEY=VALUE, not {setting!r}")
        try:
            self._overrides[key] = yaml.safe_load(text)
        except (yaml.YAMLError, ValueError, RecursionError):
            raise usage.UsageError(
                f"the value of {key} is not valid YAML: quote it, as in -o \"{key}='...'\""
            ) from None

    opt_o = opt_option

    def read_conf(self) -> dict[str, Any]:
        return (read_conf(Path(self["config"])) if self["config"] else {}) | self._overrides
