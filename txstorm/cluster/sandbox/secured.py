"""Secures a sandbox in one of the ways that real clusters are secured.

In each, the daemons log in to ZooKeeper and to each other as `storm`, and only a topology's owner
may touch it. The user's command logs in as `user`, by the files in `client/`. Every password, key
and ticket is made afresh, and stays in the sandbox's folder.
"""

import os
import secrets
import subprocess
from collections.abc import Callable
from pathlib import Path
from typing import Any

import msgspec
import yaml

from txstorm.cluster.sandbox.hosts import Host
from txstorm.cluster.sandbox.release import require_tools, search_path
from txstorm.cluster.storm import security
from txstorm.cluster.storm.slot import SUPER_ACL, ZOOKEEPER_SSL, digest_id
from txstorm.errors import ClusterError

REALM = "SANDBOX.TEST"
KDC_PORT = 88
TLS_PORT = 6629
USERS = "user", "guest"

_AUTH = "org.apache.storm.security.auth."
_AUTHORIZED = {
    "nimbus.authorizer": f"{_AUTH}authorizer.SimpleACLAuthorizer",
    "supervisor.authorizer": f"{_AUTH}authorizer.SupervisorSimpleACLAuthorizer",
    "nimbus.admins": ["storm"],
    "nimbus.daemon.users": ["storm"],
    # The users have no accounts on this machine.
    "storm.group.mapping.service": f"{_AUTH}FixedGroupsMapping",
    "storm.group.mapping.service.params": {"storm.fixed.group.mapping": {}},
}
_KERBEROS_TOOLS = {"krb5kdc": "krb5-kdc", "kadmin.local": "krb5-admin-server", "kinit": "krb5-user"}


class Security(msgspec.Struct, frozen=True, kw_only=True):
    """What a sandbox adds to be secured. With nothing, it is open."""

    settings: dict[str, Any] = {}
    zookeeper_settings: dict[str, Any] = {}
    jvm_options: dict[str, list[str]] = {}  # For the daemons, by their host's name.
    variables: dict[str, str] = {}  # For the daemons and the user's command.
    kdc: list[str] = []  # Its command.
    log_in: list[str] = []  # What the user would run first.
    is_tls: bool = False


def check_tls_works(home: Path) -> None:
    if jar := next(home.glob("lib/storm-client-2.8.[0-6].jar"), None):
        raise ClusterError(
            f"the TLS server in {jar.name} fails every call on the Java that it needs: "
            "unpack Storm 2.8.7 or later, and name its folder with --storm"
        )


def secure(kind: str, folder: Path, hosts: list[Host]) -> Security:
    """Writes the files for one of `KINDS`, in the sandbox's `folder`."""
    for name in "daemons", "client":
        (folder / name).mkdir()
    return KINDS[kind](folder / "daemons", folder / "client", [host.name for host in hosts])


def _by_digest(daemons: Path, client: Path, names: list[str]) -> Security:
    if len(names) > 1:
        raise ClusterError("with DIGEST-MD5, Storm's daemons reach each other only on one host")
    passwords = {name: secrets.token_hex() for name in ("storm", *USERS)}

    def section(**options: str) -> str:
        return _jaas_section("org.apache.zookeeper.server.auth.DigestLoginModule", options)

    def write_login(file: Path, user: str, more: str = "") -> dict[str, str]:
        file.write_text(f"StormClient {section(username=user, password=passwords[user])}{more}")
        return {"storm.thrift.transport": security.DIGEST, security.JAAS_FILE: str(file)}

    for user in USERS:
        _write_client(client, user, write_login(client / f"{user}.jaas", user))
    known = section(**{f"user_{name}": password for name, password in passwords.items()})
    settings = write_login(daemons / "storm.jaas", "storm", f"StormServer {known}")
    return Security(settings=_AUTHORIZED | settings | _zookeeper_digest())


