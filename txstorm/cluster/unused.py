"""Finds settings that will have no effect, although whoever wrote them expects one."""

from collections.abc import Mapping
from typing import Any

from txstorm.config import KEYS

_STORES = "keystore", "truststore", "client_keystore", "client_truststore"


def unused_settings(conf: Mapping[str, Any], worker_host: str | None = None) -> list[str]:
    """A warning for each. `worker_host` is where the assignment places the worker, if known."""
    warnings = []
    if conf.get(KEYS["secret"]) and not conf.get(KEYS["authentication"]):
        warnings.append(
            f"{KEYS['secret']} is set, but no peer is asked for it: "
            f"set {KEYS['authentication']} to true"
        )
    stores = [KEYS[name] for name in _STORES if conf.get(KEYS[name])]
    if stores and not conf.get(KEYS["tls"]):
        warnings.append(
            f"{stores[0]} is set, but links are not encrypted: set {KEYS['tls']} to true"
        )
    if worker_host and conf.get(KEYS["bind_host"]) not in (None, worker_host):
        warnings.append(
            f"{KEYS['bind_host']} is not used: a worker listens on its assigned host, {worker_host}"
        )
    return warnings
