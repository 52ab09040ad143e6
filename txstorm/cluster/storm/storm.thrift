// The part of Storm's Thrift interface that txstorm uses. Only the field numbers, the types and the
// names of calls must match Storm's. A field that is left out is skipped when it arrives.

// Topologies

struct Empty {}
struct GlobalStreamId { 1: string component, 2: string stream }
struct StreamInfo { 1: list<string> output_fields, 2: bool direct }
struct ShellComponent { 1: string execution_command, 2: string script }

union JavaObjectArg {
  1: i32 int_arg, 2: i64 long_arg, 3: string string_arg
  4: bool bool_arg, 5: binary binary_arg, 6: double double_arg
}
struct JavaObject { 1: string full_class_name, 2: list<JavaObjectArg> args_list }

union Grouping {
  1: list<string> fields  // With none, it is the global grouping.
  2: Empty shuffle, 3: Empty all, 4: Empty none, 5: Empty direct
  6: JavaObject custom_object, 7: binary custom_serialized, 8: Empty local_or_shuffle
}

union ComponentObject { 1: binary serialized_java, 2: ShellComponent shell, 3: JavaObject java_object }
struct ComponentCommon {
  1: map<GlobalStreamId, Grouping> inputs
  2: map<string, StreamInfo> streams
  3: i32 parallelism_hint
  4: string json_conf
}
// Storm's SpoutSpec, Bolt and StateSpoutSpec are alike on the wire.
struct Component { 1: ComponentObject code, 2: ComponentCommon common }
struct StormTopology {
  1: map<string, Component> spouts
  2: map<string, Component> bolts
  3: map<string, Component> state_spouts
}

// Statistics: each is by window, then by stream.

struct SpoutStats {
  1: map<string, map<string, i64>> acked
  2: map<string, map<string, i64>> failed
  3: map<string, map<string, double>> complete_ms_avg
}
struct BoltStats {
  1: map<string, map<GlobalStreamId, i64>> acked
  2: map<string, map<GlobalStreamId, i64>> failed
  3: map<string, map<GlobalStreamId, double>> process_ms_avg
  4: map<string, map<GlobalStreamId, i64>> executed
  5: map<string, map<GlobalStreamId, double>> execute_ms_avg
}
union ExecutorSpecificStats { 1: BoltStats bolt, 2: SpoutStats spout }
struct ExecutorStats {
  1: map<string, map<string, i64>> emitted
  2: map<string, map<string, i64>> transferred
  3: ExecutorSpecificStats specific
  4: double rate
}

// What ZooKeeper holds

enum TopologyStatus { ACTIVE = 1, INACTIVE = 2, REBALANCING = 3, KILLED = 4 }
struct StormBase { 2: TopologyStatus status }
struct NodeInfo { 1: string node, 2: set<i64> port }
struct Assignment {
  2: map<string, string> node_host
  3: map<list<i64>, NodeInfo> executor_node_port
}
struct Credentials { 1: map<string, string> creds }
struct ErrorInfo { 1: string error, 2: i32 error_time_secs, 3: string host, 4: i32 port }
struct ExecutorInfo { 1: i32 task_start, 2: i32 task_end }
struct ClusterWorkerHeartbeat {
  1: string storm_id
  2: map<ExecutorInfo, ExecutorStats> executor_stats
  3: i32 time_secs
  4: i32 uptime_secs
}

// Calls

struct NimbusSummary { 1: string host, 2: i32 port, 4: bool is_leader, 5: string version }
struct SupervisorSummary {
  1: string host
  3: i32 num_workers
  4: i32 num_used_workers
  5: string supervisor_id
  6: string version
  12: bool blacklisted
}
struct TopologySummary {
  1: string id
  2: string name
  3: i32 num_tasks
  4: i32 num_executors
  5: i32 num_workers
  6: i32 uptime_secs
  7: string status
  513: string sched_status
}
struct ClusterSummary {
  1: list<SupervisorSummary> supervisors
  3: list<TopologySummary> topologies
  4: list<NimbusSummary> nimbuses
}
struct ExecutorSummary {
  1: ExecutorInfo executor_info
  2: string component_id
  3: string host
  4: i32 port
  5: i32 uptime_secs
  7: ExecutorStats stats
}
struct TopologyInfo {
  1: string id
  2: string name
  3: i32 uptime_secs
  4: list<ExecutorSummary> executors
  5: string status
  6: map<string, list<ErrorInfo>> errors
  513: string sched_status
}

struct SubmitOptions { 1: TopologyStatus initial_status, 2: Credentials creds }
struct KillOptions { 1: i32 wait_secs }
struct RebalanceOptions { 1: i32 wait_secs, 2: i32 num_workers, 3: map<string, i32> num_executors }
struct SupervisorWorkerHeartbeat { 1: string storm_id, 2: list<ExecutorInfo> executors, 3: i32 time_secs }

exception AlreadyAlive { 1: string msg }
exception NotAlive { 1: string msg }
exception InvalidTopology { 1: string msg }
exception Unauthorized { 1: string msg }

service Nimbus {
  NimbusSummary getLeader() throws (1: Unauthorized denied)
  string getNimbusConf() throws (1: Unauthorized denied)
  ClusterSummary getClusterInfo() throws (1: Unauthorized denied)

  string beginFileUpload() throws (1: Unauthorized denied)
  void uploadChunk(1: string location, 2: binary chunk) throws (1: Unauthorized denied)
  void finishFileUpload(1: string location) throws (1: Unauthorized denied)
  void submitTopologyWithOpts(
    1: string name, 2: string location, 3: string conf, 4: StormTopology topology, 5: SubmitOptions options
  ) throws (1: AlreadyAlive taken, 2: InvalidTopology invalid, 3: Unauthorized denied)

  TopologyInfo getTopologyInfoByName(1: string name) throws (1: NotAlive absent, 2: Unauthorized denied)
  StormTopology getTopology(1: string id) throws (1: NotAlive absent, 2: Unauthorized denied)
  string getTopologyConf(1: string id) throws (1: NotAlive absent, 2: Unauthorized denied)

  void activate(1: string name) throws (1: NotAlive absent, 2: Unauthorized denied)
  void deactivate(1: string name) throws (1: NotAlive absent, 2: Unauthorized denied)
  void rebalance(1: string name, 2: RebalanceOptions options)
    throws (1: NotAlive absent, 2: InvalidTopology invalid, 3: Unauthorized denied)
  void killTopologyWithOpts(1: string name, 2: KillOptions options)
    throws (1: NotAlive absent, 2: Unauthorized denied)

  void sendSupervisorWorkerHeartbeat(1: SupervisorWorkerHeartbeat beat)
    throws (1: Unauthorized denied, 2: NotAlive absent)
}

service Supervisor {
  void sendSupervisorWorkerHeartbeat(1: SupervisorWorkerHeartbeat beat) throws (1: Unauthorized denied)
}
