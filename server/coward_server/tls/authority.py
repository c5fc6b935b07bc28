"""The federation's private certificate authority."""

import ipaddress
import secrets
from collections.abc import Iterable
from datetime import UTC, datetime, timedelta
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

from coward.errors import InputError
from coward.io import atomic

AUTHORITY_DAYS = 20 * 365
SERVER_DAYS = 365
RENEW_BEFORE = timedelta(days=30)
_CLOCK_SKEW = timedelta(days=1)

Key = ec.EllipticCurvePrivateKey


class Authority:
    """Invites trust `ca.pem`, so the server's certificate can be replaced without them."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self.certificate_file = folder / "ca.pem"
        self.key_file = folder / "ca.key"
        self.server_certificate_file = folder / "server.pem"
        self.server_key_file = folder / "server.key"

    def create(self) -> None:
        self._folder.mkdir()
        key = _new_key()
        name = _name(f"Coward federation {secrets.token_hex(4)}")
        certificate = (
            _builder(name, name, key, key, datetime.now(UTC) + timedelta(days=AUTHORITY_DAYS))
            .add_extension(x509.BasicConstraints(ca=True, path_length=0), critical=True)
            .add_extension(x509.KeyUsage(False, False, False, False, False, True, True, False, False), critical=True)
            .sign(key, hashes.SHA256())
        )
        atomic.write(self.key_file, _key_pem(key))
        atomic.write(self.certificate_file, _pem(certificate), atomic.PUBLIC)
        # Renewal keeps this key, so it replaces one file, and no reader can find a pair that does not match.
        atomic.write(self.server_key_file, _key_pem(_new_key()))

    def issue_server(self, hosts: Iterable[str], days: float = SERVER_DAYS) -> datetime:
        """Replaces the server's certificate, and returns when the new one expires."""
        names = x509.SubjectAlternativeName([_host_name(host) for host in sorted(hosts)])
        expiry = datetime.now(UTC) + timedelta(days=days)
        extensions = [names, x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH])]
        certificate = self._issue("Coward server", _read_key(self.server_key_file), expiry, extensions)
        atomic.write(self.server_certificate_file, certificate, atomic.PUBLIC)
        return expiry

    def server_is_due(self, hosts: Iterable[str]) -> bool:
        """Whether the server's certificate lacks one of `hosts`, or is near its end."""
        certificate = read_certificates(self.server_certificate_file)[0]
        names = certificate.extensions.get_extension_for_class(x509.SubjectAlternativeName).value
        expiring = certificate.not_valid_after_utc - datetime.now(UTC) < RENEW_BEFORE
        return expiring or any(_host_name(host) not in names for host in hosts)

    def issue_client(self, common_name: str) -> tuple[str, str]:
        """A certificate and its key, good for as long as the authority. Revoking the site's token ends its use."""
        key = _new_key()
        expiry = read_certificates(self.certificate_file)[0].not_valid_after_utc
        certificate = self._issue(common_name, key, expiry, [x509.ExtendedKeyUsage([ExtendedKeyUsageOID.CLIENT_AUTH])])
        return certificate.decode(), _key_pem(key).decode()

    def _issue(self, common_name: str, key: Key, expiry: datetime, extensions: list[x509.ExtensionType]) -> bytes:
        signer = _read_key(self.key_file)
        builder = _builder(_name(common_name), read_certificates(self.certificate_file)[0].subject, key, signer, expiry)
        for extension in [x509.BasicConstraints(ca=False, path_length=None), *extensions]:
            builder = builder.add_extension(extension, critical=False)
        return _pem(builder.sign(signer, hashes.SHA256()))


def read_certificates(file: Path) -> list[x509.Certificate]:
    try:
        return x509.load_pem_x509_certificates(file.read_bytes())
    except ValueError:
        raise InputError(f"{file} holds no certificate in PEM form") from None


def to_pem(certificates: Iterable[x509.Certificate]) -> bytes:
    return b"".join(map(_pem, certificates))


def _builder(subject: x509.Name, issuer: x509.Name, key: Key, signer: Key, expiry: datetime) -> x509.CertificateBuilder:
    return (
        x509.CertificateBuilder(issuer, subject, key.public_key(), x509.random_serial_number())
        .not_valid_before(min(datetime.now(UTC), expiry) - _CLOCK_SKEW)
        .not_valid_after(expiry)
        .add_extension(x509.SubjectKeyIdentifier.from_public_key(key.public_key()), critical=False)
        .add_extension(x509.AuthorityKeyIdentifier.from_issuer_public_key(signer.public_key()), critical=False)
    )


def _new_key() -> Key:
    return ec.generate_private_key(ec.SECP256R1())


def _read_key(file: Path) -> Key:
    try:
        key = serialization.load_pem_private_key(file.read_bytes(), None)
    except ValueError:
        key = None
    if not isinstance(key, Key):
        raise InputError(f"{file} is damaged; restore it from a backup")
    return key


def _name(common_name: str) -> x509.Name:
    return x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, common_name)])


def _host_name(host: str) -> x509.GeneralName:
    try:
        return x509.IPAddress(ipaddress.ip_address(host))
    except ValueError:
        return x509.DNSName(host)


def _pem(certificate: x509.Certificate) -> bytes:
    return certificate.public_bytes(serialization.Encoding.PEM)


def _key_pem(key: Key) -> bytes:
    return key.private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