def _by_kerberos(daemons: Path, client: Path, names: list[str]) -> Security:
    require_tools(_KERBEROS_TOOLS)
    variables = _make_realm(daemons, client, names)

    def section(**options: str) -> str:
        return _jaas_section("com.sun.security.auth.module.Krb5LoginModule", options)

    def by_keytab(keytab: Path, principal: str, service: str = "storm") -> str:
        flags = {"useKeyTab": "true", "storeKey": "true"}
        return section(**flags, keyTab=str(keytab), principal=principal, serviceName=service)

    def write_login(file: Path, **sections: str) -> dict[str, str]:
        file.write_text("".join(f"{name} {text}" for name, text in sections.items()))
        return {"storm.thrift.transport": security.KERBEROS, security.JAAS_FILE: str(file)}

    logins = {
        "user": section(useTicketCache="true", serviceName="storm"),
        "guest": by_keytab(client / "users.keytab", "guest"),
    }
    for user, login in logins.items():
        _write_client(client, user, write_login(client / f"{user}.jaas", StormClient=login))
    keytab, own = daemons / "daemons.keytab", f"storm/${{sandbox.host}}@{REALM}"
    settings = write_login(
        daemons / "storm.jaas",
        StormServer=by_keytab(keytab, own),
        StormClient=by_keytab(keytab, own),
        Client=by_keytab(keytab, own, "zookeeper"),
        Server=by_keytab(keytab, f"zookeeper/{names[0]}@{REALM}", "zookeeper"),
    )
    settings |= {
        SUPER_ACL: "sasl:storm",
        "storm.principal.tolocal": f"{_AUTH}KerberosPrincipalToLocal",
    }
    files = [
        f"-D{security.JAAS_FILE}={settings[security.JAAS_FILE]}",
        f"-Djava.security.krb5.conf={variables['KRB5_CONFIG']}",
    ]
    return Security(
        settings=_AUTHORIZED | settings,
        zookeeper_settings={
            "authProvider.1": "org.apache.zookeeper.server.auth.SASLAuthenticationProvider",
            "kerberos.removeHostFromPrincipal": "true",
            "kerberos.removeRealmFromPrincipal": "true",
        },
        jvm_options={name: [*files, f"-Dsandbox.host={name}"] for name in names},
        variables=variables,
        kdc=["krb5kdc", "-n"],
        log_in=["kinit", "-k", "-t", str(client / "users.keytab"), "user"],
    )


def _make_realm(daemons: Path, client: Path, names: list[str]) -> dict[str, str]:
    """Returns the variables that point Kerberos at it, and away from this machine's own files."""
    profile = daemons / "krb5.conf"
    profile.write_text(
        f"""[libdefaults]
default_realm = {REALM}
dns_lookup_kdc = false
dns_lookup_realm = false
dns_canonicalize_hostname = false
qualify_shortname = ""
udp_preference_limit = 1
[kdcdefaults]
kdc_ports = {KDC_PORT}
kdc_tcp_ports = {KDC_PORT}
[realms]
{REALM} = {{
  kdc = {names[0]}:{KDC_PORT}
  database_name = {daemons}/principals
  key_stash_file = {daemons}/stash
}}
[logging]
kdc = STDERR
"""
    )
    variables = {
        "KRB5_CONFIG": str(profile),
        "KRB5_KDC_PROFILE": str(profile),
        "KRB5CCNAME": f"FILE:{client}/tickets",
        "KRB5_KTNAME": f"FILE:{client}/none.keytab",
        "KRB5_CLIENT_KTNAME": f"FILE:{client}/none.keytab",
        "KRB5RCACHEDIR": str(daemons),
    }
    services = [f"zookeeper/{names[0]}", *(f"storm/{name}" for name in names)]
    keytabs = dict.fromkeys(services, daemons / "daemons.keytab")
    keytabs |= dict.fromkeys(USERS, client / "users.keytab")
    script = [
        f'addprinc -randkey {who}\nktadd -k "{file}" {who}\n' for who, file in keytabs.items()
    ]
    for command, text in (
        (["kdb5_util", "create", "-s"], f"{secrets.token_hex()}\n" * 2),
        (["kadmin.local", "-p", "admin"], "".join(script)),
    ):
        environment = os.environ | variables | {"PATH": search_path()}
        done = subprocess.run(command, input=text, env=environment, capture_output=True, text=True)
        if done.returncode:
            raise ClusterError(f"cannot make a Kerberos realm: {done.stderr.strip()}")
    return variables


