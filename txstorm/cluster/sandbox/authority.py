"""A sandbox's own certificate authority. Its key is never written down."""

from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from pathlib import Path

from txstorm.errors import ClusterError

try:
    from cryptography import x509
    from cryptography.hazmat.primitives.asymmetric import ec
    from cryptography.hazmat.primitives.hashes import SHA256
    from cryptography.hazmat.primitives.serialization import BestAvailableEncryption, pkcs12
except ImportError:
    raise ClusterError(
        "--secure tls needs the `tls` extra: pip install '.[tls]' in txstorm's folder"
    ) from None

_NAME = "txstorm sandbox"
_LIFETIME = timedelta(days=30)


class Authority:
    def __init__(self) -> None:
        self._key = ec.generate_private_key(ec.SECP256R1())
        self._root = self._issue(_NAME, self._key, x509.BasicConstraints(True, 0))

    def write_truststore(self, file: Path, password: str) -> None:
        root = pkcs12.PKCS12Certificate(self._root, b"root")
        lock = BestAvailableEncryption(password.encode())
        file.write_bytes(pkcs12.serialize_java_truststore([root], lock))

    def write_keystore(
        self, file: Path, password: str, user: str, hosts: Sequence[str] = ()
    ) -> None:
        key = ec.generate_private_key(ec.SECP256R1())
        names = [x509.SubjectAlternativeName(map(x509.DNSName, hosts))] if hosts else []
        own, lock = self._issue(user, key, *names), BestAvailableEncryption(password.encode())
        file.write_bytes(pkcs12.serialize_key_and_certificates(b"own", key, own, None, lock))

    def _issue(
        self, subject: str, key: ec.EllipticCurvePrivateKey, *extensions: x509.ExtensionType
    ) -> x509.Certificate:
        now = datetime.now(UTC)
        builder = x509.CertificateBuilder(
            issuer_name=x509.Name.from_rfc4514_string(f"CN={_NAME}"),
            subject_name=x509.Name.from_rfc4514_string(f"CN={subject}"),
            public_key=key.public_key(),
            serial_number=x509.random_serial_number(),
            not_valid_before=now - timedelta(minutes=1),
            not_valid_after=now + _LIFETIME,
        )
        for extension in extensions:
            builder = builder.add_extension(extension, critical=False)
        return builder.sign(self._key, SHA256())
