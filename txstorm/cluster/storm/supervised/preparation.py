"""Makes a slot's worker from what was submitted, or says why it must not run."""

import json
import socket
from collections.abc import Mapping
from ipaddress import ip_address
from typing import Any

from txstorm.cluster.files import load_topology
from txstorm.cluster.storm.inherited import without_inherited
from txstorm.cluster.storm.manifest import PASSWORDS_CREDENTIAL, SECRET_CREDENTIAL, Manifest
from txstorm.cluster.storm.slot import Slot
from txstorm.cluster.storm.supervised.zookeeper import Placement
from txstorm.config import KEYS
from txstorm.errors import AssignmentError, ConfigError, TopologyError
from txstorm.topology.layout import Layout


def prepare_layout(
    slot: Slot, manifest: Manifest, conf: Mapping[str, Any], credentials: Mapping[str, str]
) -> Layout:
    conf = {**conf, **json.loads(credentials.get(PASSWORDS_CREDENTIAL, "{}"))}
    if secret := credentials.get(SECRET_CREDENTIAL):
        conf |= {KEYS["authentication"]: True, KEYS["secret"]: secret}
    _, topology = load_topology(str(slot.path("resources", "app", manifest.topology)), conf)
    layout = Layout(topology, without_inherited(conf, manifest.chosen, topology))
    settings = layout.settings
    if not (settings.authentication or settings.tls or settings.insecure):
        raise ConfigError(
            f"the topology has no credential {SECRET_CREDENTIAL}, so anyone could send it tuples: "
            "submit it again, and keep that credential in any that are uploaded later"
        )
    if layout.fingerprint != manifest.fingerprint:
        raise TopologyError(
            f"{manifest.topology} declares other components, tasks or streams on this node than "
            "where it was submitted: do not let them depend on the machine or its environment"
        )
    return layout


def check_placement(placement: Placement, layout: Layout) -> None:
    placement.assignment.check(layout)
    host = placement.address.host
    peers = {address.host for address in placement.assignment.executors}
    if _is_loopback(host) and not all(map(_is_loopback, peers)):
        raise AssignmentError(
            f"{host} means loopback on its own node, where no other node could reach the worker: "
            "correct its line in /etc/hosts, or set storm.local.hostname for its Supervisor"
        )


def _is_loopback(host: str) -> bool:
    try:
        return ip_address(socket.gethostbyname(host)).is_loopback
    except OSError:
        return False
