"""`txstorm sandbox`."""

import os
import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from twisted.python import usage

from txstorm.cli.cluster.options import ClusterCommand, say
from txstorm.cluster.files import read_conf
from txstorm.cluster.outcome import SUCCESS
from txstorm.cluster.sandbox import release
from txstorm.cluster.sandbox.hosts import MAX_HOSTS, make_hosts
from txstorm.cluster.sandbox.outside import run_sandbox
from txstorm.cluster.sandbox.plan import RESOURCE_AWARE
from txstorm.cluster.sandbox.secured import KINDS, check_tls_works
from txstorm.errors import ClusterError
from txstorm.service.options import number_within, whole_number


def _host_count(text: str) -> int:
    return number_within(text, 1, MAX_HOSTS, f"a whole number from 1 to {MAX_HOSTS}")


class Options(ClusterCommand):
    synopsis = "[OPTIONS] [COMMAND...]"
    longdesc = (
        "Starts a Storm cluster that only COMMAND can reach, by default a shell, and stops it when "
        "COMMAND ends. --config and -o give the cluster's settings."
    )
    optParameters: Any = [
        ["nodes", None, 1, "How many Supervisors, each on a host of its own.", _host_count],
        ["nimbuses", None, 1, "How many Nimbuses, likewise.", _host_count],
        ["secure", None, None, "Secure the cluster, by digest, kerberos or tls."],
        ["storm", None, None, "An unpacked Storm release; by default, jars from Maven.", Path],
        ["ui", None, None, "Show that release's UI on this port of 127.0.0.1.", whole_number],
        ["logs", None, None, "A folder to copy the cluster's logs to at the end.", Path],
    ]
    optFlags = [
        ["resource-aware", None, "Use Storm's resource-aware scheduler."],
        ["fetch", None, "Only fetch Storm's jars, if they are not here yet."],
    ]

    def __init__(self) -> None:
        ClusterCommand.__init__(self)
        self._host_files: list[tuple[str, Path]] = []

    def opt_host_config(self, value: str) -> None:
        """HOST=FILE: settings for one host alone, such as node2. May be repeated."""
        name, _, file = value.partition("=")
        if not file:
            raise usage.UsageError(f"--host-config takes HOST=FILE, not {value!r}")
        self._host_files.append((name, Path(file)))

    def parseOptions(self, options: Sequence[str] | None = None) -> None:
        """The options after the command are its own."""
        usage.Options.parseOptions(self, options)

    def parseArgs(self, *command: str) -> None:
        self["command"] = list(command) or [os.environ.get("SHELL", "sh")]
        if self["secure"] not in (None, *KINDS):
            raise usage.UsageError(f"--secure takes one of {', '.join(KINDS)}")
        if self["secure"] and self["ui"]:
            raise usage.UsageError("a secured sandbox has no UI: drop --ui or --secure")
        if (self["ui"] or 0) > 65534:
            raise usage.UsageError("--ui takes a port below 65535")

    def act(self) -> int:
        hosts = make_hosts(self["nodes"], self["nimbuses"], bool(self["secure"]))
        settings = self._read_settings([host.name for host in hosts])
        if not shutil.which(self["command"][0]):
            raise ClusterError(f"there is no command {self['command'][0]!r}")
        home = self["storm"].absolute() if self["storm"] else release.cached_release()
        must_fetch = not self["storm"] and not home.exists()
        release.check_tools(with_maven=must_fetch)
        if self["ui"] and not release.has_ui(home):
            raise ClusterError(
                "the sandbox does not fetch Storm's UI: unpack a release of Storm, "
                "and name its folder with --storm"
            )
        if must_fetch:
            say(f"fetching Storm's jars into {home}")
            release.fetch_release(home)
        release.check_release(home)
        if self["secure"] == "tls":
            check_tls_works(home)
        if self["fetch"]:
            return SUCCESS
        return run_sandbox(
            self["command"], home, hosts, settings, self["ui"], self["logs"], self["secure"]
        )

    def _read_settings(self, names: list[str]) -> dict[str, dict[str, Any]]:
        common = (RESOURCE_AWARE if self["resource-aware"] else {}) | self.read_conf()
        settings = {name: dict(common) for name in names}
        for name, file in self._host_files:
            if name not in settings:
                raise ClusterError(f"there is no host {name!r}; the sandbox has {', '.join(names)}")
            settings[name] |= read_conf(file)
        return settings
