"""`txstorm list`, `activate`, `deactivate`, `rebalance` and `kill`."""

import json
from datetime import timedelta
from typing import Any

from twisted.python import usage

from txstorm.cli.cluster.options import NimbusCommand, say, seconds
from txstorm.cluster.storm.client import slots
from txstorm.cluster.storm.client.leader import Leader
from txstorm.cluster.storm.client.structure import has_both_languages
from txstorm.cluster.storm.client.watch import is_gone, wait_until_gone
from txstorm.cluster.storm.thrift import storm
from txstorm.config import KEYS
from txstorm.errors import ClusterError
from txstorm.service.options import whole_number
from txstorm.terminal.tables import table_lines

_REMOVAL_TIMEOUT = 60


class List(NimbusCommand):
    synopsis = "[--nimbus HOST]"
    longdesc = "Lists the cluster's topologies."

    def act(self) -> None:
        topologies = self.find_nimbus().call("getClusterInfo").topologies
        rows = []
        for one in sorted(topologies, key=lambda topology: topology.name):
            numbers = one.num_workers, one.num_executors, timedelta(seconds=one.uptime_secs)
            rows.append([one.name, one.status, *map(str, numbers)])
        headings = "name", "status", "workers", "executors", "uptime"
        print("\n".join(table_lines(headings, rows, left=range(len(headings)))))


class _Named(NimbusCommand):
    synopsis = "NAME [--nimbus HOST]"

    def parseArgs(self, *names: str) -> None:
        if len(names) != 1:
            raise usage.UsageError("name one topology")
        self["name"] = names[0]

    def find_settled(self) -> tuple[Leader, Any]:
        """Nimbus and the topology's summary, unless it is being rebalanced or killed."""
        nimbus = self.find_nimbus()
        topology = nimbus.summary_of(self["name"])
        if topology.status not in {"ACTIVE", "INACTIVE"}:
            raise ClusterError(
                f"{topology.name} is {topology.status}, and takes only `kill` meanwhile"
            )
        return nimbus, topology


class Activate(_Named):
    longdesc = "Resumes the topology's spouts."

    def act(self) -> None:
        nimbus, topology = self.find_settled()
        nimbus.call("activate", topology.name)
        say(f"{topology.name} is active")


class Deactivate(_Named):
    longdesc = "Pauses the topology's spouts. What is in flight is still processed and acked."

    def act(self) -> None:
        nimbus, topology = self.find_settled()
        nimbus.call("deactivate", topology.name)
        say(f"{topology.name} is inactive")


class _Pausing(_Named):
    optParameters: Any = [
        ["wait", None, None, "Seconds to pause first; by default the message timeout.", seconds]
    ]

    def seconds_to_wait(self, nimbus: Leader, topology: Any) -> int:
        if self["wait"] is not None:
            return int(self["wait"])
        return int(json.loads(nimbus.call("getTopologyConf", topology.id))[KEYS["message_timeout"]])


class Rebalance(_Pausing):
    synopsis = "NAME [--workers N] [--wait SECONDS]"
    longdesc = "Pauses the spouts, then deals the topology's executors out afresh."
    optParameters: Any = [["workers", "w", None, "How many; by default as now.", whole_number]]

    def act(self) -> None:
        nimbus, topology = self.find_settled()
        if workers := self["workers"]:
            _check_workers(nimbus, topology, workers)
        wait = self.seconds_to_wait(nimbus, topology)
        options = storm.RebalanceOptions(wait, workers)
        nimbus.change(
            lambda leader: leader.call("rebalance", topology.name, options),
            is_done=lambda leader: leader.summary_of(topology.name).status == "REBALANCING",
        )
        say(f"{topology.name} will be rebalanced in {wait} s")


class Kill(_Pausing):
    synopsis = "NAME [--wait SECONDS]"
    longdesc = "Pauses the spouts, then removes the topology. It returns once the name is free."

    def act(self) -> None:
        nimbus = self.find_nimbus()
        topology = nimbus.summary_of(self["name"])
        wait = self.seconds_to_wait(nimbus, topology)
        nimbus.change(
            lambda leader: leader.call(
                "killTopologyWithOpts", topology.name, storm.KillOptions(wait)
            ),
            is_done=lambda leader: is_gone(leader.call("getClusterInfo"), topology.id),
        )
        if wait:
            say(f"{topology.name} has {wait} s to finish what is in flight")
        # A Nimbus that takes over meanwhile begins the wait again.
        wait_until_gone(nimbus, topology.id, 2 * wait + _REMOVAL_TIMEOUT)
        say(f"{topology.name} is removed")


def _check_workers(nimbus: Leader, topology: Any, workers: int) -> None:
    if slots.is_resource_aware(nimbus.conf()):
        raise ClusterError("the resource-aware scheduler would ignore --workers: submit it again")
    if workers > topology.num_executors:
        raise ClusterError(
            f"{topology.name} has executors for only {topology.num_executors} workers"
        )
    is_mixed = has_both_languages(nimbus.call("getTopology", topology.id))
    if is_mixed and workers < topology.num_executors:
        raise ClusterError(
            f"{topology.name} needs {topology.num_executors} workers, to keep Python and Java apart"
        )
    slots.check_free(workers - topology.num_workers, nimbus.call("getClusterInfo"), " more")
