"""`txstorm sandbox`."""

import os
import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from twisted.python import usage

from txstorm.cli.cluster.options import ClusterCommand, say
from txstorm.cluster.outcome import SUCCESS
from txstorm.cluster.sandbox import release
from txstorm.cluster.sandbox.outside import run_sandbox
from txstorm.cluster.sandbox.plan import RESOURCE_AWARE
from txstorm.errors import ClusterError
from txstorm.service.options import whole_number


class Options(ClusterCommand):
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

    def parseOptions(self, options: Sequence[str] | None = None) -> None:
        """The options after the command are its own."""
        usage.Options.parseOptions(self, options)

    def parseArgs(self, *command: str) -> None:
        self["command"] = list(command) or [os.environ.get("SHELL", "sh")]
        if (self["ui"] or 0) > 65534:
            raise usage.UsageError("--ui takes a port below 65535")

    def act(self) -> int:
        settings = (RESOURCE_AWARE if self["resource-aware"] else {}) | self.read_conf()
        if not shutil.which(self["command"][0]):
            raise ClusterError(f"there is no command {self['command'][0]!r}")
        home = self["storm"].absolute() if self["storm"] else release.cached_release()
        must_fetch = not self["storm"] and not home.exists()
        release.check_tools(with_maven=must_fetch)
        if self["ui"] and not release.has_ui(home):
            raise ClusterError(
                "the sandbox does not fetch Storm's UI: unpack a release of Storm 2.8, "
                "and name its folder with --storm"
            )
        if must_fetch:
            say(f"fetching Storm's jars into {home}")
            release.fetch_release(home)
        release.check_release(home)
        if self["fetch"]:
            return SUCCESS
        return run_sandbox(self["command"], home, settings, self["ui"], self["logs"])
