"""Why a server cannot be reached, in plain words. gRPC reports nearly every cause as UNAVAILABLE."""

import base64
import http.client
import socket
import ssl
import urllib.parse
from dataclasses import dataclass

from coward.errors import CowardError, InputError
from coward_client.route import proxy_for, trusted_roots
from coward_proto.address import Address
from coward_proto.invite import Invite

PROBE_SECONDS = 5
_HTTP2_GREETING = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n" + bytes([0, 0, 0, 4, 0, 0, 0, 0, 0])
# OpenSSL's verification codes.
_NOT_YET_VALID, _EXPIRED, _WRONG_HOST = 9, 10, (62, 64)


@dataclass(frozen=True)
class Diagnosis:
    error: CowardError
    lasting: bool = False
    """Whether someone has to act. A server that is merely absent may be starting."""


def diagnose(invite: Invite) -> Diagnosis | None:
    """Dials the server as gRPC does, without the token. None means that the path and the certificate are sound."""
    address = Address.parse(invite.address)
    proxy = proxy_for(address)
    context = ssl.create_default_context(cadata=trusted_roots(invite))
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT  # gRPC is not strict either
    context.set_alpn_protocols(["h2"])
    try:
        with _dial(address, proxy) as plain, context.wrap_socket(plain, server_hostname=address.host) as secure:
            return _after_handshake(secure, invite)
    except ssl.SSLCertVerificationError as error:
        return Diagnosis(_certificate_error(error, address), lasting=True)
    except ssl.SSLError as error:
        if error.reason == "WRONG_VERSION_NUMBER":
            return Diagnosis(InputError(f"{address} does not speak TLS, so it is not a Coward server"), lasting=True)
        return Diagnosis(CowardError(f"the TLS handshake with {address} failed ({error.reason})"))
    except (OSError, http.client.HTTPException) as error:
        route = (
            f" through the proxy {proxy.hostname}:{proxy.port or 80} (see HTTPS_PROXY and NO_PROXY)" if proxy else ""
        )
        cause = "the host name is not known" if isinstance(error, socket.gaierror) else getattr(error, "strerror", "")
        return Diagnosis(CowardError(f"cannot reach the server at {address}{route}: {cause or error}"))


def _dial(address: Address, proxy: urllib.parse.SplitResult | None) -> socket.socket:
    if proxy is None:
        return socket.create_connection((address.host, address.port), PROBE_SECONDS)
    tunnel = http.client.HTTPConnection(str(proxy.hostname), proxy.port or 80, PROBE_SECONDS)
    login = urllib.parse.unquote(f"{proxy.username}:{proxy.password or ''}").encode()
    headers = {"Proxy-Authorization": f"Basic {base64.b64encode(login).decode()}"} if proxy.username else {}
    tunnel.set_tunnel(address.host, address.port, headers)
    tunnel.connect()
    connected: socket.socket = tunnel.sock
    return connected


def _after_handshake(secure: ssl.SSLSocket, invite: Invite) -> Diagnosis | None:
    if secure.selected_alpn_protocol() != "h2":
        return Diagnosis(
            CowardError(f"{invite.address} does not offer HTTP/2; a proxy there must enable it"), lasting=True
        )
    try:  # under TLS 1.3, a server turns a client away only after the handshake
        secure.sendall(_HTTP2_GREETING)
        answered = bool(secure.recv(1))
    except TimeoutError:
        raise
    except OSError:
        answered = False
    if answered or invite.client_certificate:
        return None
    cause = "it asks for a client certificate, and this invite has none; ask the operator for a new invite"
    return Diagnosis(InputError(f"the server at {invite.address} hung up after the handshake: {cause}"), lasting=True)


def _certificate_error(error: ssl.SSLCertVerificationError, address: Address) -> CowardError:
    shown = f"the certificate of the server at {address}"
    if error.verify_code == _EXPIRED:
        return CowardError(f"{shown} has expired; ask the operator to renew it, and check this machine's clock")
    if error.verify_code == _NOT_YET_VALID:
        return CowardError(f"{shown} is not valid yet; check this machine's clock")
    if error.verify_code in _WRONG_HOST:
        return InputError(
            f"wrong host name: {shown} is not made out to {address.host}; ask the operator for a new invite"
        )
    return InputError(f"{shown} is not trusted by this invite ({error.verify_message}); is it for another federation?")
