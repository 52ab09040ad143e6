"""What Nimbus is told about a topology: its settings, its structure and its secret."""

import json
import re
import secrets
from collections.abc import Mapping
from typing import Any

from txstorm.cluster.files import quick_redial, unused_settings
from txstorm.cluster.storm import security
from txstorm.cluster.storm.client import checkpoints, jvm_settings, slots, support, transports
from txstorm.cluster.storm.client.nimbus import SEEDS
from txstorm.cluster.storm.client.structure import to_thrift
from txstorm.cluster.storm.inherited import chosen_keys, without_inherited
from txstorm.cluster.storm.manifest import PASSWORDS_CREDENTIAL, SECRET_CREDENTIAL
from txstorm.cluster.storm.node_settings import NODE_DEFAULTS
from txstorm.cluster.storm.slot import AUTH_SCHEME, SUPER_ACL, ZOOKEEPER_SSL
from txstorm.cluster.storm.thrift import storm
from txstorm.config import KEYS, has_secret, is_secret
from txstorm.errors import ClusterError, ConfigError
from txstorm.topology import Topology
from txstorm.topology.layout import Layout
from txstorm.topology.specs import specs_of

# Each would put Java code in a Python slot.
_NO_JAVA = {
    KEYS["event_loggers"]: 0,
    "topology.metrics.consumer.register": [],
    "topology.auto.task.hooks": [],
}
_LAUNCH = "topology.worker.logwriter.childopts"
SMALL_JVM = ["-Xmx32m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1"]
NO_LOG4J = [
    "-Dslf4j.provider=org.slf4j.helpers.NOP_FallbackServiceProvider",
    "-Dslf4j.internal.verbosity=WARN",
]
_JVM_OPTIONS = "topology.worker.childopts"
# Storm's client gives Netty no host name, and 2.8.3's Netty then refuses every certificate.
_NO_HOST_CHECK = (
    "-Dorg.apache.storm.shade.io.netty.handler.ssl.defaultEndpointVerificationAlgorithm"
)
_TIMEOUT = KEYS["message_timeout"]
STATS_INTERVAL = "executor.metrics.frequency.secs"
# For a worker that cannot read its node's storm.yaml. Nimbus would pass on only its own files'.
_ZOOKEEPER = {"storm.zookeeper.servers", "storm.zookeeper.port", "storm.zookeeper.root"}
_NEVER_SENT = {
    SEEDS,
    KEYS["authentication"],
    KEYS["secret"],
    AUTH_SCHEME,
    "storm.zookeeper.auth.payload",
}
_WORKERS_USE_TLS = "topology.worker.nimbus.thrift.client.use.tls"


