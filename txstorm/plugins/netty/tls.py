"""TLS with certificates on both sides, as bytes in and bytes out.

Twisted's own wrapper cannot close half a connection, which a client needs in order to lose nothing,
and hides the first bytes, which tell that a peer is not using TLS. So a link keeps its socket.
"""

from contextlib import suppress
from datetime import UTC, datetime
from math import inf

from cryptography.x509 import Certificate
from OpenSSL import SSL, crypto

from txstorm.config import KEYS, KIB, MIB, Settings
from txstorm.errors import ConfigError
from txstorm.plugins.netty.diagnosis import CERTIFICATE_UNANSWERED, TlsError
from txstorm.plugins.netty.stores import Store

_VERSIONS = {"TLSv1.2": SSL.TLS1_2_VERSION, "TLSv1.3": SSL.TLS1_3_VERSION}
_SUITES_1_3 = ["TLS_AES_256_GCM_SHA384", "TLS_CHACHA20_POLY1305_SHA256", "TLS_AES_128_GCM_SHA256"]
_SUITES_1_2 = ["ECDHE+AESGCM", "ECDHE+CHACHA20"]
_RECORD_BYTES = 16 * KIB

_CODES = SSL.X509VerificationCodes
_FLAWS = {
    _CODES.ERR_CERT_HAS_EXPIRED: "it or its issuer has expired",
    _CODES.ERR_CERT_NOT_YET_VALID: "it or its issuer is not valid yet",
    _CODES.ERR_INVALID_PURPOSE: "its extended key usage does not allow this side of a link",
}


class TlsSide:
    """What every link of a server, or of a client, shares. Raises `ConfigError`."""

    def __init__(self, settings: Settings, *, is_client: bool) -> None:
        self.is_client = is_client
        self.peer = "the server" if is_client else "the client"
        self.keystore = Store.find(settings, "keystore", for_client=is_client)
        self.truststore = Store.find(settings, "truststore", for_client=is_client)
        self.expiries: dict[str, float] = {}
        """The Unix time at which each store stops being of use, by its path."""
        self.context = SSL.Context(SSL.TLS_METHOD)
        self.context.set_options(SSL.OP_NO_RENEGOTIATION)
        # Lets a server issue tickets, which tell a TLS 1.3 client that its certificate passed.
        self.context.set_session_id(b"txstorm")
        self._offer(_names(settings.tls_protocols), _names(settings.tls_ciphers or []))
        self._identify()
        self._trust()

    def start(self) -> "TlsSession":
        return TlsSession(self)

    def _offer(self, protocols: list[str], ciphers: list[str]) -> None:
        if not protocols or not _VERSIONS.keys() >= set(protocols):
            raise ConfigError(
                f"{KEYS['tls_protocols']} is {protocols}: use TLSv1.3, TLSv1.2 or both"
            )
        newer = [name for name in ciphers if name.startswith("TLS_") and "_WITH_" not in name]
        older = [name for name in ciphers if name not in newer]
        if ciphers and not (
            (newer and "TLSv1.3" in protocols) or (older and "TLSv1.2" in protocols)
        ):
            raise ConfigError(f"{KEYS['tls_ciphers']} has no suite for {protocols}: add one")
        if ciphers and not (newer and older):
            protocols = ["TLSv1.3" if newer else "TLSv1.2"]
        self.context.set_min_proto_version(_VERSIONS[min(protocols)])
        self.context.set_max_proto_version(_VERSIONS[max(protocols)])
        for names, use in (
            (newer or _SUITES_1_3, self.context.set_tls13_ciphersuites),
            (older or _SUITES_1_2, self.context.set_cipher_list),
        ):
            # OpenSSL passes over an unknown name in a list, so each is tried alone first.
            for name in [*names, ":".join(names)]:
                try:
                    use(name.encode())
                except SSL.Error:
                    raise ConfigError(
                        f"{KEYS['tls_ciphers']} has {name!r}, which OpenSSL does not know: "
                        f"use names such as {_SUITES_1_3[0]}"
                    ) from None

    def _identify(self) -> None:
        key, (own, *issuers) = self.keystore.read_identity()
        # A root is judged by the peer's copy, which may be newer than ours.
        for certificate in own, *(each for each in issuers if each.issuer != each.subject):
            self._check_dates(self.keystore, certificate)
        try:
            self.context.use_certificate(own)
            self.context.use_privatekey(key)  # type: ignore[arg-type]
            for issuer in issuers:
                self.context.add_extra_chain_cert(issuer)
        except (SSL.Error, TypeError) as error:
            raise self.keystore.error(
                f"OpenSSL will not use ({_reason(error)}): make a new key and certificate"
            ) from None

    def _trust(self) -> None:
        trusted = self.context.get_cert_store()
        assert trusted is not None
        # As in Java, any certificate in the store is trusted, whether or not it is a root.
        trusted.set_flags(crypto.X509StoreFlags.PARTIAL_CHAIN)
        certificates = self.truststore.read_trusted()
        # While one authority replaces another, a store holds both, and one valid one is enough.
        now = datetime.now(UTC)
        begun = [each for each in certificates if each.not_valid_before_utc <= now] or certificates
        self._check_dates(self.truststore, max(begun, key=lambda each: each.not_valid_after_utc))
        for certificate in certificates:
            trusted.add_cert(crypto.X509.from_cryptography(certificate))
        self.context.set_verify(SSL.VERIFY_PEER | SSL.VERIFY_FAIL_IF_NO_PEER_CERT, _note_flaw)

    def _check_dates(self, store: Store, certificate: Certificate) -> None:
        start, end = certificate.not_valid_before_utc, certificate.not_valid_after_utc
        has = f"has a certificate for {certificate.subject.rfc4514_string()!r} that"
        if end < datetime.now(UTC):
            raise store.error(f"{has} expired at {end:%F %T} UTC: renew it")
        if start > datetime.now(UTC):
            raise store.error(f"{has} is not valid until {start:%F %T} UTC: check the clock")
        self.expiries[store.path] = min(end.timestamp(), self.expiries.get(store.path, inf))


