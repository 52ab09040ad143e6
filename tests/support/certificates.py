"""Key stores and trust stores for tests, and the settings that name them."""

import trustme
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.serialization import pkcs12
from cryptography.x509 import load_pem_x509_certificates

TLS = "storm.messaging.netty.tls."
AUTHORITY = trustme.CA()
STRANGER = trustme.CA()


def pem_conf(folder, name="worker", issuer=AUTHORITY, trusted=AUTHORITY, **certificate):
    """The certificate is for a host that no test connects to, since no name is checked."""
    keystore, truststore = folder / f"{name}.pem", folder / f"{name}-trust.pem"
    issued = issuer.issue_cert("worker.example", **certificate)
    issued.private_key_and_cert_chain_pem.write_to_path(keystore)
    trusted.cert_pem.write_to_path(truststore)
    return {
        TLS + "enable": True,
        TLS + "keystore.path": str(keystore),
        TLS + "truststore.path": str(truststore),
    }


def pkcs12_conf(folder, password, issuer=AUTHORITY):
    pem = issuer.issue_cert("worker.example").private_key_and_cert_chain_pem.bytes()
    own, *chain = load_pem_x509_certificates(pem)
    (root,) = load_pem_x509_certificates(AUTHORITY.cert_pem.bytes())
    key = serialization.load_pem_private_key(pem, None)
    locked = serialization.BestAvailableEncryption(password.encode())
    stores = {
        "keystore": pkcs12.serialize_key_and_certificates(b"w", key, own, chain[::-1], locked),
        "truststore": pkcs12.serialize_java_truststore(
            [pkcs12.PKCS12Certificate(root, b"ca")], locked
        ),
    }
    conf = {TLS + "enable": True}
    for kind, data in stores.items():
        (folder / f"{kind}.p12").write_bytes(data)
        conf |= {
            f"{TLS}{kind}.path": str(folder / f"{kind}.p12"),
            f"{TLS}{kind}.password": password,
        }
    return conf
