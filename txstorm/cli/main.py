"""The `txstorm` command."""

import sys
from importlib.metadata import version
from typing import Any

from twisted.python import usage

from txstorm.cli import assign, check, cluster, conformance, run, top, wire
from txstorm.cluster.outcome import FAILURE
from txstorm.errors import TxStormError
from txstorm.wire.frames import COMPILED

USAGE_ERROR = 2


class Options(usage.Options):
    synopsis = "Usage: txstorm"
    longdesc = "Runs Storm topologies that are written in Python."
    subCommands = [
        ["run", None, run.Options, "Run a topology on this machine."],
        ["check", None, check.Options, "Find a topology's mistakes, and draw its graph."],
        ["top", None, top.Options, "Watch a running topology, and see what holds it up."],
        ["assign", None, assign.Options, "Write an assignment for `twistd storm-worker`."],
        *cluster.COMMANDS,
        ["wire", None, wire.Options, "Read, receive or send the traffic between workers."],
        ["conformance", None, conformance.Options, "Test a transport against the contract."],
    ]

    def opt_version(self) -> None:
        """Print the version, and whether it is the compiled build."""
        print(f"txstorm {version('txstorm')} ({'compiled' if COMPILED else 'plain Python'})")
        sys.exit(0)


def main() -> int:
    options: Any = Options()  # type: ignore[no-untyped-call]
    try:
        options.parseOptions()
        if options.subCommand is None:
            raise usage.UsageError("name a command")
    except usage.UsageError as error:
        print(f"{options}\ntxstorm: {error}", file=sys.stderr)
        return USAGE_ERROR
    try:
        status: int = options.subOptions.execute()
    except TxStormError as error:
        print(f"txstorm: {error}", file=sys.stderr)
        return FAILURE
    return status
