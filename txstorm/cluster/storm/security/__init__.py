"""Logging in to a secured cluster's daemons, by the settings that Storm's own client reads.

A daemon's Thrift port is open, or wants TLS, or wants SASL. With SASL, a command logs in as the
JAAS file says: by DIGEST-MD5 with a password, or by Kerberos. For workers, Nimbus puts a token for
each daemon among the topology's credentials, and the token makes a DIGEST-MD5 login. Nimbus issues
none if ZooKeeper is open, and a worker with no token uses the JAAS file, as a JVM worker does.

The settings alone choose the way. Nothing that a daemon says leads to a weaker one.
"""

from base64 import b64decode, b64encode
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal

from txstorm.cluster.storm.slot import ZOOKEEPER_SSL
from txstorm.cluster.storm.thrift import ThriftError, storm, unpack
from txstorm.cluster.storm.thrift.transport import OPEN, Transport
from txstorm.config import KEYS
from txstorm.errors import ConfigError

Daemon = Literal["nimbus", "supervisor"]

JAAS_FILE = "java.security.auth.login.config"

_ANY_TRANSPORT = "storm.thrift.transport"
_SIMPLE = "org.apache.storm.security.auth.SimpleTransportPlugin"
DIGEST = "org.apache.storm.security.auth.digest.DigestSaslTransportPlugin"
KERBEROS = "org.apache.storm.security.auth.kerberos.KerberosSaslTransportPlugin"
TLS = "org.apache.storm.security.auth.tls.TlsTransportPlugin"


def uses_tls(daemon: Daemon, conf: Mapping[str, Any]) -> bool:
    key = f"{daemon}.thrift.client.use.tls"
    if not isinstance(conf.get(key), bool | None):
        raise ConfigError(f"{key} is {conf[key]!r}: use true or false, without quotes")
    return bool(conf.get(key))


def plugin_of(daemon: Daemon, conf: Mapping[str, Any]) -> str:
    """The class that Storm's client would use. Raises `ConfigError` if we have no match for it."""
    if uses_tls(daemon, conf):
        # A Supervisor has one port, and its plugin is named by the usual key.
        key = "nimbus.thrift.tls.transport" if daemon == "nimbus" else "supervisor.thrift.transport"
        known = [TLS]
    else:
        own = f"{daemon}.thrift.transport"
        key = own if conf.get(own) else _ANY_TRANSPORT
        known = [_SIMPLE, DIGEST, KERBEROS]
    plugin = conf.get(key) or known[0]
    if plugin == TLS and TLS not in known:
        raise ConfigError(f"{key} names the TLS plugin, so set {daemon}.thrift.client.use.tls")
    if plugin not in known:
        raise ConfigError(
            f"{key} is {plugin!r}, and txstorm cannot run a Java plugin: it speaks only what "
            f"Storm's {', '.join(name.rpartition('.')[2] for name in known)} do"
        )
    return str(plugin)


def is_open(daemon: Daemon, conf: Mapping[str, Any]) -> bool:
    return plugin_of(daemon, conf) == _SIMPLE


def nimbus_port_key(conf: Mapping[str, Any]) -> str:
    return "nimbus.thrift.tls.port" if uses_tls("nimbus", conf) else "nimbus.thrift.port"


def leader_address(leader: Any, transport: Transport) -> tuple[str, int]:
    """`leader` is a `NimbusSummary`."""
    return leader.host, leader.tls_port if transport.is_tls else leader.port


def is_login_key(key: str) -> bool:
    """Whether the setting says how one machine logs in, and so is wrong for any other."""
    return key in (JAAS_FILE, _ANY_TRANSPORT) or key.startswith(
        ("nimbus.thrift.", "supervisor.thrift.")
    )


def login_files(conf: Mapping[str, Any]) -> list[Path]:
    """The JAAS file, the stores and the passwords' files with which this machine logs in."""
    keys = [key for key in conf if str(key).endswith((JAAS_FILE, ".path", ".file"))]
    return [Path(str(conf[key])) for key in keys if is_login_key(key) and conf[key]]


def transport_to(
    daemon: Daemon, conf: Mapping[str, Any], credentials: Mapping[str, str] | None = None
) -> Transport:
    """A worker gives its topology's `credentials`. Raises `ConfigError` or `LoginError`."""
    plugin = plugin_of(daemon, conf)
    if plugin == _SIMPLE:
        return OPEN
    # Most workers need none of these modules, and two of them need extras.
    if plugin == TLS:
        from txstorm.cluster.storm.security.tls import to_daemon

        # A worker's Supervisor is on its own node, under whatever name.
        check_name = daemon == "nimbus" and conf.get(KEYS["check_nimbus_name"]) is not False
        return to_daemon(daemon, conf, check_name)

    from txstorm.cluster.storm.security import jaas, sasl

    if packed := (credentials or {}).get(f"STORM_WORKER_TOKEN_{daemon.upper()}"):
        user, password = _read_token(packed)
        return sasl.Digest(user, password, "the worker token, which may have expired")
    if not conf.get(JAAS_FILE):
        raise ConfigError(
            f"{plugin.rpartition('.')[2]} needs a login: "
            f"set {JAAS_FILE} to a JAAS file with a {jaas.SECTION} section"
        )
    login = jaas.Login.read(str(conf[JAAS_FILE]))
    if plugin == DIGEST:
        user, password = login.require("username"), login.require("password")
        return sasl.Digest(user, password, f"the username or password in {login.path}")

    from txstorm.cluster.storm.security.kerberos import Kerberos

    return Kerberos(login)


def transport_to_zookeeper(conf: Mapping[str, Any]) -> Transport:
    """Only its `wrap` applies. Raises `ConfigError`."""
    if not conf.get(f"{ZOOKEEPER_SSL}enable"):
        return OPEN
    from txstorm.cluster.storm.security.tls import to_zookeeper

    return to_zookeeper(conf)


def _read_token(packed: str) -> tuple[str, str]:
    try:
        token = unpack(storm.WorkerToken, b64decode(packed))
        return b64encode(token.info).decode(), b64encode(token.signature).decode()
    except (TypeError, ValueError):
        raise ThriftError("the worker token is damaged") from None
