"""The certificate that a running server shows. A new one on disk is taken up without a restart."""

import logging
from datetime import UTC, datetime

import grpc

from coward.errors import InputError
from coward_server.config.settings import Settings
from coward_server.metrics import Meter
from coward_server.storage.folder import Folder
from coward_server.tls.certificates import Certificates

log = logging.getLogger(__name__)


class Credentials:
    def __init__(self, folder: Folder, settings: Settings, meter: Meter) -> None:
        self._certificates = Certificates(folder, settings)
        self._meter = meter
        self._client_authority = None
        if settings.tls.client_certificates:
            self._client_authority = self._certificates.authority.certificate_file.read_bytes()
        self.renew_if_due()
        self._stamps = self._certificates.stamps()
        self._shown = self._load()
        self._pending: grpc.ServerCertificateConfiguration | None = None

    def for_grpc(self) -> grpc.ServerCredentials:
        return grpc.dynamic_ssl_server_credentials(self._shown, self._fetch, self._client_authority is not None)  # type: ignore[arg-type]

    def renew_if_due(self) -> None:
        self._certificates.renew_if_due()

    def reload(self) -> None:
        """While the files are half replaced, or wrong, the last good certificate stays."""
        if (stamps := self._certificates.stamps()) != self._stamps:
            self._stamps = stamps
            try:
                self._pending = self._load()
                log.info("showing the new certificate")
            except (InputError, OSError) as error:
                log.warning("keeping the old certificate: %s", error)

    def _fetch(self) -> grpc.ServerCertificateConfiguration | None:
        """gRPC asks before each handshake. A server on two addresses asks for each, so the answer is not used up."""
        return self._pending

    def _load(self) -> grpc.ServerCertificateConfiguration:
        pair = self._certificates.key_pair()
        if pair.expires < datetime.now(UTC):
            log.warning("the certificate expired on %s; sites cannot connect until it is replaced", pair.expires.date())
        self._meter.certificate_expiry.set(pair.expires.timestamp())
        return grpc.ssl_server_certificate_configuration([(pair.key, pair.chain)], self._client_authority)
