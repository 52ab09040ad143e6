"""Throwaway certificates, for the cases about TLS. This needs the `tls` extra."""

from datetime import UTC, datetime, timedelta
from ipaddress import ip_address
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat

from txstorm.testing.conformance.bench import HOST


def write_stores(folder: Path, name: str) -> tuple[str, str]:
    """Return a PEM key store with a self-signed certificate, and a trust store that has only it."""
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC)
    subject = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, name)])
    certificate = (
        x509.CertificateBuilder(subject, subject, key.public_key(), x509.random_serial_number())
        .not_valid_before(now - timedelta(days=1))
        .not_valid_after(now + timedelta(days=365))
        .add_extension(x509.SubjectAlternativeName([x509.IPAddress(ip_address(HOST))]), False)
        .sign(key, hashes.SHA256())
        .public_bytes(Encoding.PEM)
    )
    keystore, truststore = folder / f"{name}.pem", folder / f"{name}-trust.pem"
    private = key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption())
    keystore.write_bytes(private + certificate)
    truststore.write_bytes(certificate)
    return str(keystore), str(truststore)
