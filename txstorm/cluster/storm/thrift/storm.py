"""The part of Storm's Thrift interface that txstorm uses.

Only the field numbers, the types and the names of calls must match Storm's. A field that is left
out is skipped when it arrives.
"""

# mypy: disable-error-code="valid-type"

from enum import IntEnum
from typing import Any

from txstorm.cluster.storm.thrift.binary import I32, I64, Time32, define

# Storm 3 widened this field, and each release requires its own width. So both are sent.
_BEAT_TIME = (3, Time32, I64)

# Topologies

Empty = define("Empty")
GlobalStreamId = define("GlobalStreamId", component=(1, str), stream=(2, str))
StreamInfo = define("StreamInfo", output_fields=(1, list[str]), direct=(2, bool))
ShellComponent = define("ShellComponent", execution_command=(1, str), script=(2, str))

JavaObjectArg = define(
    "JavaObjectArg",
    int_arg=(1, I32),
    long_arg=(2, I64),
    string_arg=(3, str),
    bool_arg=(4, bool),
    binary_arg=(5, bytes),
    double_arg=(6, float),
)
JavaObject = define("JavaObject", full_class_name=(1, str), args_list=(2, list[JavaObjectArg]))

# With no fields, it is the global grouping.
Grouping = define(
    "Grouping",
    fields=(1, list[str]),
    shuffle=(2, Empty),
    all=(3, Empty),
    none=(4, Empty),
    direct=(5, Empty),
    custom_object=(6, JavaObject),
    local_or_shuffle=(8, Empty),
)

ComponentObject = define("ComponentObject", shell=(2, ShellComponent), java_object=(3, JavaObject))
ComponentCommon = define(
    "ComponentCommon",
    inputs=(1, dict[GlobalStreamId, Grouping]),
    streams=(2, dict[str, StreamInfo]),
    parallelism_hint=(3, I32),
    json_conf=(4, str),
)
# Storm's SpoutSpec, Bolt and StateSpoutSpec are alike on the wire.
Component = define("Component", code=(1, ComponentObject), common=(2, ComponentCommon))
StormTopology = define(
    "StormTopology",
    spouts=(1, dict[str, Component]),
    bolts=(2, dict[str, Component]),
    state_spouts=(3, dict[str, Component]),
)

# Statistics: each is by window, then by stream.

SpoutStats = define(
    "SpoutStats",
    acked=(1, dict[str, dict[str, I64]]),
    failed=(2, dict[str, dict[str, I64]]),
    complete_ms_avg=(3, dict[str, dict[str, float]]),
)
BoltStats = define(
    "BoltStats",
    acked=(1, dict[str, dict[GlobalStreamId, I64]]),
    failed=(2, dict[str, dict[GlobalStreamId, I64]]),
    process_ms_avg=(3, dict[str, dict[GlobalStreamId, float]]),
    executed=(4, dict[str, dict[GlobalStreamId, I64]]),
    execute_ms_avg=(5, dict[str, dict[GlobalStreamId, float]]),
)
ExecutorSpecificStats = define("ExecutorSpecificStats", bolt=(1, BoltStats), spout=(2, SpoutStats))
ExecutorStats = define(
    "ExecutorStats",
    emitted=(1, dict[str, dict[str, I64]]),
    transferred=(2, dict[str, dict[str, I64]]),
    specific=(3, ExecutorSpecificStats),
    rate=(4, float),
)

# What ZooKeeper holds


class TopologyStatus(IntEnum):
    ACTIVE = 1
    INACTIVE = 2
    REBALANCING = 3
    KILLED = 4


