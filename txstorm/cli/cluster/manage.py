"""`txstorm list`, `activate`, `deactivate`, `rebalance` and `kill`."""

import json
import sys
from datetime import timedelta
from typing import Any

from txstorm.cli.cluster.options import ClusterOptions
from txstorm.cluster.storm.client import slots, support
from txstorm.cluster.storm.client.nimbus import Nimbus, seeds_of
from txstorm.cluster.storm.client.structure import has_both_languages
from txstorm.cluster.storm.client.watch import wait_until_gone
from txstorm.cluster.storm.thrift import storm
from txstorm.config import KEYS
from txstorm.errors import ClusterError
from txstorm.terminal.tables import table_lines
from txstorm.wording import printable

_REMOVAL_TIMEOUT = 60


def say(text: str) -> None:
    print("txstorm:", printable(text, keep="\n\t"), file=sys.stderr)


def find_nimbus(options: ClusterOptions) -> Nimbus:
    conf = options.client_conf()
    support.check_client_conf(conf)
    return Nimbus.find(seeds_of(conf))


def list_topologies(options: ClusterOptions) -> None:
    topologies = find_nimbus(options).call("getClusterInfo").topologies
    rows = []
    for one in sorted(topologies, key=lambda topology: topology.name):
        numbers = one.num_workers, one.num_executors, timedelta(seconds=one.uptime_secs)
        rows.append([one.name, one.status, *map(str, numbers)])
    headings = "name", "status", "workers", "executors", "uptime"
    print("\n".join(table_lines(headings, rows, left=range(len(headings)))))


def activate(options: ClusterOptions) -> None:
    nimbus, topology = _find_settled(options)
    nimbus.call("activate", topology.name)
    say(f"{topology.name} is active")


def deactivate(options: ClusterOptions) -> None:
    nimbus, topology = _find_settled(options)
    nimbus.call("deactivate", topology.name)
    say(f"{topology.name} is inactive")


def rebalance(options: ClusterOptions) -> None:
    nimbus, topology = _find_settled(options)
    if workers := options["workers"]:
        _check_workers(nimbus, topology, workers)
    wait = _wait_of(nimbus, topology, options)
    nimbus.call("rebalance", topology.name, storm.RebalanceOptions(wait, workers))
    say(f"{topology.name} will be rebalanced in {wait} s")


def kill(options: ClusterOptions) -> None:
    nimbus = find_nimbus(options)
    topology = nimbus.summary_of(options["name"])
    wait = _wait_of(nimbus, topology, options)
    nimbus.call("killTopologyWithOpts", topology.name, storm.KillOptions(wait))
    if wait:
        say(f"{topology.name} has {wait} s to finish what is in flight")
    wait_until_gone(nimbus, topology.id, wait + _REMOVAL_TIMEOUT)
    say(f"{topology.name} is removed")


def _find_settled(options: ClusterOptions) -> tuple[Nimbus, Any]:
    nimbus = find_nimbus(options)
    topology = nimbus.summary_of(options["name"])
    if topology.status not in {"ACTIVE", "INACTIVE"}:
        raise ClusterError(f"{topology.name} is {topology.status}, and takes only `kill` meanwhile")
    return nimbus, topology


def _wait_of(nimbus: Nimbus, topology: Any, options: ClusterOptions) -> int:
    if options["wait"] is not None:
        return int(options["wait"])
    return int(json.loads(nimbus.call("getTopologyConf", topology.id))[KEYS["message_timeout"]])


def _check_workers(nimbus: Nimbus, topology: Any, workers: int) -> None:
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
    free = support.free_slots(nimbus.call("getClusterInfo"))
    slots.check_free(workers - topology.num_workers, free, " more")
