"""The options of the commands that drive a cluster. Each names the function that acts on them."""

import os
import re
import signal
from collections.abc import Sequence
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

from twisted.python import usage

from txstorm.cluster.files import read_conf
from txstorm.config import KEYS
from txstorm.errors import ClusterError
from txstorm.service.options import ConfOptions, whole_number
from txstorm.wording import printable


def _seconds(text: str) -> int:
    if not text.isdecimal() or int(text) > 86400:
        raise ValueError(f"{text!r} is not a whole number of seconds, up to a day")
    return int(text)


class _Command(ConfOptions):
    action: str

    def execute(self) -> int:
        try:
            action = resolve_name(f"txstorm.cli.cluster.{self.action}")
        except ModuleNotFoundError as error:
            if str(error.name).partition(".")[0] != "packaging":
                raise
            raise ClusterError(
                "this command needs packaging, from the `cluster` extra: "
                "pip install '.[cluster]' in txstorm's folder"
            ) from None
        try:
            return action(self) or 0
        except KeyboardInterrupt:
            return 128 + signal.SIGINT
        except ClusterError as error:  # What a cluster says is not trusted with the terminal.
            raise ClusterError(printable(str(error), keep="\n\t")) from None
        except OSError as error:
            raise ClusterError(str(error)) from None


class ClusterOptions(_Command):
    def __init__(self) -> None:
        _Command.__init__(self)
        self["nimbus"] = []

    def opt_nimbus(self, seeds: str) -> None:
        """HOST[:PORT]; by default $TXSTORM_NIMBUS, or nimbus.seeds. May be repeated."""
        self["nimbus"].append(seeds)

    def client_conf(self) -> dict[str, Any]:
        """The settings that say how to reach Nimbus."""
        file = Path.home() / ".storm" / "storm.yaml"
        conf = (read_conf(file) if file.exists() else {}) | self.read_files() | self.overrides
        if seeds := ",".join(self["nimbus"]) or os.environ.get("TXSTORM_NIMBUS"):
            conf["nimbus.seeds"] = seeds.split(",")
        return conf


class Submit(ClusterOptions):
    synopsis = "FILE.py [--name NAME] [--workers N] [--config storm.yaml] [-o KEY=VALUE]..."
    longdesc = (
        "Sends the file's folder, its requirements and txstorm to a Storm cluster, and waits until "
        "the topology's workers are up."
    )
    optParameters: Any = [
        ["name", None, None, "The topology's name; by default the file's."],
        ["workers", "w", None, "How many; by default topology.workers.", whole_number],
        ["jar", None, None, "The jar that holds the Java components.", Path],
        ["python", None, "python3", "The command that starts Python on the nodes."],
        ["python-version", None, None, "The nodes' release of Python, if it is not this one."],
        ["timeout", None, 180, "Seconds to wait for the workers; 0 does not wait.", _seconds],
    ]
    optFlags = [["insecure", None, "Let a topology with Java components have open links."]]
    action = "submit:submit"

    def __init__(self) -> None:
        ClusterOptions.__init__(self)
        for name in "include", "exclude", "requirements", "platform":
            self[name] = []

    def opt_requirements(self, file: str) -> None:
        """By default, requirements.txt beside the file. May be repeated."""
        self["requirements"].append(Path(file))

    opt_r = opt_requirements

    def opt_platform(self, tags: str) -> None:
        """The nodes' wheel tags, such as manylinux2014_x86_64, if not ours. May be repeated."""
        self["platform"] += filter(None, tags.split(","))

    def opt_include(self, pattern: str) -> None:
        """Send files that match, though they would be left out. May be repeated."""
        self["include"].append(pattern)

    def opt_exclude(self, pattern: str) -> None:
        """Leave out files that match. May be repeated."""
        self["exclude"].append(pattern)

    def parseArgs(self, *files: str) -> None:
        if len(files) != 1:
            raise usage.UsageError("name one topology file")
        self["topology"] = files[0]
        if not re.fullmatch(r"3\.(1[1-9]|[2-9]\d)", self["python-version"] or "3.11"):
            raise usage.UsageError("--python-version takes a release from 3.11, such as 3.12")

    def postOptions(self) -> None:
        self.override(KEYS["topology_name"], "name")
        self.override(KEYS["workers"], "workers")
        self.override(KEYS["insecure"], "insecure")


class List(ClusterOptions):
    synopsis = "[--nimbus HOST]"
    longdesc = "Lists the cluster's topologies."
    action = "manage:list_topologies"


class _Named(ClusterOptions):
    synopsis = "NAME [--nimbus HOST]"

    def parseArgs(self, *names: str) -> None:
        if len(names) != 1:
            raise usage.UsageError("name one topology")
        self["name"] = names[0]


class Activate(_Named):
    longdesc = "Resumes the topology's spouts."
    action = "manage:activate"


class Deactivate(_Named):
    longdesc = "Pauses the topology's spouts. What is in flight is still processed and acked."
    action = "manage:deactivate"


class _Pausing(_Named):
    optParameters: Any = [
        ["wait", None, None, "Seconds to pause first; by default the message timeout.", _seconds]
    ]


class Rebalance(_Pausing):
    synopsis = "NAME [--workers N] [--wait SECONDS]"
    longdesc = "Pauses the spouts, then deals the topology's executors out afresh."
    optParameters: Any = [["workers", "w", None, "How many; by default as now.", whole_number]]
    action = "manage:rebalance"


class Kill(_Pausing):
    synopsis = "NAME [--wait SECONDS]"
    longdesc = "Pauses the spouts, then removes the topology. It returns once the name is free."
    action = "manage:kill"


class Sandbox(_Command):
    synopsis = "[OPTIONS] [COMMAND...]"
    longdesc = (
        "Starts a Storm cluster that only COMMAND can reach, by default a shell, and stops it when "
        "COMMAND ends. --config and -o give the cluster's settings."
    )
    optParameters: Any = [
        ["storm", None, None, "An unpacked Storm release; by default, jars from Maven.", Path],
        ["ui", None, None, "Show that release's UI on this port of 127.0.0.1.", whole_number],
        ["logs", None, None, "A folder to copy the cluster's logs to at the end.", Path],
    ]
    optFlags = [
        ["resource-aware", None, "Use Storm's resource-aware scheduler."],
        ["fetch", None, "Only fetch Storm's jars, if they are not here yet."],
    ]
    action = "sandbox:sandbox"

    def parseOptions(self, options: Sequence[str] | None = None) -> None:
        """The options after the command are its own."""
        usage.Options.parseOptions(self, options)

    def parseArgs(self, *command: str) -> None:
        self["command"] = list(command) or [os.environ.get("SHELL", "sh")]
        if (self["ui"] or 0) > 65534:
            raise usage.UsageError("--ui takes a port below 65535")
