"""Which certificate the server shows, and which authorities its invites trust."""

from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path

from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec, rsa

from coward.errors import InputError
from coward_proto.address import Address
from coward_server.config.settings import Settings
from coward_server.storage.folder import Folder
from coward_server.tls.authority import Authority, read_certificates, to_pem


@dataclass(frozen=True)
class KeyPair:
    key: bytes = field(repr=False)
    chain: bytes
    expires: datetime


class Certificates:
    def __init__(self, folder: Folder, settings: Settings) -> None:
        self.authority = Authority(folder.tls)
        self.is_own = settings.tls.certificate is not None
        self._folder = folder
        self._settings = settings

    def key_pair(self) -> KeyPair:
        """What the server shows, as it is on disk now."""
        chain_file, key_file = self._files()
        chain, pem = read_certificates(chain_file), key_file.read_bytes()
        try:
            key = serialization.load_pem_private_key(pem, None, unsafe_skip_rsa_key_validation=True)
        except (ValueError, TypeError, UnsupportedAlgorithm):
            raise InputError(f"{key_file} is not a private key in PEM form without a passphrase") from None
        if key.public_key() != chain[0].public_key():
            raise InputError(f"{key_file} is not the key of the first certificate in {chain_file}")
        on_a_curve = isinstance(key, ec.EllipticCurvePrivateKey) and key.curve.name in ("secp256r1", "secp384r1")
        if not (on_a_curve or (isinstance(key, rsa.RSAPrivateKey) and key.key_size >= 2048)):
            raise InputError(
                f"gRPC cannot use the key in {key_file}; get a certificate for P-256, P-384 or RSA of 2048 bits or more"
            )
        plain = key.private_bytes(
            serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
        )
        return KeyPair(plain, to_pem(chain), min(certificate.not_valid_after_utc for certificate in chain))

    def stamps(self) -> list[tuple[int, int] | None]:
        """Changes whenever the certificate or its key does."""
        return [(file.stat().st_ino, file.stat().st_ctime_ns) if file.exists() else None for file in self._files()]

    def trusted(self) -> str:
        """The PEM for a new invite. Empty means the public authorities."""
        tls = self._settings.tls
        if tls.ca == "public":
            return ""
        authorities = read_certificates(self.authority.certificate_file)
        if tls.ca:
            authorities += read_certificates(self._folder.locate(tls.ca))
        elif tls.certificate:
            top = read_certificates(self._folder.locate(tls.certificate))[-1]
            if top.issuer != top.subject:
                return ""
            authorities.append(top)
        return to_pem(authorities).decode()

    def hosts(self) -> set[str]:
        """The address, and any earlier one that a live invite still holds."""
        return {Address.parse(text).host for text in {self._settings.address, *self._folder.ledger.invited_addresses()}}

    def renew(self, why: str) -> datetime:
        if self.is_own:
            raise InputError(
                f"this server shows your own certificate; replace {self._settings.tls.certificate} to renew it"
            )
        hosts = self.hosts()
        expires = self.authority.issue_server(hosts)
        self._folder.ledger.record("renew", f"{why}; for {', '.join(sorted(hosts))} until {expires:%Y-%m-%d}")
        return expires

    def renew_if_due(self) -> None:
        if not self.is_own and self.authority.server_is_due(self.hosts()):
            self.renew("by the server")

    def _files(self) -> tuple[Path, Path]:
        tls = self._settings.tls
        if tls.certificate and tls.private_key:
            return self._folder.locate(tls.certificate), self._folder.locate(tls.private_key)
        return self.authority.server_certificate_file, self.authority.server_key_file