def _by_tls(daemons: Path, client: Path, names: list[str]) -> Security:
    from txstorm.cluster.sandbox.authority import Authority  # It needs the `tls` extra.

    authority, password = Authority(), secrets.token_hex()
    trusted, own = daemons / "trusted.p12", daemons / "storm.p12"
    authority.write_truststore(trusted, password)
    authority.write_keystore(own, password, "storm", names)

    def stores(prefix: str, keystore: Path = own, password: str = password) -> dict[str, str]:
        paths = {"keystore": keystore, "truststore": keystore.with_name(trusted.name)}
        settings = {f"{prefix}{kind}.path": str(path) for kind, path in paths.items()}
        return settings | {f"{prefix}{kind}.password": password for kind in paths}

    to_nimbus = {"nimbus.thrift.client.use.tls": True, "nimbus.thrift.tls.port": TLS_PORT}
    users_password = secrets.token_hex()
    authority.write_truststore(client / trusted.name, users_password)
    for user in USERS:
        authority.write_keystore(client / f"{user}.p12", users_password, user)
        login = stores("nimbus.thrift.tls.client.", client / f"{user}.p12", users_password)
        _write_client(client, user, to_nimbus | login)

    settings = _AUTHORIZED | _zookeeper_digest() | to_nimbus | stores(ZOOKEEPER_SSL)
    for daemon in "nimbus", "supervisor":
        settings |= stores(f"{daemon}.thrift.tls.client.") | stores(f"{daemon}.thrift.tls.server.")
    settings |= {
        "nimbus.thrift.tls.server.only": True,
        "topology.worker.nimbus.thrift.client.use.tls": True,
        "supervisor.thrift.client.use.tls": True,
        "supervisor.thrift.transport": security.TLS,
        "supervisor.thrift.tls.client.auth.required": True,
        "storm.principal.tolocal": f"{_AUTH}X509CertPrincipalToLocal",
        "x509.cert.principal.to.local.regex": "(.+)",
        f"{ZOOKEEPER_SSL}enable": True,
        f"{ZOOKEEPER_SSL}hostnameVerification": True,
    }
    zookeeper = {
        "serverCnxnFactory": "org.apache.zookeeper.server.NettyServerCnxnFactory",
        "ssl.protocol": "TLSv1.3",  # Storm's client offers no other.
        "ssl.ciphersuites": "TLS_AES_128_GCM_SHA256",
        "ssl.keyStore.location": str(own),
        "ssl.keyStore.password": password,
        "ssl.trustStore.location": str(trusted),
        "ssl.trustStore.password": password,
    }
    return Security(settings=settings, zookeeper_settings=zookeeper, is_tls=True)


KINDS: dict[str, Callable[[Path, Path, list[str]], Security]] = {
    "digest": _by_digest,
    "kerberos": _by_kerberos,
    "tls": _by_tls,
}


def _zookeeper_digest() -> dict[str, str]:
    payload = f"storm:{secrets.token_hex()}"
    return {
        "storm.zookeeper.auth.scheme": "digest",
        "storm.zookeeper.auth.payload": payload,
        SUPER_ACL: f"digest:{digest_id(payload)}",
    }


def _jaas_section(module: str, options: dict[str, str]) -> str:
    lines = "".join(f'\n    {name}="{value}"' for name, value in options.items())
    return f"{{\n    {module} required{lines};\n}};\n"


def _write_client(client: Path, user: str, settings: dict[str, Any]) -> None:
    """The commands find storm.yaml by themselves. guest.yaml is for `--config`."""
    name = "storm" if user == USERS[0] else user
    (client / f"{name}.yaml").write_text(yaml.safe_dump(settings))
