"""The options that `twistd storm-worker` and the `txstorm` commands share."""

import re
import sys
from collections.abc import Sequence
from getopt import GetoptError, gnu_getopt
from pathlib import Path
from typing import Any

from twisted.python import usage

from txstorm.cluster.files import merge_conf, read_conf, unused_settings


def warn(text: str) -> None:
    print(f"txstorm: warning: {text}", file=sys.stderr, flush=True)


def number_within(text: str, least: int, most: float, meaning: str) -> int:
    if not text.isdecimal() or not least <= int(text) <= most:
        raise ValueError(f"{text!r} is not {meaning}")
    return int(text)


def whole_number(text: str) -> int:
    return number_within(text, 1, float("inf"), "a whole number from 1")


def port_number(text: str) -> int:
    return number_within(text, 0, 65535, "a port from 0 to 65535")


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
        self._warn_of_repeats(pairs)
        usage.Options.parseOptions(self, [*words, "--", *arguments])

    def _warn_of_repeats(self, pairs: Sequence[tuple[str, str]]) -> None:
        """An `opt_` method sees every value of its option, but a parameter keeps only the last."""
        values: dict[str, str] = {}
        for option, value in pairs:
            name = self.synonyms[option.lstrip("-")]
            if not hasattr(self, f"opt_{name}") and values.get(name, value) != value:
                warn(f"--{name} is given twice: using {value}, not {values[name]}")
            values[name] = value


class ConfOptions(FlexibleOptions):
    def __init__(self) -> None:
        usage.Options.__init__(self)
        self.config_files: list[Path] = []
        self.overrides: dict[str, Any] = {}

    def opt_config(self, file: str) -> None:
        """A YAML file of settings, such as storm.yaml. May be repeated: later files win."""
        self.config_files.append(Path(file))

    def opt_option(self, setting: str) -> None:
        """Set KEY=VALUE, over the files and the topology. The value is YAML. May be repeated."""
        from txstorm.cluster import strict_yaml  # A worker under a Supervisor reads none.

        key, equals, text = setting.partition("=")
        if not equals or key.split() != [key]:
            raise usage.UsageError(f"-o takes KEY=VALUE, with no space in KEY, not {key!r}")
        try:
            value = strict_yaml.load_value(text)
        except ValueError:
            raise usage.UsageError(
                f"the value of {key} is not valid YAML: quote it, as in -o \"{key}='...'\""
            ) from None
        self._set(key, value, "the last -o")

    opt_c = opt_config
    opt_o = opt_option

    def override(self, key: str, option: str) -> None:
        """Have an option such as --workers set its `key`, if it was given."""
        if value := self[option]:
            is_flag = f"{option}=" not in self.longOpt
            self._set(key, True if is_flag else value, f"--{option}")

    def read_files(self) -> dict[str, Any]:
        return {key: value for file in self.config_files for key, value in read_conf(file).items()}

    def read_conf(self) -> dict[str, Any]:
        """For a command with no topology, whose settings would come between these two."""
        return merge_conf(self.read_files(), self.overrides)

    def read_transport_conf(self) -> dict[str, Any]:
        conf = self.read_conf()
        for warning in unused_settings(conf):
            warn(warning)
        return conf

    def _set(self, key: str, value: object, source: str) -> None:
        if self.overrides.get(key, value) != value:
            warn(f"{key} is set twice on the command line: {source} wins")
        self.overrides[key] = value


class TopologyOptions(ConfOptions):
    def parseArgs(self, *files: str) -> None:
        if len(files) != 1:
            raise usage.UsageError("name one topology file")
        self["topology"] = files[0]
