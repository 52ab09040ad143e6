"""What the commands that drive a cluster share."""

import os
import signal
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from txstorm.cluster.files import read_conf
from txstorm.cluster.storm.client.leader import Leader
from txstorm.cluster.storm.client.nimbus import seeds_of
from txstorm.cluster.storm.client.support import check_client_conf
from txstorm.cluster.storm.security import transport_to
from txstorm.errors import ClusterError
from txstorm.service.options import ConfOptions, number_within
from txstorm.wording import printable


def seconds(text: str) -> int:
    return number_within(text, 0, 86400, "a whole number of seconds, up to a day")


def say(text: str) -> None:
    print("txstorm:", printable(text, keep="\n\t"), file=sys.stderr)


class ClusterCommand(ConfOptions):
    def act(self) -> int | None:
        """Do the command's work. The result is the exit status, if that is not 0."""
        raise NotImplementedError

    def execute(self) -> int:
        try:
            return self.act() or 0
        except KeyboardInterrupt:
            return 128 + signal.SIGINT
        except ClusterError as error:  # What a cluster says is not trusted with the terminal.
            raise ClusterError(printable(str(error), keep="\n\t")) from None
        except OSError as error:
            raise ClusterError(str(error)) from None


class NimbusCommand(ClusterCommand):
    def __init__(self) -> None:
        ClusterCommand.__init__(self)
        self["nimbus"] = []

    def opt_nimbus(self, seeds: str) -> None:
        """HOST[:PORT]; by default $TXSTORM_NIMBUS, or nimbus.seeds. May be repeated."""
        self["nimbus"].append(seeds)

    def client_conf(self) -> dict[str, Any]:
        """The settings that say how to reach Nimbus."""
        conf = _read_own_conf() | self.read_files() | self.overrides
        if seeds := ",".join(self["nimbus"]) or os.environ.get("TXSTORM_NIMBUS"):
            conf["nimbus.seeds"] = seeds.split(",")
        return conf

    def find_nimbus(self, warn: Callable[[str], None] = say) -> Leader:
        check_client_conf(conf := self.client_conf())
        return Leader(seeds_of(conf), warn, transport=transport_to("nimbus", conf))


def _read_own_conf() -> dict[str, Any]:
    """The storm.yaml that Storm's own client would read. A sandbox takes no login but its own."""
    folders = [Path.home() / ".storm"]
    if cluster := os.environ.get("STORM_CONF_DIR"):
        folders.append(Path(cluster))
    if sandbox := os.environ.get("TXSTORM_SANDBOX"):
        folders = [Path(sandbox, "client")]
    files = (folder / "storm.yaml" for folder in folders)
    return next(map(read_conf, filter(Path.exists, files)), {})
