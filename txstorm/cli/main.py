"""The `txstorm` command."""

import gc
import sys
from importlib.metadata import version
from pkgutil import resolve_name
from typing import Any

from twisted.python import usage

from txstorm.cluster.monotonic import use_monotonic_clock
from txstorm.cluster.outcome import FAILURE
from txstorm.errors import TxStormError
from txstorm.wire.frames import COMPILED

USAGE_ERROR = 2


def _command(name: str, options: str, summary: str) -> list[Any]:
    """`options` names the command's class within this package. It is imported only if it runs."""
    return [name, None, lambda: resolve_name(f"txstorm.cli.{options}")(), summary]


class Options(usage.Options):
    synopsis = "Usage: txstorm"
    longdesc = "Runs Storm topologies that are written in Python."
    subCommands = [
        _command("run", "run:Options", "Run a topology on this machine."),
        _command("check", "check:Options", "Find a topology's mistakes, and draw its graph."),
        _command("top", "top:Options", "Watch a running topology, and see what holds it up."),
        _command("checkpoints", "checkpoints:Options", "List checkpoints, or dump their state."),
        _command("assign", "assign:Options", "Write an assignment for `twistd storm-worker`."),
        _command("submit", "cluster.submit:Options", "Run a topology on a Storm cluster."),
        _command("list", "cluster.manage:List", "List a cluster's topologies."),
        _command("deactivate", "cluster.manage:Deactivate", "Pause a topology's spouts."),
        _command("activate", "cluster.manage:Activate", "Resume a topology's spouts."),
        _command(
            "rebalance", "cluster.manage:Rebalance", "Spread a topology over the cluster afresh."
        ),
        _command("kill", "cluster.manage:Kill", "Remove a topology from the cluster."),
        _command("sandbox", "cluster.sandbox:Options", "Try a Storm cluster on this machine."),
        _command("wire", "wire:Options", "Read, receive or send the traffic between workers."),
        _command("transports", "transports:Options", "List the transports that are installed."),
        _command("conformance", "conformance:Options", "Test a transport against the contract."),
        _command("benchmark", "benchmark:Options", "Measure a transport beside netty."),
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
