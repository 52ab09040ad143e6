"""Waiting for the cluster to do what it was asked."""

import re
import time
from collections.abc import Callable, Collection, Iterator
from typing import Any

from txstorm.cluster.storm.client.leader import Leader
from txstorm.cluster.storm.client.nimbus import Unavailable
from txstorm.cluster.storm.manifest import SURVIVED
from txstorm.errors import ClusterError

POLL_INTERVAL = 0.5

_JAVA_TRACE = re.compile(r"\A[\w$.]+(: |\n)|\n\tat ")
# What ends a JVM worker is thrown again by its executor's loop, which so becomes the top frame.
_UNCAUGHT = re.compile(r"^(?!\tat ).*\n\tat org\.apache\.storm\.utils\.Utils\$\d+\.run\(", re.M)


def wait_until_up(
    nimbus: Leader,
    name: str,
    java_components: Collection[str],
    timeout: float,
    show: Callable[[str], None],
    warn: Callable[[str], None],
) -> int:
    """Returns how many workers the topology has, once each has reported its executors."""
    left = f"{name} is still on the cluster: see Storm's UI, or `txstorm kill {name}`"
    has_warned = False
    for info in _poll(nimbus, timeout, left, "getTopologyInfoByName", name):
        workers = {(one.host, one.port) for one in info.executors}
        silent = {(one.host, one.port) for one in info.executors if one.stats is None}
        if errors := _describe_errors(info, java_components, survived=False):
            raise ClusterError(f"{errors}\n{left}")
        if not has_warned and (errors := _describe_errors(info, java_components, survived=True)):
            has_warned = True
            warn(errors)
        if workers and not silent:
            return len(workers)
        if not workers and info.sched_status and not info.sched_status.startswith("Running"):
            raise ClusterError(f"Nimbus cannot schedule it: {info.sched_status}\n{left}")
        show(f"{len(workers - silent)} of {len(workers)} workers up" if workers else "scheduling")
    where = ", ".join(f"{host}:{port}" for host, port in sorted(silent))
    problem = (
        f"nothing was heard from {where}. Look at the worker.log files there. Check that the "
        "nodes have python3, or what --python names, and can reach each other's ports"
        if workers
        else "Nimbus gave it no slots"
    )
    raise ClusterError(f"after {timeout} s, {problem}.\n{left}")


def wait_until_gone(nimbus: Leader, topology_id: str, timeout: float) -> None:
    killed = f"{topology_id} was killed"
    for cluster in _poll(nimbus, timeout, f"{killed}, but may still be there", "getClusterInfo"):
        if is_gone(cluster, topology_id):
            return
    raise ClusterError(f"{killed}, but is still there after {timeout} s")


def is_gone(cluster: Any, topology_id: str) -> bool:
    """`cluster` is a `ClusterSummary`."""
    return all(one.id != topology_id for one in cluster.topologies)


def _poll(nimbus: Leader, timeout: float, state: str, *call: str) -> Iterator[Any]:
    """Yields the call's results. `state` says how things stand, should no Nimbus lead in time."""
    deadline = time.monotonic() + timeout
    while True:
        try:
            yield nimbus.call(*call, timeout=max(0, deadline - time.monotonic()))
        except Unavailable as error:
            raise ClusterError(f"{error}\n{state}") from None
        if time.monotonic() >= deadline:
            return
        time.sleep(POLL_INTERVAL)


def _describe_errors(info: Any, java_components: Collection[str], survived: bool) -> str:
    """Each component's first error, which the later ones tend to follow from. None repeats."""
    firsts, verb = {}, "reported this" if survived else "failed"
    for component, errors in sorted(info.errors.items()):
        is_java = component in java_components
        if wanted := [one for one in errors if _was_survived(one.error, is_java) == survived]:
            first = min(wanted, key=lambda error: error.error_time_secs)
            firsts[first.error.rstrip()] = f"{component} {verb} on {first.host}:{first.port}"
    return "\n".join(f"{where}:\n{text}" for text, where in firsts.items())


def _was_survived(error: str, is_java: bool) -> bool:
    """A worker that cannot boot has its error shown under any component, even a Java one."""
    if is_java and _JAVA_TRACE.search(error):
        return not _UNCAUGHT.search(error)
    return error.endswith(SURVIVED)
