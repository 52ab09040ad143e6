"""Which clusters txstorm can run on."""

from collections.abc import Mapping
from typing import Any

from txstorm.cluster.storm.slot import SUPER_ACL
from txstorm.errors import ClusterError

RELEASE_LINES = "2.8.", "3."
_DELEGATE = "storm.meta.serialization.delegate"
# Each of these reads the gzip that workers write, and writes gzip or zstd.
_DELEGATES = [
    f"org.apache.storm.serialization.{name}ThriftSerializationDelegate"
    for name in ("ZstdBridge", "Gzip", "GzipBridge")
]

# Each key, the value that we need if it is set at all, and what any other means.
_TO_REACH_NIMBUS = {"storm.doAsUser": ("", "acting as another user")}
_TO_RUN = {
    "storm.disable.symlinks": (False, "a Supervisor that makes no symbolic links"),
    "storm.cluster.state.store": (
        "org.apache.storm.cluster.ZKStateStorageFactory",
        "Pacemaker or another state store",
    ),
}


def check_client_conf(conf: Mapping[str, Any]) -> None:
    _check_modes(_TO_REACH_NIMBUS, conf, "your configuration")


def check_auto_credentials(conf: Mapping[str, Any]) -> None:
    """These two read the submitter's files. Others are filled by Nimbus, for JVM workers."""
    for plugin in "AutoTGT", "AutoSSL":
        if f".{plugin}" in str(conf.get("topology.auto-credentials")):
            raise ClusterError(
                f"topology.auto-credentials has {plugin}, which only Storm's Java client can run: "
                "remove it, and put the keytab or the stores on the nodes"
            )


def check_cluster(cluster: Any, nimbus_conf: Mapping[str, Any]) -> None:
    """`cluster` is a `ClusterSummary`."""
    daemons = [("Nimbus", _leader(cluster)), *(("Supervisor", one) for one in cluster.supervisors)]
    for role, daemon in daemons:
        if not str(daemon.version).startswith(RELEASE_LINES):
            raise ClusterError(
                f"the {role} on {daemon.host} runs Storm {daemon.version}, "
                f"and txstorm supports only {' and '.join(f'{line}x' for line in RELEASE_LINES)}"
            )
        if daemon.version.partition(".")[0] != storm_version(cluster).partition(".")[0]:
            raise ClusterError(
                f"the {role} on {daemon.host} runs Storm {daemon.version} and Nimbus "
                f"{storm_version(cluster)}, which store their data differently: finish the upgrade"
            )
    if nimbus_conf.get(_DELEGATE) not in (None, *_DELEGATES):
        raise ClusterError(
            f"txstorm does not support the cluster's {_DELEGATE}, {nimbus_conf[_DELEGATE]}: "
            "use Storm's default, which also reads the gzip that Python workers write"
        )
    _check_modes(_TO_RUN, nimbus_conf, "the cluster")
    if nimbus_conf.get("storm.zookeeper.auth.scheme") and not nimbus_conf.get(SUPER_ACL):
        raise ClusterError(
            f"the cluster logs in to ZooKeeper, but does not set {SUPER_ACL}, so its daemons "
            "could not read what workers write there: ask its administrator to set that"
        )


def storm_version(cluster: Any) -> str:
    return str(_leader(cluster).version).partition("-")[0]


def _leader(cluster: Any) -> Any:
    for nimbus in cluster.nimbuses:
        if nimbus.is_leader:
            return nimbus
    raise ClusterError("the cluster has no leading Nimbus just now: try again")


def _check_modes(
    modes: Mapping[str, tuple[object, str]], conf: Mapping[str, Any], who: str
) -> None:
    for key, (needed, meaning) in modes.items():
        if conf.get(key) not in (None, needed):
            raise ClusterError(f"txstorm does not support {meaning}, and {who} sets {key}")
