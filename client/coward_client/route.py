"""Which proxy a site goes through, and which authorities it trusts. gRPC and the diagnosis both ask here."""

import ipaddress
import os
import ssl
import urllib.parse
import urllib.request
from contextlib import suppress
from pathlib import Path

import certifi

from coward.errors import InputError
from coward_proto.address import Address
from coward_proto.invite import Invite


def proxy_for(address: Address) -> urllib.parse.SplitResult | None:
    """From HTTPS_PROXY and NO_PROXY, in either case. gRPC itself reads only the lower-case names."""
    proxy = urllib.request.getproxies().get("https")
    if not proxy or urllib.request.proxy_bypass(str(address)) or _in_a_bypassed_range(address.host):
        return None
    try:
        url = urllib.parse.urlsplit(proxy if "://" in proxy else f"http://{proxy}")
        if url.scheme == "http" and url.hostname and url.port != 0:
            return url
    except ValueError:
        pass
    raise InputError("HTTPS_PROXY must be http://HOST:PORT, or http://USER:PASSWORD@HOST:PORT")


def _in_a_bypassed_range(host: str) -> bool:
    for entry in urllib.request.getproxies().get("no", "").split(","):
        with suppress(ValueError):
            if ipaddress.ip_address(host) in ipaddress.ip_network(entry.strip(), strict=False):
                return True
    return False


def trusted_roots(invite: Invite) -> str:
    """The invite's own, in PEM. With none: the system's store, the public authorities, and any that gRPC is told of."""
    if invite.ca:
        return invite.ca
    context, folder = ssl.create_default_context(), ssl.get_default_verify_paths().capath
    hashed = Path(folder).glob("*.[0-9]") if folder else ()  # OpenSSL would load these only on demand
    for file in filter(None, [certifi.where(), os.environ.get("GRPC_DEFAULT_SSL_ROOTS_FILE_PATH"), *hashed]):
        with suppress(OSError):
            context.load_verify_locations(file)
    return "".join(map(ssl.DER_cert_to_PEM_cert, context.get_ca_certs(binary_form=True)))
