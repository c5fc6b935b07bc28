"""The invite: one JSON file with all that a site needs to reach its federation."""

import json
import re
import ssl
from dataclasses import asdict, dataclass, field, fields
from pathlib import Path

from coward_proto.address import Address

FORMAT_VERSION = 1
MAX_BYTES = 1 << 20
_VERSION_KEY = "coward_invite"


class InviteError(ValueError):
    """The file is not a usable invite. The message never quotes the token."""


@dataclass(frozen=True, kw_only=True)
class Invite:
    name: str
    address: str
    token: str = field(repr=False)
    ca: str = field(default="", repr=False)
    """The certificates to trust, in PEM. With none, the public authorities are trusted."""
    client_certificate: str = field(default="", repr=False)
    client_key: str = field(default="", repr=False)

    def encode(self) -> bytes:
        content = {_VERSION_KEY: FORMAT_VERSION, **{key: value for key, value in asdict(self).items() if value}}
        return json.dumps(content, indent=2).encode() + b"\n"

    @classmethod
    def read(cls, path: str | Path) -> "Invite":
        try:
            with Path(path).expanduser().open("rb") as file:
                return cls.decode(file.read(MAX_BYTES + 1))
        except OSError as error:
            raise InviteError(f"cannot read the invite {path}: {error.strerror}") from error
        except ValueError as error:
            raise InviteError(f"{path} is not a usable invite: {error}") from None

    @classmethod
    def decode(cls, content: bytes) -> "Invite":
        if len(content) > MAX_BYTES:
            raise InviteError(f"it is larger than {MAX_BYTES} bytes")
        try:
            found = json.loads(content)
        except (ValueError, RecursionError):
            raise InviteError("it is not JSON, or is cut short; ask for the file that `coward invite` wrote") from None
        if not isinstance(found, dict) or type(version := found.get(_VERSION_KEY)) is not int:
            raise InviteError(f"it has no {_VERSION_KEY} version")
        if version > FORMAT_VERSION:
            raise InviteError(f"it has format version {version}; upgrade Coward to use it")
        values = {item.name: found.get(item.name, "") for item in fields(cls)}
        for key, value in values.items():
            if not isinstance(value, str) or (key in ("name", "address", "token") and not value.strip()):
                raise InviteError(f"its {key} is missing, or is not text")
        invite = cls(**{key: value.strip() for key, value in values.items()})
        invite._check()
        return invite

    def _check(self) -> None:
        try:
            Address.parse(self.address)
        except ValueError as error:
            raise InviteError(f"its address is wrong: {error}") from None
        if not re.fullmatch(r"[A-Za-z0-9_-]{1,256}", self.token):
            raise InviteError("its token is damaged")
        if bool(self.client_certificate) != bool(self.client_key) or not self.client_key.isascii():
            raise InviteError("its client certificate or key is damaged")
        for label, pem in (("CA", self.ca), ("client", self.client_certificate)):
            try:
                if pem:
                    ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).load_verify_locations(cadata=pem)
            except (ssl.SSLError, TypeError, ValueError):
                raise InviteError(f"its {label} certificate is damaged") from None