class TlsSession:
    """One link's TLS. After each call, send what is `outgoing`."""

    def __init__(self, side: TlsSide) -> None:
        self.secured = False
        self.peer_finished = False
        self._side = side
        self._connection = SSL.Connection(side.context)
        if side.is_client:
            self._connection.set_connect_state()
            self.decrypt(b"")
        else:
            self._connection.set_accept_state()

    @property
    def verdict_follows(self) -> bool:
        """Whether the peer judges our certificate only after our side of the handshake is over."""
        return self._side.is_client and self._connection.get_protocol_version_name() == "TLSv1.3"

    def decrypt(self, data: bytes) -> bytes:
        """Take the peer's bytes, and return what they complete. Raises `TlsError`."""
        pieces = []
        try:
            if data:
                self._connection.bio_write(data)
            if not self.secured:
                self._connection.do_handshake()
                self.secured = True
            while True:
                pieces.append(self._connection.recv(_RECORD_BYTES))
        except SSL.WantReadError:
            pass
        except SSL.ZeroReturnError:
            self.peer_finished = True
        except SSL.Error as error:
            raise TlsError(self._explain(_reason(error))) from None
        return b"".join(pieces)

    def encrypt(self, data: bytes) -> None:
        # Only a session that has ended refuses, and then so has its link.
        with suppress(SSL.Error):
            self._connection.sendall(data)

    def finish(self) -> None:
        """Tell the peer that nothing more follows."""
        with suppress(SSL.Error):
            self._connection.shutdown()

    def outgoing(self) -> bytes:
        pieces = []
        with suppress(SSL.WantReadError):
            while True:
                pieces.append(self._connection.bio_read(MIB))
        return b"".join(pieces)

    def _explain(self, reason: str) -> str:
        side = self._side
        if (code := self._connection.get_app_data()) is not None:
            flaw = _FLAWS.get(code, f"no chain leads from it to {side.truststore.setting}")
            return f"{side.peer}'s certificate is not trusted: {flaw}"
        if "did not return a certificate" in reason:
            return f"{side.peer} gave no certificate: both sides need a key store"
        # "decrypt error" is a signature that fails: the peer trusts another issuer of that name.
        refusals = ("certificate", "unknown ca", "decrypt error")
        if "alert" in reason and any(refusal in reason for refusal in refusals):
            return (
                f"our certificate is not trusted by {side.peer} ({reason}): the one in "
                f"{side.keystore.setting} must be valid, with its issuer in that trust store"
            )
        if "alert internal error" in reason:  # Netty's OpenSSL says no more of a bad certificate.
            return (
                f"TLS failed ({reason}): {CERTIFICATE_UNANSWERED}, and {side.peer}'s log says why"
            )
        if any(word in reason for word in ("protocol", "cipher", "handshake failure")):
            return (
                f"TLS failed ({reason}): both ends need a version from {KEYS['tls_protocols']} "
                f"and a suite from {KEYS['tls_ciphers']} in common"
            )
        return f"TLS failed ({reason})"


def _note_flaw(connection: SSL.Connection, _: object, code: int, depth: int, ok: int) -> bool:
    if not ok:
        connection.set_app_data(code)
    return bool(ok)


def _names(setting: str | list[str]) -> list[str]:
    text = setting if isinstance(setting, str) else ",".join(setting)
    return text.replace(",", " ").split()


def _reason(error: Exception) -> str:
    match error.args:
        case [[*_, (_, _, str(reason))]]:
            return reason
    return str(error)