class Submission:
    """Making one checks that the topology can run on that cluster, and changes nothing there."""

    def __init__(
        self,
        topology: type[Topology],
        given: Mapping[str, Any],
        cluster: Any,
        nimbus_conf: Mapping[str, Any],
        node_python: str,
        declared: Mapping[str, Mapping[str, Any]] = {},
        fresh: bool = False,
    ) -> None:
        """`given` beats `topology.config`, and has the name. `cluster` is a `ClusterSummary`.

        `declared` has the settings that Java components' classes give themselves.
        """
        support.check_cluster(cluster, nimbus_conf)
        own = {**topology.config, **_for_workers(given, nimbus_conf)}
        support.check_auto_credentials(own)
        # Nimbus does not say whether its ZooKeeper is secured, but then it must have this key.
        has_payload = bool(nimbus_conf.get(SUPER_ACL))
        self.name = _check_name(own[KEYS["topology_name"]], cluster)
        for key in own.keys() & {*_NO_JAVA, _LAUNCH}:
            if own[key]:
                raise ConfigError(f"{key} cannot be used with Python workers: remove it")
        ours: dict[str, Any] = _NO_JAVA | {KEYS["storm_version"]: support.storm_version(cluster)}
        unauthenticated = {KEYS["authentication"]: False}  # The workers add the secret themselves.
        self.chosen = chosen_keys(own)
        if own.get(_TIMEOUT) is None:  # Nimbus refuses a null here.
            own.pop(_TIMEOUT, None)
        conf = without_inherited({**nimbus_conf, **own}, self.chosen, topology)
        self.layout = Layout(topology, conf | ours | unauthenticated)
        has_jvms = bool(self.layout.java_components)
        self.is_authenticated = has_payload or not has_jvms
        """Whether links between workers ask for a secret."""
        if not self.is_authenticated:
            self._check_jvm_links(nimbus_conf)
        if has_jvms:
            ours |= transports.name_for_jvms(self.layout)
        daemons_use_tls = _check_daemons(self.layout.conf, nimbus_conf)
        self.extras = {"cluster", *checkpoints.extras_for(self.layout)}
        """Those of txstorm's that the workers need."""
        if self.layout.settings.tls or daemons_use_tls:
            self.extras.add("tls")

        ours |= checkpoints.launch_settings(self.layout, own, fresh)
        ours[_LAUNCH] = _launch_options(node_python, has_jvms)
        ours[KEYS["ackers"]] = len(self.layout.components["__acker"].tasks)
        ours |= slots.place(self.layout, own, nimbus_conf)
        ours |= {key: self.layout.conf[key] for key in _ZOOKEEPER & nimbus_conf.keys()}
        if STATS_INTERVAL not in own:  # Storm's minute is long to look at an empty UI.
            ours[STATS_INTERVAL] = min(nimbus_conf.get(STATS_INTERVAL, 60), 10)
        if not has_jvms:
            ours |= quick_redial(conf)
        elif self.layout.settings.tls:
            jvm_options = _words(self.layout.conf.get(_JVM_OPTIONS))
            ours[_JVM_OPTIONS] = [f"{_NO_HOST_CHECK}=NONE", *jvm_options]
        self.is_mixed = has_jvms and bool(self.layout.python_components)
        one_each = self.is_mixed and not slots.is_resource_aware(nimbus_conf)
        why = ", one for each executor, to keep Python and Java apart" if one_each else ""
        slots.check_free(ours[KEYS["workers"]], cluster, why)
        self.warnings = self._explain_unused(own, ours) + _explain_nodes_own(own, nimbus_conf)
        self.warnings += transports.check_transport(self.layout, self.is_authenticated)
        confs = {name: spec.config for name, spec in specs_of(topology).items()}
        for name in self.layout.java_components:
            component = self.layout.components[name]
            confs[name] = jvm_settings.settle_java_conf(
                component, declared.get(name, {}), confs[name]
            )
        if self.is_mixed:
            jvm_settings.check_serialization(self.layout)
            if timeout := jvm_settings.ackers_timeout(self.layout):
                ours[_TIMEOUT] = timeout
                self.warnings.append(
                    f"{_TIMEOUT} is raised to {timeout}, the longest of any spout, since JVM "
                    "ackers follow only the topology's. Spouts that set none get it too"
                )

        in_file = {key for key, value in topology.config.items() if own.get(key) is value}
        sent = _portable({key: own[key] for key in own if key in in_file}, needed=False)
        sent |= _portable({key: own[key] for key in own if key not in in_file}, needed=True) | ours
        self.conf = {key: value for key, value in sent.items() if key not in _NEVER_SENT}
        # A JVM worker can find a password only among the settings.
        hidden = [] if has_jvms else list(filter(is_secret, self.conf))
        self._passwords = {key: self.conf.pop(key) for key in hidden}
        if has_payload:  # The workers' login to ZooKeeper. Between JVMs it is the secret too.
            payload = f"{secrets.token_hex(8)}:{secrets.token_hex()}"
            self.conf |= {AUTH_SCHEME: "digest", KEYS["secret"]: payload}
            self.conf[KEYS["authentication"]] = True
        confs = {
            name: _component_conf(conf, self.layout.components[name].is_java)
            for name, conf in confs.items()
        }
        self.structure = to_thrift(self.layout, confs)

    def options(self) -> Any:
        """Anyone may read a topology's settings, so secrets go as credentials."""
        ours = {
            SECRET_CREDENTIAL: secrets.token_hex(),
            PASSWORDS_CREDENTIAL: json.dumps(self._passwords),
        }
        credentials = None if self.layout.java_components else storm.Credentials(ours)
        return storm.SubmitOptions(storm.TopologyStatus.ACTIVE, credentials)

    def _explain_unused(self, own: Mapping[str, Any], ours: Mapping[str, Any]) -> list[str]:
        """Which of the user's settings will have no effect."""
        warnings = unused_settings({**self.layout.conf, KEYS["secret"]: None})
        for key, value in ours.items():
            if own.get(key) not in (None, value) and key != _JVM_OPTIONS:
                warnings.append(f"{key} must be {value} for this topology here, not {own[key]}")
        if has_secret(own) or own.get(KEYS["authentication"]) == (not self.is_authenticated):
            fact = (
                "always get a fresh secret" if self.is_authenticated else "cannot be given a secret"
            )
            warnings.append(
                f"{KEYS['authentication']} and {KEYS['secret']} are not sent: these workers {fact}"
            )
        return warnings

    def _check_jvm_links(self, nimbus_conf: Mapping[str, Any]) -> None:
        why = (
            f"JVM workers read their secret only from {KEYS['secret']}, "
            "which Nimbus strips unless it logs in to ZooKeeper"
        )
        if nimbus_conf.get(KEYS["authentication"]):
            raise ClusterError(f"the cluster sets {KEYS['authentication']}, but {why}")
        if not self.layout.settings.tls and not self.layout.settings.insecure:
            raise ClusterError(
                f"this topology's links would be open to anyone who can reach a worker: {why}. "
                f"Set {KEYS['tls']} and its stores, or pass --insecure"
            )


