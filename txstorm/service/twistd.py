"""twistd, as `txstorm run` and a Supervisor's slot start it."""

from collections.abc import Sequence
from typing import Any

from twisted.application.service import ServiceMaker
from twisted.scripts.twistd import ServerOptions, runApp  # type: ignore[attr-defined]

from txstorm.service import plugin

_COMMAND = "storm-worker"


class _Options(ServerOptions):
    """Knows one command. To find the others, twistd would import every plugin that is installed."""

    subCommands: Any = [(_COMMAND, None, plugin.Options, "")]
    loadedPlugins = {_COMMAND: ServiceMaker(_COMMAND, plugin.__name__, "", _COMMAND)}


def run(arguments: Sequence[str]) -> None:
    """Be `twistd -n --pidfile= ARGUMENTS`, until the process ends."""
    options: Any = _Options()  # type: ignore[no-untyped-call]
    options.parseOptions(["-n", "--pidfile=", *arguments])
    runApp(options)
