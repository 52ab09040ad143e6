"""The `txstorm` command."""

import gc
import sys
from importlib.metadata import version
from pkgutil import resolve_name
from typing import Any

from twisted.python import usage

from txstorm.cli import cluster
from txstorm.cluster.monotonic import use_monotonic_clock
from txstorm.cluster.outcome import FAILURE
from txstorm.errors import TxStormError
from txstorm.wire.frames import COMPILED

USAGE_ERROR = 2


def _command(name: str, summary: str) -> list[Any]:
    """Only the command that runs is imported."""
    return [name, None, lambda: resolve_name(f"txstorm.cli.{name}:Options")(), summary]


class Options(usage.Options):
    synopsis = "Usage: txstorm"
    longdesc = "Runs Storm topologies that are written in Python."
    subCommands = [
        _command("run", "Run a topology on this machine."),
        _command("check", "Find a topology's mistakes, and draw its graph."),
        _command("top", "Watch a running topology, and see what holds it up."),
        _command("assign", "Write an assignment for `twistd storm-worker`."),
        *cluster.COMMANDS,
        _command("wire", "Read, receive or send the traffic between workers."),
        _command("conformance", "Test a transport against the contract."),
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
        while hasattr(options, "subOptions"):
            options = options.subOptions
        print(f"{options}\ntxstorm: {error}", file=sys.stderr)
        return USAGE_ERROR
    use_monotonic_clock()
    gc.freeze()  # Collecting what the imports made, at exit, is a quarter of a short command.
    try:
        status: int = options.subOptions.execute()
    except TxStormError as error:
        print(f"txstorm: {error}", file=sys.stderr)
        return FAILURE
    return status
