"""Reads key stores and trust stores, in PEM or PKCS#12."""

import re
from dataclasses import dataclass, field, replace
from pathlib import Path
from shlex import quote

from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives.asymmetric.types import PrivateKeyTypes
from cryptography.hazmat.primitives.serialization import load_pem_private_key, pkcs12
from cryptography.x509 import Certificate, InvalidVersion, load_pem_x509_certificates

from txstorm.config import KEYS, MIB, Settings
from txstorm.errors import ConfigError

_MAX_BYTES = 16 * MIB
_JAVA_MAGIC = (b"\xfe\xed\xfe\xed", b"\xce\xce\xce\xce")  # JKS and JCEKS.
_PEM_END = re.compile(rb"-----END [^-]+-----")
_DER_SEQUENCE = b"\x30"
_KEY_SETTINGS = {KEYS[name]: KEYS[f"{name}_key"] for name in ("keystore", "client_keystore")}


@dataclass(frozen=True)
class Store:
    setting: str
    """The key that named the file."""
    path: str
    password_setting: str
    password: bytes | None = field(repr=False)
    key_file: "Store | None" = None
    """Where a key store's private key is, if that is apart."""

    @classmethod
    def find(cls, settings: Settings, kind: str, *, for_client: bool) -> "Store":
        """Return one side's "keystore" or "truststore", or else the other side's."""
        names = [kind, f"client_{kind}"]
        for name in reversed(names) if for_client else names:
            if path := getattr(settings, name):
                password = getattr(settings, f"{name}_password")
                encoded = password.encode() if password else None
                store = cls(KEYS[name], path, KEYS[f"{name}_password"], encoded)
                if key_path := getattr(settings, f"{name}_key", None):
                    return replace(
                        store, key_file=replace(store, setting=KEYS[f"{name}_key"], path=key_path)
                    )
                return store
        raise ConfigError(f"{KEYS['tls']} is on, so set {KEYS[kind]} to a PEM or PKCS#12 file")

    def read_identity(self) -> tuple[PrivateKeyTypes, list[Certificate]]:
        """Return the private key, and the chain from its certificate up."""
        key, rest = self._contents()
        if self.key_file:
            key, _ = self.key_file._contents()
            if key is None:
                raise self.key_file.error("has no private key: name the file that has")
        elif key is None:
            apart = _KEY_SETTINGS.get(self.setting)
            other_way = f", or name its file in {apart}" if apart else ""
            raise self.error(f"has no private key: add it{other_way}")
        chain = [each for each in rest if _is_for(each, key)][:1]
        if not chain:
            whose = f"the key in {self.key_file.path!r}" if self.key_file else "its private key"
            raise self.error(f"has no certificate for {whose}: add it to this file")
        # A store's order is free, and it may hold strangers. A JVM wants just the chain, in order.
        by_subject = {each.subject: each for each in rest if each.subject != chain[0].subject}
        while issuer := by_subject.pop(chain[-1].issuer, None):
            chain.append(issuer)
        return key, chain

    def read_trusted(self) -> list[Certificate]:
        data = self._read()
        certificates = self._pem(data) if _is_pem(data) else self._pkcs12(data)[1]
        if not certificates:
            raise self.error("has no certificate: add that of the authority that signs the peers'")
        return certificates

    def error(self, problem: str) -> ConfigError:
        return ConfigError(f"{self.setting} is {self.path!r}, which {problem}")

    def _contents(self) -> tuple[PrivateKeyTypes | None, list[Certificate]]:
        data = self._read()
        return (self._pem_key(data), self._pem(data)) if _is_pem(data) else self._pkcs12(data)

    def _read(self) -> bytes:
        try:
            with open(self.path, "rb") as file:
                data = file.read(_MAX_BYTES)
        except (OSError, ValueError) as error:
            problem = getattr(error, "strerror", error)
            raise self.error(f"cannot be read ({problem}): name a PEM or PKCS#12 file") from None
        if data.startswith(_JAVA_MAGIC):
            raise self.error(
                "is in Java's JKS format: convert it with `keytool -importkeystore -srckeystore "
                f"{quote(self.path)} -destkeystore {quote(f'{Path(self.path).stem}.p12')} "
                "-deststoretype PKCS12`"
            )
        if not (_is_pem(data) or data.startswith(_DER_SEQUENCE)):
            raise self.error("is neither PEM nor PKCS#12: name a file in one of those formats")
        # The parser passes over an unfinished block, and would give only part of a chain.
        if _is_pem(data) and not _PEM_END.search(data, data.rfind(b"-----BEGIN ")):
            raise self.error("is cut short: write it again")
        return data

    def _pem(self, data: bytes) -> list[Certificate]:
        if b"-----BEGIN CERTIFICATE" not in data:
            return []
        try:
            certificates = load_pem_x509_certificates(data)
            for each in certificates:
                _ = each.subject, each.issuer  # These are parsed only when asked for.
        except (ValueError, TypeError, KeyError, InvalidVersion):
            raise self.error("has a damaged certificate: export it again") from None
        return certificates

    def _pem_key(self, data: bytes) -> PrivateKeyTypes | None:
        if b"PRIVATE KEY-----" not in data:
            return None
        # Storm needs a password for every store, so one may be set for a key that has none.
        encrypted = b"ENCRYPTED PRIVATE KEY-----" in data or b"4,ENCRYPTED" in data
        try:
            return load_pem_private_key(data, self.password if encrypted else None)
        except (ValueError, TypeError, UnsupportedAlgorithm):
            if encrypted:
                raise self._locked("PEM") from None
            raise self.error("has a damaged private key: export it again") from None

    def _pkcs12(self, data: bytes) -> tuple[PrivateKeyTypes | None, list[Certificate]]:
        try:
            key, own, others = pkcs12.load_key_and_certificates(data, self.password)
        except (ValueError, UnsupportedAlgorithm):
            raise self._locked("PKCS#12") from None
        return key, [own, *others] if own else others

    def _locked(self, form: str) -> ConfigError:
        key = self.password_setting
        state = "wrong" if self.password else "missing"
        return self.error(f"does not open as {form}: the password in {key} is likely {state}")


def _is_for(certificate: Certificate, key: PrivateKeyTypes) -> bool:
    try:
        return certificate.public_key() == key.public_key()
    except (ValueError, UnsupportedAlgorithm):
        return False


def _is_pem(data: bytes) -> bool:
    return b"-----BEGIN " in data