def _explain_nodes_own(own: Mapping[str, Any], nimbus_conf: Mapping[str, Any]) -> list[str]:
    return [
        f"{key} has no effect here: each worker follows its node's storm.yaml"
        for key in NODE_DEFAULTS
        if not key.startswith("nimbus.") and own.get(key) not in (None, nimbus_conf.get(key))
    ]


def _for_workers(given: Mapping[str, Any], nimbus_conf: Mapping[str, Any]) -> dict[str, Any]:
    """Leaves out how this machine logs in, and the stores that the workers are told of anyway."""
    return {
        key: value
        for key, value in given.items()
        if not security.is_login_key(key)
        and not (key.startswith(ZOOKEEPER_SSL) and value == nimbus_conf.get(key))
    }


def _check_daemons(conf: Mapping[str, Any], nimbus_conf: Mapping[str, Any]) -> bool:
    """Refuses what workers with `conf` could not reach. Returns whether they need TLS for it."""
    for key in filter(is_secret, conf):
        if key.startswith(ZOOKEEPER_SSL) and conf[key] != nimbus_conf.get(key):
            raise ConfigError(
                f"workers need {key} before they can read their credentials, so it would show in "
                f"the UI: leave it out, or name a file on the nodes that holds it in {key}.file"
            )
    to_nimbus = bool(conf.get(_WORKERS_USE_TLS) or nimbus_conf.get(_WORKERS_USE_TLS))
    conf = {**conf, "nimbus.thrift.client.use.tls": to_nimbus}  # As Nimbus will set it.
    plugins = security.plugin_of("nimbus", conf), security.plugin_of("supervisor", conf)
    return security.TLS in plugins or bool(conf.get(f"{ZOOKEEPER_SSL}enable"))


def _check_name(name: object, cluster: Any) -> str:
    if not isinstance(name, str) or not re.fullmatch(r"[\w-]{1,128}", name, re.ASCII):
        raise ConfigError(
            f"a topology cannot be named {name!r}: give --name up to 128 letters, digits, - and _"
        )
    if any(topology.name == name for topology in cluster.topologies):
        raise ClusterError(
            f"the name {name} is in use: pass another --name, or first `txstorm kill {name}`"
        )
    return name


def _launch_options(node_python: str, has_jvms: bool) -> list[str]:
    """Java takes the first word that is no option as its main class, and LogWriter runs the rest.

    So boot.py gets the Supervisor's own command for a JVM worker as its arguments.
    """
    writer, boot = "org.apache.storm.LogWriter", [node_python, "-S", "resources/boot.py"]
    if has_jvms:
        return [*SMALL_JVM, "-Dlog4j.configurationFile=resources/logwriter.xml", writer, *boot]
    # Python rotates its own log, and setting up Log4j would take more CPU than a worker's start.
    redirect = "/bin/sh", "-c", 'exec "$0" "$@" >>artifacts/worker.log 2>&1'
    return [*SMALL_JVM, *NO_LOG4J, writer, *redirect, *boot]


def _words(options: str | list[str] | None) -> list[str]:
    return options.split() if isinstance(options, str) else list(options or ())


def _component_conf(conf: Mapping[str, Any], is_java: bool) -> dict[str, Any]:
    """A Python component finds its passwords in the topology's file."""
    shown = {key: value for key, value in conf.items() if is_java or not is_secret(key)}
    return _portable(shown, needed=is_java)


def _portable(conf: Mapping[str, Any], needed: bool) -> dict[str, Any]:
    """The settings that JSON can carry. Unless they are `needed`, workers find the rest in code."""
    portable = {}
    for key, value in conf.items():
        is_storms = key.startswith(("storm.", "topology."))  # To these, a tuple is a list.
        try:
            text = json.dumps(value, allow_nan=False)
            survives = is_storms or repr(json.loads(text)) == repr(value)
        except (TypeError, ValueError):
            survives = False
        if survives:
            portable[key] = value
        elif needed or is_storms:
            raise ConfigError(
                f"Storm keeps settings as JSON, which would change the value of {key}: use only "
                "text, finite numbers, booleans, lists, and mappings whose keys are text"
            )
    return portable
