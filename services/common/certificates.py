"""Certificates, for the proxy, the gateway, a cluster's services and the demo's servers."""

import ipaddress
from collections.abc import Sequence
from datetime import timedelta

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import ExtendedKeyUsageOID

from housekey.common.times import now

type Key = ec.EllipticCurvePrivateKey


def _builder(name: str, key: Key, lifetime: timedelta) -> x509.CertificateBuilder:
    return (
        x509.CertificateBuilder()
        .subject_name(x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, name)]))
        .public_key(key.public_key())
        .serial_number(x509.random_serial_number())
        .not_valid_before(now() - timedelta(days=2))
        .not_valid_after(now() + lifetime)
        .add_extension(x509.SubjectKeyIdentifier.from_public_key(key.public_key()), critical=False)
    )


def new_authority(name: str, lifetime: timedelta, key: Key | None = None) -> tuple[x509.Certificate, Key]:
    key = key or ec.generate_private_key(ec.SECP256R1())
    # Python 3.13 refuses a CA that does not state its key usage.
    signs_certificates = x509.KeyUsage(False, False, False, False, False, True, True, False, False)
    builder = (
        _builder(name, key, lifetime)
        .issuer_name(x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, name)]))
        .add_extension(x509.BasicConstraints(ca=True, path_length=0), critical=True)
        .add_extension(signs_certificates, critical=True)
    )
    return builder.sign(key, hashes.SHA256()), key


def new_server_certificate(
    hosts: Sequence[str],
    authority: x509.Certificate,
    authority_key: Key,
    lifetime: timedelta = timedelta(days=30),
    is_client_too: bool = False,
) -> tuple[x509.Certificate, Key]:
    key = ec.generate_private_key(ec.SECP256R1())
    uses = [ExtendedKeyUsageOID.SERVER_AUTH, *([ExtendedKeyUsageOID.CLIENT_AUTH] if is_client_too else [])]
    builder = (
        _builder("Housekey", key, lifetime)
        .issuer_name(authority.subject)
        .add_extension(x509.SubjectAlternativeName(map(_general_name, hosts)), critical=False)
        .add_extension(x509.ExtendedKeyUsage(uses), critical=False)
        .add_extension(x509.AuthorityKeyIdentifier.from_issuer_public_key(authority_key.public_key()), critical=False)
    )
    return builder.sign(authority_key, hashes.SHA256()), key


def as_pem(subject: x509.Certificate | Key) -> bytes:
    if isinstance(subject, x509.Certificate):
        return subject.public_bytes(serialization.Encoding.PEM)
    return subject.private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )


def from_pem(certificate: bytes, key: bytes) -> tuple[x509.Certificate, Key]:
    loaded = serialization.load_pem_private_key(key, None)
    assert isinstance(loaded, ec.EllipticCurvePrivateKey)
    return x509.load_pem_x509_certificate(certificate), loaded


def _general_name(host: str) -> x509.GeneralName:
    try:
        return x509.IPAddress(ipaddress.ip_address(host))
    except ValueError:
        return x509.DNSName(host.encode("idna").decode())
