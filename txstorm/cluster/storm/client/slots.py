"""Settings that make Storm's schedulers, which know nothing of languages, place executors well."""

from collections.abc import Mapping
from math import ceil
from typing import Any

from txstorm.config import KEYS
from txstorm.errors import ClusterError
from txstorm.topology.layout import Layout

_RESOURCE_AWARE = "org.apache.storm.scheduler.resource.ResourceAwareScheduler"
_SOLVER = "org.apache.storm.scheduler.resource.strategies.scheduling.ConstraintSolverStrategy"
_STRATEGY = "topology.scheduler.strategy"
_ALLOWED_STRATEGIES = "nimbus.scheduler.strategy.class.whitelist"
_CONSTRAINTS = "topology.ras.constraints"
_ONE_COMPONENT = "topology.ras.one.component.per.worker"
_WORKER_HEAP = "topology.worker.max.heap.size.mb"
_EXECUTOR_HEAP = "topology.component.resources.onheap.memory.mb"
_ACKER_HEAP = "topology.acker.resources.onheap.memory.mb"


def is_resource_aware(nimbus_conf: Mapping[str, Any]) -> bool:
    return nimbus_conf.get("storm.scheduler") == _RESOURCE_AWARE


def place(
    layout: Layout, own_conf: Mapping[str, Any], nimbus_conf: Mapping[str, Any]
) -> dict[str, Any]:
    """What to add to `own_conf`. Its `topology.workers` is how many slots must be free."""
    python = layout.python_components
    is_mixed = bool(python and layout.java_components)
    workers = min(layout.settings.workers, len(layout.executors))
    if not is_resource_aware(nimbus_conf):
        # Executors are dealt out in turn, so only a slot each is sure to keep them apart.
        return {KEYS["workers"]: len(layout.executors) if is_mixed else workers}
    if is_mixed:
        return {KEYS["workers"]: 2} | _keep_apart(layout, own_conf, nimbus_conf)
    return {KEYS["workers"]: workers} | (_spread(layout, own_conf, workers) if python else {})


def _keep_apart(
    layout: Layout, own_conf: Mapping[str, Any], nimbus_conf: Mapping[str, Any]
) -> dict[str, Any]:
    allowed = nimbus_conf.get(_ALLOWED_STRATEGIES)
    if (allowed and _SOLVER not in allowed) or own_conf.keys() & {_STRATEGY, _CONSTRAINTS}:
        return {_ONE_COMPONENT: True}  # It takes more slots, but every strategy obeys it.
    apart = {"incompatibleComponents": layout.java_components}
    return {_STRATEGY: _SOLVER, _CONSTRAINTS: dict.fromkeys(layout.python_components, apart)}


def _spread(layout: Layout, own_conf: Mapping[str, Any], workers: int) -> dict[str, Any]:
    """That scheduler ignores `topology.workers`, and fills each worker up to a size of heap."""
    components = [layout.components[name] for name in layout.python_components]
    each = layout.conf[_EXECUTOR_HEAP]
    sized_by_user = own_conf.keys() & {_WORKER_HEAP, _ACKER_HEAP}
    if sized_by_user or any(component.conf[_EXECUTOR_HEAP] != each for component in components):
        return {}
    executors = sum(len(component.executors) for component in components)
    ackers = len(layout.executors) - executors
    # All the ackers together fit in what is too little for one more executor.
    return {
        _WORKER_HEAP: each * (ceil(executors / workers) + 0.5),
        _ACKER_HEAP: each / (2 * ackers + 1),
    }


def check_free(needed: int, cluster: Any, why: str) -> None:
    """`cluster` is a `ClusterSummary`."""
    usable = sum(one.num_workers for one in cluster.supervisors if not one.blacklisted)
    # A Supervisor's own count of used slots trails a kill or a submission by seconds. The
    # topologies' counts are those of Nimbus's assignments, which the scheduler goes by.
    assigned = sum(topology.num_workers for topology in cluster.topologies)
    on_blacklisted = sum(one.num_used_workers for one in cluster.supervisors if one.blacklisted)
    free = max(0, usable - max(0, assigned - on_blacklisted))
    if needed > free:
        raise ClusterError(f"the topology needs {needed} slots{why}, and {free} are free")