StormBase = define("StormBase", status=(2, I32))
NodeInfo = define("NodeInfo", node=(1, str), port=(2, set[I64]))
Assignment = define(
    "Assignment", node_host=(2, dict[str, str]), executor_node_port=(3, dict[list[I64], NodeInfo])
)
Credentials = define("Credentials", creds=(1, dict[str, str]))
WorkerToken = define("WorkerToken", info=(2, bytes), signature=(3, bytes))
ErrorInfo = define(
    "ErrorInfo", error=(1, str), error_time_secs=(2, I32), host=(3, str), port=(4, I32)
)
ExecutorInfo = define("ExecutorInfo", task_start=(1, I32), task_end=(2, I32))
ClusterWorkerHeartbeat = define(
    "ClusterWorkerHeartbeat",
    storm_id=(1, str),
    executor_stats=(2, dict[ExecutorInfo, ExecutorStats]),
    time_secs=_BEAT_TIME,
    uptime_secs=(4, I32),
)

# Calls

NimbusSummary = define(
    "NimbusSummary",
    host=(1, str),
    port=(2, I32),
    is_leader=(4, bool),
    version=(5, str),
    tls_port=(6, I32),
)
SupervisorSummary = define(
    "SupervisorSummary",
    host=(1, str),
    num_workers=(3, I32),
    num_used_workers=(4, I32),
    version=(6, str),
    blacklisted=(12, bool),
)
TopologySummary = define(
    "TopologySummary",
    id=(1, str),
    name=(2, str),
    num_executors=(4, I32),
    num_workers=(5, I32),
    uptime_secs=(6, I32),
    status=(7, str),
)
ClusterSummary = define(
    "ClusterSummary",
    supervisors=(1, list[SupervisorSummary]),
    topologies=(3, list[TopologySummary]),
    nimbuses=(4, list[NimbusSummary]),
)
ExecutorSummary = define(
    "ExecutorSummary",
    executor_info=(1, ExecutorInfo),
    component_id=(2, str),
    host=(3, str),
    port=(4, I32),
    stats=(7, ExecutorStats),
)
TopologyInfo = define(
    "TopologyInfo",
    id=(1, str),
    name=(2, str),
    executors=(4, list[ExecutorSummary]),
    status=(5, str),
    errors=(6, dict[str, list[ErrorInfo]]),
    sched_status=(513, str),
)

SubmitOptions = define("SubmitOptions", initial_status=(1, I32), creds=(2, Credentials))
KillOptions = define("KillOptions", wait_secs=(1, I32))
RebalanceOptions = define("RebalanceOptions", wait_secs=(1, I32), num_workers=(2, I32))
SupervisorWorkerHeartbeat = define(
    "SupervisorWorkerHeartbeat",
    storm_id=(1, str),
    executors=(2, list[ExecutorInfo]),
    time_secs=_BEAT_TIME,
)

# Thrift's own exception and all of Storm's are alike on the wire.
Problem = define("Problem", message=(1, str))


def _call(*arguments: Any, returns: Any = None) -> tuple[Any, Any]:
    """The structs of a request and its reply."""
    request = {f"argument_{n}": (n, kind) for n, kind in enumerate(arguments, 1)}
    result = {"result": (0, returns)} if returns else {}
    problems = {f"problem_{n}": (n, Problem) for n in (1, 2, 3)}
    return define("Request", **request), define("Reply", **result, **problems)


# Nimbus's. A Supervisor takes the last one too.
CALLS = {
    "getLeader": _call(returns=NimbusSummary),
    "getNimbusConf": _call(returns=str),
    "getClusterInfo": _call(returns=ClusterSummary),
    "beginFileUpload": _call(returns=str),
    "uploadChunk": _call(str, bytes),
    "finishFileUpload": _call(str),
    "submitTopologyWithOpts": _call(str, str, str, StormTopology, SubmitOptions),
    "getTopologyInfoByName": _call(str, returns=TopologyInfo),
    "getTopology": _call(str, returns=StormTopology),
    "getTopologyConf": _call(str, returns=str),
    "activate": _call(str),
    "deactivate": _call(str),
    "rebalance": _call(str, RebalanceOptions),
    "killTopologyWithOpts": _call(str, KillOptions),
    "sendSupervisorWorkerHeartbeat": _call(SupervisorWorkerHeartbeat),
}
