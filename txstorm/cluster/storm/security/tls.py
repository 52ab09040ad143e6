"""TLS to Storm's daemons and to ZooKeeper, from the stores that Storm's settings name."""

import secrets
import socket
import ssl
from collections.abc import Mapping
from contextlib import ExitStack, suppress
from selectors import EVENT_READ, DefaultSelector
from tempfile import NamedTemporaryFile
from typing import Any

from txstorm.cluster.storm.slot import ZOOKEEPER_SSL
from txstorm.cluster.storm.thrift.transport import LoginError, Transport
from txstorm.config import KEYS
from txstorm.errors import ConfigError
from txstorm.secret_sources import read_secrets

try:
    from cryptography.hazmat.primitives import serialization

    from txstorm.plugins.netty.stores import Store
except ImportError:
    raise ConfigError(
        "TLS needs cryptography, from the `tls` extra: pip install '.[tls]' in txstorm's folder"
    ) from None

_ZOOKEEPER_NAME = f"{ZOOKEEPER_SSL}hostnameVerification"
_WRONG_NAME = 62, 64  # OpenSSL's codes, for a host's name and for an address.
_OUT_OF_DATE = 9, 10
_VERDICT_TIMEOUT = 1


class Tls(Transport):
    is_tls = True

    def __init__(self, context: ssl.SSLContext, prefix: str) -> None:
        """`prefix` starts the keys that name the stores."""
        self._context = context
        self._prefix = prefix

    def wrap(self, link: socket.socket, host: str) -> socket.socket:
        try:
            with ExitStack() as on_failure:
                secured = on_failure.enter_context(
                    self._context.wrap_socket(link, server_hostname=host)
                )
                _await_verdict(secured)
                on_failure.pop_all()
                return secured
        except ssl.SSLCertVerificationError as error:
            raise LoginError(f"its certificate is not trusted: {self._flaw(error, host)}") from None
        except (ssl.SSLError, ConnectionError) as error:
            reason = (getattr(error, "reason", None) or "").lower().replace("_", " ")
            if "alert" in reason and ("certificate" in reason or "unknown ca" in reason):
                raise LoginError(
                    f"it does not trust our certificate ({reason}): {self._ours}"
                ) from None
            # Java may close the connection before its alert is read.
            raise ConnectionResetError(
                f"TLS failed ({reason or 'it hung up'}): that must be its port for TLS, "
                f"and {self._ours}"
            ) from None

    @property
    def _ours(self) -> str:
        return f"our certificate in {self._prefix}* must be valid, from an issuer that it trusts"

    def _flaw(self, error: ssl.SSLCertVerificationError, host: str) -> str:
        if error.verify_code in _WRONG_NAME:
            switch = _ZOOKEEPER_NAME if self._prefix == ZOOKEEPER_SSL else KEYS["check_nimbus_name"]
            return f"it does not name {host}. Have one issued that does, or set {switch} to false"
        if error.verify_code in _OUT_OF_DATE:
            return error.verify_message
        return f"no chain leads from it to {self._prefix}truststore.path ({error.verify_message})"


def _await_verdict(link: ssl.SSLSocket) -> None:
    """In TLS 1.3, a server judges our certificate only after our side of the handshake is over.

    It then sends an alert or, as a rule, a session ticket. None of ours sends data unasked.
    """
    if link.version() != "TLSv1.3":
        return
    with DefaultSelector() as selector:
        selector.register(link, EVENT_READ)
        selector.select(_VERDICT_TIMEOUT)
    timeout = link.gettimeout()
    link.setblocking(False)
    with suppress(ssl.SSLWantReadError):
        link.recv(1)
        raise ConnectionResetError
    link.settimeout(timeout)


def to_daemon(daemon: str, conf: Mapping[str, Any], check_name: bool) -> Tls:
    prefix = f"{daemon}.thrift.tls.client."
    context = _trusting(_store(conf, f"{prefix}truststore"), check_name)
    # Storm's client prefers the two PEM files too.
    if conf.get(f"{prefix}cert.path") or conf.get(f"{prefix}key.path"):
        key_file = _store(conf, f"{prefix}key", f"{prefix}keystore.password")
        _identify(context, _store(conf, f"{prefix}cert", key_file=key_file))
    elif conf.get(f"{prefix}keystore.path") or conf.get(f"{prefix}auth.required") is not False:
        _identify(context, _store(conf, f"{prefix}keystore"))
    return Tls(context, prefix)


def to_zookeeper(conf: Mapping[str, Any]) -> Tls:
    check_name = conf.get(_ZOOKEEPER_NAME) is not False
    context = _trusting(_store(conf, f"{ZOOKEEPER_SSL}truststore"), check_name)
    _identify(context, _store(conf, f"{ZOOKEEPER_SSL}keystore"))
    return Tls(context, ZOOKEEPER_SSL)


def _store(
    conf: Mapping[str, Any], name: str, password_key: str = "", key_file: Store | None = None
) -> Store:
    path_key, password_key = f"{name}.path", password_key or f"{name}.password"
    path = conf.get(path_key)
    password = read_secrets([password_key], conf).get(password_key, conf.get(password_key))
    if not path or not isinstance(path, str):
        raise ConfigError(f"TLS is on, so set {path_key} to a PEM or PKCS#12 file")
    if not isinstance(password, str | None):
        raise ConfigError(f"{password_key} must be quoted text")
    return Store(path_key, path, password_key, password.encode() if password else None, key_file)


def _trusting(truststore: Store, check_name: bool) -> ssl.SSLContext:
    """The system's authorities are not trusted: only those in the store are."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname = check_name
    context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN  # As in Java, it need not be a root.
    trusted = [one.public_bytes(serialization.Encoding.DER) for one in truststore.read_trusted()]
    context.load_verify_locations(cadata=b"".join(trusted))
    return context


def _identify(context: ssl.SSLContext, keystore: Store) -> None:
    """`ssl` loads a key only from a file, so it gets one whose password is never written down."""
    key, chain = keystore.read_identity()
    pem, password = serialization.Encoding.PEM, secrets.token_hex().encode()
    lock = serialization.BestAvailableEncryption(password)
    with NamedTemporaryFile(prefix="txstorm-") as file:
        file.write(key.private_bytes(pem, serialization.PrivateFormat.PKCS8, lock))
        file.writelines(certificate.public_bytes(pem) for certificate in chain)
        file.flush()
        try:
            context.load_cert_chain(file.name, password=password)
        except ssl.SSLError as error:
            raise keystore.error(
                f"OpenSSL will not use ({error.reason}): make a new key and certificate"
            ) from None
